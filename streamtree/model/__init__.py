"""A model's state above the engine: its vocabulary, frames, saved state and documents."""
