"""The values of a nominal feature, and their codes."""

import array
from collections.abc import Iterable
from typing import Any

from streamtree.engine.handle import Engine
from streamtree.model.values import Value, spelling


class Categories:
    """Codes of values that are no longer held are reused. All else follows from `codes`."""

    __slots__ = ("_engine", "_free", "_hashes", "_spellings", "codes", "number", "values")

    def __init__(self, engine: Engine, number: int) -> None:
        self._engine, self.number = engine, number
        self.codes: dict[Value, int] = {}
        self.values: list[Any] = []  # None for a free code
        self._spellings: list[bytes] = []
        self._hashes = array.array("i")
        self._free: list[int] = []
        feature = engine.feature(number)
        feature.codes, feature.spellings = id(self.codes), id(self._spellings)

    def add(self, values: Iterable[Value]) -> None:
        """Give codes to values that have none."""
        for value in values:
            code = self._free.pop() if self._free else len(self.values)
            self.values[code : code + 1] = [value]
            self._spellings[code : code + 1] = [spelling(value)]
            self._hashes[code : code + 1] = array.array("i", [self._engine.hash_of(value)])
            self.codes[value] = code
        self._publish()

    def _publish(self) -> None:
        feature = self._engine.feature(self.number)
        feature.hashes.address, feature.hashes.length = self._hashes.buffer_info()
        feature.n_codes = len(self.values)

    def restore(self, values: list[Value | None]) -> None:
        self.codes.update((value, code) for code, value in enumerate(values) if value is not None)
        self.values = values
        self.rebuild()

    def rebuild(self) -> None:
        values: list[Any] = [None] * len(self.values)
        for value, code in self.codes.items():
            values[code] = value
        self._spellings[:] = [b"" if value is None else spelling(value) for value in values]
        self.values = values
        self._free = [code for code, value in enumerate(values) if value is None]
        self._hashes[:] = array.array("i", map(self._engine.hash_of, values))
        self._publish()

    def release(self, codes: Iterable[int]) -> None:
        for code in codes:
            value = self.values[code]
            # True and 1 are one value, spelled as first seen. That must not depend on sweeps.
            if value is not None and value not in (0, 1):
                del self.codes[value]
                self.values[code], self._spellings[code] = None, b""
                self._free.append(code)
