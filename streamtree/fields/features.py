"""The features of a stream: which fields there are, and their values a batch at a time."""

from collections import defaultdict
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import polars as pl

from streamtree.base.limits import MAX_FEATURES
from streamtree.fields.categories import missing_spellings, read_categories
from streamtree.fields.kinds import Kind, has_codes, judge, looks_like_id, telling
from streamtree.fields.numbers import not_a_number, read_numbers
from streamtree.fields.times import parts_of, read_times, time_features
from streamtree.formats.cells import as_text, shown
from streamtree.formats.decoded import Context, nulls


@dataclass(frozen=True)
class Field:
    kind: Kind
    features: tuple[str, ...]  # the names under which the model sees it


@dataclass(frozen=True)
class Finding:
    """A field just judged, for telling the user."""

    name: str
    kind: str
    remark: str
    looks_like_id: bool


class Features:
    """A field's kind comes from the input's sample or, failing that, from its first value.

    Neither depends on where a batch ends, so no record's features do.
    """

    def __init__(self, nominal: tuple[str, ...]) -> None:
        self.fields: dict[str, Field] = {}
        self.findings: list[Finding] = []
        self._nominal = nominal
        self._feature_names: set[str] = set()

    def state(self) -> list[dict[str, Any]]:
        return [
            {"field": name, "kind": field.kind.name, "features": list(field.features)}
            | {key: value for key, value in asdict(field.kind).items() if value and key != "name"}
            for name, field in self.fields.items()
        ]

    def restore(self, state: list[dict[str, Any]]) -> None:
        for entry in state:
            details = {
                key: entry[key] for key in ("unit", "order", "style", "keeps_na") if key in entry
            }
            field = Field(Kind(entry["kind"], **details), tuple(entry["features"]))
            self.fields[entry["field"]] = field
            self._feature_names.update(field.features)

    def study(self, sample: list[pl.Series], context: Context) -> None:
        """Judge the fields that have values in the input's first records."""
        new = [column for column in sample if column.name not in self.fields]
        if not 0 < len(new) <= self._room():
            return  # which of too many get the room is settled record by record
        for column, tells in zip(new, telling(new, context), strict=True):
            values = column.alias("").filter(tells)
            if len(values) or self._declared(column.name, context):
                self._add(column.name, values, context, sampled=True)

    def read(
        self, columns: list[pl.Series], errors: pl.Series, context: Context
    ) -> tuple[dict[str, pl.Series], dict[int, str]]:
        """Return the features of a batch, and a reason for each row that has a wrong value."""
        faults: list[tuple[int, str, str]] = []
        known = {column.name: column for column in columns if column.name in self.fields}
        if len(known) < len(columns):
            new = [column for column in columns if column.name not in known]
            known |= self._admit(new, errors, context, faults)
        # Columns read alike are stacked and read as one, so a wide batch takes no more calls.
        stacks: dict[tuple[Kind, bool], list[pl.Series]] = defaultdict(list)
        for name, column in known.items():
            kind = self.fields[name].kind
            stacks[kind, kind.name == "numeric" and column.dtype.is_numeric()].append(column)
        features: dict[str, pl.Series] = {}
        for (kind, are_numbers), stack in stacks.items():
            if kind.name == "time":
                for column in stack:
                    features |= self._read_time(column, context, faults)
            else:
                features |= self._read_stack(stack, kind, are_numbers, context, faults)
        reasons = {row: reason for row, _, reason in sorted(faults, reverse=True)}
        return features, reasons

    def _read_stack(
        self,
        stack: list[pl.Series],
        kind: Kind,
        are_numbers: bool,
        context: Context,
        faults: list[tuple[int, str, str]],
    ) -> dict[str, pl.Series]:
        rows = len(stack[0])
        parts = [column.cast(pl.Float64) if are_numbers else as_text(column) for column in stack]
        cells = pl.concat(parts).alias("")
        if kind.name == "nominal":
            values = read_categories(cells, missing_spellings(context, kind.keeps_na))
        else:
            values, unread = read_numbers(cells, context, kind.unit)
            for index, cell in zip(unread, cells.gather(unread) if unread else (), strict=True):
                name = stack[index // rows].name
                faults.append((index % rows, name, not_a_number(name, cell, context)))
        return {
            self.fields[column.name].features[0]: values.slice(place * rows, rows)
            for place, column in enumerate(stack)
        }

    def _read_time(
        self, column: pl.Series, context: Context, faults: list[tuple[int, str, str]]
    ) -> dict[str, pl.Series]:
        name, field = column.name, self.fields[column.name]
        times, unread = read_times(column, context, field.kind.order, field.kind.style)
        for row, cell in zip(unread, as_text(column.gather(unread)) if unread else (), strict=True):
            faults.append((row, name, f"{shown(name)} is a time, but holds {shown(cell)}"))
        return dict(zip(field.features, time_features(times), strict=False))

    def _admit(
        self,
        columns: list[pl.Series],
        errors: pl.Series,
        context: Context,
        faults: list[tuple[int, str, str]],
    ) -> dict[str, pl.Series]:
        """Judge new fields in the order of their first values. Return those that now are known."""
        columns = [column for column in columns if column.null_count() < len(column)]
        if not columns:
            return {}
        tells = telling(columns, context) & errors.is_null().to_numpy()
        admitted = {}
        waiting = tells.any(axis=1)
        for row in np.flatnonzero(tells.any(axis=0)).tolist():
            if not waiting.any():
                break
            arrivals = np.flatnonzero(waiting & tells[:, row]).tolist()
            # A record that is refused for its width must not use up the room that is left.
            fits = len(arrivals) <= self._room()
            for index in sorted(arrivals, key=lambda index: columns[index].name):
                column = columns[index]
                name = column.name
                if not (fits and self._add(name, column.slice(row, 1), context, sampled=False)):
                    reason = (
                        f"new fields take the record past the limit of {MAX_FEATURES:,} features"
                    )
                    faults.append((row, "", reason))
                    break
                waiting[index] = False
                # Had the batch ended before this row, the cells above it would be missing.
                admitted[name] = nulls(row, column.dtype).alias(name).append(column.slice(row))
        return admitted

    def _room(self) -> int:
        return MAX_FEATURES - len(self._feature_names)

    def _declared(self, name: str, context: Context) -> str | None:
        if name in self._nominal:
            return "nominal"
        return "numeric" if name in (context.options.numeric or ()) else context.kinds.get(name)

    def _add(self, name: str, values: pl.Series, context: Context, *, sampled: bool) -> bool:
        """Judge a field and give it features. Return False if there is no room for them."""
        values = values.alias("")
        declared, remark = self._declared(name, context), ""
        if declared:
            kind = Kind(declared, keeps_na=declared == "nominal" and has_codes(as_text(values)))
        else:
            kind, remark = judge(name, values, context, sampled=sampled)
        wanted = (
            [f"{name}.{part}" for part in parts_of(kind.style)] if kind.name == "time" else [name]
        )
        if len(wanted) > self._room():
            return False
        features = []
        for feature in wanted:
            while feature in self._feature_names:
                feature += "_"
            features.append(feature)
            self._feature_names.add(feature)
        self.fields[name] = Field(kind, tuple(features))
        is_id = len(values) > 0 and looks_like_id(name, values, kind)
        self.findings.append(Finding(name, kind.name, remark, is_id))
        return True
