"""The fields that a stream has shown, and their features a batch at a time."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from streamtree.base.feature_names import face_of, word_of
from streamtree.errors import SettingsError
from streamtree.fields.columns import FEW_CELLS, ColumnReader, Faces, cell_values, spelled
from streamtree.fields.conventions import Conventions, conventions_of
from streamtree.fields.description import Description
from streamtree.fields.field import Field
from streamtree.fields.frames import Reading, entries, sparse_features
from streamtree.fields.kinds import KINDS, NOMINAL, NUMERIC, TEXT, TIME, Cell, Kind, judge, tells
from streamtree.fields.letter_case import LetterCase
from streamtree.fields.likely_ids import LikelyIds
from streamtree.fields.roles import Roles
from streamtree.fields.shortcuts import plain_numbers
from streamtree.fields.times import UNDECIDED, date_order, parts_of
from streamtree.formats.cells import as_text, mixed, shown, types_of
from streamtree.formats.decoded import Cells, Context, field_of, split_frame, without_thin_columns

# Fields whose kind is kept, so that ever-new keys cannot fill the memory. All later ones are read
# as fields that began with a number.
MAX_REMEMBERED = 10_000
_LATE_KIND = Kind(NUMERIC, judged=True)
_RARE = "\0rare features"


class Features:
    """A field's kind comes from its first value, so no record's features depend on its batch."""

    def __init__(self, roles: Roles, description: Description) -> None:
        self.fields: dict[str, Field] = {}
        self.taken: set[str] = set()  # the names of all their faces
        self.folds_case = True
        self.aliases: set[str] = set()  # other names of the target and the id
        self._roles = roles
        self._description = description
        self._ids = LikelyIds()

    def state(self) -> list[dict[str, Any]]:
        return [
            {"field": name, "kind": field.kind.name, "features": list(field.features)}
            | {key: value for key, value in field.kind._asdict().items() if value and key != "name"}
            | (
                {"capitals": dict(field.case.capitals)}
                if field.case and field.case.capitals
                else {}
            )
            for name, field in self.fields.items()
        ]

    def restore(self, state: list[dict[str, Any]]) -> None:
        self.taken.update(feature for entry in state for feature in entry["features"])
        for entry in state:
            kind = Kind(entry["kind"], **{key: entry[key] for key in Kind._fields if key in entry})
            if kind.name not in KINDS:
                raise ValueError(kind.name)
            self._remember(entry["field"], kind, tuple(entry["features"]), entry.get("capitals"))

    @property
    def is_full(self) -> bool:
        return len(self.fields) >= MAX_REMEMBERED

    def is_read(self, name: str) -> bool:
        return self._roles.is_read(name, was_read=name in self.fields) and name not in self.aliases

    def find(self, name: str) -> Field | None:
        """Return the field of this name, unless it is left out or has had no value yet."""
        if not self.is_read(name):
            return None
        if name in self.fields or not self.is_full:
            return self.fields.get(name)
        free = self._free_name
        return Field(name, _LATE_KIND, (free(name),), free, self._roles.is_kept)

    def is_kept(self, feature: str) -> bool:
        made = word_of(feature) or face_of(feature) or feature.rpartition(".")[:2]
        is_made = feature not in self.fields and made[0] in self.fields
        if is_made and (word_of(feature) or feature in self.fields[made[0]].faces):
            return self.is_read(made[0]) and self._roles.is_kept(made[0], feature)
        return self.is_read(feature) and self._roles.is_kept(feature, feature)

    def first_kind(self, name: str, value: Cell, context: Context) -> Kind | None:
        """Return the kind that a new field would get from this value, if it gets one."""
        declared, conventions = self._declared(name, context), conventions_of(context, name)
        if not self.is_read(name) or not tells(value, declared, conventions):
            return None
        kind = judge(name, value, declared, conventions)
        if kind.name == NUMERIC and name in context.own_decimals:
            return kind._replace(decimal=context.own_decimals[name])
        return kind

    def read(self, frame: pl.DataFrame, errors: pl.Series, context: Context) -> pl.DataFrame:
        """Return a batch's features, and learn of the fields that are new in it."""
        columns, rare = split_frame(frame)
        if rare is None:
            columns, rare = without_thin_columns(columns, frame.height)
        # Without their names, since polars would take one such as `^a$` for a pattern.
        columns = {name: columns[name].alias("") for name in filter(self.is_read, columns)}
        if errors.null_count() < len(errors):  # a rejected record must leave no trace
            is_good = errors.is_null()
            columns = {name: _only(column, is_good) for name, column in columns.items()}
            rare = rare and rare.where(is_good.gather(rare.rows))
        rare = self._admit(columns, rare, context)
        for field in [field for field in self._ids.watched if field.name in columns]:
            if self._ids.is_id(field, columns[field.name], is_sample=False):
                self._description.see_id(field.name)
        return pl.DataFrame(self.convert(columns, rare, len(errors), conventions_of(context)))

    def convert(
        self,
        columns: dict[str, pl.Series],
        rare: Cells | None,
        height: int,
        conventions: Conventions,
        *,
        learns: bool = True,
    ) -> Faces:
        """Return the features of the fields that are known."""
        whole, by_cell = [], [rare] if rare is not None and len(rare.rows) else []
        for name, column in columns.items():
            if (field := self.find(name)) is None:
                continue
            if learns and field.kind.order == UNDECIDED:  # any row may change how the next is read
                by_cell.append(_cells_of_column(name, column))
            else:
                whole.append((field, column))
        reader = ColumnReader(conventions)
        features = reader.read(whole) if height else {}
        for odd in reader.odd if learns else ():
            self._description.see(*odd)
        tables = [part for cells in by_cell for part in self._entries(cells, conventions, learns)]
        if any(map(len, tables)):
            features[_RARE] = sparse_features(height, pl.concat(tables))
        return features

    def _entries(
        self, cells: Cells, conventions: Conventions, learns: bool
    ) -> Iterator[pl.DataFrame]:
        find = functools.cache(self.find)
        if len(cells.rows) >= FEW_CELLS:
            numbers = plain_numbers(spelled(cells.cells, conventions), conventions)
            names = cells.names.filter(is_number := numbers.is_not_null()).unique().to_list()
            is_plain = is_number & cells.names.is_in(list(filter(self._keeps_numbers, names)))
            table = pl.DataFrame({"row": cells.rows, "name": cells.names, "number": numbers})
            yield table.filter(is_plain).with_columns(category=pl.lit(None, pl.String))
            cells = cells.where(~is_plain)
        readings: list[Reading] = []
        for name, value in zip(cells.names.to_list(), cell_values(cells.cells), strict=True):
            if value is None or (field := find(name)) is None:
                readings.append({})
                continue
            if learns:
                field.settle_order(value)
            readings.append(reading := field.read(value, conventions))
            if learns and field.features[0] not in reading:
                self._description.see(field, [value], [reading])
        yield entries(readings, cells.rows.to_numpy())

    def _keeps_numbers(self, name: str) -> bool:
        """Whether a number in this field is simply the feature of the same name."""
        if (field := self.fields.get(name)) is not None:
            return field.is_numeric and field.number == name and self.is_read(name)
        is_late = self.is_full and name not in self.taken
        return is_late and self.is_read(name) and self._roles.is_kept(name, name)

    def _admit(
        self, columns: dict[str, pl.Series], rare: Cells | None, context: Context
    ) -> Cells | None:
        """Add new fields in the order of their first values, and blank the cells above those."""
        firsts: dict[str, tuple[int, Cell, Kind]] = {}
        for name, column in columns.items():
            if self._is_new(name, context) and column.null_count() < len(column):
                for row, value in _first_of_each(column):
                    if value is not None and (kind := self.first_kind(name, value, context)):
                        firsts[name] = row, value, kind
                        break
        silent = []
        if rare is not None:
            new = [name for name in rare.names.unique().to_list() if self._is_new(name, context)]
            places = rare.names.is_in(new).arg_true()
            found = (part.gather(places) for part in rare)
            for place, row, name, value in zip(places, *map(cell_values, found), strict=True):
                if name in firsts or value is None:
                    continue
                if kind := self.first_kind(name, value, context):
                    firsts[name] = row, value, kind
                else:
                    silent.append(place)
        sample = split_frame(context.sample) if firsts and context.sample is not None else None
        for name, (row, value, kind) in sorted(firsts.items(), key=lambda x: (x[1][0], x[0])):
            if self._is_new(name, context):
                self._add(name, kind, value, context, sample)
            if name in columns and columns[name].slice(0, row).null_count() < row:
                columns[name] = columns[name].clear(row).append(columns[name].slice(row))
        if rare is not None and silent:
            return rare.where(pl.Series(~np.isin(np.arange(len(rare.rows)), silent)))
        return rare

    def _is_new(self, name: str, context: Context) -> bool:
        if name in self.fields:
            return False
        return not self.is_full or self._declared(name, context) in (NOMINAL, TEXT)

    def _declared(self, name: str, context: Context) -> str | None:
        if name in self._roles.nominal:
            return NOMINAL
        if name in self._roles.text or name in (context.options.text or ()):
            return TEXT
        return NUMERIC if name in (context.options.numeric or ()) else context.kinds.get(name)

    def _add(self, name: str, kind: Kind, first: Cell, context: Context, sample: Any) -> None:
        if kind.order == UNDECIDED and context.sample is not None:
            dates = as_text(field_of(context.sample, name)).drop_nulls()
            if len(dates):
                kind = kind._replace(order=_order_in_sample(name, dates, first))
        wanted = (
            [f"{name}.{part}" for part in parts_of(kind.style)] if kind.name == TIME else [name]
        )
        field = self._remember(name, kind, tuple(map(self._claim, wanted)), None)
        self._description.add_field(field, first)
        self._ids.watch(field)
        is_sampled = sample is not None and name in sample[0] and field in self._ids.watched
        if is_sampled and self._ids.is_id(field, sample[0][name], is_sample=True):
            self._description.see_id(name)

    def _remember(
        self, name: str, kind: Kind, features: tuple[str, ...], capitals: dict[str, int] | None
    ) -> Field:
        folds = self.folds_case and kind.judged
        listener = functools.partial(self._description.see_cases, name)
        case = LetterCase(dict(capitals or {}) if folds else None, listener)
        field = Field(name, kind, features, self._claim, self._roles.is_kept, case)
        self.fields[name] = field
        return field

    def _free_name(self, name: str) -> str:
        while name in self.taken:
            name += "_"
        return name

    def _claim(self, name: str) -> str:
        self.taken.add(name := self._free_name(name))
        return name


def _order_in_sample(name: str, dates: pl.Series, first: Cell) -> str:
    if order := date_order(dates.str.strip_chars()):
        return order
    raise SettingsError(
        f"{shown(name)}: dates such as {shown(str(first))} can be read in two ways; "
        "give --dates day-first or --dates month-first"
    )


def _only(column: pl.Series, keep: pl.Series) -> pl.Series:
    return column.zip_with(keep, column.clear(len(column)))


def _first_of_each(column: pl.Series) -> Iterator[tuple[int, Cell | None]]:
    """Yield the different values with their first rows. The first is nearly always enough."""
    first = column.is_not_null().arg_max() or 0
    yield first, cell_values(column.slice(first, 1))[0]
    rows = (as_text(column) + types_of(column).cast(pl.String)).arg_unique()
    yield from zip(rows.to_list(), cell_values(column.gather(rows)), strict=True)


def _cells_of_column(name: str, column: pl.Series) -> Cells:
    rows = pl.int_range(len(column), dtype=pl.UInt32, eager=True)
    names = pl.repeat(name, len(column), eager=True)
    return Cells(rows, names, mixed(as_text(column), types_of(column)))
