"""Reading a record straight from its dict, through CPython's stable API.

In Python, looking up, checking and packing ten values takes about as long as learning them. This
reads only plain dicts of known names and built-in types. `Vocabulary` turns any other record into
such a dict, or refuses it.
"""

import math
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from streamtree.engine.jit.compiling import inlined, kernel
from streamtree.engine.jit.lowering import BYTES, INT, intrinsic
from streamtree.engine.jit.primitives import call_c
from streamtree.engine.tree.layout import NONE, UNSEEN, Model

# Every object's header ends with the address of its type.
_TYPE_OFFSET = object.__basicsize__ - 8
_ODD_NAME = -2


@intrinsic
def address_of(typing_context: Any, python_object: Any) -> Any:
    def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
        return builder.ptrtoint(args[0], INT)

    return types.int64(python_object), generate


@intrinsic
def _type_of(typing_context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
        field = builder.add(args[0], INT(_TYPE_OFFSET))
        return builder.load(builder.inttoptr(field, INT.as_pointer()))

    return types.int64(types.int64), generate


@intrinsic
def _next_item(typing_context: Any, mapping: Any, position: Any) -> Any:
    """Return the next position, key and value of a dict. The key is 0 after the last item."""

    def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
        slots = [cgutils.alloca_once_value(builder, start) for start in (args[1], INT(0), INT(0))]
        objects = [builder.bitcast(slot, BYTES.as_pointer()) for slot in slots[1:]]
        owner = builder.inttoptr(args[0], BYTES)
        call_c(builder, "PyDict_Next", ir.IntType(32), owner, slots[0], *objects)
        return context.make_tuple(builder, call.return_type, [builder.load(at) for at in slots])

    return types.UniTuple(types.int64, 3)(types.int64, types.int64), generate


@intrinsic
def _item(typing_context: Any, mapping: Any, key: Any) -> Any:
    """Return the address of a dict's value, or 0. A key of a plain type cannot raise."""

    def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
        objects = [builder.inttoptr(address, BYTES) for address in args]
        return builder.ptrtoint(call_c(builder, "PyDict_GetItemWithError", BYTES, *objects), INT)

    return types.int64(types.int64, types.int64), generate


@intrinsic
def _real(typing_context: Any, number: Any) -> Any:
    def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
        number = builder.inttoptr(args[0], BYTES)
        return call_c(builder, "PyFloat_AsDouble", ir.DoubleType(), number)

    return types.float64(types.int64), generate


@intrinsic
def _whole(typing_context: Any, number: Any) -> Any:
    """Return an int's value, and whether it overflowed."""

    def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
        overflow = cgutils.alloca_once(builder, ir.IntType(32))
        number = builder.inttoptr(args[0], BYTES)
        value = call_c(builder, "PyLong_AsLongLongAndOverflow", INT, number, overflow)
        overflowed = builder.sext(builder.load(overflow), INT)
        return context.make_tuple(builder, call.return_type, [value, overflowed])

    return types.UniTuple(types.int64, 2)(types.int64), generate


@inlined
def _feature_number(model: Model, place: int, name: int) -> int:
    """Return a name's feature, NONE if it is new, or `_ODD_NAME`."""
    known_place = place < model.last_order.length
    if known_place and model.store.features[model.last_order[place]].name == name:
        return model.last_order[place]
    if _type_of(name) != model.python.str_type and _type_of(name) != model.python.int_type:
        return _ODD_NAME
    found = _item(model.feature_numbers, name)
    number = _whole(found)[0] if found else NONE
    if known_place and found:
        model.last_order[place] = number
    return number


@inlined
def _read_value(model: Model, number: int, value: int, predicting: bool) -> bool:
    python, kind = model.python, _type_of(value)
    is_float = kind == python.float_type or kind == python.numpy_float_type
    real = _real(value) if is_float else 0.0
    if value == python.none or real != real:
        return True
    if number < 0:
        return predicting and number == NONE
    feature = model.store.features[number]
    if feature.nominal:
        if not (is_float or kind in (python.str_type, python.bool_type, python.int_type)):
            return False
        code = _item(feature.codes, value)
        model.record[number] = _whole(code)[0] if code else UNSEEN
        return code != 0 or predicting
    whole, overflowed = _whole(value) if kind == python.int_type else (0, 1)
    model.record[number] = real if is_float else whole
    return is_float or not overflowed


@kernel
def read_dict(model: Model, record: int, predicting: bool) -> bool:
    """Fill `model.record`, or return False. A prediction passes over new names and values."""
    if _type_of(record) != model.python.dict_type:
        return False
    for number in range(model.record.length):
        model.record[number] = math.nan
    position, name, value = _next_item(record, 0)
    place = 0
    while name:
        if not _read_value(model, _feature_number(model, place, name), value, predicting):
            return False
        position, name, value = _next_item(record, position)
        place += 1
    return True
