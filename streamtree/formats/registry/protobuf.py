"""Protobuf. Its own mapping to JSON is no use here: it makes strings of large integers."""

import datetime
import decimal
from collections.abc import Callable
from operator import attrgetter
from typing import Any, NamedTuple

from google.protobuf import json_format
from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from streamtree.errors import RecordError
from streamtree.formats.registry.client import Schema
from streamtree.formats.registry.proto_files import descriptor_of

type _Convert = Callable[[Any], Any]

_EPOCH = datetime.datetime.fromtimestamp(0, datetime.UTC)
_WRAPPED = ("Double", "Float", "Int64", "UInt64", "Int32", "UInt32", "Bool", "String", "Bytes")


def _time(stamp: Any) -> datetime.datetime:
    return _EPOCH + datetime.timedelta(seconds=stamp.seconds, microseconds=stamp.nanos // 1000)


def _decimal(number: Any) -> decimal.Decimal:
    return decimal.Decimal(f"{int.from_bytes(number.value, signed=True)}e{-number.scale}")


_WELL_KNOWN: dict[str, _Convert] = {
    **{f"google.protobuf.{name}Value": attrgetter("value") for name in _WRAPPED},
    **{f"google.protobuf.{n}": json_format.MessageToDict for n in ("Struct", "Value", "ListValue")},
    "google.protobuf.Timestamp": _time,
    "google.protobuf.Duration": lambda span: span.seconds + span.nanos / 1e9,
    "google.type.Date": lambda date: datetime.date(date.year, date.month, date.day),
    "google.type.TimeOfDay": lambda at: datetime.time(at.hours, at.minutes, at.seconds),
    "google.type.Decimal": lambda number: float(number.value),
    "google.type.Money": lambda money: {
        "currency_code": money.currency_code,
        "amount": money.units + decimal.Decimal(money.nanos).scaleb(-9),
    },
    "confluent.type.Decimal": _decimal,
}


class _Field(NamedTuple):
    name: str
    may_be_unset: bool
    convert: _Convert | None


class ProtobufReader:
    def __init__(self, schema: Schema) -> None:
        self._file = descriptor_of(schema)
        self._fields: dict[Descriptor, list[_Field]] = {}
        self._types: dict[bytes, Any] = {}  # by the indexes that lead to each in the file

    def read(self, payload: bytes) -> dict[str, Any]:
        try:
            indexes, size = _indexes(payload)
            if (type := self._types.get(payload[:size])) is None:
                type = self._types[payload[:size]] = GetMessageClass(self._find(indexes))
            return self._members(type.FromString(payload[size:]))
        except IndexError, DecodeError:
            raise RecordError("the message does not fit its Protobuf schema") from None

    def _find(self, indexes: list[int]) -> Descriptor:
        choices = list(self._file.message_types_by_name.values())
        for index in indexes:
            found = choices[index]
            choices = found.nested_types
        return found

    def _members(self, message: Any) -> dict[str, Any]:
        """A field that cannot be unset has its default: a false label is never on the wire."""
        if (fields := self._fields.get(type := message.DESCRIPTOR)) is None:
            fields = self._fields[type] = [
                _Field(field.name, field.has_presence, self._for_field(field))
                for field in type.fields
            ]
        members = {}
        for name, may_be_unset, convert in fields:
            if not may_be_unset or message.HasField(name):
                value = getattr(message, name)
                members[name] = convert(value) if convert else value
        return members

    def _value(self, message: Any) -> Any:
        try:
            return _WELL_KNOWN.get(message.DESCRIPTOR.full_name, self._members)(message)
        except ValueError, ArithmeticError, json_format.Error:  # such as a date without a year
            return self._members(message)

    def _for_field(self, field: FieldDescriptor) -> _Convert | None:
        if not field.is_repeated:
            return self._for_item(field)
        entry = field.message_type
        if entry and entry.name.endswith("Entry") and [*entry.fields_by_name] == ["key", "value"]:
            convert = self._for_item(entry.fields_by_name["value"]) or _same
            if entry.GetOptions().map_entry:
                return lambda items: {str(key): convert(items[key]) for key in sorted(items)}
            return lambda items: {str(item.key): convert(item.value) for item in items}
        convert = self._for_item(field) or _same
        return lambda items: list(map(convert, items))

    def _for_item(self, field: FieldDescriptor) -> _Convert | None:
        if field.enum_type:
            names = {value.number: value.name for value in reversed(field.enum_type.values)}
            return lambda number: names.get(number) or str(number)
        return self._value if field.message_type else None


def _same(value: Any) -> Any:
    return value


def _indexes(payload: bytes) -> tuple[list[int], int]:
    """Read the path to the message's type in its file. Also return the bytes that it takes."""
    count, at = _varint(payload, 0)
    indexes = []
    for _ in range(count):
        index, at = _varint(payload, at)
        indexes.append(index)
    return indexes or [0], at


def _varint(payload: bytes, at: int) -> tuple[int, int]:
    """Read a zigzag number of one or two bytes, which is room for 8,191 types."""
    number, size = payload[at], 1
    if number & 0x80:
        number, size = number & 0x7F | payload[at + 1] << 7, 2
    if number & 1:
        raise IndexError
    return number >> 1, at + size
