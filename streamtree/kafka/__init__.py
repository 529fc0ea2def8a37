"""Kafka as a source and a sink, exactly once, behind one adapter for two clients."""
