"""Eight 32-bit floats side by side, for the helpers. `+ - * /` take lanes or a plain number.

Logarithms and exponentials are polynomials of exact operations, so every CPU gives the same bits.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

from streamtree.engine.jit.lanes import LANES, lanes_pointer, splat
from streamtree.engine.jit.lowering import INT, intrinsic, keep_apart

SINGLES = 8
_FLOATS = ir.VectorType(ir.FloatType(), SINGLES)
_BITS = ir.VectorType(ir.IntType(32), SINGLES)
_MANTISSA_BITS = 23
_BITS_OF_ROOT_HALF = 0x3F3504F3
# Adding this rounds a small float to a whole number, and leaves that in the lowest bits.
_ROUNDER = 1.5 * 2**_MANTISSA_BITS


class _SinglesType(types.Type):
    def __init__(self) -> None:
        super().__init__("streamtree.Singles")


_singles = _SinglesType()


@register_model(_SinglesType)
class _SinglesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _SinglesType) -> None:
        super().__init__(manager, kind, _FLOATS)


def _as_lanes(builder: Any, value: Any) -> Any:
    if value.type == _FLOATS:
        return value
    return splat(builder, builder.fptrunc(value, ir.FloatType()), SINGLES)


def _floats(number: float) -> Any:
    return _FLOATS([number] * SINGLES)


def _bits(number: int) -> Any:
    return _BITS([number] * SINGLES)


@intrinsic
def get(typing_context: Any, span: Any, group: Any) -> Any:
    """Return the `group`-th lanes of a span of 32-bit floats."""

    def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
        access = builder.load(lanes_pointer(context, builder, span, args, _FLOATS), align=4)
        keep_apart(builder, access, span.name)
        return access

    return _singles(span, types.int64), generate


@intrinsic
def put(typing_context: Any, span: Any, group: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
        pointer = lanes_pointer(context, builder, span, args, _FLOATS)
        keep_apart(builder, builder.store(_as_lanes(builder, args[2]), pointer, 4), span.name)
        return context.get_dummy_value()

    return types.none(span, types.int64, lanes), generate


@intrinsic
def only_at(typing_context: Any, lane: Any) -> Any:
    """Return 1 in one lane and 0 in the others. A lane that does not exist gives all 0."""

    def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
        wanted = splat(builder, builder.trunc(args[0], _BITS.element), SINGLES)
        is_wanted = builder.icmp_signed("==", wanted, _BITS(list(range(SINGLES))))
        return builder.select(is_wanted, _floats(1), _floats(0))

    return _singles(types.int64), generate


def _lanewise(compute: Callable[..., Any], result: Any = _singles) -> Any:
    """Make an intrinsic of `compute(builder, *lanes)`. Plain numbers are put in every lane."""

    def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
        return compute(builder, *(_as_lanes(builder, arg) for arg in args))

    by_count = {
        1: lambda typing_context, a: (result(a), generate),
        2: lambda typing_context, a, b: (result(a, b), generate),
        3: lambda typing_context, a, b, c: (result(a, b, c), generate),
    }
    return intrinsic(by_count[compute.__code__.co_argcount - 1])


def _higher(builder: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", first, second), first, second)


def _lower(builder: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", first, second), first, second)


def _if_positive(builder: Any, condition: Any, chosen: Any, other: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", condition, _floats(0)), chosen, other)


def _folding(combine: Callable[..., Any]) -> Any:
    def fold(builder: Any, lanes: Any) -> Any:
        for distance in (4, 2, 1):
            partners = _BITS([lane ^ distance for lane in range(SINGLES)])
            lanes = combine(builder, lanes, builder.shuffle_vector(lanes, lanes, partners))
        return builder.fpext(builder.extract_element(lanes, INT(0)), ir.DoubleType())

    return _lanewise(fold, types.float64)


def _polynomial(builder: Any, lanes: Any, coefficients: list[float]) -> Any:
    result = _floats(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        result = builder.fadd(builder.fmul(result, lanes), _floats(coefficient))
    return result


def _exp(builder: Any, lanes: Any) -> Any:
    """For numbers from -80 to 80, to five digits."""
    doublings = builder.fmul(lanes, _floats(1 / math.log(2)))
    rounded = builder.fadd(doublings, _floats(_ROUNDER))
    rest = builder.fsub(doublings, builder.fsub(rounded, _floats(_ROUNDER)))
    series = _polynomial(builder, rest, [math.log(2) ** n / math.factorial(n) for n in range(6)])
    exponent = builder.shl(builder.bitcast(rounded, _BITS), _bits(_MANTISSA_BITS))
    return builder.bitcast(builder.add(builder.bitcast(series, _BITS), exponent), _FLOATS)


def _log(builder: Any, lanes: Any) -> Any:
    """For positive numbers, to five decimals. The logarithm of 1 is exactly 0."""
    bits, shift = builder.bitcast(lanes, _BITS), _bits(_MANTISSA_BITS)
    exponent = builder.ashr(builder.sub(bits, _bits(_BITS_OF_ROOT_HALF)), shift)
    near_one = builder.bitcast(builder.sub(bits, builder.shl(exponent, shift)), _FLOATS)
    ratio = builder.fdiv(builder.fsub(near_one, _floats(1)), builder.fadd(near_one, _floats(1)))
    series = _polynomial(builder, builder.fmul(ratio, ratio), [2, 2 / 3, 2 / 5])
    whole = builder.fmul(builder.sitofp(exponent, _FLOATS), _floats(math.log(2)))
    return builder.fadd(whole, builder.fmul(ratio, series))


def _rough_inverse_root(builder: Any, lanes: Any) -> Any:
    """Within 4%, by halving and negating the exponent: enough for the size of a step."""
    halved = builder.lshr(builder.bitcast(lanes, _BITS), _bits(1))
    return builder.bitcast(builder.sub(_bits(0x5F37642F), halved), _FLOATS)


@intrinsic
def exp_or_zero(typing_context: Any, doubles: Any, floor: Any) -> Any:
    """Return the exponentials of four 64-bit lanes, to five digits, or 0 from `floor` down."""

    def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
        few = builder.fptrunc(args[0], ir.VectorType(ir.FloatType(), LANES))
        lanes = builder.shuffle_vector(few, few, _BITS(list(range(SINGLES))))
        margin = builder.fsub(lanes, _as_lanes(builder, args[1]))
        result = _if_positive(builder, margin, _exp(builder, lanes), _floats(0))
        firsts = ir.VectorType(_BITS.element, LANES)(list(range(LANES)))
        return builder.fpext(builder.shuffle_vector(result, result, firsts), args[0].type)

    return doubles(doubles, types.float64), generate


filled = _lanewise(lambda builder, lanes: lanes)
higher, lower, if_positive = _lanewise(_higher), _lanewise(_lower), _lanewise(_if_positive)
exp, log, rough_inverse_root = _lanewise(_exp), _lanewise(_log), _lanewise(_rough_inverse_root)
summed, highest = _folding(ir.IRBuilder.fadd), _folding(_higher)


def _define(operation: Any, instruction: str) -> None:
    pairs = [(_singles, _singles), (_singles, types.float64), (types.float64, _singles)]

    @type_callable(operation)
    def typer(context: Any) -> Any:
        return lambda first, second: _singles if (first, second) in pairs else None

    def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
        return getattr(builder, instruction)(*(_as_lanes(builder, arg) for arg in args))

    for pair in pairs:
        lower_builtin(operation, *pair)(generate)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
