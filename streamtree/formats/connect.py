"""Kafka Connect's JSON, in which a decimal is base64 and a date is a count, as its schema says."""

import base64
import contextlib
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

from streamtree.base.limits import MAX_NESTING

_CONNECT, _DEBEZIUM = "org.apache.kafka.connect.data.", "io.debezium."
# What each sort of time counts since 1970, in microseconds.
_TIME_UNITS = {
    _CONNECT + "Date": 86_400 * 10**6,
    _CONNECT + "Timestamp": 1000,
    _DEBEZIUM + "time.Date": 86_400 * 10**6,
    _DEBEZIUM + "time.Timestamp": 1000,
    _DEBEZIUM + "time.MicroTimestamp": 1,
    _DEBEZIUM + "time.NanoTimestamp": 0.001,
}
_EPOCH = datetime(1970, 1, 1)
# Characters of base64. Converting an integer takes time with the square of its length.
_LONGEST_DECIMAL = 200


def with_schema_applied(record: dict[Any, Any]) -> dict[Any, Any]:
    """Return an envelope with plain numbers and times, or any other record as it is.

    Of the schema only its type stays, since the rest is far larger than the payload.
    """
    schema = record.get("schema")
    if type(schema) is not dict or record.keys() != {"schema", "payload"}:
        return record
    if schema.get("type") != "struct" or type(schema.get("fields")) is not list:
        return record
    return {"schema": {"type": "struct"}, "payload": _applied(schema, record["payload"], 0)}


def _applied(schema: Any, value: Any, depth: int) -> Any:
    """A value that does not fit its schema, or a time past the year 9999, stays as it is."""
    if value is None or depth > MAX_NESTING:
        return value
    with contextlib.suppress(LookupError, TypeError, ValueError, ArithmeticError, AttributeError):
        name, sort = schema.get("name"), schema["type"]
        if name in _TIME_UNITS and type(value) is int:
            return (_EPOCH + timedelta(microseconds=value * _TIME_UNITS[name])).isoformat()
        if name == _CONNECT + "Decimal":
            return _decimal(value, schema["parameters"]["scale"])
        if name == _DEBEZIUM + "data.VariableScaleDecimal":
            return _decimal(value["value"], value["scale"])
        if sort == "array" and type(value) is list:
            return [_applied(schema["items"], item, depth + 1) for item in value]
        if sort == "struct":
            # Only a named type, or one that holds others, can need it.
            inner = {
                own["field"]: _applied(own, value.get(own["field"]), depth + 1)
                for own in schema["fields"]
                if "name" in own or own["type"] in ("struct", "array")
            }
            return value | inner
    return value


def _decimal(text: str, scale: int | str) -> float:
    if len(text) > _LONGEST_DECIMAL:
        raise ValueError
    unscaled = int.from_bytes(base64.b64decode(text, validate=True), signed=True)
    return float(Decimal(unscaled).scaleb(-int(scale)))
