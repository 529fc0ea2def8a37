"""How numba compiles `Struct` and `Span`: each access becomes one load or store.

Kernels see every integer as int64 and every float as float64, whatever its stored width.
Indexes are checked when numba's bounds checking is on, and never wrap around.
"""

from __future__ import annotations

import ctypes
import operator
import typing
from typing import Any

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils, config
from numba.core.typing.templates import (
    AbstractTemplate,
    AttributeTemplate,
    infer_getattr,
    infer_global,
    signature,
)
from numba.extending import (
    NativeValue,
    intrinsic,
    lower_builtin,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
    unbox,
)

from streamtree.engine.memory import Struct, is_span, storage_of

INT = ir.IntType(64)
BYTES = ir.IntType(8).as_pointer()


class StructType(types.Type):
    """The address of a struct."""

    def __init__(self, layout: type[Struct]) -> None:
        self.layout = layout
        super().__init__(f"streamtree.{layout.__name__}")


class SpanType(types.Type):
    """A copy of a span's address, length and width. Growing the span outdates the copy."""

    def __init__(self, item: Any) -> None:
        self.item = item
        super().__init__(f"streamtree.Span[{storage_of(item).__name__}]")


register_model(StructType)(models.OpaqueModel)


@register_model(SpanType)
class _SpanModel(models.StructModel):
    def __init__(self, manager: Any, span: SpanType) -> None:
        members = [("address", types.voidptr), ("length", types.int64), ("width", types.int64)]
        super().__init__(manager, span, members)


def numba_type(hint: Any) -> Any:
    """Return the type in which kernels see a field, item or argument."""
    if is_span(hint):
        return SpanType(typing.get_args(hint)[0])
    if typing.get_origin(hint) is typing.Annotated:
        return numba_type(hint.__origin__)
    if isinstance(hint, type) and issubclass(hint, Struct):
        return StructType(hint)
    plain = {int: types.int64, float: types.float64, bool: types.boolean, type(None): types.none}
    return plain[hint]


def _stored_type(hint: Any) -> Any:
    seen = numba_type(hint)
    is_number = isinstance(seen, types.Number)
    return from_dtype(np.dtype(storage_of(hint))) if is_number else seen


def _load(context: Any, builder: Any, hint: Any, address: Any) -> Any:
    if isinstance(hint, type):  # an embedded struct is its address
        return address
    stored = _stored_type(hint)
    pointer = builder.bitcast(address, context.get_data_type(stored).as_pointer())
    value = context.unpack_value(builder, stored, pointer)
    return context.cast(builder, value, stored, numba_type(hint))


def _store(context: Any, builder: Any, hint: Any, address: Any, value: Any, given: Any) -> None:
    stored = _stored_type(hint)
    pointer = builder.bitcast(address, context.get_data_type(stored).as_pointer())
    context.pack_value(builder, stored, context.cast(builder, value, given, stored), pointer)


@infer_getattr
class _StructFields(AttributeTemplate):
    key = StructType

    def generic_resolve(self, owner: StructType, name: str) -> Any:
        return numba_type(owner.layout.hints[name]) if name in owner.layout.hints else None


@infer_getattr
class _SpanFields(AttributeTemplate):
    key = SpanType

    def generic_resolve(self, owner: SpanType, name: str) -> Any:
        return types.int64 if name in ("length", "width") else None


def _field(builder: Any, owner: StructType, address: Any, name: str) -> Any:
    return builder.gep(address, [INT(getattr(owner.layout, name).offset)], inbounds=True)


@lower_getattr_generic(StructType)
def _get_field(context: Any, builder: Any, owner: StructType, address: Any, name: str) -> Any:
    return _load(context, builder, owner.layout.hints[name], _field(builder, owner, address, name))


@lower_setattr_generic(StructType)
def _set_field(context: Any, builder: Any, call: Any, args: Any, name: str) -> None:
    owner, given = call.args
    address = _field(builder, owner, args[0], name)
    _store(context, builder, owner.layout.hints[name], address, args[1], given)


@lower_getattr_generic(SpanType)
def _get_size(context: Any, builder: Any, owner: SpanType, span: Any, name: str) -> Any:
    return builder.extract_value(span, 1 if name == "length" else 2)


@unbox(StructType)
def _unbox_address(owner: StructType, number: Any, unboxing: Any) -> NativeValue:
    return NativeValue(unboxing.pyapi.long_as_voidptr(number))


def _index_type(index: Any) -> Any:
    return types.UniTuple(types.int64, 2) if isinstance(index, types.BaseTuple) else types.int64


@infer_global(operator.getitem)
class _GetItem(AbstractTemplate):
    def generic(self, args: Any, keywords: Any) -> Any:
        if not isinstance(args[0], SpanType):
            return None
        return signature(numba_type(args[0].item), args[0], _index_type(args[1]))


@infer_global(operator.setitem)
class _SetItem(AbstractTemplate):
    def generic(self, args: Any, keywords: Any) -> Any:
        if not isinstance(args[0], SpanType):
            return None
        return signature(types.none, args[0], _index_type(args[1]), numba_type(args[0].item))


def _offset(builder: Any, kind: SpanType, span: Any, index: Any) -> Any:
    size = INT(ctypes.sizeof(storage_of(kind.item)))
    return builder.gep(builder.extract_value(span, 0), [builder.mul(index, size)], inbounds=True)


def item_address(context: Any, builder: Any, kind: SpanType, span: Any, index: Any) -> Any:
    if index.type != INT:
        row, column = cgutils.unpack_tuple(builder, index)
        width = builder.extract_value(span, 2)
        if config.BOUNDSCHECK:
            cgutils.do_boundscheck(context, builder, column, width)
        index = builder.add(builder.mul(row, width), column)
    if config.BOUNDSCHECK:
        cgutils.do_boundscheck(context, builder, index, builder.extract_value(span, 1))
    return _offset(builder, kind, span, index)


@lower_builtin(operator.getitem, SpanType, types.Any)
def _get_item(context: Any, builder: Any, call: Any, args: Any) -> Any:
    address = item_address(context, builder, call.args[0], *args)
    return _load(context, builder, call.args[0].item, address)


@lower_builtin(operator.setitem, SpanType, types.Any, types.Any)
def _set_item(context: Any, builder: Any, call: Any, args: Any) -> Any:
    address = item_address(context, builder, call.args[0], *args[:2])
    _store(context, builder, call.args[0].item, address, args[2], call.args[2])
    return context.get_dummy_value()


@intrinsic
def part(typing_context: Any, span: Any, start: Any, length: Any) -> Any:
    """Return `length` items from `start`, without copying."""

    def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
        whole, first, count = args
        if config.BOUNDSCHECK:
            end = builder.add(builder.extract_value(whole, 1), INT(1))
            cgutils.do_boundscheck(context, builder, first, end)
            cgutils.do_boundscheck(context, builder, builder.add(first, count), end)
        moved = builder.insert_value(whole, _offset(builder, span, whole, first), 0)
        return builder.insert_value(moved, count, 1)

    return span(span, types.int64, types.int64), generate


def call_c(builder: Any, name: str, result: Any, *args: Any) -> Any:
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


@intrinsic
def resized(typing_context: Any, span: Any, length: Any) -> Any:
    """Return the span with another length, as `Span.resize` does. Its items may move."""

    def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
        old, count = args
        size = builder.mul(count, INT(ctypes.sizeof(storage_of(span.item))))
        address = call_c(builder, "PyMem_RawRealloc", BYTES, builder.extract_value(old, 0), size)
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, address)):
            context.call_conv.return_user_exc(builder, MemoryError, ("the tree cannot grow",))
        return builder.insert_value(builder.insert_value(old, address, 0), count, 1)

    return span(span, types.int64), generate


def _reinterpreting(source: Any, target: Any) -> Any:
    def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(target))

    return intrinsic(lambda typing_context, number: (target(source), generate))


bits_of = _reinterpreting(types.float64, types.int64)
float_of = _reinterpreting(types.int64, types.float64)


def _choosing(comparison: str) -> Any:
    """Make a branch-free minimum or maximum that gives its second argument if either is NaN."""

    def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
        compare = builder.icmp_signed if args[0].type == INT else builder.fcmp_ordered
        return builder.select(compare(comparison, *args), *args)

    def choose(typing_context: Any, first: Any, second: Any) -> Any:
        kind = typing_context.unify_types(types.unliteral(first), types.unliteral(second))
        return kind(kind, kind), generate

    return intrinsic(choose)


least = _choosing("<")
most = _choosing(">")


@intrinsic
def select(typing_context: Any, condition: Any, chosen: Any, other: Any) -> Any:
    """Return `chosen if condition else other`, without a branch to mispredict."""
    kind = typing_context.unify_types(types.unliteral(chosen), types.unliteral(other))

    def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
        choice = builder.select(*args)
        choice.set_metadata("unpredictable", builder.module.add_metadata([]))
        return choice

    return kind(types.boolean, kind, kind), generate


@intrinsic
def clear(typing_context: Any, owner: Any) -> Any:
    """Set every field of a struct to zero."""

    def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
        cgutils.memset(builder, args[0], INT(ctypes.sizeof(owner.layout)), 0)
        return context.get_dummy_value()

    return types.none(owner), generate
