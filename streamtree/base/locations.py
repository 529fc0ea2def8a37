"""Addresses of the form kafka://host:port/topic."""

import re
from typing import NamedTuple

from streamtree.errors import SettingsError

_SERVER = re.compile(r"([A-Za-z0-9._-]+|\[[0-9A-Fa-f:.]+\])(?::([0-9]{1,5}))?")
_TOPIC = re.compile(r"[A-Za-z0-9._-]{1,249}")


class Address(NamedTuple):
    servers: str  # host:port, several with commas between
    topic: str


def is_kafka(place: str | None) -> bool:
    return place is not None and place.lower().startswith("kafka://")


def parse_address(text: str) -> Address:
    if "@" in text or "?" in text:
        # Not repeated in the message, since it may hold a password.
        raise SettingsError("a Kafka address takes no login or options; use --kafka NAME=VALUE")
    servers, _, topic = text[len("kafka://") :].partition("/")
    matches = [match for server in servers.split(",") if (match := _SERVER.fullmatch(server))]
    sound = len(matches) == servers.count(",") + 1 and all(int(m[2] or 0) < 2**16 for m in matches)
    if not (is_kafka(text) and sound and _TOPIC.fullmatch(topic)):
        raise SettingsError(f"{text!r} is not of the form kafka://host:port/topic")
    return Address(",".join(sorted(f"{m[1]}:{m[2] or 9092}" for m in matches)), topic)
