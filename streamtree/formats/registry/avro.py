"""Avro. Each message is read with the schema that it was written with."""

import io
import json
from collections.abc import Callable
from typing import Any

import fastavro
from fastavro import _read_py

from streamtree.base.escape import printable
from streamtree.errors import RecordError
from streamtree.formats.registry.client import Schema

type _Json = dict[str, Any]

# Debezium marks its times with names of its own.
_DEBEZIUM_TIMES = {
    "io.debezium.time.Date": "date",
    "io.debezium.time.Timestamp": "timestamp-millis",
    "io.debezium.time.MicroTimestamp": "timestamp-micros",
}
# The compiled reader does not guard its stack. A level of nesting takes a byte at least.
_SAFE_BYTES = 500
# What fastavro raises for bytes that do not fit a schema.
_MISFIT = (EOFError, LookupError, ValueError, ArithmeticError, TypeError)


class AvroReader:
    def __init__(self, schema: Schema) -> None:
        try:
            self._types: dict[str, Any] = {}
            self._schema = _parse(schema, _with_times, self._types)
            self._timeless = _parse(schema, _without_times, {})
        except (*_MISFIT, AttributeError, fastavro.schema.SchemaParseException) as error:
            raise RecordError(f"it is not valid Avro ({printable(str(error)[:200])})") from None
        self._is_recursive = self._recurs(self._schema, (), set())

    def read(self, payload: bytes) -> _Json:
        may_be_deep = self._is_recursive and len(payload) > _SAFE_BYTES
        read: Any = _read_py.schemaless_reader if may_be_deep else fastavro.schemaless_reader
        # A time past the year 9999, which often stands for never, is left as its number.
        for schema in (self._schema, self._timeless):
            file = io.BytesIO(payload)
            try:
                record = read(file, schema)
            except _MISFIT:
                continue
            if file.tell() == len(payload):
                record = record.get("", record)
                return record if type(record) is dict else {"value": record}
        raise RecordError("the message does not fit its Avro schema")

    def _recurs(self, node: Any, above: tuple[str, ...], cleared: set[str]) -> bool:
        """Whether a record can hold another of its own type."""
        if isinstance(node, list):
            return any(self._recurs(branch, above, cleared) for branch in node)
        if isinstance(node, str):
            return node in self._types and self._recurs(self._types[node], above, cleared)
        if "fields" not in node:
            return self._recurs(node.get("items") or node.get("values") or [], above, cleared)
        name, inner = node["name"], [field["type"] for field in node["fields"]]
        if name in above or (name not in cleared and self._recurs(inner, (*above, name), cleared)):
            return True
        cleared.add(name)
        return False


def _parse(schema: Schema, adjust: Callable[[_Json], _Json], types: dict[str, Any]) -> Any:
    for text in schema.imports.values():
        fastavro.parse_schema(json.loads(text, object_hook=adjust), types)
    top = json.loads(schema.text, object_hook=adjust)
    # fastavro keeps what a schema refers to only in a record, and parses any other at each call.
    if not (isinstance(top, dict) and top.get("type") == "record"):
        top = {"type": "record", "name": "streamtree.Top", "fields": [{"name": "", "type": top}]}
    return fastavro.parse_schema(top, types)


def _with_times(node: _Json) -> _Json:
    node = _checked(node)
    if time := _DEBEZIUM_TIMES.get(str(node.get("connect.name"))):
        node["logicalType"] = time
    return node


def _without_times(node: _Json) -> _Json:
    if node.get("logicalType") != "decimal":
        node.pop("logicalType", None)
    return _checked(node)


def _checked(node: _Json) -> _Json:
    # A default is for readers with another schema. Producers get it wrong, and we need none.
    node.pop("default", None)
    items = node.get("items") if node.get("type") == "array" else None
    if items == "null" or (isinstance(items, dict) and items.get("fields") == []):
        raise ValueError("an array's items take no bytes, so a short message could be endless")
    return node
