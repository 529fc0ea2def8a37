"""Opening what a job reads, and checking that what it writes collides with nothing."""

import contextlib
import dataclasses
import itertools
import logging
import os
import stat
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from streamtree.base.locations import Address, Local
from streamtree.base.merging import Input
from streamtree.base.records import LABELS
from streamtree.base.stop import Stop, patiently
from streamtree.errors import SettingsError
from streamtree.files.source import open_files
from streamtree.loop.checkpoints import state_folder
from streamtree.loop.feed import Feed
from streamtree.loop.file_input import FileInput
from streamtree.loop.identity import fingerprint, job_name, kin_names, name_prefix, route
from streamtree.loop.late_labels import LateLabels
from streamtree.loop.settings import Settings
from streamtree.loop.turns import Turns

if TYPE_CHECKING:
    from streamtree.kafka.client import Client
    from streamtree.kafka.journal import Entry
    from streamtree.kafka.source import TopicInput

log = logging.getLogger(__name__)


@contextlib.contextmanager
def open_cluster(settings: Settings) -> Iterator[Client | None]:
    """Connect to the one cluster that the settings name, if they name any."""
    addresses = settings.locations.addresses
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


@contextlib.contextmanager
def open_job(settings: Settings, stop: Stop) -> Iterator[tuple[Settings, Client | None]]:
    """Connect under the name of the job that these settings go on with."""
    with open_cluster(settings) as client:
        name = client and _earlier_name(client, settings, stop)
        if not name:
            yield settings, client
            return
    log.info("the job %s already publishes these predictions, so this run goes on with it", name)
    settings = dataclasses.replace(settings, name=name)
    with open_cluster(settings) as client:
        yield settings, client


def _earlier_name(client: Client, settings: Settings, stop: Stop) -> str | None:
    from streamtree.kafka.journal import first_entry, journal_topic

    def beginning(name: str) -> Entry | None:
        return first_entry(client, name, stop, "start", "batch")

    at = settings.locations
    if settings.name or not at.predictions:
        return None
    topics, prefix = patiently(client.topic_names, stop), name_prefix(at, settings.target)
    names = {topic.rpartition(".")[0] for topic in topics if topic.startswith(prefix)}
    names = {name for name in names if journal_topic(name) in topics} - {job_name(settings)}
    if not names or beginning(job_name(settings)):
        return None
    kin = kin_names(settings, topics)
    for name in sorted(names):
        first = beginning(name)
        if first and (name in kin or first.get("route") == route(settings)):
            return name
    return None


def default_checkpoint(client: Client, name: str, stop: Stop) -> Path:
    """Return the folder of a job that names none. Another cluster's or journal's is another."""
    from streamtree.kafka.journal import journal_topic

    journal = patiently(lambda: client.describe(journal_topic(name)), stop)
    ids = [patiently(client.cluster_id, stop), journal and journal.id]
    return state_folder() / f"{name}-{fingerprint(ids)}"


def with_first_model(settings: Settings) -> Settings:
    """A job that has begun needs its --from-model no more: its default checkpoint stands in."""
    is_gone = settings.from_model and not os.path.exists(settings.from_model)
    if not is_gone or settings.checkpoint or not settings.locations.addresses:
        return settings
    with open_job(settings, stop := Stop()) as (named, client):
        assert client is not None
        folder = default_checkpoint(client, job_name(named), stop)
    return dataclasses.replace(settings, from_model=str(folder)) if folder.is_dir() else settings


@contextlib.contextmanager
def open_feed(
    settings: Settings, client: Client | None, stop: Stop, late: LateLabels
) -> Iterator[Feed]:
    """Open the records and labels. Reading a topic joins no group and commits nothing."""
    inputs: dict[str, Input] = {}
    topics: dict[str, TopicInput] = {}
    with contextlib.ExitStack() as stack:
        for side, location in settings.locations.inputs.items():
            if isinstance(location, Address):
                assert client is not None
                inputs[side] = topics[side] = _open_topic(side, location, settings, client, stop)
            else:
                files = open_files(list(location.names), settings.read, follow=settings.follow)
                inputs[side] = FileInput(files, settings.time, is_merged=bool(settings.labels))
            stack.callback(inputs[side].close)
        has_times = settings.time or len(topics) == len(inputs)
        turns = Turns(late) if settings.labels and not has_times else None
        if turns:
            log.warning(
                "without --time, records and labels are read in turns; if labels take a while, "
                "give it, or the model may learn them sooner than it could have"
            )
        yield Feed(
            inputs,
            topics,
            turns=turns,
            checksums=client is not None,
            guarded=(settings.is_lasting or settings.is_endless) and not settings.skip_bad,
        )


def _open_topic(
    side: str, address: Address, settings: Settings, client: Client, stop: Stop
) -> TopicInput:
    from streamtree.kafka.batches import BatchDecoder
    from streamtree.kafka.reader import TopicReader
    from streamtree.kafka.source import TopicInput

    decoder = BatchDecoder(
        address.topic,
        settings.read,
        stop,
        time=settings.time,
        named=settings.named_fields,
        of_labels=side == LABELS,
    )
    reader = TopicReader(client, address.topic, stop, skip_lost=settings.skip_lost)
    return TopicInput(reader, decoder, until_end=settings.until_end)


def check_outputs(settings: Settings, inputs: list[Path]) -> None:
    """Refuse an output that is an input, that a glob would read, or that is another output."""
    at = settings.locations
    named = {"--predictions": at.predictions, "--rejects": at.rejects}
    local = {flag: str(each) for flag, each in named.items() if isinstance(each, Local)}
    files = {flag: Path(name) for flag, name in local.items() if name != "-"}
    files = {flag: path for flag, path in files.items() if path.is_file() or not path.exists()}
    patterns = [
        name for each in at.inputs.values() if isinstance(each, Local) for name in each.names
    ]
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
