"""Answering from frozen snapshots."""
