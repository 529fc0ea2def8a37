"""Reading an input to plain Python values, for comparing with what is expected."""

import json
from typing import Any, NamedTuple

from streamtree.fields import Fields, feature_dicts
from streamtree.files.source import open_files
from streamtree.formats import ReadOptions, decode_messages
from streamtree.formats.cells import as_text
from streamtree.formats.decoded import cells_of


class Row(NamedTuple):
    features: dict[str, Any] | None
    label: Any
    id: Any
    error: str | None
    line: int | None = None


def rows_of(prepared, lines=None):
    count = len(prepared.errors)
    features = feature_dicts(prepared.features, count)
    ids = [None] * count if prepared.ids is None else prepared.ids.to_list()
    parts = features, prepared.labels.to_list(), ids, prepared.errors, lines or [None] * count
    return [
        Row(None, None, None, error, line) if error else Row(values, label, id, None, line)
        for values, label, id, error, line in zip(*parts, strict=True)
    ]


def drain(source, fields, limit=1000):
    """Read until the input ends, or has no more for now."""
    rows = []
    while (batch := source.read(limit)) is not None and len(batch.records):
        assert len(batch.records) <= limit
        rows += rows_of(fields.prepare(batch.records), batch.origin["line"].to_list())
    return rows


def read(paths, fields=None, *, limit=1000, **options):
    names = paths if isinstance(paths, list) else [paths]
    source = open_files(list(map(str, names)), ReadOptions(**options))
    try:
        return drain(source, fields or Fields("label"), limit)
    finally:
        source.close()


def consume(messages, fields=None, *, limit=1000, **options):
    fields = fields or Fields("label")
    rows = []
    for start in range(0, len(messages), limit):
        decoded = decode_messages(messages[start : start + limit], ReadOptions(**options))
        rows += rows_of(fields.prepare(decoded))
    return rows


def records(rows):
    """Leave out where each row came from."""
    return [row._replace(line=None) for row in rows]


def values(rows, name):
    return [row.features.get(name) for row in rows if not row.error]


def rejected(rows):
    return {row.line: row.error for row in rows if row.error}


def cells(decoded):
    """Each record's cells as text, or the reason why it has none."""
    found = [{} for _ in range(len(decoded))]
    rows, names, values = cells_of(decoded.fields)
    for row, name, text in zip(rows, names, as_text(values), strict=True):
        if text:
            found[row][name] = text
    return [error or own for own, error in zip(found, decoded.errors, strict=True)]


def messages(objects):
    return [json.dumps(record).encode() for record in objects]


def features(rows):
    return [row.error or row.features for row in rows]
