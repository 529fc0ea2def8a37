"""From decoded cells to the features, labels and ids that a model takes."""

from streamtree.fields.fields import Fields
from streamtree.fields.frames import feature_dicts
from streamtree.fields.happened import event_times

__all__ = ["Fields", "event_times", "feature_dicts"]
