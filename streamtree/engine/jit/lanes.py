"""Numbers that kernels compute with side by side. LLVM picks the instructions for each CPU.

A span of floats loads as four lanes, with `+ - * /`. A span of 32-bit sort keys loads as eight.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

from streamtree.engine.jit.lowering import INT, intrinsic, item_address, keep_apart
from streamtree.engine.jit.memory import f64
from streamtree.engine.jit.primitives import call_c

LANES, KEY_LANES = 4, 8
LAST_KEY = 2**31 - 1
_KEY = ir.IntType(32)


class _LanesType(types.Type):
    def __init__(self, are_keys: bool) -> None:
        self.are_keys = are_keys
        super().__init__("streamtree.Keys" if are_keys else "streamtree.Lanes")

    @property
    def vector(self) -> ir.VectorType:
        return ir.VectorType(*((_KEY, KEY_LANES) if self.are_keys else (ir.DoubleType(), LANES)))


_floats, _keys = _LanesType(False), _LanesType(True)


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _LanesType) -> None:
        super().__init__(manager, kind, kind.vector)


def lanes_pointer(context: Any, builder: Any, span: Any, args: Any, vector: Any) -> Any:
    first = builder.mul(args[1], INT(vector.count))
    item_address(context, builder, span, args[0], builder.add(first, INT(vector.count - 1)))
    return builder.bitcast(
        item_address(context, builder, span, args[0], first), vector.as_pointer()
    )


def splat(builder: Any, number: Any, count: int) -> Any:
    lanes = ir.Constant(ir.VectorType(number.type, count), ir.Undefined)
    for lane in range(count):
        lanes = builder.insert_element(lanes, number, INT(lane))
    return lanes


@intrinsic
def load(typing_context: Any, span: Any, group: Any) -> Any:
    """Return the `group`-th lanes of a span."""
    kind = _floats if span.item == f64 else _keys

    def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
        access = builder.load(lanes_pointer(context, builder, span, args, kind.vector), align=4)
        keep_apart(builder, access, span.name)
        return access

    return kind(span, types.int64), generate


@intrinsic
def store(typing_context: Any, span: Any, group: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
        pointer = lanes_pointer(context, builder, span, args, lanes.vector)
        keep_apart(builder, builder.store(args[2], pointer, align=4), span.name)
        return context.get_dummy_value()

    return types.none(span, types.int64, lanes), generate


@intrinsic
def spread(typing_context: Any, number: Any) -> Any:
    """Return a float in every lane."""

    def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
        return splat(builder, args[0], LANES)

    return _floats(types.float64), generate


@intrinsic
def total(typing_context: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
        a, b, c, d = (builder.extract_element(args[0], INT(lane)) for lane in range(LANES))
        return builder.fadd(builder.fadd(a, b), builder.fadd(c, d))

    return types.float64(_floats), generate


@intrinsic
def ordered(typing_context: Any, first: Any, second: Any) -> Any:
    """Return the lower and the higher key of each lane."""

    def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
        names = ("llvm.smin.v8i32", "llvm.smax.v8i32")
        both = [call_c(builder, name, _keys.vector, *args) for name in names]
        return context.make_tuple(builder, call.return_type, both)

    return types.UniTuple(_keys, 2)(_keys, _keys), generate


@intrinsic
def sort_keys(typing_context: Any, low: Any, high: Any, place: Any, mask: Any) -> Any:
    """Return keys that ascend with eight floats, NaN last, with `place` in the bits of `mask`."""

    def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
        def each(number: Any) -> Any:
            return splat(builder, builder.trunc(number, _KEY), KEY_LANES)

        joined = builder.shuffle_vector(*args[:2], _keys.vector(list(range(KEY_LANES))))
        single = builder.fptrunc(joined, ir.VectorType(ir.FloatType(), KEY_LANES))
        bits = builder.bitcast(single, _keys.vector)
        # Negative floats descend as their bits ascend.
        flips = builder.lshr(builder.ashr(bits, each(INT(31))), each(INT(1)))
        is_nan = builder.fcmp_unordered("uno", single, single)
        keys = builder.select(is_nan, each(INT(LAST_KEY)), builder.xor(bits, flips))
        return builder.or_(builder.and_(keys, each(builder.not_(args[3]))), each(args[2]))

    return _keys(_floats, _floats, types.int64, types.int64), generate


def _define(operation: Any, instruction: str) -> None:
    @type_callable(operation)
    def typer(context: Any) -> Any:
        return lambda first, second: _floats if first == second == _floats else None

    @lower_builtin(operation, _LanesType, _LanesType)
    def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
        return getattr(builder, instruction)(*args)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
