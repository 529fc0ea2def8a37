"""Opening what a job reads, and checking that what it writes collides with nothing."""

import contextlib
import itertools
import os
import stat
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from streamtree.base.locations import is_kafka, parse_address
from streamtree.base.stop import Stop
from streamtree.errors import SettingsError
from streamtree.files.source import open_files
from streamtree.loop.identity import job_name, places
from streamtree.loop.settings import Settings

if TYPE_CHECKING:
    from streamtree.kafka.client import Client


@contextlib.contextmanager
def open_cluster(settings: Settings) -> Iterator[Client | None]:
    """Connect to the one cluster that the settings name, if they name any."""
    addresses = [parse_address(place) for place in places(settings) if is_kafka(place)]
    if not addresses:
        yield None
        return
    for one, other in itertools.combinations(addresses, 2):
        if one.servers != other.servers:
            raise SettingsError(
                f"{one.servers} and {other.servers} differ; a transaction cannot span clusters, "
                "so give every Kafka address the same servers"
            )
        if one.topic == other.topic:
            raise SettingsError(f"the topic {one.topic} is named twice; each use needs its own")

    from streamtree.kafka.connection import connect

    client = connect(
        addresses[0].servers,
        library=settings.kafka_client,
        options=settings.kafka,
        name=job_name(settings),
    )
    with contextlib.closing(client):
        yield client


def open_source(
    names: tuple[str, ...], settings: Settings, client: Client | None, stop: Stop
) -> Any:
    """Open files or a topic. Reading a topic joins no group and commits nothing."""
    if not any(map(is_kafka, names)):
        return open_files(list(names), settings.read, follow=settings.follow)
    if len(names) > 1:
        raise SettingsError("a Kafka source is one topic, with no other source beside it")

    from streamtree.kafka.reader import TopicReader
    from streamtree.kafka.source import KafkaSource

    assert client is not None
    reader = TopicReader(client, parse_address(names[0]).topic, stop, skip_lost=settings.skip_lost)
    return KafkaSource(reader, settings.read, until_end=settings.until_end)


def check_outputs(settings: Settings, inputs: list[Path]) -> None:
    """Refuse an output that is an input, that a glob would read, or that is another output."""
    named = {"--predictions": settings.predictions, "--rejects": settings.rejects}
    files = {flag: Path(n) for flag, n in named.items() if n and n != "-" and not is_kafka(n)}
    files = {flag: path for flag, path in files.items() if path.is_file() or not path.exists()}
    patterns = [name for name in (*settings.source, *settings.labels) if not is_kafka(name)]
    for flag, path in files.items():
        if any(_same_file(path, other) for other in inputs) or (
            "-" in patterns and _is_stdin(path)
        ):
            raise SettingsError(f"{flag} {path} is an input; an output never replaces one")
        for pattern in patterns:
            if Path(os.path.abspath(path)).match(os.path.abspath(pattern)):
                raise SettingsError(f"{flag} {path} would be read back as part of {pattern}")
    if len(files) == 2 and _same_file(*files.values()):
        raise SettingsError("--predictions and --rejects name the same file")


def _same_file(one: Path, other: Path) -> bool:
    if one.exists() and other.exists():
        return one.samefile(other)
    return one.resolve() == other.resolve()


def _is_stdin(path: Path) -> bool:
    with contextlib.suppress(OSError, ValueError):
        redirected = os.fstat(sys.stdin.fileno())
        return stat.S_ISREG(redirected.st_mode) and os.path.samestat(redirected, path.stat())
    return False
