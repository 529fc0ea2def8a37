"""Test-then-train of our models beside river's, on one stream of records."""
