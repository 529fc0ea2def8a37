"""Reading the target and the id, which keep the type that the input gave them."""

import functools
import re
from typing import Any

import numpy as np
import polars as pl

from streamtree.base.escape import printable
from streamtree.base.limits import MAX_CLASSES
from streamtree.errors import SettingsError
from streamtree.fields.categories import read_categories
from streamtree.fields.conventions import Conventions, conventions_of
from streamtree.fields.description import Description
from streamtree.fields.kinds import REGION
from streamtree.fields.letter_case import LetterCase
from streamtree.fields.numbers import number_in
from streamtree.fields.shortcuts import plain_numbers
from streamtree.formats.cells import BOOLEAN, MIXED, NUMBER, as_text, shown, types_of
from streamtree.formats.decoded import Context, nulls

# Labels that can be written in several ways: TRUE and true, 1.0 and 1.
_RESPELLABLE = re.compile(r"(?i:true|false)|-?[0-9]+(?:\.0*)?")
# Without a sample, a target is checked for being continuous after this many labels.
_CHECKED_AFTER = (100, 1_000)
_MANY_FRACTIONS = 20
_MANY_INTEGERS = 100
# With more different whole numbers than this, a target may well be a count.
_SEVERAL_INTEGERS = 20
_COUNT_NAME = re.compile(
    r"(?i)(?:^|[^a-z])(?:counts?|cnt|qty|quantity|total|amount|price)$|^n(?:um)?_"
)
# These are never meant as classes.
_NO_LABEL = ("", "?", "-")


def read_ids(column: pl.Series) -> pl.Series:
    return _with_types(column, read_categories(as_text(column), ("",), fold=False))


def read_amounts(
    name: str, column: pl.Series, conventions: Conventions
) -> tuple[pl.Series, dict[int, str]]:
    """Return a regressor's targets, and a reason for each row that has a word for one."""
    numbers = plain_numbers(column, conventions)
    if column.dtype.is_numeric() or numbers.null_count() == column.null_count():
        return numbers, {}
    text = as_text(column)
    rows = (numbers.is_null() & text.is_not_null()).arg_true()
    found, reasons = [], {}
    for row, cell in zip(rows, text.gather(rows).str.strip_chars(), strict=True):
        number = number_in(cell, conventions.decimal)
        found.append(None if number in conventions.markers else number)
        if number is None and cell.lower() not in conventions.no_number:
            reasons[row] = f"{shown(name)} is numeric, but holds {shown(cell)}"
    return numbers.scatter(rows, pl.Series(found, dtype=pl.Float64)), reasons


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

    def __init__(self, name: str, description: Description, *, declared: bool) -> None:
        self._name = name
        self._description = description
        self._keeps_na: bool | None = None  # None until the first label shows
        self._spellings: dict[str, str] = {}  # the first way in which each label was written
        self._watched = _CHECKED_AFTER[-1] if declared else 0  # labels checked so far
        self._first_labels: list[str] = []
        listener = functools.partial(description.see_cases, name)
        self._case = LetterCase(None if declared else {}, listener)

    def state(self) -> dict[str, Any]:
        capitals = self._case.capitals
        return {
            "keeps_na": self._keeps_na,
            "spellings": dict(self._spellings),
            "capitals": capitals and dict(capitals),
            "watched": self._watched,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self._keeps_na, self._watched = state["keeps_na"], state["watched"]
        self._spellings = dict(state["spellings"])
        capitals = state.get("capitals")  # the first format has none, and keeps case
        self._case.capitals = None if capitals is None else dict(capitals)

    def study(self, sample: pl.Series, context: Context) -> None:
        conventions = conventions_of(context)
        labels = read_categories(as_text(sample), conventions.no_category()).drop_nulls()
        if self._keeps_na is None and len(labels):
            self._keeps_na = _has_regions(labels)
        if self._watched < _CHECKED_AFTER[-1]:
            self._refuse_continuous(labels, conventions)

    def read(
        self, column: pl.Series, errors: pl.Series, context: Context, *, is_declared: bool
    ) -> pl.Series:
        """`is_declared` says that the format lists the classes, as ARFF does."""
        text, missing = as_text(column), conventions_of(context).no_category
        if errors.null_count() < len(errors):
            text = text.zip_with(errors.is_null(), nulls(len(text)))
        labels = read_categories(text, missing(bool(self._keeps_na)), fold=False)
        if self._keeps_na is None and labels.null_count() < len(labels):
            first = labels.is_not_null().arg_true()[0]
            self._keeps_na = _has_regions(labels.slice(first, 1))
            rest = read_categories(text.slice(first), missing(self._keeps_na), fold=False)
            labels = nulls(first).append(rest)
        if self._watched < _CHECKED_AFTER[-1] and not is_declared:
            self._watch(labels, context)
        if labels.null_count() > text.null_count() and context.options.missing is None:
            self._point_out(text.filter(labels.is_null()))
        if not context.typed or column.dtype in (pl.String, MIXED):
            labels = self._respell(labels, in_text=not context.typed, folds=not is_declared)
        return _with_types(column, labels) if context.typed else labels

    def _point_out(self, dropped: pl.Series) -> None:
        for word in dropped.drop_nulls().unique(maintain_order=True).str.strip_chars():
            if word not in _NO_LABEL:
                line = (
                    f"{shown(word)} in {printable(self._name)} is read as no label; "
                    "--missing '' makes it a class"
                )
                self._description.remark(("no label", word), line)

    def _respell(self, labels: pl.Series, *, in_text: bool, folds: bool) -> pl.Series:
        changes = {}
        for label in labels.unique(maintain_order=True).drop_nulls():
            first = label
            if not _RESPELLABLE.fullmatch(label):
                first = self._case.respell(label) if folds else label
            elif in_text:
                key = label.lower().partition(".")[0]
                if len(self._spellings) < MAX_CLASSES:
                    self._spellings.setdefault(key, label)
                first = self._spellings.get(key, label)
            if first != label:
                changes[label] = first
        return labels.replace(changes) if changes else labels

    def _watch(self, labels: pl.Series, context: Context) -> None:
        for label in labels.drop_nulls().head(_CHECKED_AFTER[-1] - self._watched):
            self._first_labels.append(label)
            self._watched += 1
            # A sample has been checked already, and on more labels than these.
            if self._watched in _CHECKED_AFTER and (
                context.sample is None or len(context.sample) < self._watched
            ):
                self._refuse_continuous(pl.Series(self._first_labels), conventions_of(context))

    def _refuse_continuous(self, labels: pl.Series, conventions: Conventions) -> None:
        if labels.n_unique() < _MANY_FRACTIONS // 2 or labels.str.contains("^0[0-9]+$").any():
            return
        numbers = read_amounts(self._name, labels, conventions)[0].drop_nulls().to_numpy()
        if 10 * len(numbers) < 9 * len(labels):
            return
        target, n_distinct = shown(self._name), len(np.unique(numbers))
        found = f"{n_distinct:,} different numbers in {len(numbers):,} records"
        may_be_count = n_distinct > _SEVERAL_INTEGERS
        # A job that was begun under the first format has taken such a target for classes already.
        is_count = (
            may_be_count and self._case.capitals is not None and _COUNT_NAME.search(self._name)
        )
        if is_count or _is_continuous(numbers):
            raise SettingsError(
                f"the target {target} looks continuous, with {found}; "
                "use --model regressor, or list it in --nominal if they are classes"
            )
        if may_be_count:
            line = (
                f"the target {target} has {found}, and each is learned as a class; "
                "if they are counts or amounts, use --model regressor"
            )
            self._description.remark("counts", line)


def _has_regions(labels: pl.Series) -> bool:
    """Whether NA would be at home among these."""
    return bool((labels.str.contains(REGION.pattern) & (labels != "NA")).any())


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
