"""The roles of a job's fields: target, id, ignored, or feature."""

import difflib
from collections.abc import Iterable
from typing import Any

import polars as pl

from streamtree.base.records import Decoded, Prepared
from streamtree.errors import FormatError, SettingsError
from streamtree.fields.description import describe, listed
from streamtree.fields.features import Features
from streamtree.fields.labels import Classes, read_ids
from streamtree.fields.numbers import not_a_number, read_numbers
from streamtree.fields.times import PARTS
from streamtree.formats.cells import as_text, shown
from streamtree.formats.decoded import Context, context_of, nulls, with_reasons

_STATE_FORMAT = "streamtree.fields/1"
# Fields described before the rest are passed over, so that ever-new keys cannot flood the log.
_MAX_DESCRIBED = 200


class Fields:
    """Turns decoded records into what a model takes, and remembers how it read each field.

    A name in `ignore` also covers the dotted names under it: `user` covers `user.name`.
    """

    def __init__(
        self,
        target: str,
        *,
        id: str | None = None,
        ignore: Iterable[str] = (),
        nominal: Iterable[str] = (),
        regression: bool = False,
    ) -> None:
        if id == target:
            raise SettingsError(f"{shown(target)} cannot be both the target and the id")
        self.target = target
        self.id = id
        self.ignore = tuple(ignore)
        self.nominal = tuple(nominal)
        self.regression = regression
        self._features = Features(self.nominal)
        self._classes = Classes(target, declared=target in self.nominal)
        self._left_out = {target, id, *self.ignore}
        self._left_out_prefixes = tuple(f"{name}." for name in self.ignore)
        self._studied: list[Context] = []  # the latest inputs: one of records, one of labels
        self._described = 0

    def check(self, field_names: list[str] | None) -> None:
        """Raise SettingsError if a field that was named is not among the input's."""
        if field_names is None:
            return
        named: dict[str, Iterable[str | None]] = {
            "target": [self.target],
            "id": [self.id],
            "ignore": self.ignore,
            "nominal": self.nominal,
        }
        for option, names in named.items():
            for name in names:
                if name is not None:
                    _check_name(option, name, field_names)

    def prepare(self, decoded: Decoded) -> Prepared:
        context = context_of(decoded)
        self._study(context, with_features=True)
        columns = self._feature_columns(decoded.fields)
        features, reasons = self._features.read(columns, decoded.errors, context)
        # The parts of a timestamp can be ignored one by one.
        kept = {name: column for name, column in features.items() if name not in self._left_out}
        return self._prepared(decoded, pl.DataFrame(kept), reasons)

    def prepare_labels(self, decoded: Decoded) -> Prepared:
        """Read only the id and the label, of records that bring labels for earlier ones."""
        self._study(context_of(decoded), with_features=False)
        return self._prepared(decoded, pl.DataFrame(), {})

    def describe(self) -> list[str]:
        """Return lines on the fields first met since the last call."""
        findings, self._features.findings = self._features.findings, []
        remarks, self._classes.remarks = self._classes.remarks, []
        if self._described > _MAX_DESCRIBED:
            return remarks
        self._described += len(findings)
        return describe(findings) + remarks

    def state(self) -> dict[str, Any]:
        return {
            "format": _STATE_FORMAT,
            "target": self.target,
            "id": self.id,
            "ignore": list(self.ignore),
            "nominal": list(self.nominal),
            "regression": self.regression,
            "fields": self._features.state(),
            "labels": self._classes.state(),
        }

    @classmethod
    def from_state(cls, state: Any) -> Fields:
        if not isinstance(state, dict) or state.get("format") != _STATE_FORMAT:
            raise FormatError("the stored fields are not in a format that this release reads")
        try:
            roles = {key: state[key] for key in ("id", "ignore", "nominal", "regression")}
            fields = cls(state["target"], **roles)
            fields._features.restore(state["fields"])
            fields._classes.restore(state["labels"])
        except (KeyError, TypeError, ValueError) as error:
            raise FormatError(f"the stored fields are damaged ({error!r})") from None
        return fields

    def _study(self, context: Context, *, with_features: bool) -> None:
        sample = context.sample
        if sample is None or context in self._studied:
            return
        if with_features:
            for name in context.options.numeric or ():
                if not context.typed and len(sample):
                    _check_name("numeric", name, sample.columns)
            self._features.study(self._feature_columns(sample), context)
        if self.target in sample.columns and not self.regression:
            self._classes.study(sample.get_column(self.target), context)
        self._studied = [*self._studied[-1:], context]

    def _feature_columns(self, fields: pl.DataFrame) -> list[pl.Series]:
        return [
            column
            for name, column in zip(fields.columns, fields.get_columns(), strict=True)
            if name not in self._left_out and not name.startswith(self._left_out_prefixes)
        ]

    def _prepared(
        self, decoded: Decoded, features: pl.DataFrame, reasons: dict[int, str]
    ) -> Prepared:
        context = context_of(decoded)
        errors = with_reasons(decoded.errors, reasons | self._nested_targets(decoded))
        target = _column(decoded, self.target)
        if self.regression:
            cells = target.cast(pl.Float64) if target.dtype.is_numeric() else as_text(target)
            labels, unread = read_numbers(cells, context)
            wrong = {row: not_a_number(self.target, cells[row], context) for row in unread}
            errors = with_reasons(errors, wrong)
        else:
            labels = self._classes.read(target, errors, context)
        ids = None if self.id is None else read_ids(_column(decoded, self.id))
        return Prepared(features, labels, ids, errors)

    def _nested_targets(self, decoded: Decoded) -> dict[int, str]:
        """Find records whose label is an object or a list. They would pass for unlabelled."""
        prefix = self.target + "."
        inner = [name for name in decoded.fields.columns if name.startswith(prefix)]
        if not inner or not context_of(decoded).typed:
            return {}
        absent = as_text(_column(decoded, self.target)).is_null()
        reason = f"the target {shown(self.target)} is an object or a list"
        nested = (absent & as_text(_column(decoded, name)).is_not_null() for name in inner)
        return {row: reason for rows in nested for row in rows.arg_true()}


def _column(decoded: Decoded, name: str) -> pl.Series:
    column = decoded.fields.get_column(name, default=None)
    return nulls(len(decoded)) if column is None else column.alias("")


def _check_name(option: str, name: str, field_names: list[str]) -> None:
    if name in field_names:
        return
    if option == "ignore" and any(known.startswith(name + ".") for known in field_names):
        return
    field, _, part = name.rpartition(".")
    if option == "ignore" and field in field_names and part in PARTS:
        return
    by_lower_case = {known.lower(): known for known in field_names}
    close = difflib.get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0.75)
    hint = f" (did you mean {shown(by_lower_case[close[0]])}?)" if close else ""
    raise SettingsError(
        f"--{option} {shown(name)} is not a field of the input{hint}; "
        f"the fields are {listed(field_names)}"
    )
