"""Joining records with labels that come apart from them, in either order, by id."""

from collections import OrderedDict
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from streamtree.base.records import Prepared
from streamtree.loop.scores import label_text

# A waiting record: its features as JSON, then its coded prediction or None. A list, because the
# prediction is filled in once the model has seen the batch.
Waiting = list[Any]


@dataclass
class Plan:
    """What the model is to do with a batch: one entry for each row that reaches it."""

    rows: NDArray[Any]  # the row's place in the batch
    features: pl.DataFrame
    labels: pl.Series
    predict: NDArray[Any]  # False for a late label, whose record was predicted before
    # By entry: the records that now start to wait, and those that a late label has ended.
    started: dict[int, Waiting] = field(default_factory=dict)
    ended: dict[int, Waiting] = field(default_factory=dict)


@dataclass
class JoinCounts:
    waited: int = 0
    joined: int = 0
    dropped_records: int = 0
    dropped_labels: int = 0
    repeated_labels: int = 0


def plain_plan(prepared: Prepared, rows: NDArray[Any]) -> Plan:
    """Predict each of these rows, and learn those that have a label."""
    features, labels = prepared.features, prepared.labels
    if len(rows) < len(labels):
        features, labels = _take(features, rows), labels.gather(rows)
    return Plan(rows, features, labels, np.ones(len(rows), dtype=bool))


def _columns(frame: pl.DataFrame) -> dict[str, pl.Series]:
    """Return the columns that hold a value, without their names.

    An empty column has no type yet. And polars would read a name such as `^a$` as a pattern.
    """
    return {c.name: c.alias("") for c in frame.get_columns() if c.null_count() < len(c)}


def _take(features: pl.DataFrame, rows: Any) -> pl.DataFrame:
    return features[rows] if features.width else features


class LateLabels:
    """Records that wait for labels, and labels that wait for records: `limit` of each at most."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.counts = JoinCounts()
        self.records: OrderedDict[str, Waiting] = OrderedDict()
        self.labels: OrderedDict[str, Any] = OrderedDict()
        # Ids joined lately, so that a repeated label is not kept for the id's next record.
        self._joined: OrderedDict[str, None] = OrderedDict()
        self._numeric: dict[str, bool] = {}  # for each feature of a waiting record

    def plan(self, prepared: Prepared, rows: NDArray[Any]) -> Plan:
        """Match these rows of a batch, in order, with what waits."""
        batch = plain_plan(prepared, rows)
        if prepared.ids is None or not len(rows):
            return batch
        bare = _lack_features(batch.features, len(rows))
        if not (self.records or self.labels or bare.any() or batch.labels.has_nulls()):
            return batch
        ids, labels = prepared.ids.gather(rows).to_list(), batch.labels.to_list()
        packed = self._pack(batch.features, len(rows)) if batch.labels.has_nulls() else []
        kept: list[int] = []
        for row, (given, label) in enumerate(zip(ids, labels, strict=True)):
            key = None if given is None else label_text(given)
            if key is None:
                pass
            elif label is None and key in self.labels:
                labels[row] = self._join(key, self.labels)
            elif label is None:
                batch.started[len(kept)] = self._hold_record(key, packed[row])
            elif key in self.records:
                batch.ended[len(kept)] = self._join(key, self.records)
            elif bare[row]:
                self._hold_label(key, label)
                continue
            kept.append(row)
        return self._complete(batch, np.array(kept, dtype=np.int64), labels)

    def _join(self, key: str, store: OrderedDict[str, Any]) -> Any:
        self.counts.joined += 1
        self._put(self._joined, key, None)
        return store.pop(key)

    def _hold_record(self, key: str, features: str) -> Waiting:
        record = [features, None]
        self._joined.pop(key, None)
        self.counts.waited += 1
        self.counts.dropped_records += self._put(self.records, key, record)
        return record

    def _hold_label(self, key: str, label: Any) -> None:
        if key in self._joined or key in self.labels:
            self.counts.repeated_labels += 1
        else:
            self.counts.dropped_labels += self._put(self.labels, key, label)

    def _put(self, store: OrderedDict[str, Any], key: str, value: Any) -> int:
        """Add the newest entry, and return how many it pushed out."""
        size = len(store) + 1
        store.pop(key, None)
        store[key] = value
        while len(store) > self.limit:
            store.popitem(last=False)
        return size - len(store)

    def _complete(self, batch: Plan, kept: NDArray[Any], labels: list[Any]) -> Plan:
        predict = np.ones(len(kept), dtype=bool)
        predict[list(batch.ended)] = False
        features = _take(batch.features, kept[predict])
        if batch.ended:
            held = self._unpack([record[0] for record in batch.ended.values()])
            features = _interleave(features, held, predict)
        series = _label_series([labels[row] for row in kept.tolist()])
        return Plan(batch.rows[kept], features, series, predict, batch.started, batch.ended)

    def _pack(self, features: pl.DataFrame, rows: int) -> list[str]:
        """Return each row as JSON. Numbers go as text, which keeps infinities."""
        columns = _columns(features)
        if not columns:
            return ["{}"] * rows
        self._numeric.update((name, column.dtype.is_numeric()) for name, column in columns.items())
        text = pl.DataFrame({name: column.cast(pl.String) for name, column in columns.items()})
        return text.to_struct().struct.json_encode().to_list()

    def _unpack(self, packed: list[str]) -> pl.DataFrame:
        if not self._numeric:
            return pl.DataFrame()
        shape = pl.Struct(dict.fromkeys(self._numeric, pl.String))
        text = pl.Series(packed).str.json_decode(shape).struct.unnest()
        return pl.DataFrame(
            {
                name: column.cast(pl.Float64) if self._numeric[name] else column
                for name, column in _columns(text).items()
            }
        )

    def summary(self) -> dict[str, int]:
        waiting = {"waiting_records": len(self.records), "waiting_labels": len(self.labels)}
        return {**asdict(self.counts), **waiting}

    def state(self) -> dict[str, Any]:
        return {
            "counts": asdict(self.counts),
            "records": list(self.records.items()),
            "labels": list(self.labels.items()),
            "joined": list(self._joined),
            "numeric": self._numeric,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.counts = JoinCounts(**state["counts"])
        self.records = OrderedDict(state["records"])
        self.labels = OrderedDict(state["labels"])
        self._joined = OrderedDict.fromkeys(state["joined"])
        self._numeric = state["numeric"]


def _lack_features(features: pl.DataFrame, rows: int) -> NDArray[Any]:
    bare = np.ones(rows, dtype=bool)
    for column in _columns(features).values():
        bare &= column.is_null().to_numpy()
        if not bare.any():
            break
    return bare


def _interleave(own: pl.DataFrame, held: pl.DataFrame, is_own: NDArray[Any]) -> pl.DataFrame:
    """Take rows from `own` where `is_own`, and from `held` elsewhere."""
    if not is_own.any():
        return held
    parts = [(_columns(own), int(is_own.sum())), (_columns(held), int((~is_own).sum()))]
    order = np.argsort(np.argsort(~is_own, kind="stable"))
    merged = {}
    for name, example in (parts[0][0] | parts[1][0]).items():
        pieces = [columns.get(name, example.clear(rows)) for columns, rows in parts]
        merged[name] = pl.concat(pieces).gather(order)
    return pl.DataFrame(merged)


def _label_series(labels: list[Any]) -> pl.Series:
    kinds = set(map(type, labels)) - {type(None)}
    if kinds == {float}:
        return pl.Series(labels, dtype=pl.Float64)
    if not kinds:
        return pl.Series(labels)
    return pl.Series(labels, dtype=pl.String if kinds == {str} else pl.Object)
