"""Reading the target and the id, which keep the type that the input gave them."""

import re
from typing import Any

import numpy as np
import polars as pl

from streamtree.base.escape import printable
from streamtree.base.limits import MAX_CLASSES
from streamtree.errors import SettingsError
from streamtree.fields.categories import missing_spellings, read_categories
from streamtree.fields.kinds import has_codes
from streamtree.fields.numbers import read_numbers
from streamtree.formats.cells import BOOLEAN, NUMBER, as_text, shown, types_of
from streamtree.formats.decoded import Context, nulls

# Labels that can be written in several ways: TRUE and true, 1.0 and 1.
_RESPELLABLE = r"^(?:(?i:true|false)|-?[0-9]+(?:\.0*)?)$"
# Without a sample, a target is checked for being continuous after this many labels.
_CHECKED_AFTER = (100, 1_000)
_MANY_FRACTIONS = 20
_MANY_INTEGERS = 100


def read_ids(column: pl.Series) -> pl.Series:
    return _with_types(column, read_categories(as_text(column), ("",), fold=False))


def _with_types(column: pl.Series, text: pl.Series) -> pl.Series:
    """Return the cells of `text`, as integers and booleans where `column` has those."""
    if column.dtype == pl.String or column.dtype == pl.Datetime:
        return text
    if column.dtype == pl.Boolean:
        return text == "true"
    if column.dtype.is_numeric():
        integers = text.cast(pl.Int64, strict=False)
        if integers.null_count() == text.null_count():
            return integers
    return pl.Series(list(map(_value, text, types_of(column), strict=False)), dtype=pl.Object)


def _value(text: str | None, type: int | None) -> Any:
    if text is not None and type == BOOLEAN:
        return text == "true"
    # Few JSON readers keep an integer past 64 bits, so such a one stays text.
    if text is not None and type == NUMBER and re.fullmatch("-?[0-9]{1,20}", text):
        return int(text) if -(2**63) <= int(text) < 2**64 else text
    return text


class Classes:
    """The labels of a classifier."""

    def __init__(self, name: str, *, declared: bool) -> None:
        self._name = name
        self._keeps_na: bool | None = None  # None until the sample or the first label shows
        self._spellings: dict[str, str] = {}  # the first way in which each label was written
        self._watched = _CHECKED_AFTER[-1] if declared else 0  # labels checked so far
        self._first_labels: list[str] = []
        self._met_as_missing: set[str] = {"", "?", "-"}  # these are never meant as classes
        self.remarks: list[str] = []

    def state(self) -> dict[str, Any]:
        return {
            "keeps_na": self._keeps_na,
            "spellings": dict(self._spellings),
            "watched": self._watched,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self._keeps_na, self._watched = state["keeps_na"], state["watched"]
        self._spellings = dict(state["spellings"])

    def study(self, sample: pl.Series, context: Context) -> None:
        labels = read_categories(as_text(sample), missing_spellings(context)).drop_nulls()
        if self._keeps_na is None and len(labels):
            self._keeps_na = has_codes(labels)
        if self._watched < _CHECKED_AFTER[-1] and context.kinds.get(self._name) != "nominal":
            self._refuse_continuous(labels, context)

    def read(self, column: pl.Series, errors: pl.Series, context: Context) -> pl.Series:
        text = as_text(column)
        if errors.null_count() < len(errors):
            text = text.zip_with(errors.is_null(), nulls(len(text)))
        labels = read_categories(text, missing_spellings(context, bool(self._keeps_na)), fold=False)
        if self._keeps_na is None and labels.null_count() < len(labels):
            first = labels.is_not_null().arg_true()[0]
            self._keeps_na = has_codes(labels.slice(first, 1))
            rest = text.slice(first)
            labels = nulls(first).append(
                read_categories(rest, missing_spellings(context, self._keeps_na), fold=False)
            )
        if self._watched < _CHECKED_AFTER[-1] and context.kinds.get(self._name) != "nominal":
            self._watch(labels, context)
        if labels.null_count() > text.null_count() and context.options.missing is None:
            self._point_out(text.filter(labels.is_null()))
        return _with_types(column, labels) if context.typed else self._respell(labels)

    def _point_out(self, dropped: pl.Series) -> None:
        for word in dropped.drop_nulls().unique(maintain_order=True).str.strip_chars():
            if word not in self._met_as_missing:
                self._met_as_missing.add(word)
                self.remarks.append(
                    f"{shown(word)} in {printable(self._name)} is read as no label; "
                    "--missing '' makes it a class"
                )

    def _respell(self, labels: pl.Series) -> pl.Series:
        distinct = labels.unique(maintain_order=True)
        changes = {}
        for label in distinct.filter(distinct.str.contains(_RESPELLABLE)):
            key = label.lower().partition(".")[0]
            if key not in self._spellings and len(self._spellings) < MAX_CLASSES:
                self._spellings[key] = label
            if self._spellings.get(key, label) != label:
                changes[label] = self._spellings[key]
        return labels.replace(changes) if changes else labels

    def _watch(self, labels: pl.Series, context: Context) -> None:
        for label in labels.drop_nulls().head(_CHECKED_AFTER[-1] - self._watched):
            self._first_labels.append(label)
            self._watched += 1
            # A sample has been checked already, and on more labels than these.
            if self._watched in _CHECKED_AFTER and (
                context.sample is None or len(context.sample) < self._watched
            ):
                self._refuse_continuous(pl.Series(self._first_labels), context)

    def _refuse_continuous(self, labels: pl.Series, context: Context) -> None:
        if labels.n_unique() < _MANY_FRACTIONS // 2 or labels.str.contains("^0[0-9]+$").any():
            return
        numbers = read_numbers(labels, context)[0].drop_nulls().to_numpy()
        if 10 * len(numbers) >= 9 * len(labels) and _is_continuous(numbers):
            raise SettingsError(
                f"the target {shown(self._name)} looks continuous, with "
                f"{len(np.unique(numbers)):,} different numbers in {len(numbers):,} records; "
                "use --model regressor, or list it in --nominal if they are classes"
            )


def _is_continuous(numbers: Any) -> bool:
    distinct = np.unique(numbers)
    fractions = np.count_nonzero(distinct != np.floor(distinct))
    if fractions > _MANY_FRACTIONS or 2 * fractions > len(numbers):
        return True
    if len(distinct) <= _MANY_INTEGERS:
        return False
    # Numbered classes fill their range evenly. Counts and prices leave gaps, or thin out.
    span = distinct[-1] - distinct[0]
    lower, upper = np.quantile(numbers, [0.25, 0.75], method="nearest")
    return bool(
        len(distinct) > MAX_CLASSES or span > 2 * len(distinct) or upper - lower < 0.4 * span
    )
