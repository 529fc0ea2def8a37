"""The compiled tree. It knows numbers, not names; `handle.Engine` is its Python handle."""
