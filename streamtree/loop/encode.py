"""Predictions and rejects as lines of JSON, built a column at a time.

A line depends on its own record alone, never on the rest of its batch.
"""

import base64
import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from streamtree.base import jsonio
from streamtree.base.labels import label_text
from streamtree.base.outcome import Answer, Label, Outcome
from streamtree.base.output import Lines, Output
from streamtree.formats.decoded import records_of, with_reasons
from streamtree.loop.settings import Settings
from streamtree.loop.sheet import Sheet

# The members of a prediction, each as a column of JSON.
Members = dict[str, pl.Series]


@dataclass(frozen=True)
class Encoder:
    predicts: bool  # False saves the work when predictions go nowhere
    explains: bool
    keep: tuple[str, ...]

    @classmethod
    def of(cls, settings: Settings) -> Encoder:
        return cls(settings.predictions is not None, settings.explain, settings.keep)

    def output(self, sheets: Sequence[Sheet]) -> Output:
        predictions = map(self._predictions, sheets) if self.predicts else ()
        return Output(_joined(list(predictions)), _joined(list(map(_rejects, sheets))))

    def merged_output(self, sheets: list[Sheet], is_label: NDArray[Any]) -> Output:
        """Give the output of records and labels, with the rejects in the order of their rows."""
        output = self.output(sheets)
        if len(sheets) < 2 or len(output.rejects) < 2:
            return output
        bad = np.concatenate([_reasons(sheet).is_not_null().to_numpy() for sheet in sheets])
        order = np.argsort(np.argsort(is_label, kind="stable")[bad])
        rejects = output.rejects
        headers = rejects.headers and [rejects.headers[line] for line in order.tolist()]
        return Output(output.predictions, Lines(rejects.text[order], rejects.keys[order], headers))

    def _predictions(self, sheet: Sheet) -> Lines:
        if sheet.answered:
            rows, numbers, outcome = sheet.answered
            members = _members_of_outcome(outcome) if len(rows) else {}
            if outcome.refused:
                kept = np.delete(np.arange(len(rows)), list(outcome.refused))
                rows, numbers = rows[kept], numbers[kept]
                members = {name: column.gather(kept) for name, column in members.items()}
        else:
            rows, numbers = (np.array([each[part] for each in sheet.answers]) for part in (0, 1))
            answers = [each[2] for each in sheet.answers]
            members = self._members_of_answers(answers, sheet.fields.regression)
        if not len(rows):
            return Lines()
        ids, origin, record = sheet.prepared.ids, sheet.batch.origin, pl.Series("record", numbers)
        if not np.array_equal(rows, np.arange(len(sheet))):
            ids, origin = ids if ids is None else ids.gather(rows), origin[rows]
        members = {"id": record if ids is None else _to_json(ids), **members}
        if self.keep:
            members["fields"] = self._kept(sheet).gather(rows)
        pieces: list[pl.Expr] = []
        for name in members:
            pieces += [pl.lit(f'{"," if pieces else "{"}"{name}":'), pl.col(name)]
        place = _readable(origin).insert_column(0, record).to_struct().struct.json_encode()
        line = pl.concat_str(*pieces, pl.lit(","), pl.col("place").str.strip_prefix("{"))
        text = pl.DataFrame({**members, "place": place}).select(line).to_series()
        return Lines(text, _keys(origin, ids), _headers(sheet, rows))

    def _members_of_answers(self, answers: list[Answer], regression: bool) -> Members:
        if not answers:
            return {}
        predictions, labels = [a.prediction for a in answers], [a.label for a in answers]
        if regression:
            members = {
                "prediction": _numbers_to_json(np.array(predictions, np.float64)),
                "label": _numbers_to_json(np.array(labels, np.float64)),
            }
        else:
            shares = [{_key(c): p for c, p in a.probabilities.items()} for a in answers]
            members = {
                "prediction": pl.Series(list(map(_label_json, predictions))),
                "probabilities": pl.Series(list(map(jsonio.dumps_sorted, shares))).cast(pl.String),
                "label": pl.Series(list(map(_label_json, labels))),
            }
        if self.explains:
            members["path"] = pl.Series([path_text(answer.path) for answer in answers])
        return members

    def _kept(self, sheet: Sheet) -> pl.Series:
        """Copy the fields of --keep as they came. A name also covers the dotted names under it."""
        wanted, frame = self.keep, sheet.fields.unwrapped(sheet.batch.records).fields
        under = tuple(f"{name}." for name in wanted)

        @functools.cache
        def is_kept(name: str) -> bool:
            if "*" in wanted and not name.startswith("kafka."):
                return True
            return name in wanted or name.startswith(under)

        # A nested column may be the one that holds the rare fields.
        columns = [c for c in frame.get_columns() if is_kept(c.name) or c.dtype == pl.List]
        records = records_of(pl.DataFrame(columns)) if columns else [{}] * len(sheet)
        kept = ({name: x for name, x in record.items() if is_kept(name)} for record in records)
        return pl.Series(list(map(jsonio.dumps_sorted, kept))).cast(pl.String)


def _members_of_outcome(outcome: Outcome) -> Members:
    if outcome.predictions.dtype.kind == "f":
        members = {
            "prediction": _numbers_to_json(outcome.predictions),
            "label": _numbers_to_json(outcome.labels),
        }
    else:
        classes = pl.Series(list(map(_label_json, [*outcome.classes, None])))
        members = {
            "prediction": classes.gather(outcome.predictions),
            "probabilities": _probabilities(outcome.probabilities, outcome.classes),
            "label": classes.gather(outcome.labels),
        }
    if outcome.paths is not None:
        members["path"] = pl.Series(list(map(path_text, outcome.paths)))
    return members


def _reasons(sheet: Sheet) -> pl.Series:
    return with_reasons(sheet.prepared.errors, sheet.refused)


def _rejects(sheet: Sheet) -> Lines:
    """Return a line for each bad row: why, where, and its bytes as text or else base64."""
    reasons = _reasons(sheet)
    if reasons.null_count() == len(reasons):
        return Lines()
    rows = reasons.is_not_null().arg_true().to_numpy()
    origin, raw = sheet.batch.origin[rows], sheet.batch.records.raw.gather(rows)
    places = _readable(origin).iter_rows(named=True)
    lines = [
        _dumps({"reason": reason, **place, **_original(record)})
        for reason, record, place in zip(reasons.gather(rows), raw, places, strict=True)
    ]
    return Lines(pl.Series(lines, dtype=pl.String), _keys(origin, None), _headers(sheet, rows))


def _joined(parts: list[Lines]) -> Lines:
    parts = [part for part in parts if len(part)]
    if len(parts) < 2:
        return parts[0] if parts else Lines()
    headers = None
    if any(part.headers for part in parts):
        headers = [each for part in parts for each in part.headers or [None] * len(part)]
    text, keys = pl.concat([part.text for part in parts]), pl.concat([part.keys for part in parts])
    return Lines(text, keys, headers)


def _keys(origin: pl.DataFrame, ids: pl.Series | None) -> pl.Series:
    """A message keeps its key. A line of a file takes its id."""
    if "key" in origin.columns:
        return origin["key"]
    if ids is None:
        return pl.Series(dtype=pl.Binary).clear(origin.height)
    if ids.dtype == pl.Object:
        ids = pl.Series([None if id is None else str(id) for id in ids], dtype=pl.String)
    return ids.cast(pl.String).cast(pl.Binary)


def _headers(sheet: Sheet, rows: NDArray[Any]) -> list[Any] | None:
    headers = sheet.batch.headers
    return [headers[row] for row in rows.tolist()] if headers else None


def _original(record: bytes | None) -> dict[str, str | None]:
    if record is None:
        return {"raw": None}
    try:
        return {"raw": record.decode()}
    except UnicodeDecodeError:
        return {"raw_base64": base64.b64encode(record).decode()}


def _dumps(value: Any) -> str:
    return jsonio.dumps(value).decode()


_label_json = functools.lru_cache(maxsize=4096, typed=True)(_dumps)
_key = functools.lru_cache(maxsize=4096, typed=True)(label_text)


def path_text(path: list[dict[str, Any]] | None) -> str:
    return _dumps(_with_text_keys(path or []))


def _with_text_keys(value: Any) -> Any:
    """Spell the labels that key a path's counts as JSON does."""
    if isinstance(value, list):
        return list(map(_with_text_keys, value))
    if not isinstance(value, dict):
        return value
    return {label_text(key): _with_text_keys(item) for key, item in value.items()}


def _to_json(values: pl.Series) -> pl.Series:
    if values.dtype == pl.Object:
        return pl.Series([_dumps(value) for value in values], dtype=pl.String)
    wrapped = values.alias("v").to_frame().to_struct().struct.json_encode()
    return wrapped.str.strip_prefix('{"v":').str.strip_suffix("}")


def _numbers_to_json(values: NDArray[Any]) -> pl.Series:
    return _to_json(pl.Series(values, nan_to_null=True))


def _probabilities(probabilities: NDArray[Any], classes: list[Label]) -> pl.Series:
    """Encode each row with only the classes that were known when it was predicted."""
    known = ~np.isnan(probabilities)
    changes = np.flatnonzero((known[1:] != known[:-1]).any(axis=1)) + 1
    runs = []
    for start, end in itertools.pairwise([0, *changes.tolist(), len(known)]):
        columns = {
            label_text(classes[index]): probabilities[start:end, index]
            for index in np.flatnonzero(known[start])
        }
        if columns:
            runs.append(
                pl.DataFrame(dict(sorted(columns.items()))).to_struct().struct.json_encode()
            )
        else:
            runs.append(pl.Series(["{}"] * (end - start)))
    return pl.concat(runs)


def _readable(origin: pl.DataFrame) -> pl.DataFrame:
    """Spell a message's key as text. The message itself carries the exact bytes."""
    if origin.schema.get("key") != pl.Binary:
        return origin.clone()
    keys = [key if key is None else key.decode(errors="backslashreplace") for key in origin["key"]]
    return origin.with_columns(key=pl.Series(keys, dtype=pl.String))
