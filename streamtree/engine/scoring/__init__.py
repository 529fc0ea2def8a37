"""Finding the best test of one feature at one node."""
