"""Where a job reads and writes: a Kafka topic, or something on this machine."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import NamedTuple

from streamtree.base.records import LABELS, RECORDS
from streamtree.errors import SettingsError

_SERVER = re.compile(r"([A-Za-z0-9._-]+|\[[0-9A-Fa-f:.]+\])(?::([0-9]{1,5}))?")
_TOPIC = re.compile(r"[A-Za-z0-9._-]{1,249}")


class Address(NamedTuple):
    """A topic, written kafka://host:port/topic."""

    servers: str  # host:port, several with commas between
    topic: str

    def __str__(self) -> str:
        return f"kafka://{self.servers}/{self.topic}"

    @property
    def short_names(self) -> list[str]:
        return [self.topic]


@dataclass(frozen=True)
class Local:
    """Files, globs, a folder or `-`. Only a source has more than one name."""

    names: tuple[str, ...]

    def __str__(self) -> str:
        return self.names[0]

    @property
    def short_names(self) -> list[str]:
        """Names that are the same on any host and in any folder."""
        return [PurePath(name).name for name in self.names]


type Location = Address | Local


@dataclass(frozen=True)
class Locations:
    """Everything that one job reads and writes."""

    source: Location
    labels: Location | None = None
    predictions: Location | None = None
    rejects: Location | None = None
    snapshots: Location | None = None

    def __iter__(self) -> Iterator[Location]:
        return filter(None, vars(self).values())

    @property
    def inputs(self) -> dict[str, Location]:
        """The source of each side that the job has."""
        return {RECORDS: self.source} | ({LABELS: self.labels} if self.labels else {})

    @property
    def addresses(self) -> list[Address]:
        return [location for location in self if isinstance(location, Address)]


def locate(names: str | Sequence[str]) -> Location:
    """Parse what the user gave for one source or destination."""
    names = (names,) if isinstance(names, str) else tuple(names)
    if not any(map(_is_address, names)):
        return Local(names)
    if len(names) > 1:
        raise SettingsError("a Kafka source is one topic, with no other source beside it")
    return parse_address(names[0])


def _is_address(text: str) -> bool:
    return text.lower().startswith("kafka://")


def parse_address(text: str) -> Address:
    if "@" in text or "?" in text:
        # Not repeated in the message, since it may hold a password.
        raise SettingsError("a Kafka address takes no login or options; use --kafka NAME=VALUE")
    servers, _, topic = text[len("kafka://") :].partition("/")
    matches = [match for server in servers.split(",") if (match := _SERVER.fullmatch(server))]
    sound = len(matches) == servers.count(",") + 1 and all(int(m[2] or 0) < 2**16 for m in matches)
    if not (_is_address(text) and sound and _TOPIC.fullmatch(topic)):
        raise SettingsError(f"{text!r} is not of the form kafka://host:port/topic")
    return Address(",".join(sorted(f"{m[1]}:{m[2] or 9092}" for m in matches)), topic)
