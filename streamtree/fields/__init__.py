"""From decoded cells to the features, labels and ids that a model takes."""

from streamtree.fields.fields import Fields

__all__ = ["Fields"]
