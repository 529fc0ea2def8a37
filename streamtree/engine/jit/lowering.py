"""How numba compiles `Struct` and `Span`: each access becomes one load or store.

Kernels see every integer as int64 and every float as float64, whatever its stored width.
Indexes are checked when numba's bounds checking is on, and never wrap around.
"""

import ctypes
import operator
import typing
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, from_dtype, types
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
    lower_builtin,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
    unbox,
)

from streamtree.engine.jit.memory import Struct, is_span, storage_of

# numba's annotations describe an intrinsic's definition, not the way that kernels call it.
intrinsic: Callable[[Any], Callable[..., Any]] = extending.intrinsic
CHECKS_BOUNDS = bool(vars(config)["BOUNDSCHECK"])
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


class _BorrowedType(types.Type):
    """Any Python object, which the caller keeps alive."""


register_model(StructType)(models.OpaqueModel)
register_model(_BorrowedType)(models.OpaqueModel)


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
    if hint is object:
        return _BorrowedType("streamtree.Borrowed")
    plain = {int: types.int64, float: types.float64, bool: types.boolean, type(None): types.none}
    return plain[hint]


def _stored_type(hint: Any) -> Any:
    seen = numba_type(hint)
    is_number = isinstance(seen, types.Number)
    return from_dtype(np.dtype(storage_of(hint))) if is_number else seen


def keep_apart(builder: Any, access: Any, place: str) -> None:
    """Tell LLVM that places of different names never overlap, so it keeps fields in registers."""
    describe = builder.module.add_metadata
    kind = describe([place, describe(["streamtree"]), INT(0)])
    access.set_metadata("tbaa", describe([kind, kind, INT(0)]))


def _load(context: Any, builder: Any, hint: Any, address: Any, place: str) -> Any:
    if isinstance(hint, type):  # an embedded struct is its address
        return address
    stored = _stored_type(hint)
    model = context.data_model_manager[stored]
    access = builder.load(builder.bitcast(address, model.get_data_type().as_pointer()))
    keep_apart(builder, access, place)
    return context.cast(builder, model.from_data(builder, access), stored, numba_type(hint))


def _store(context: Any, builder: Any, hint: Any, address: Any, place: str, *value: Any) -> None:
    """Store `value`, which is an LLVM value and its numba type."""
    stored = _stored_type(hint)
    data = context.data_model_manager[stored].as_data(
        builder, context.cast(builder, *value, stored)
    )
    keep_apart(
        builder, builder.store(data, builder.bitcast(address, data.type.as_pointer())), place
    )


@infer_getattr
class _StructFields(AttributeTemplate):
    key = StructType

    def generic_resolve(self, owner: StructType, name: str) -> Any:  # type: ignore[override]
        return numba_type(owner.layout.hints[name]) if name in owner.layout.hints else None


@infer_getattr
class _SpanFields(AttributeTemplate):
    key = SpanType

    def generic_resolve(self, owner: SpanType, name: str) -> Any:  # type: ignore[override]
        return types.int64 if name in ("length", "width") else None


def _field(builder: Any, owner: StructType, address: Any, name: str) -> Any:
    return builder.gep(address, [INT(getattr(owner.layout, name).offset)], inbounds=True)


@lower_getattr_generic(StructType)
def _get_field(context: Any, builder: Any, owner: StructType, address: Any, name: str) -> Any:
    field = _field(builder, owner, address, name)
    return _load(context, builder, owner.layout.hints[name], field, f"{owner}.{name}")


@lower_setattr_generic(StructType)
def _set_field(context: Any, builder: Any, call: Any, args: Any, name: str) -> None:
    owner, given = call.args
    address = _field(builder, owner, args[0], name)
    _store(context, builder, owner.layout.hints[name], address, f"{owner}.{name}", args[1], given)


@lower_getattr_generic(SpanType)
def _get_size(context: Any, builder: Any, owner: SpanType, span: Any, name: str) -> Any:
    return builder.extract_value(span, 1 if name == "length" else 2)


@unbox(StructType)
def _unbox_address(owner: StructType, number: Any, unboxing: Any) -> NativeValue:
    return NativeValue(unboxing.pyapi.long_as_voidptr(number))


@unbox(_BorrowedType)
def _unbox_object(kind: _BorrowedType, python_object: Any, unboxing: Any) -> NativeValue:
    return NativeValue(python_object)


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


def item_offset(builder: Any, kind: SpanType, span: Any, index: Any) -> Any:
    size = INT(ctypes.sizeof(storage_of(kind.item)))
    return builder.gep(builder.extract_value(span, 0), [builder.mul(index, size)], inbounds=True)


def item_address(context: Any, builder: Any, kind: SpanType, span: Any, index: Any) -> Any:
    if index.type != INT:
        row, column = cgutils.unpack_tuple(builder, index)
        width = builder.extract_value(span, 2)
        if CHECKS_BOUNDS:
            cgutils.do_boundscheck(context, builder, column, width)
        index = builder.add(builder.mul(row, width), column)
    if CHECKS_BOUNDS:
        cgutils.do_boundscheck(context, builder, index, builder.extract_value(span, 1))
    return item_offset(builder, kind, span, index)


@lower_builtin(operator.getitem, SpanType, types.Any)
def _get_item(context: Any, builder: Any, call: Any, args: Any) -> Any:
    address = item_address(context, builder, call.args[0], *args)
    return _load(context, builder, call.args[0].item, address, call.args[0].name)


@lower_builtin(operator.setitem, SpanType, types.Any, types.Any)
def _set_item(context: Any, builder: Any, call: Any, args: Any) -> Any:
    address = item_address(context, builder, call.args[0], *args[:2])
    _store(context, builder, call.args[0].item, address, call.args[0].name, args[2], call.args[2])
    return context.get_dummy_value()
