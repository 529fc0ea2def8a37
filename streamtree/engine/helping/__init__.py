"""Two small models that learn beside the trees, and the mixing of their answers with the trees'."""
