"""Telling the user, once, how each field is read and what was met in it."""

import re
import shlex
from collections.abc import Hashable, Iterable

from streamtree.base.escape import printable
from streamtree.fields.field import Field
from streamtree.fields.frames import Reading
from streamtree.fields.kinds import CODE, NOMINAL, NUMERIC, TEXT, TIME, Cell
from streamtree.fields.times import EITHER_ORDER, UNDECIDED
from streamtree.formats.cells import shown

_HEADINGS = {
    NUMERIC: "numeric",
    NOMINAL: "nominal",
    CODE: "codes (as categories and as numbers)",
    TEXT: "text (as words)",
    TIME: "time (as time, hour, weekday)",
}
# Names on one line before the rest are only counted.
_LISTED = 40
_NAME_LENGTH = 60
# Fields, and remarks, after which no more are told, so that ever-new keys cannot flood the log.
MAX_TOLD = 200
# A time of day with little around it, or a date whose year may be at either end. A MAC address or
# a sentence does not match.
_LIKE_TIME = re.compile(
    r"(?:.{0,30}[ T])?[0-9]{1,2}(?::[0-9]{2}){2}(?:[ .,].{0,20}|\S{1,20}\[\S+\])?"
    r"|[0-9]{2}-[01][0-9]-[0-9]{2}(?: .{0,20})?"
)
_COMMA_NUMBER = re.compile(r"-?[0-9.]+,[0-9]+")


class Description:
    def __init__(self) -> None:
        self._fields: list[Field] = []
        self._n_fields = 0
        self._remarks: list[str] = []
        self._told: set[Hashable] = set()

    def lines(self) -> list[str]:
        """Return what has not been told yet."""
        lines = []
        for kind, heading in _HEADINGS.items():
            if names := [field.name for field in self._fields if field.kind.name == kind]:
                lines.append(f"{heading}: {listed(names)}")
        self._n_fields += len(self._fields)
        lines += self._remarks
        self._fields, self._remarks = [], []
        return lines

    def remark(self, topic: Hashable, line: str) -> None:
        if topic not in self._told and len(self._told) < MAX_TOLD:
            self._told.add(topic)
            self._remarks.append(line)

    def add_field(self, field: Field, first: Cell | None) -> None:
        if self._n_fields > MAX_TOLD:
            return
        self._fields.append(field)
        kind, text = field.kind, str(first).strip()
        if kind.unit:
            self._on(field, "kind", f"in {shown(kind.unit)}")
        elif kind.style.startswith("no "):
            self._on(field, "kind", f"it has {kind.style}, so no weekday")
        elif kind.name == TIME and kind.order != UNDECIDED and EITHER_ORDER.match(text):
            self._on(field, "kind", kind.order)
        elif kind.name in (NOMINAL, TEXT) and kind.judged and _LIKE_TIME.fullmatch(text):
            advice = f"times such as {shown(text)} are in no known style; write them in ISO 8601"
            self._on(field, "kind", advice)

    def see(self, field: Field, values: Iterable[Cell], readings: Iterable[Reading]) -> None:
        """Point out the first value of each sort that the field did not begin with."""
        if len(self._told) >= MAX_TOLD:
            return
        usual = (*field.features, field.number) if field.kind.name == CODE else field.features
        faces = (field.category, field.number, field.times[0])
        untold = {
            face for face in faces if face not in usual and (field.name, face) not in self._told
        }
        for value, reading in zip(values, readings, strict=True):
            if not untold.isdisjoint(reading):
                for face in untold.intersection(reading):
                    self._on(field, face, _other_face(field, face, str(value).strip()))
                untold.difference_update(reading)

    def see_cases(self, name: str, first: str, other: str, are_one: bool) -> None:
        verdict = "are read as one" if are_one else "are kept apart"
        what = "case" if first.lower() == other.lower() else "how they are typed"
        pair = f"{shown(first)} and {shown(other)}"
        line = f"{_short(name)}: {pair} differ only in {what}, and {verdict}"
        way_out = f"; --nominal {shlex.quote(_short(name))} keeps them apart" if are_one else ""
        self.remark((name, are_one), line + way_out)

    def see_id(self, name: str) -> None:
        flag = shlex.quote(name := _short(name))
        line = f"{name} looks like an id; leave it out with --id {flag} or --ignore {flag}"
        self.remark((name, "id"), line)

    def _on(self, field: Field, topic: str, remark: str) -> None:
        self.remark((field.name, topic), f"{_short(field.name)} ({field.kind.name}): {remark}")


def _other_face(field: Field, face: str, text: str) -> str:
    sort = {field.category: "text", field.number: "numbers"}.get(face, "times")
    remark = f"it also has {sort}, such as {shown(text)}, learned as {shown(face)}"
    if field.kind.order == UNDECIDED and EITHER_ORDER.match(text):
        return f"{remark}; give --dates day-first or --dates month-first"
    if face == field.category and _COMMA_NUMBER.fullmatch(text):
        return f"{remark}; name the decimal mark with --decimal"
    return remark


def listed(names: list[str]) -> str:
    more = f" and {len(names) - _LISTED:,} more" if len(names) > _LISTED else ""
    return ", ".join(map(_short, names[:_LISTED])) + more


def _short(name: str) -> str:
    return printable(name if len(name) <= _NAME_LENGTH else name[:_NAME_LENGTH] + "...")
