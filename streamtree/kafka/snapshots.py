"""Snapshots on a compacted topic: compressed, and in parts that fit the topic's message limit.

A message's key is `<model>/<part>`, so compaction keeps one snapshot of each model. Its value is
a line of JSON that says which part of which snapshot it is, then that part of a zstd frame.
"""

import hashlib
import logging
import zlib
from collections.abc import Iterator, Mapping
from compression import zstd
from typing import Any

from streamtree.base import jsonio
from streamtree.base.locations import parse_address
from streamtree.base.stop import Stop
from streamtree.errors import FormatError
from streamtree.kafka.client import Client, Message, Outgoing
from streamtree.kafka.connection import connect
from streamtree.kafka.reader import POLL_MESSAGES, TopicReader
from streamtree.kafka.topics import ensure_topic, usable_bytes

FORMAT = "streamtree.snapshot-part/1"
# The open segment is never compacted and a new reader must cross it, so it is kept small.
CONFIGS = {"cleanup.policy": "compact", "segment.bytes": str(64 * 2**20)}
MAX_SNAPSHOT_BYTES = 2**31
# Room in each message for the line in front and the part's number in the key.
HEADER_BYTES = 200

log = logging.getLogger(__name__)


class SnapshotTopic:
    """Turns snapshots into messages, for the caller's transaction."""

    def __init__(self, client: Client, topic: str, stop: Stop) -> None:
        self._partitions = ensure_topic(client, topic, stop, configs=CONFIGS).partitions
        self.topic = topic
        self.limit = usable_bytes(client, topic, stop)

    def messages(self, model: str, snapshot: bytes) -> Outgoing:
        packed = zstd.compress(snapshot)
        size = self.limit - HEADER_BYTES - len(model.encode())
        starts = range(0, len(packed), size)
        head = {
            "format": FORMAT,
            "sha256": hashlib.sha256(packed).hexdigest(),
            "parts": len(starts),
        }
        keys = [f"{model}/{part}".encode() for part in range(len(starts))]
        values = [
            jsonio.dumps({**head, "part": part}) + b"\n" + packed[start : start + size]
            for part, start in enumerate(starts)
        ]
        # One partition for all of a model's parts keeps its snapshots in order.
        return Outgoing(self.topic, keys, values, zlib.crc32(model.encode()) % self._partitions)


class SnapshotReader:
    """Follows a topic of snapshots.

    `library` and `options` are the settings `kafka_client` and `kafka`. With `model`, snapshots of
    other models are passed over.
    """

    has_models = True

    def __init__(
        self,
        address: str,
        *,
        library: str = "kafka-python",
        options: Mapping[str, Any] | None = None,
        model: str | None = None,
    ) -> None:
        servers, topic = parse_address(address)
        self._client = connect(servers, library=library, options=options)
        try:
            # Old snapshots are of no use, so their deletion is no loss.
            self._reader = TopicReader(self._client, topic, Stop(), skip_lost=True)
        except BaseException:
            self._client.close()
            raise
        self._model = model
        self._backlog_ends = self._reader.log_offsets(end=True)
        self._parts: dict[str, tuple[str, dict[int, bytes]]] = {}  # by model: sha256 and parts

    def poll(self) -> bytes | None:
        """Return the JSON of the newest complete snapshot, if it is new.

        The first call reads the topic to its end. Later ones do not wait.
        """
        models = self.poll_models()
        return models.popitem()[1] if models else None

    def poll_models(self) -> dict[str, bytes]:
        """As `poll`, but return the newest of every model that has a new one.

        A bad message costs only its own snapshot. It is an error if nothing else is new.
        """
        faults: list[FormatError] = []
        models = {}
        for model, packed in self._read(faults).items():
            try:
                models[model] = _unpack(packed)
            except FormatError as fault:
                faults.append(fault)
        if faults and not models:
            raise faults[-1]
        if faults:
            log.warning("passed over: %s", faults[-1])
        return models

    def older(self) -> Iterator[tuple[str, bytes]]:
        """Compaction keeps only the newest."""
        return iter(())

    def _read(self, faults: list[FormatError]) -> dict[str, bytes]:
        complete: dict[str, bytes] = {}
        while True:
            offsets = self._reader.offsets()
            behind = any(offsets[partition] < end for partition, end in self._backlog_ends.items())
            messages = self._reader.take(POLL_MESSAGES, 0.1 if behind else 0)
            for message in messages:
                try:
                    self._collect(message, complete)
                except FormatError as fault:
                    faults[:] = [fault]
            if not messages and not behind:
                return complete

    def _collect(self, message: Message, complete: dict[str, bytes]) -> None:
        offset, key, value = message[1:4]
        model = (key or b"").decode(errors="replace").rpartition("/")[0]
        if value is None or self._model not in (None, model):
            return
        line, _, body = value.partition(b"\n")
        where = f"offset {offset} of {self._reader.topic}"
        try:
            head = jsonio.loads(line)
            form, digest, part, count = (head[k] for k in ("format", "sha256", "part", "parts"))
        except ValueError, KeyError, TypeError, RecursionError:
            raise FormatError(f"{where} is not a part of a snapshot") from None
        if form != FORMAT:
            raise FormatError(f"{where} has the format {form!r}; upgrade streamtree")
        if type(part) is not int:
            raise FormatError(f"{where} is not a part of a snapshot")
        # Compaction may leave parts of an older snapshot; the checksum tells them apart.
        if model not in self._parts or self._parts[model][0] != digest:
            self._parts[model] = (digest, {})
        parts = self._parts[model][1]
        parts[part] = body
        if len(parts) == count:
            del self._parts[model]
            packed = b"".join(parts[number] for number in sorted(parts))
            if hashlib.sha256(packed).hexdigest() != digest:
                raise FormatError(f"the snapshot that ends at {where} is damaged")
            complete.pop(model, None)
            complete[model] = packed

    def close(self) -> None:
        self._reader.close()
        self._client.close()


def _unpack(packed: bytes) -> bytes:
    try:
        size = zstd.get_frame_info(packed).decompressed_size
        if size is None or size > MAX_SNAPSHOT_BYTES:
            raise FormatError(f"a snapshot is past the limit of {MAX_SNAPSHOT_BYTES:,} bytes")
        return zstd.decompress(packed)
    except zstd.ZstdError as error:
        raise FormatError(f"a snapshot is damaged: {error}") from None
