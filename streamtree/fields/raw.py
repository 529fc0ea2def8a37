"""Python's records and frames as a job would have read them, for its snapshots.

Nothing is learned or remembered here. A name that is no field of the job is taken for a feature's.
"""

import datetime
import math
import numbers
from collections.abc import Mapping
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl

from streamtree.base.feature_names import face_of, word_of
from streamtree.base.limits import MAX_NESTING
from streamtree.errors import FormatError, RecordError, StreamtreeError
from streamtree.fields.conventions import conventions_of
from streamtree.fields.field import Field
from streamtree.fields.fields import Fields
from streamtree.fields.frames import SPARSE_FEATURES
from streamtree.fields.kinds import Cell
from streamtree.formats.cells import EXACT_FLOATS, column_of
from streamtree.formats.connect import with_schema_applied
from streamtree.formats.decoded import (
    MAX_FIELDS,
    MAX_NAME_LENGTH,
    Context,
    Records,
    column_in,
    nulls,
    split_frame,
)
from streamtree.formats.json_columns import TOO_DEEP, TOO_LONG, frame_of, members_of, named_twice
from streamtree.formats.options import ReadOptions
from streamtree.formats.parquet import flatten

_CELLS = frozenset((str, int, float, bool))
_MAPPINGS = (dict, Mapping)  # the abstract class alone takes ten times as long to check
_NESTED = (*_MAPPINGS, list, tuple, np.ndarray)
_VALUE_OPTIONS = ("missing", "dates", "decimal")


class RawReader:
    def __init__(self, state: Any, read: Any) -> None:
        """Take a snapshot's `fields` and `read`."""
        fields = Fields.from_state(state)
        self._features, self._unwrapper = fields.features, fields.unwrapper
        try:
            options = ReadOptions(**{name: read.get(name) for name in _VALUE_OPTIONS})
        except (AttributeError, TypeError, ValueError) as error:
            raise FormatError(f"the stored reading options are damaged ({error})") from None
        self._context = Context(options, typed=True, decimal=options.decimal or ".")
        self._conventions = fields.conventions or conventions_of(self._context)
        known = self._features.fields
        self._fields = {name: known[name] for name in filter(self._features.is_read, known)}
        roles = fields.roles
        named = {*known, roles.target, roles.id, *roles.ignore, *self._features.aliases}
        self._left_out = named - self._fields.keys()
        # The fields in which a number is the feature of the same name.
        numeric = (name for name, f in self._fields.items() if f.is_numeric and f.number == name)
        self._numeric = frozenset(() if self._conventions.markers else numeric)
        self._is_full = self._features.is_full

    def features_of(self, record: Any) -> dict[Any, Any]:
        if type(record) is not dict or self._unwrapper.may_unwrap(record):
            record = with_schema_applied(record) if type(record) is dict else record
            record = self._unwrapper.unwrap_one(flat_record(record))
        features: dict[Any, Any] = {}
        if others := self._read_cells(record, features):
            flat = flat_record(others)
            if not (flat.keys().isdisjoint(record) or others.keys() >= flat.keys() & record.keys()):
                flat_record(record)  # which refuses a name that is given two ways
            self._read_cells(flat, features)
        return features

    def _read_cells(self, record: dict[Any, Any], features: dict[Any, Any]) -> dict[Any, Any]:
        """Add the features of the plain values, and return the members that are not plain."""
        others = {}
        numeric, fields, conventions = self._numeric, self._fields, self._conventions
        for name, value in record.items():
            sort = type(value)
            if name in numeric and (sort is float or (sort is int and abs(value) < EXACT_FLOATS)):
                features[name] = value
            elif sort in _CELLS and type(name) is str:
                if field := fields.get(name) or (self._is_full and self._late_field(name)):
                    features |= field.read(value, conventions)
                elif name not in self._left_out:
                    features[name] = value
            elif value is not None:
                others[name] = value
        return others

    def _late_field(self, name: str) -> Field | None:
        """Return a field that the job read without remembering it."""
        return None if self._is_feature(name) else self._features.find(name)

    def frame_of(self, X: Any) -> tuple[Any, dict[int, str]]:
        """Return a frame's features, and a reason for each row that holds no record."""
        frame = nw.from_native(X, eager_only=True)
        height, is_pandas = len(frame), frame.implementation.is_pandas()
        columns = [*(frame.to_native() if is_pandas else frame.to_polars().to_dict()).items()]
        if is_pandas:  # after `set_index("at")`, the field is still there
            index = frame.to_native().index
            in_index = (self._fields.keys() & index.names) - {name for name, _ in columns}
            columns += [(name, index.get_level_values(name)) for name in sorted(in_index)]
        if any(_is_sparse(column) for _, column in columns):
            return X, {}  # only features come so
        records = Records(_cells(columns), nulls(height), nulls(height), self._context)
        records = self._unwrapper.unwrap(records, strict=False)  # type: ignore[assignment]
        cells, rare = split_frame(records.fields)
        given = {name: cells.pop(name) for name in list(cells) if self._is_feature(name)}
        if rare is not None:
            names = rare.names.unique().to_list()
            strays = [name for name in names if self._is_feature(name)]
            given |= {name: column_in({}, rare, name, height) for name in strays}
            rare = rare.where(~rare.names.is_in(strays))
        made = self._features.convert(cells, rare, height, self._conventions, learns=False)
        reasons = {row: records.errors[row] for row in records.errors.is_not_null().arg_true()}
        return pl.DataFrame(_joined(made, given) or {"": nulls(height)}), reasons

    def _is_feature(self, name: str) -> bool:
        """Whether the job may have made a feature of this name, which is not a field's."""
        is_made = name in self._features.taken or face_of(name) or word_of(name)
        return bool(is_made) and name not in self._features.fields


def flat_record(record: Any) -> dict[str, Cell]:
    """Return a record's values under dotted names, as the cells that a file would give."""
    if not hasattr(record, "items"):
        raise RecordError(f"a record is a dict of fields, not {type(record).__name__}")
    flat: dict[str, Cell] = {}
    _flatten(record, "", 1, flat)
    return flat


def _flatten(members: Any, prefix: str, depth: int, flat: dict[str, Cell]) -> None:
    if depth > MAX_NESTING and members:
        raise RecordError(TOO_DEEP)
    for key, value in members.items():
        name = f"{prefix}{key}"
        if len(name) > MAX_NAME_LENGTH:
            raise RecordError(TOO_LONG)
        if type(value) not in _CELLS:
            if isinstance(value, _NESTED):
                inner = value if isinstance(value, _MAPPINGS) else members_of(value)
                _flatten(inner, name + ".", depth + 1, flat)
                continue
            if (value := _cell(value)) is None:
                continue
        if name in flat:
            raise RecordError(named_twice(name))
        flat[name] = value
    if len(flat) > MAX_FIELDS:
        raise RecordError(f"the record is past the limit of {MAX_FIELDS:,} fields")


def _cell(value: Any) -> Cell | None:
    """Return what Parquet's reader makes of such a value."""
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, np.datetime64 | np.timedelta64):
        return _cell(value.astype(f"{value.dtype.char}8[us]").item())
    if isinstance(value, str):
        return str.__getitem__(value, slice(None))
    if isinstance(value, np.bool_):
        return bool(value)
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Number) and not isinstance(value, complex):
        return float(value)  # type: ignore[arg-type]
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    return value.hex() if isinstance(value, bytes) else str(value)


def _is_sparse(column: Any) -> bool:
    return isinstance(column, pl.Series) and column.dtype == SPARSE_FEATURES


def _cells(columns: list[tuple[Any, Any]]) -> pl.DataFrame:
    """Return polars' or pandas' columns as the cells that a file would give."""
    typed, objects = {}, {}
    are_envelopes = {name for name, _ in columns} == {"schema", "payload"}
    for name, column in columns:
        series = None if are_envelopes else _as_polars(column)
        if series is None:
            objects[str(name)] = column.to_list()
        else:
            typed[str(name)] = series
    try:
        cells = flatten(pl.DataFrame(typed)).to_dict()
    except StreamtreeError as error:
        raise RecordError(str(error)) from None
    if objects:
        rows = zip(*objects.values(), strict=True)
        records = [dict(zip(objects, row, strict=True)) for row in rows]
        plain = map(with_schema_applied, records) if are_envelopes else records
        cells |= frame_of(list(map(flat_record, plain)), math.inf, {}).to_dict()
    return pl.DataFrame(cells)


def _as_polars(column: Any) -> pl.Series | None:
    """Return a column as polars holds it, or None if it holds assorted objects."""
    if isinstance(column, pl.Series):
        return None if column.dtype == pl.Object else column
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iufb":
        return pl.Series(column.to_numpy())
    values = column.to_numpy(object, na_value=None).tolist()
    types = set(map(type, values)) - {type(None)}
    return column_of("", values, types) if len(types) <= 1 and types <= _CELLS else None


def _joined(made: dict[str, pl.Series], given: dict[str, pl.Series]) -> dict[str, pl.Series]:
    """Add the features that were given by name to those made of fields, none of them twice."""
    is_other = ~pl.element().struct.field("name").is_in([*given])
    for name, column in made.items():
        if name in given:
            given[name] = given[name].alias("").cast(column.dtype, strict=False).fill_null(column)
        elif given and _is_sparse(column):
            made[name] = column.alias("").list.filter(is_other)
    return made | given
