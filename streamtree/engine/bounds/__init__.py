"""Proving, with as little scoring as possible, that a node's test is still good enough."""
