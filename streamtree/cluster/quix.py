"""Every use of Quix Streams' private parts. `check_hooks` makes sure at the start that they exist.

A renamed callback would otherwise just never be called, and exactly-once would be lost in silence.
"""

import functools
import importlib.metadata
import inspect
import operator
import sys
from collections.abc import Callable
from typing import Any

from confluent_kafka import TopicPartition
from quixstreams import Application
from quixstreams.checkpointing.checkpoint import BaseCheckpoint
from quixstreams.core.stream import VoidExecutor
from quixstreams.core.stream.functions import TransformFunction
from quixstreams.dataframe import StreamingDataFrame
from quixstreams.kafka import Consumer
from quixstreams.models import TopicManager
from quixstreams.models.topics.exceptions import CreateTopicFailure

from streamtree.base.stop import Stop
from streamtree.errors import StreamtreeError

type Rebalance = Callable[[Consumer, list[TopicPartition]], None]

# Kafka compacts only closed segments, and by default closes one at 1 GiB or after a week.
CHANGELOG_CONFIGS = {"segment.bytes": str(64 * 2**20), "segment.ms": str(3_600_000)}

_HOOKS = {
    "Application": (
        *("_on_assign", "_on_revoke", "_on_lost", "_failed", "_stop_event"),
        *("_setup_signal_handlers", "_processing_context", "_topic_manager.changelog_topics"),
        "_state_manager.on_partition_assign",
        *(f"_consumer._buffer.{name}" for name in ("feed", "pop", "clear", "revoke_partitions")),
    ),
    "StreamingDataFrame": ("_registry.register_periodic_task", "__dataframe_clone__"),
    "Checkpoint": ("_tp_offsets",),
    "TransformFunction": ("_resolve_branching",),
}


def check_hooks(app: Application, frame: StreamingDataFrame) -> None:
    owners = (app, frame, BaseCheckpoint(0), TransformFunction)  # type: ignore[abstract]
    for owner, (kind, paths) in zip(owners, _HOOKS.items(), strict=True):
        for path in paths:
            try:
                operator.attrgetter(path)(owner)
            except AttributeError:
                raise _unfit(f"{kind}.{path}") from None
    if (
        "committed_offsets"
        not in inspect.signature(app._state_manager.on_partition_assign).parameters
    ):
        raise _unfit("on_partition_assign(committed_offsets)")


def _unfit(what: str) -> StreamtreeError:
    version = importlib.metadata.version("quixstreams")
    return StreamtreeError(
        f"Quix Streams {version} lacks {what}; install the release that the extra 'cluster' names"
    )


def every_poll(frame: StreamingDataFrame, task: Callable[[], None]) -> None:
    """Run a task between messages, outside the application's handler of processing errors."""
    frame._registry.register_periodic_task(task)


def wrap_rebalance(
    app: Application,
    event: str,
    wrapper: Callable[[Rebalance, Consumer, list[TopicPartition]], None],
) -> None:
    """On "assign", "revoke" or "lost", call `wrapper` with the callback that it stands in for."""
    name = f"_on_{event}"
    setattr(app, name, functools.partial(wrapper, getattr(app, name)))


def wrap_buffer[B](app: Application, wrap: Callable[[Any], B]) -> B:
    """Put an object with the same methods in front of the buffer that merges joined topics."""
    vars(app._consumer)["_buffer"] = wrapper = wrap(app._consumer._buffer)
    return wrapper


def has_failed(app: Application) -> bool:
    return app._failed


def abandon_checkpoint(app: Application) -> None:
    context = app._processing_context
    for sink in context.sink_manager.sinks:
        sink.on_paused()
    context.checkpoint.close()
    context.init_checkpoint()


def processed_offsets(app: Application) -> dict[tuple[str, int], int]:
    """Return the last offset that the open transaction has taken of each topic and partition."""
    return app._processing_context.checkpoint._tp_offsets


def register_store(app: Application, frame: StreamingDataFrame, store: str) -> str:
    """Give the frame a state store, and return the name of its changelog."""
    TopicManager.ensure_topics_copartitioned(*frame.topics)

    def register(configs: dict[str, str]) -> None:
        config = TopicManager.derive_topic_config(frame.topics)
        config.extra_config.update(configs)
        app._state_manager.register_store(frame.stream_id, store, changelog_config=config)

    try:
        register(CHANGELOG_CONFIGS)
    except CreateTopicFailure:
        register({})  # managed services keep the size of segments to themselves
    return changelog_name(app, frame, store)


def changelog_name(app: Application, frame: StreamingDataFrame, store: str) -> str:
    return app._topic_manager.changelog_topics[frame.stream_id][store].name


def changelog_names(app: Application) -> set[str]:
    stores = app._topic_manager.changelog_topics.values()
    return {topic.name for by_store in stores for topic in by_store.values()}


def recover_whole_changelogs(app: Application) -> None:
    """Quix skips what seems ahead of the group's offsets. Under transactions, nothing is."""
    assign = app._state_manager.on_partition_assign

    @functools.wraps(assign)
    def assign_all(stream_id: str, partition: int, committed_offsets: dict[str, int]) -> Any:
        return assign(stream_id, partition, dict.fromkeys(committed_offsets, sys.maxsize))

    vars(app._state_manager)["on_partition_assign"] = assign_all


class Stopping(Stop):
    """Tells our patient loops that the application has been told to stop."""

    def __init__(self, app: Application) -> None:
        self._event = app._stop_event

    @property
    def requested(self) -> bool:  # type: ignore[override]
        return self._event.is_set()


def leave_signals_alone(app: Application) -> None:
    vars(app)["_setup_signal_handlers"] = lambda: None


class DeferredStep(TransformFunction):
    """A step that takes each record in `accept`, and may call `downstream` at any later time."""

    downstream: VoidExecutor

    def __init__(self) -> None:
        super().__init__(lambda *record: record)

    def accept(self, value: Any, key: Any, timestamp: int, headers: Any) -> None:
        raise NotImplementedError

    def get_executor(self, *child_executors: VoidExecutor) -> VoidExecutor:
        self.downstream = self._resolve_branching(*child_executors)
        return self.accept

    def after(self, frame: StreamingDataFrame) -> StreamingDataFrame:
        return frame.__dataframe_clone__(stream=frame.stream.add_function(self))
