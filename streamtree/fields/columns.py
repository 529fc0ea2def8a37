"""Reading the fields that have columns: the usual cells at once, and each other value once."""

from collections.abc import Iterable
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from streamtree.fields import shortcuts
from streamtree.fields.conventions import Conventions
from streamtree.fields.field import Field
from streamtree.fields.frames import Reading, sparse_features
from streamtree.fields.kinds import TIME, Cell
from streamtree.formats.cells import MIXED, as_text, types_of, values_of
from streamtree.formats.decoded import spread

# Python reads fewer cells than this in the time that a shortcut takes to start.
FEW_CELLS = 200
_WORDS = "\0words of "

type Faces = dict[str, pl.Series]


def cell_values(column: pl.Series) -> list[Any]:
    """Return the cells as `Field.read` takes them, and None for those that are missing."""
    return values_of(as_text(column) if column.dtype == pl.Datetime else column)


def spelled(column: pl.Series, conventions: Conventions) -> pl.Series:
    """Return the cells as text for `plain_numbers`."""
    text = as_text(column)
    if column.dtype == MIXED and conventions.decimal == ",":
        return text.str.replace(r"^.*\..*$", "odd")  # a bare number's mark is still a dot
    return text


class ColumnReader:
    """Reads one batch. `odd` gathers the values that were read one by one, for the remarks."""

    def __init__(self, conventions: Conventions) -> None:
        self._conventions = conventions
        self.odd: list[tuple[Field, list[Cell], list[Reading]]] = []

    def read(self, columns: Iterable[tuple[Field, pl.Series]]) -> Faces:
        features: Faces = {}
        # Stacked, because a call to polars costs more than the cells of a wide table's column.
        stacks: dict[bool, list[tuple[Field, pl.Series]]] = {True: [], False: []}
        for field, column in columns:
            if not field.is_numeric:
                faces = self._times if field.kind.name == TIME else self._categories
                features |= _without(faces(field, column.alias("")), field.left_out)
            elif column.dtype.is_numeric():
                stacks[True].append((field, column.cast(pl.Float64)))
            else:
                stacks[False].append((field, column))
        for are_numbers, stack in stacks.items():
            if stack:
                features |= self._numbers(stack, are_numbers)
        return features

    def _numbers(self, stack: list[tuple[Field, pl.Series]], are_numbers: bool) -> Faces:
        height = len(stack[0][1])
        cells = pl.concat(
            [part if are_numbers else spelled(part, self._conventions) for _, part in stack]
        )
        numbers = shortcuts.plain_numbers(cells.alias(""), self._conventions)
        features = {
            field.number: numbers.slice(place * height, height)
            for place, (field, _) in enumerate(stack)
        }
        if are_numbers or numbers.null_count() == cells.null_count():
            return features
        usual_missing = [*self._conventions.no_category()]
        unread = (numbers.is_null() & ~cells.alias("").is_in(usual_missing)).arg_true().to_numpy()
        places, starts = np.unique(unread // height, return_index=True)
        for place, rows in zip(places, np.split(unread % height, starts[1:]), strict=False):
            field, column = stack[place][0], stack[place][1].alias("")
            faces = {field.number: features[field.number]}
            if len(rows) >= FEW_CELLS and column.dtype == pl.String:
                dressed = shortcuts.quantities(field, column.gather(rows), self._conventions)
                faces = _filled(faces, {field.number: dressed}, rows, height)
                rows = rows[dressed.is_null().to_numpy()]
            features |= self._with_rest(field, column, faces, rows)
        return features

    def _times(self, field: Field, column: pl.Series) -> Faces:
        if len(column) < FEW_CELLS // 10 and column.dtype != pl.Datetime:
            return self._by_value(field, column)
        faces = shortcuts.moments(field, column, self._conventions)
        return self._with_rest(field, column, faces, _unread(column, faces))

    def _categories(self, field: Field, column: pl.Series) -> Faces:
        is_varied = (
            len(column) >= FEW_CELLS and _keys(column[:FEW_CELLS]).n_unique() > FEW_CELLS / 2
        )
        if is_varied and (faces := shortcuts.ids(field, column, self._conventions)):
            return self._with_rest(field, column, faces, _unread(column, faces))
        return self._by_value(field, column)

    def _with_rest(self, field: Field, column: pl.Series, faces: Faces, rows: Any) -> Faces:
        if not len(rows):
            return faces
        return _filled(faces, self._by_value(field, column.gather(rows)), rows, len(column))

    def _by_value(self, field: Field, column: pl.Series) -> Faces:
        """Read each different value once, in the order in which they came."""
        keys = _keys(column)
        if len(column) < FEW_CELLS and column.dtype == pl.String:
            values = list(dict.fromkeys(column.to_list()))
            distinct = None
        else:
            firsts = keys.arg_unique()
            values, distinct = cell_values(column.gather(firsts)), keys.gather(firsts)
        conventions = self._conventions
        readings = [{} if value is None else field.read(value, conventions) for value in values]
        if column.dtype == pl.String and all(
            value is None or reading == {field.category: value}
            for value, reading in zip(values, readings, strict=True)
        ):
            self.odd.append((field, values[:2], readings[:2]))
            return {field.category: column}
        self.odd.append((field, values, readings))
        if len(values) == len(column):
            return _faces(field, readings)
        distinct = pl.Series(values, dtype=pl.String) if distinct is None else distinct
        codes = keys.replace_strict(distinct, pl.int_range(len(values), eager=True))
        return {name: face.gather(codes) for name, face in _faces(field, readings).items()}


def _faces(field: Field, readings: list[Reading]) -> Faces:
    """Return a row for each reading: a column for each face that occurs, and one of words."""
    faces: Faces = {}
    names = set[str]().union(*readings)
    for face in filter(names.__contains__, field.faces):
        dtype = pl.String if face == field.category else pl.Float64
        faces[face] = pl.Series([reading.get(face) for reading in readings], dtype=dtype)
    if len(names) > len(faces):
        rows = np.arange(len(readings), dtype=np.uint32).repeat(list(map(len, readings)))
        listed = pl.Series(list(chain.from_iterable(readings)), dtype=pl.String)
        words = pl.DataFrame({"row": rows, "name": listed}).filter(~listed.is_in(field.faces))
        words = words.with_columns(number=1.0, category=pl.lit(None, pl.String))
        faces[_WORDS + field.name] = sparse_features(len(readings), words)
    return faces


def _keys(column: pl.Series) -> pl.Series:
    """Return cells that are equal where the column's are, and that polars can look up."""
    if column.dtype == MIXED:
        return types_of(column).cast(pl.String) + as_text(column)
    return column if column.dtype.is_integer() else as_text(column)


def _unread(column: pl.Series, faces: Faces) -> Any:
    first = next(iter(faces.values()))
    if first.null_count() == column.null_count():
        return ()
    return (first.is_null() & column.is_not_null()).arg_true().to_numpy()


def _filled(faces: Faces, rest: Faces, rows: Any, height: int) -> Faces:
    """Add the faces of some rows to those of the others."""
    for name, part in rest.items():
        whole = part if len(rows) == height else spread(height, rows, part.alias(""))
        faces[name] = faces[name].alias("").fill_null(whole) if name in faces else whole
    return faces


def _without(faces: Faces, left_out: frozenset[str]) -> Faces:
    return {name: face for name, face in faces.items() if name not in left_out}
