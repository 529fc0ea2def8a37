"""Feature names, nominal values and labels, and the numbers that the engine knows them by."""

import bisect
import math
import numbers
import re
import reprlib
import struct
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from streamtree.base.limits import MAX_CLASSES, MAX_FEATURES
from streamtree.base.outcome import Label
from streamtree.engine.handle import Engine
from streamtree.errors import RecordError

Name = str | int
Value = str | int | float | bool
_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,18}")
_ALWAYS_PLAIN = (str, int, bool)
_TYPE_RANKS = {bool: 0, int: 1, float: 1, str: 2}


def sort_key(value: Value) -> tuple[int, Any]:
    """Order names, values and labels by type (bools, numbers, strings), then by value."""
    return _TYPE_RANKS[type(value)], value


def ranks(values: list[Any]) -> list[int]:
    places = {value: place for place, value in enumerate(sorted(values, key=sort_key))}
    return [places[value] for value in values]


def plain(value: Any) -> Value | None:
    """Return a value as a built-in type, or None if it is missing. Raise TypeError otherwise."""
    if type(value) in _ALWAYS_PLAIN:
        return value
    if type(value) is float:
        return value if value == value else None
    if isinstance(value, str):
        return str.__getitem__(value, slice(None))
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Number) and not isinstance(value, complex):
        return None if math.isnan(real := float(value)) else real  # type: ignore[arg-type]
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return None
    raise TypeError


def _storable(value: Value) -> Value:
    """Return a name, label or nominal value in the one spelling that strict JSON can hold."""
    if isinstance(value, str):
        value.encode()  # refuses lone surrogates
    elif not isinstance(value, bool):
        if not -(2**63) <= value < 2**63:
            raise ValueError
        if value == int(value):
            return int(value)
    return value


def _spelling(value: Value) -> bytes:
    """Return bytes that sort as `sort_key` does."""
    if isinstance(value, str):
        return b"\2" + value.encode()
    if isinstance(value, bool):
        return bytes([0, value])
    (bits,) = struct.unpack(">Q", struct.pack(">d", value))
    ascending = bits ^ (2**64 - 1 if bits >> 63 else 2**63)
    return struct.pack(">BQQ", 1, ascending, int(value) + 2**63)


class Categories:
    """The values of one nominal feature. Codes of values that are no longer held are reused."""

    def __init__(self, engine: Engine, number: int) -> None:
        self._engine, self._number = engine, number
        self.codes: dict[Value, int] = {}
        self.values: list[Value | None] = []
        self._free: list[int] = []
        self._spelled = 0
        engine.feature(number).codes = id(self.codes)

    def add(self, values: list[Value]) -> None:
        """Give codes to values that have none."""
        codes = []
        for value in values:
            if not self._free:
                self._free.append(len(self.values))
                self.values.append(None)
            codes.append(self._free.pop())
            self.values[codes[-1]] = value
        self._spell(codes, values)
        self.codes.update(zip(values, codes, strict=True))

    def restore(self, values: list[Value | None]) -> None:
        self.values = values
        self._free = [code for code, value in enumerate(values) if value is None]
        self.codes.update((value, code) for code, value in enumerate(values) if value is not None)
        self._spelled = 0
        self._spell(list(self.codes.values()), list(self.codes))

    def _spell(self, codes: list[int], values: list[Value]) -> None:
        feature = self._engine.feature(self._number)
        spellings = [_spelling(value) for value in values]
        end = self._spelled + sum(map(len, spellings))
        if feature.spellings.length < end:
            feature.spellings.resize(end * 3 // 2)
        if feature.extents.length < 2 * len(self.values):
            feature.extents.resize(4 * len(self.values))
        feature.spellings.view()[self._spelled : end].data[:] = b"".join(spellings)
        extents = feature.extents.view().data
        for code, spelling in zip(codes, spellings, strict=True):
            extents[2 * code] = self._spelled
            self._spelled += len(spelling)
            extents[2 * code + 1] = self._spelled
        feature.n_codes = len(self.values)

    def sweep(self, column: np.ndarray) -> None:
        """Forget the values whose codes are not in `column`."""
        is_held = np.zeros(len(self.values) + 1, bool)
        is_held[np.fmax(column, -1).astype(np.intp)] = True
        is_held[self._free] = True
        for code in np.flatnonzero(~is_held[:-1]).tolist():
            value = self.values[code]
            # True and 1 are one value, spelled as first seen. That must not depend on sweeps.
            if value is not None and value not in (0, 1):
                del self.codes[value]
                self.values[code] = None
                self._free.append(code)
        extents = self._engine.feature(self._number).extents.view()[: 2 * len(self.values)]
        if self._spelled > 2 * (extents[1::2] - extents[::2]).sum():
            self.restore(self.values)


class Vocabulary:
    """Checks records, and adds what is new in them. Checking changes nothing."""

    def __init__(self, engine: Engine, declared_nominal: Iterable[Name]) -> None:
        self._engine, self._declared = engine, frozenset(declared_nominal)
        self.names: list[Name] = []
        self._name_keys: list[tuple[int, Any]] = []  # in order
        self.numbers: dict[Name, int] = {}
        self.categories: dict[Name, Categories] = {}
        self.classes: list[Label] = []
        self.sorted_classes: list[Label] = []
        self.class_numbers: dict[Any, int] = {}
        engine.model.feature_numbers = id(self.numbers)

    def is_nominal(self, name: Name, value: Value) -> bool:
        if name in self.numbers:
            return name in self.categories
        return isinstance(value, str | bool) or name in self._declared

    @staticmethod
    def check_name(name: Any) -> Name:
        try:
            if isinstance(known := plain(name), str | int) and not isinstance(known, bool):
                _storable(known)
                return known
        except TypeError, ValueError:
            pass
        raise RecordError(f"the feature name {reprlib.repr(name)} is not a string or an int")

    def check_value(self, name: Name, value: Any) -> Value | None:
        try:
            checked = plain(value)
            if checked is None:
                return None
            if self.is_nominal(name, checked):
                return _storable(checked)
            if not isinstance(checked, str | bool):
                return float(checked)
            cause = "it is a number feature"
        except TypeError:
            cause = f"a value is a number, a string, a bool or None, not {type(value).__name__}"
        except UnicodeError:
            cause = "it is not valid Unicode"
        except ValueError, OverflowError:
            cause = "it is too large"
        raise RecordError(f"feature {name!r} cannot take {reprlib.repr(value)}: {cause}")

    def check_record(self, x: Any, *, known_only: bool) -> dict[Name, Value]:
        """Return a record as a plain dict without its missing values."""
        if not isinstance(x, Mapping) and not hasattr(x, "items"):
            raise RecordError(f"a record is a dict of features, not {type(x).__name__}")
        record: dict[Name, Value] = {}
        for name, value in x.items():
            is_known = type(name) is str and name in self.numbers
            if is_known and type(value) is float and value == value and name not in self.categories:
                record[name] = value
            elif name in self.numbers or not known_only:
                name = name if is_known else self.check_name(name)
                if (checked := self.check_value(name, value)) is not None:
                    record[name] = checked
        self.check_room(len(self._new_names(record)), 0)
        return record

    def _new_names(self, record: dict[Name, Value]) -> list[Name]:
        return [name for name in record if name not in self.numbers]

    def check_room(self, new_features: int, new_classes: int) -> None:
        if len(self.names) + new_features > MAX_FEATURES:
            raise RecordError(f"a model takes at most {MAX_FEATURES:,} features")
        if len(self.classes) + new_classes > MAX_CLASSES:
            raise RecordError(
                f"a classifier takes at most {MAX_CLASSES:,} classes; use the regressor for numbers"
            )

    @staticmethod
    def check_label(y: Any) -> Label:
        try:
            label = plain(y)
            if label is not None and not isinstance(label := _storable(label), float):
                return label
        except TypeError, ValueError:
            pass
        advice = "; for a number, use the regressor" if isinstance(y, float) and y == y else ""
        raise RecordError(f"the label {reprlib.repr(y)} is not a string, an int or a bool{advice}")

    def find_class(self, label: Label) -> int | None:
        """Return the class that is this label, or that Python or JSON would confuse with it."""
        known = self.class_numbers
        if label in known:
            return known[label]
        if isinstance(label, bool):
            return known.get(str(label).lower(), known.get(str(int(label))))
        if isinstance(label, int):
            return known.get(str(label))
        if _WHOLE_NUMBER.fullmatch(label):
            return known.get(int(label))
        number = known.get(label == "true") if label in ("true", "false") else None
        return number if number is not None and isinstance(self.classes[number], bool) else None

    def add_classes(self, labels: list[Label]) -> None:
        classes = self.classes + labels
        self._engine.set_classes(ranks(classes))
        self.classes, self.sorted_classes = classes, sorted(classes, key=sort_key)
        self.class_numbers = {label: number for number, label in enumerate(classes)}

    def add_features(self, features: list[tuple[Name, bool]]) -> None:
        """Add features, each a name and whether it is nominal."""
        engine = self._engine
        engine.reserve_features(len(self.names) + len(features))
        for name, nominal in features:
            number = len(self.names)
            engine.feature(number).nominal = nominal
            if nominal:
                self.categories[name] = Categories(engine, number)
            engine.feature(number).name = id(name)
            self.names.append(name)
            self.numbers[name] = number
        self._rank_names(len(self.names) - len(features))
        engine.store.n_features, engine.model.answered = len(self.names), False

    def _rank_names(self, n_ranked: int) -> None:
        """Rank the names after the first `n_ranked`. Sparse records bring them a few at a time."""
        name_ranks = self._engine.store.features.view()["rank"]
        for number in range(n_ranked, len(self.names)):
            key = sort_key(self.names[number])
            name_ranks[number] = rank = bisect.bisect(self._name_keys, key)
            self._name_keys.insert(rank, key)
            if rank < number:
                name_ranks[:number] += name_ranks[:number] >= rank

    def add_record(self, record: dict[Name, Value]) -> None:
        """Add what is new in a checked record. Names go in order, whatever the dict's order."""
        if new_names := sorted(self._new_names(record), key=sort_key):
            self.add_features([(name, self.is_nominal(name, record[name])) for name in new_names])
        for name in record.keys() & self.categories.keys():
            if record[name] not in self.categories[name].codes:
                self.categories[name].add([record[name]])

    def sweep(self) -> None:
        """Forget the nominal values that no record of a compacted store has."""
        values = self._engine.store.values.table()[: self._engine.store.end]
        for name, categories in self.categories.items():
            categories.sweep(values[:, self.numbers[name]])

    def describe_features(self) -> list[dict[str, Any]]:
        return [
            {"name": name, "kind": "nominal" if name in self.categories else "numeric"}
            for name in self.names
        ]
