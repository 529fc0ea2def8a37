"""The learner as a step of the user's own Quix application."""

import argparse
import dataclasses
from typing import Any

from quixstreams import Application
from quixstreams.context import copy_context, message_context, set_message_context
from quixstreams.dataframe import StreamingDataFrame
from quixstreams.utils.json import dumps as quix_dumps

from streamtree.base import jsonio
from streamtree.base.output import Lines
from streamtree.base.records import RECORDS
from streamtree.cluster import quix
from streamtree.cluster.bookmarks import Bookmarks
from streamtree.cluster.stage import Stage
from streamtree.errors import SettingsError
from streamtree.kafka.confluent_client import ConfluentClient
from streamtree.loop.settings import READ_FLAGS, Settings, load_settings

_SETTINGS = (
    *("id", "ignore", "nominal", "max_waiting", "model", "set", "explain", "per", "model_memory"),
    *("rejects", "snapshots", "snapshot_every", "skip_lost", *READ_FLAGS),
    *("time", "label_timeout", "default_label", "waiting_memory", "positive", "threshold"),
    *("keep", "from_model", "skip_bad"),
)


def predict_then_learn(
    app: Application,
    frame: StreamingDataFrame,
    *,
    target: str,
    store: str = "models",
    **settings: Any,
) -> StreamingDataFrame:
    """Give each key of `frame` a model, and return a frame of predictions.

    Each value, a dict or a message's bytes, is predicted and then learned. Its prediction is a
    dict as `streamtree run` writes it, under the record's key, timestamp and headers. Records
    are handled in batches, so predictions move on just before the application commits.

    Parameters
    ----------
    app
        The frame's application, which must have `processing_guarantee="exactly-once"`.
    target
        The field to predict.
    store
        The name of the state store. Two steps on one stream need different names.
    settings
        Those of `streamtree cluster`, such as `id="id"` or `set={"window": 10_000}`.
        `rejects` and `snapshots` name topics of the application's cluster.
    """
    quix.check_hooks(app, frame)
    if not (app.config.exactly_once and app.config.use_changelog_topics):
        raise SettingsError('the application needs changelogs and "exactly-once" processing')
    if len(frame.topics) > 1:
        raise SettingsError("the frame must come from one topic; send the others into that one")
    if store in frame.processing_context.state_manager.stores.get(frame.stream_id, {}):
        raise SettingsError(f"this stream has a store named {store!r}; pass another `store`")
    topic, group = frame.topics[0].name, app.config.consumer_group
    checked = _check_settings(topic, group, target, settings)
    options = app.config.broker_address.as_librdkafka_dict() | app.config.producer_extra_config
    options.pop("transactional.id")
    client = ConfluentClient(options["bootstrap.servers"], options, group)
    step = _Predictions()
    step.stage = Stage(
        app,
        frame,
        checked,
        topics={RECORDS: topic},
        client=client,
        store_name=store,
        emit=step.emit,
    )
    Bookmarks(app, frame, store, client, checked)
    return step.after(frame)


def _check_settings(topic: str, group: str, target: str, given: dict[str, Any]) -> Settings:
    for name in sorted(given.keys() - set(_SETTINGS)):
        raise SettingsError(f"unknown setting {name!r}; choose from {', '.join(_SETTINGS)}")
    values = {name: list(v) if isinstance(v, tuple) else v for name, v in given.items()}
    # Only the topics of these addresses are used; the application has the connection.
    for name, place in {**values, "source": topic}.items():
        if name in ("source", "rejects", "snapshots") and place is not None:
            values[name] = f"kafka://application/{place}"
    args = argparse.Namespace(config=None, target=target, **values)
    return dataclasses.replace(load_settings(args), name=group)


class _Predictions(quix.DeferredStep):
    """Takes each record when it comes, and passes its prediction on when the stage is flushed."""

    stage: Stage

    def __init__(self) -> None:
        super().__init__()
        self._waiting: dict[tuple[int, int, bytes | None], tuple[Any, ...]] = {}

    def accept(self, value: Any, key: Any, timestamp: int, headers: Any) -> None:
        context = message_context()
        place = (context.partition, context.offset, _as_bytes(key))
        message = (*place, _as_bytes(value), timestamp, headers, context.leader_epoch)
        self.stage.accept(RECORDS, message)
        self._waiting[place] = (context, key, timestamp, headers)

    def emit(self, lines: Lines) -> None:
        waiting, self._waiting = self._waiting, {}
        pairs = zip(map(jsonio.loads, lines.text), lines.keys, strict=True)
        # Back in the order of the input, which windows and sinks downstream rely on.
        for prediction, key in sorted(pairs, key=lambda pair: pair[0]["offset"]):
            context, *rest = waiting[prediction["partition"], prediction["offset"], key]
            scope = copy_context()
            scope.run(set_message_context, context)
            scope.run(self.downstream, prediction, *rest)


def _as_bytes(value: Any) -> bytes | None:
    if value is None or isinstance(value, bytes):
        return value
    if isinstance(value, str):
        return value.encode()
    return quix_dumps(value)
