"""Reading an input as far as its cells, before anything is made of them."""

import contextlib

from streamtree.files.source import open_files
from streamtree.formats import ReadOptions
from streamtree.formats.decoded import records_of


def records_in(decoded):
    """Each record's fields, or the reason why it has none."""
    found = records_of(decoded.fields) or [{}] * len(decoded)
    return [error or record for error, record in zip(decoded.errors, found, strict=True)]


def rest_of(source, limit=1000):
    found = []
    while (batch := source.read(limit)) is not None and len(batch.records):
        found += records_in(batch.records)
    return found


def opened(path, follow=False, **options):
    return contextlib.closing(open_files([str(path)], ReadOptions(**options), follow=follow))


def decode(path, limit=1000, **options):
    with opened(path, **options) as source:
        return rest_of(source, limit)


def decode_with_restarts(path, **options):
    """Read each record in a source of its own, resumed from the last one's position."""
    found, position = [], None
    while True:
        with opened(path, **options) as source:
            if position:
                source.seek(position)
            if (batch := source.read(1)) is None:
                return found
            found, position = found + records_in(batch.records), source.position()
