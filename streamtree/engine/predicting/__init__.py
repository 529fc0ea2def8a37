"""Answers from a live or frozen tree."""
