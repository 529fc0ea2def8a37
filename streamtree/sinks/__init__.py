"""Where predictions, rejects and snapshots go, other than Kafka."""
