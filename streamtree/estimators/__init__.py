"""River estimators over the engine: names, validation, frames, saved models and snapshots."""
