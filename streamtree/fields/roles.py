"""What the user said about fields by name, and which fields are therefore features."""

import difflib
import re
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from streamtree.base.feature_names import TIME_PARTS, face_of
from streamtree.errors import SettingsError
from streamtree.fields.description import listed
from streamtree.formats.cells import shown

MESSAGE_PART = re.compile(r"kafka\.(?:key|timestamp|header\..*)\Z", re.DOTALL)
# Shorter names that differ in case are different fields too often: x and X, ph and pH.
_MIN_CASELESS = 3


@dataclass(frozen=True)
class Roles:
    """A name in `ignore` or `features` covers the dotted names under it: `user`, `user.name`."""

    target: str
    id: str | None = None
    time: str | None = None
    ignore: tuple[str, ...] = ()
    nominal: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    features: tuple[str, ...] = ()  # none means all

    def __post_init__(self) -> None:
        if self.id == self.target:
            raise SettingsError(f"{shown(self.target)} cannot be both the target and the id")
        if self.target in self.features:
            raise SettingsError(f"{shown(self.target)} cannot be both the target and a feature")
        if both := sorted({*self.nominal} & {*self.text}):
            raise SettingsError(f"{shown(both[0])} is in both --nominal and --text")

    def state(self) -> dict[str, Any]:
        return {key: list(x) if type(x) is tuple else x for key, x in asdict(self).items()}

    @cached_property
    def _ignored(self) -> tuple[str, ...]:
        return tuple(f"{name}." for name in self.ignore)

    @cached_property
    def _chosen(self) -> tuple[str, ...]:
        return tuple(f"{name}." for name in self.features)

    @cached_property
    def _partly_chosen(self) -> frozenset[str | None]:
        return frozenset(map(_field_of_feature, self.features))

    def is_read(self, name: str, *, was_read: bool) -> bool:
        """Whether a field gives any feature."""
        if name in (self.target, self.id) or f"{name}.".startswith(self._ignored):
            return False
        if not self.features:
            return was_read or not MESSAGE_PART.match(name)
        return self._is_chosen(name) or name in self._partly_chosen

    def is_kept(self, field: str, feature: str) -> bool:
        """Whether to keep one face of a field that is read, as `at.hour` of `at`."""
        is_chosen = not self.features or self._is_chosen(field) or feature in self.features
        return is_chosen and feature not in self.ignore

    def _is_chosen(self, name: str) -> bool:
        return f"{name}.".startswith(self._chosen)

    def check(self, field_names: list[str]) -> None:
        """Raise SettingsError if a field that was named is not among these."""
        for option, name in self._named():
            if option not in ("target", "id") or not any_case(name, field_names):
                check_name(option, name, field_names)

    def _named(self) -> Iterator[tuple[str, str]]:
        for option, value in asdict(self).items():
            names = value if type(value) is tuple else () if value is None else (value,)
            yield from ((option, name) for name in names)


def any_case(name: str, field_names: Iterable[str]) -> list[str]:
    """Return the fields that have this name, in whatever case."""
    if len(name) < _MIN_CASELESS and name.lower() != "id":
        return [known for known in field_names if known == name]
    lower = name.lower()
    return [known for known in field_names if known.lower() == lower]


def check_name(option: str, name: str, field_names: list[str]) -> None:
    if name in field_names or MESSAGE_PART.match(name):
        return
    if option in ("ignore", "features") and (
        _field_of_feature(name) in field_names
        or any(known.startswith(name + ".") for known in field_names)
    ):
        return
    raise SettingsError(
        f"--{option} {shown(name)} is not a field of the input{_hint(name, field_names)}; "
        f"the fields are {listed(field_names)}"
    )


def _hint(name: str, field_names: list[str]) -> str:
    nested = [known for known in field_names if known.endswith("." + name)]
    if any(f".{known}".endswith(f".1.{name}") for known in nested):
        return " (it is in the items of a list; if those are the records, save the list alone)"
    by_lower_case = {known.lower(): known for known in field_names}
    close = difflib.get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0.75)
    meant = [*nested, *map(by_lower_case.__getitem__, close)]
    return f" (did you mean {shown(meant[0])}?)" if meant else ""


def _field_of_feature(feature: str) -> str | None:
    """Return the field, if this is the name of a face or of a part of a time."""
    field, _, part = feature.rpartition(".")
    return field if part in TIME_PARTS else (face_of(feature) or (None,))[0]
