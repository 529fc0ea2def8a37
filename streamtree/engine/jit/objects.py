"""Reading Python objects by their addresses, through CPython's stable API.

None of this changes a reference count. Lists of bytes are also read without the GIL, while the
thread that could change them waits.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from streamtree.engine.jit.compiling import kernel
from streamtree.engine.jit.lowering import BYTES, INT, intrinsic
from streamtree.engine.jit.primitives import call_c, least

# Every object's header ends with the address of its type.
_TYPE_OFFSET = object.__basicsize__ - 8


@intrinsic
def address_of(typing_context: Any, python_object: Any) -> Any:
    def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
        return builder.ptrtoint(args[0], INT)

    return types.int64(python_object), generate


@intrinsic
def type_of(typing_context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
        field = builder.add(args[0], INT(_TYPE_OFFSET))
        return builder.load(builder.inttoptr(field, INT.as_pointer()))

    return types.int64(types.int64), generate


@intrinsic
def next_item(typing_context: Any, mapping: Any, position: Any) -> Any:
    """Return the next position, key and value of a dict. The key is 0 after the last item."""

    def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
        slots = [cgutils.alloca_once_value(builder, start) for start in (args[1], INT(0), INT(0))]
        objects = [builder.bitcast(slot, BYTES.as_pointer()) for slot in slots[1:]]
        owner = builder.inttoptr(args[0], BYTES)
        call_c(builder, "PyDict_Next", ir.IntType(32), owner, slots[0], *objects)
        return context.make_tuple(builder, call.return_type, [builder.load(at) for at in slots])

    return types.UniTuple(types.int64, 3)(types.int64, types.int64), generate


@intrinsic
def dict_item(typing_context: Any, mapping: Any, key: Any) -> Any:
    """Return the address of a dict's value, or 0. A key of a plain type cannot raise."""

    def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
        objects = [builder.inttoptr(address, BYTES) for address in args]
        return builder.ptrtoint(call_c(builder, "PyDict_GetItemWithError", BYTES, *objects), INT)

    return types.int64(types.int64, types.int64), generate


@intrinsic
def as_real(typing_context: Any, number: Any) -> Any:
    def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
        number = builder.inttoptr(args[0], BYTES)
        return call_c(builder, "PyFloat_AsDouble", ir.DoubleType(), number)

    return types.float64(types.int64), generate


@intrinsic
def as_whole(typing_context: Any, number: Any) -> Any:
    """Return an int's value, and whether it overflowed."""

    def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
        overflow = cgutils.alloca_once(builder, ir.IntType(32))
        number = builder.inttoptr(args[0], BYTES)
        value = call_c(builder, "PyLong_AsLongLongAndOverflow", INT, number, overflow)
        overflowed = builder.sext(builder.load(overflow), INT)
        return context.make_tuple(builder, call.return_type, [value, overflowed])

    return types.UniTuple(types.int64, 2)(types.int64), generate


@intrinsic
def bytes_in(typing_context: Any, listing: Any, index: Any) -> Any:
    """Return the address and the length of the content of one of a list of bytes."""

    def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
        item = call_c(builder, "PyList_GetItem", BYTES, builder.inttoptr(args[0], BYTES), args[1])
        address = builder.ptrtoint(call_c(builder, "PyBytes_AsString", BYTES, item), INT)
        length = call_c(builder, "PyBytes_Size", INT, item)
        return context.make_tuple(builder, call.return_type, [address, length])

    return types.UniTuple(types.int64, 2)(types.int64, types.int64), generate


@intrinsic
def text_of(typing_context: Any, string: Any) -> Any:
    """Return the address and the length of a string's UTF-8. The address is 0 if it has none."""

    def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
        length, string = cgutils.alloca_once(builder, INT), builder.inttoptr(args[0], BYTES)
        start = call_c(builder, "PyUnicode_AsUTF8AndSize", BYTES, string, length)
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, start)):
            call_c(builder, "PyErr_Clear", ir.VoidType())
        parts = [builder.ptrtoint(start, INT), builder.load(length)]
        return context.make_tuple(builder, call.return_type, parts)

    return types.UniTuple(types.int64, 2)(types.int64), generate


@intrinsic
def byte_at(typing_context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
        return builder.zext(builder.load(builder.inttoptr(args[0], BYTES)), INT)

    return types.int64(types.int64), generate


@kernel
def sorts_before(spellings: int, first: int, second: int) -> bool:
    """Compare two items of a list of bytes."""
    start, length = bytes_in(spellings, first)
    other_start, other_length = bytes_in(spellings, second)
    for at in range(least(length, other_length)):
        if byte_at(start + at) != byte_at(other_start + at):
            return byte_at(start + at) < byte_at(other_start + at)
    return length < other_length
