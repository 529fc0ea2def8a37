"""Predictions and rejects as lines of JSON, built a column at a time.

A line depends on its own record alone, never on the rest of its batch.
"""

import base64
import itertools
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from streamtree.base import jsonio
from streamtree.base.outcome import Label, Outcome
from streamtree.loop.scores import label_text


def encode_predictions(
    outcome: Outcome, ids: pl.Series | None, numbers: NDArray[Any], origin: pl.DataFrame
) -> pl.Series:
    """Return a line for each row of the outcome. `numbers` counts records from 1."""
    record = pl.Series("record", numbers)
    members = {"id": record if ids is None else _to_json(ids)}
    if outcome.predictions.dtype.kind == "f":
        members["prediction"] = _numbers_to_json(outcome.predictions)
        members["label"] = _numbers_to_json(outcome.labels)
    else:
        classes = _to_json(pl.Series([*outcome.classes, None], dtype=pl.Object))
        members["prediction"] = classes.gather(outcome.predictions)
        members["probabilities"] = _probabilities(outcome.probabilities, outcome.classes)
        members["label"] = classes.gather(outcome.labels)
    if outcome.paths is not None:
        members["path"] = pl.Series([_dumps(path or []) for path in outcome.paths])
    pieces: list[pl.Expr] = []
    for name in members:
        pieces += [pl.lit(f'{"," if pieces else "{"}"{name}":'), pl.col(name)]
    place = _readable(origin).insert_column(0, record).to_struct().struct.json_encode()
    line = pl.concat_str(*pieces, pl.lit(","), pl.col("place").str.strip_prefix("{"))
    return pl.DataFrame({**members, "place": place}).select(line).to_series()


def encode_rejects(reasons: pl.Series, raw: pl.Series, origin: pl.DataFrame) -> pl.Series:
    """Return a line for each bad record: why, where, and its bytes as text or else base64."""
    places = _readable(origin).iter_rows(named=True)
    lines = [
        _dumps({"reason": reason, **place, **_original(record)})
        for reason, record, place in zip(reasons, raw, places, strict=True)
    ]
    return pl.Series(lines, dtype=pl.String)


def _original(record: bytes | None) -> dict[str, str | None]:
    if record is None:
        return {"raw": None}
    try:
        return {"raw": record.decode()}
    except UnicodeDecodeError:
        return {"raw_base64": base64.b64encode(record).decode()}


def _dumps(value: Any) -> str:
    return jsonio.dumps(_with_text_keys(value)).decode()


def _with_text_keys(value: Any) -> Any:
    """Spell the labels that key a path's counts as JSON does."""
    if isinstance(value, list):
        return list(map(_with_text_keys, value))
    if not isinstance(value, dict):
        return value
    return {
        str(key).lower() if isinstance(key, bool) else key: _with_text_keys(item)
        for key, item in value.items()
    }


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
            runs.append(pl.DataFrame(columns).to_struct().struct.json_encode())
        else:
            runs.append(pl.Series(["{}"] * (end - start)))
    return pl.concat(runs)


def _readable(origin: pl.DataFrame) -> pl.DataFrame:
    """Spell a message's key as text. The message itself carries the exact bytes."""
    if origin.schema.get("key") != pl.Binary:
        return origin.clone()
    keys = [key if key is None else key.decode(errors="backslashreplace") for key in origin["key"]]
    return origin.with_columns(key=pl.Series(keys, dtype=pl.String))
