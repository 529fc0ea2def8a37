"""How an input writes its values: what is missing, the decimal mark, the order of dates."""

import functools
from typing import Any

from streamtree.fields.numbers import plain_number
from streamtree.fields.times import style_of
from streamtree.formats.decoded import Context
from streamtree.formats.spellings import ERROR_CELLS, MISSING, NOT_A_VALUE


class Conventions:
    def __init__(
        self,
        typed: bool,
        own_missing: tuple[str, ...] | None,
        given_missing: tuple[str, ...] | None,
        decimal: str | None,
        dates: str | None,
    ) -> None:
        self._arguments = [typed, own_missing, given_missing, decimal, dates]
        self.typed = typed
        self.decimal = decimal
        self.dates = dates or ""
        stated = frozenset(("", *(own_missing or ()), *(given_missing or ())))
        # Where the format has its own way to say missing, a string is just a string.
        is_literal = typed or own_missing or given_missing is not None
        self._no_category = stated if is_literal else frozenset(MISSING)
        self._no_code = stated if is_literal else self._no_category - {"NA"}
        # What is missing, in lower case, where a number or a time is expected.
        self.no_number = frozenset(map(str.lower, (*NOT_A_VALUE, *stated)))
        # What may stand in a field of any kind, and so says nothing about it.
        self.silent = stated | {*MISSING, *ERROR_CELLS, "-"} if given_missing is None else stated
        self.dates_as_missing = any(style_of(text) is not None for text in given_missing or ())
        # Numbers that mean missing, such as -999.
        numbers = (plain_number(text, decimal) for text in given_missing or ())
        self.markers = frozenset(number for number in numbers if number is not None)

    def no_category(self, keeps_na: bool = False) -> frozenset[str]:
        """Return what is missing among categories. `keeps_na` is for North America and Namibia."""
        return self._no_code if keeps_na else self._no_category

    def state(self) -> list[Any]:
        return [list(part) if type(part) is tuple else part for part in self._arguments]


_shared = functools.lru_cache(maxsize=64)(Conventions)


def conventions_of(context: Context, field: str | None = None) -> Conventions:
    """Return those of a whole input, or of one of its fields."""
    options, decimal = context.options, context.decimal
    if field is not None:
        decimal = context.own_decimals.get(field, decimal)
    return _shared(context.typed, context.missing, options.missing, decimal, options.dates)


def stored_conventions(state: list[Any]) -> Conventions:
    return _shared(*(tuple(part) if type(part) is list else part for part in state))
