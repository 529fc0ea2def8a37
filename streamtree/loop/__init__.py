"""The consumer loop: read a batch, predict and learn it, publish, checkpoint."""
