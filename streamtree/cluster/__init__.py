"""A model for each Kafka key, across machines, on Quix Streams. See docs/cluster.md."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streamtree.cluster.drop_in import predict_then_learn

__all__ = ["predict_then_learn"]


def __getattr__(name: str) -> Any:
    # Quix Streams is an extra, and serving a cluster's snapshots does not need it.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from streamtree.cluster import drop_in

    return getattr(drop_in, name)
