"""Finding the record inside a Debezium change event, a Kafka Connect envelope, or `--unwrap`.

Each record is looked at on its own, so a stream may mix wrapped records with plain ones.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from streamtree.base.records import Decoded
from streamtree.errors import RecordError
from streamtree.fields.roles import MESSAGE_PART
from streamtree.formats.cells import as_text, shown
from streamtree.formats.decoded import (
    SPARSE,
    Cells,
    cells_of,
    column_in,
    context_of,
    field_of,
    frame_of_cells,
    sparse_column,
    split_frame,
    with_reasons,
)

# Where an envelope may have its record.
PREFIXES = ("after.", "payload.after.", "payload.")
_CONNECT = frozenset(("schema", "payload"))
_DEBEZIUM = frozenset(
    ("before", "after", "source", "op", "transaction", "message", "ts_ms", "ts_us", "ts_ns")
)
_WITH_ROW = ("c", "r", "u")  # create, read in a snapshot, update
_WITHOUT_ROW = {
    "d": "the change event is a delete",
    "t": "the change event is a truncation",
    "m": "the change event is a message, not a row",
}
_OPERATIONS = (*_WITH_ROW, *_WITHOUT_ROW)
_SIGNS = ("op", "payload.op", "schema.type")
_ROW_PARTS = ("before.", "after.", "source.connector")

type Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Unwrapper:
    path: str | None = None  # given by the user
    target: str = ""  # if it is named with its envelope, all fields are
    kept: Collection[str] = ()  # fields of the envelope that the user named
    recognises: bool = True

    def unwrap(self, decoded: Decoded, *, strict: bool = True) -> Decoded:
        """Replace each envelope by its record. If `strict`, each must have the given path."""
        path = context_of(decoded).options.unwrap or self.path
        names = decoded.fields.columns
        may_be_wrapped = self.recognises and (SPARSE in names or any(s in names for s in _SIGNS))
        if not len(decoded) or not (path or (may_be_wrapped and context_of(decoded).typed)):
            return decoded
        view = _View(decoded)
        wrapped, reasons = _recognise(view)
        if path:
            found = view.has(lambda name: name.startswith(path + "."))
            wrapped = {path + ".": found}
            if strict:
                lacking = np.flatnonzero(~found).tolist()
                reasons = {row: reasons.get(row, _nothing_at(path)) for row in lacking}
            else:
                reasons = {row: reason for row, reason in reasons.items() if not found[row]}
        errors = with_reasons(decoded.errors, reasons)
        wrapped = {prefix: rows for prefix, rows in wrapped.items() if rows.any()}
        if not wrapped:
            return replace(decoded, errors=errors) if reasons else decoded
        is_bad = errors.is_not_null().to_numpy()
        prefix, rows = next(iter(wrapped.items()))
        if (rows | is_bad).all():
            return replace(decoded, fields=self._renamed(view, prefix), errors=errors)
        return replace(decoded, fields=self._by_cell(decoded, wrapped), errors=errors)

    def unwrap_one(self, record: dict[Any, Any]) -> dict[Any, Any]:
        """Do what `unwrap` does, not strictly, for one record whose names are flat."""
        prefix, reason = _recognise_one(record) if self.recognises or self.path else ("", None)
        if self.path:
            found = any(name.startswith(self.path + ".") for name in record)
            prefix, reason = (self.path + ".", None) if found else ("", reason)
        if reason:
            raise RecordError(reason)
        if not prefix:
            return record
        named = ((self._inner_name(name, prefix), value) for name, value in record.items())
        return {name: value for name, value in named if name is not None}

    def may_unwrap(self, record: dict[Any, Any]) -> bool:
        """Tell quickly, before a record is flattened, whether `unwrap_one` may change it."""
        return self.path is not None or (
            self.recognises and ("op" in record or "payload" in record)
        )

    def _inner_name(self, name: str, prefix: str) -> str | None:
        if name.startswith(prefix):
            return name if self.target.startswith(prefix) else name.removeprefix(prefix)
        # The envelope's own `op` or `ts_ms` must not stand in for the record's.
        is_own = "." in name and name in self.kept
        return name if is_own or MESSAGE_PART.match(name) else None

    def _renamed(self, view: _View, prefix: str) -> pl.DataFrame:
        named = ((self._inner_name(name, prefix), cells) for name, cells in view.columns.items())
        columns = {name: cells for name, cells in named if name is not None and name != SPARSE}
        if view.rare is not None:
            rare = self._renamed_cells(view.rare, prefix)
            rare = rare.where(~rare.names.is_in([*columns]))
            if len(rare.rows):
                columns[SPARSE] = sparse_column(view.height, rare)
        return pl.DataFrame(columns)

    def _by_cell(self, decoded: Decoded, wrapped: dict[str, Mask]) -> pl.DataFrame:
        cells = cells_of(decoded.fields)
        rows = cells.rows.to_numpy()
        parts = [cells.where(pl.Series(~np.any([*wrapped.values()], axis=0)[rows]))]
        for prefix, is_own in wrapped.items():
            parts.append(self._renamed_cells(cells.where(pl.Series(is_own[rows])), prefix))
        return frame_of_cells(len(decoded), *map(pl.concat, zip(*parts, strict=True)))

    def _renamed_cells(self, cells: Cells, prefix: str) -> Cells:
        names = {name: self._inner_name(name, prefix) for name in cells.names.unique()}
        inner = cells.names.replace_strict(names, return_dtype=pl.String)
        return cells._replace(names=inner).where(inner.is_not_null())


def inner_field(decoded: Decoded, name: str) -> list[pl.Series]:
    """Return a field as the records have it and, if they are wrapped, as their envelopes do."""
    inner = Unwrapper().unwrap(decoded, strict=False)
    frames = [inner.fields] if inner.fields is decoded.fields else [inner.fields, decoded.fields]
    return [field_of(f, name) if f.width else decoded.errors.clear(len(decoded)) for f in frames]


class _View:
    """Answers questions about a batch's fields, whether they have columns or not."""

    def __init__(self, decoded: Decoded) -> None:
        self.height = len(decoded)
        self.columns, self.rare = split_frame(decoded.fields)

    def holds(self, name: str, values: Collection[str]) -> Mask:
        return self.text(name).is_in([*values]).fill_null(False).to_numpy()

    def text(self, name: str) -> pl.Series:
        return as_text(column_in(self.columns, self.rare, name, self.height))

    def has(self, is_wanted: Callable[[str], object]) -> Mask:
        """Say which rows have a value in any of the wanted fields."""
        found = np.zeros(self.height, bool)
        for name in filter(is_wanted, self.columns):
            if found.all():
                return found
            found |= as_text(self.columns[name]).is_not_null().to_numpy()
        if self.rare is not None:
            wanted = list(filter(is_wanted, self.rare.names.unique()))
            found[self.rare.rows.filter(self.rare.names.is_in(wanted)).to_numpy()] = True
        return found


def _recognise(view: _View) -> tuple[dict[str, Mask], dict[int, str]]:
    """Return the rows that have their record under each prefix, and those that have none."""
    wrapped: dict[str, Mask] = {}
    reasons: dict[int, str] = {}
    is_event = np.zeros(view.height, bool)
    for outer in ("", "payload."):
        events = view.holds(outer + "op", _OPERATIONS)
        if events.any():
            events = events & view.has(lambda name, outer=outer: _is_of_row(name, outer))  # type: ignore[misc]
            events &= ~view.has(lambda name, outer=outer: _is_foreign(name, outer))  # type: ignore[misc]
            wrapped[outer + "after."] = events & view.holds(outer + "op", _WITH_ROW)
            rows = np.flatnonzero(events & ~wrapped[outer + "after."])
            operations = view.text(outer + "op").gather(rows)
            reasons |= zip(rows.tolist(), map(_WITHOUT_ROW.__getitem__, operations), strict=True)
            is_event |= events
    if (has_schema := view.holds("schema.type", ["struct"])).any():
        wrapped["payload."] = has_schema & ~is_event & ~view.has(_is_outside_connect)
    return wrapped, reasons


def _recognise_one(record: dict[str, Any]) -> tuple[str, str | None]:
    for outer in ("", "payload."):
        operation = record.get(outer + "op")
        if (
            operation in _OPERATIONS
            and any(_is_of_row(name, outer) for name in record)
            and not any(_is_foreign(name, outer) for name in record)
        ):
            return outer + "after.", _WITHOUT_ROW.get(operation)
    is_connect = record.get("schema.type") == "struct" and not any(map(_is_outside_connect, record))
    return "payload." if is_connect else "", None


def _is_of_row(name: str, outer: str) -> bool:
    return name.startswith(outer) and name.startswith(_ROW_PARTS, len(outer))


def _is_foreign(name: str, outer: str) -> bool:
    """Whether a change event would not have this field."""
    if not name.startswith(outer):
        return _is_outside_connect(name)
    return name.removeprefix(outer).partition(".")[0] not in _DEBEZIUM and not MESSAGE_PART.match(
        name
    )


def _is_outside_connect(name: str) -> bool:
    return name.partition(".")[0] not in _CONNECT and not MESSAGE_PART.match(name)


def _nothing_at(path: str) -> str:
    return f"the record has no object at --unwrap {shown(path)}"
