"""Feature names and labels, and the slots that the engine knows them by."""

import contextlib
import itertools
import re
import reprlib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from streamtree.base.limits import MAX_CLASSES
from streamtree.base.outcome import Label
from streamtree.engine.count_blocks import read_counts
from streamtree.engine.handle import Engine
from streamtree.engine.operations import FREE_CLASS
from streamtree.engine.tree.layout import NONE
from streamtree.errors import RecordError
from streamtree.model.categories import Categories
from streamtree.model.values import (
    Name,
    Value,
    check_name,
    plain,
    ranks,
    sort_key,
    spelling,
    storable,
)

_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,18}")


class Vocabulary:
    """Checks records, and adds what is new in them. Checking changes nothing.

    What is added is `due` at a count of records learned. `recover` withdraws it if that never came.
    """

    def __init__(self, engine: Engine, declared_nominal: Iterable[Name]) -> None:
        self._engine, self._declared = engine, frozenset(declared_nominal)
        self.numbers: dict[Name, int] = {}
        self.names: list[Any] = []  # None in a free slot
        self.spellings: list[bytes] = []
        self._free: list[int] = []  # the lowest last
        self.categories: dict[Name, Categories] = {}
        self.classes: list[Label] = []
        self.sorted_classes: list[Label] = []
        self.class_numbers: dict[Any, int] = {}
        self._names_due: list[tuple[int, Name]] = []
        self._classes_before: list[tuple[int, list[Label]]] = []
        engine.model.feature_numbers, engine.store.spellings = id(self.numbers), id(self.spellings)

    def is_nominal(self, name: Name, value: Value) -> bool:
        if name in self.numbers:
            return name in self.categories
        return isinstance(value, str | bool) or name in self._declared

    def check_value(self, name: Name, value: Any) -> Value | None:
        try:
            checked = plain(value)
            if checked is None:
                return None
            if self.is_nominal(name, checked):
                return storable(checked)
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
        numbers, categories = self.numbers, self.categories
        for name, value in x.items():
            is_known = type(name) is str and name in numbers
            if is_known and name in categories:
                is_plain = type(value) is str and value in categories[name].codes
            else:
                is_plain = is_known and type(value) in (float, int) and -1e300 < value < 1e300
            if is_plain:
                record[name] = value
            elif name in numbers or not known_only:
                name = name if is_known else check_name(name)
                if (checked := self.check_value(name, value)) is not None:
                    record[name] = checked
        return record

    def check_asked(self, x: Any) -> dict[Name, Value]:
        """Check a record to predict. Of its unknown features, keep what the helpers could use."""
        record = self.check_record(x, known_only=True)
        for name, value in x.items() if self._engine.model.helpers.is_on else ():
            if name not in self.numbers:
                with contextlib.suppress(RecordError):
                    if (checked := self.check_value(name, value)) is not None:
                        record[check_name(name)] = checked
        return record

    def used(self, names: list[Any]) -> list[Any]:
        """Return the features that could change a prediction."""
        helpers, numbers = self._engine.model.helpers, self.numbers
        hashes: dict[Any, int] = {}
        for name in names if helpers.n_inputs else ():
            if name not in numbers:
                with contextlib.suppress(RecordError):
                    hashes[name] = self._engine.hash_of(check_name(name))
        if not hashes:
            return list(filter(numbers.__contains__, names))
        inputs = helpers.inputs.view()["feature"][1 : helpers.n_inputs]
        helping = set(itertools.compress(hashes, np.isin([*hashes.values()], inputs)))
        return [name for name in names if name in numbers or name in helping]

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

    def slot_for_class(self) -> int:
        """Return the slot that a new class would take. At the limit, that of one no longer held."""
        if len(self.classes) < MAX_CLASSES:
            return len(self.classes)
        free = set(range(MAX_CLASSES)) - self.held_classes()
        if not free:
            raise RecordError(
                f"a classifier holds at most {MAX_CLASSES:,} classes; use the regressor for numbers"
            )
        return min(free)

    def held_classes(self) -> set[int]:
        roots = [read_counts(tree, [0]) for tree in self._engine.trees]
        return {number for root in roots for number in root.label[root.weight > 0].tolist()}

    def add_class(self, label: Label, due: int) -> int:
        slot, classes = self.slot_for_class(), self.classes
        self._classes_before.append((due, classes))
        if slot < len(classes):
            self._engine.call(FREE_CLASS, slot)
        self.set_classes([*classes[:slot], label, *classes[slot + 1 :]])
        return slot

    def set_classes(self, classes: list[Label]) -> None:
        self.classes, self.sorted_classes = classes, sorted(classes, key=sort_key)
        self.class_numbers = {label: number for number, label in enumerate(classes)}
        self._engine.set_classes(ranks(classes))

    def add_feature(self, name: Name, nominal: bool, due: int = 0) -> None:
        """Add a sparse feature, in the lowest free slot."""
        self._names_due.append((due, name))
        self._place(name, nominal, self._free.pop() if self._free else len(self.names))

    def _place(self, name: Name | None, nominal: bool, number: int) -> None:
        self._engine.reserve_features(number + 1)
        feature, spelled = self._engine.feature(number), b"" if name is None else spelling(name)
        feature.nominal, feature.column, feature.hash = nominal, NONE, self._engine.hash_of(name)
        feature.name = feature.n_codes = 0
        self.spellings[number : number + 1], self.names[number : number + 1] = [spelled], [name]
        self._engine.model.answered = False
        if name is not None:
            if nominal:
                self.categories[name] = Categories(self._engine, number)
            self.numbers[name], feature.name = number, id(name)

    def restore_features(self, names: list[Any], values: dict[int, list[Any]]) -> None:
        """Fill an empty vocabulary, slot by slot. `values` has those of the nominal features."""
        self._engine.reserve_features(len(names))
        for number, name in enumerate(names):
            self._place(name, number in values, number)
        for number, known in values.items():
            self.categories[names[number]].restore(known)
        self.free_features([])

    def free_features(self, numbers: Iterable[int]) -> None:
        """Free the slots of sparse features that no stored record has."""
        for number in numbers:
            self._engine.feature(number).name = 0
            self.numbers.pop(self.names[number], None)
            self.categories.pop(self.names[number], None)
            self.names[number], self.spellings[number] = None, b""
        self._free = [number for number, name in enumerate(self.names) if name is None][::-1]

    def add_record(self, record: dict[Name, Value], due: int) -> None:
        """Add what is new in a checked record. Names go in order, whatever the dict's order."""
        for name in sorted(self.new_names(record), key=spelling):
            self.add_feature(name, self.is_nominal(name, record[name]), due)
        for name in record.keys() & self.categories.keys():
            if record[name] not in self.categories[name].codes:
                self.categories[name].add([record[name]])

    def new_names(self, record: dict[Name, Value]) -> list[Name]:
        return [name for name in record if name not in self.numbers]

    def keep_additions(self) -> None:
        self._names_due.clear()
        self._classes_before.clear()

    def recover(self) -> None:
        """After an interruption: withdraw what was never learned, and mend what was half done."""
        learned = self._engine.now.learned
        for due, name in self._names_due:
            if due > learned:
                self.numbers.pop(name, None)
        lost = [
            number for number, name in enumerate(self.names) if self.numbers.get(name) != number
        ]
        self.free_features(lost)
        for name in self.categories.keys() - self.numbers.keys():
            del self.categories[name]
        for categories in self.categories.values():
            categories.rebuild()
        earlier = [classes for due, classes in self._classes_before if due > learned]
        if earlier or self.classes:
            self.set_classes(earlier[0] if earlier else self.classes)
        self.keep_additions()
