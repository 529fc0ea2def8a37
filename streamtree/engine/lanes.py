"""Four floats that kernels compute with at once. LLVM picks the instructions for each CPU.

Lanes support `+ - * /`, `least` and `most`.
"""

from __future__ import annotations

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from streamtree.engine.lowering import INT, item_address

LANES = 4
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)


class _LanesType(types.Type):
    pass


_lanes = _LanesType("streamtree.Lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _LanesType) -> None:
        super().__init__(manager, kind, _VECTOR)


def _pointer(context: Any, builder: Any, span: Any, args: Any) -> Any:
    first = builder.mul(args[1], INT(LANES))
    item_address(context, builder, span, args[0], builder.add(first, INT(LANES - 1)))
    address = item_address(context, builder, span, args[0], first)
    return builder.bitcast(address, _VECTOR.as_pointer())


@intrinsic
def load(typing_context: Any, span: Any, group: Any) -> Any:
    """Return the `group`-th four floats of a span."""

    def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
        return builder.load(_pointer(context, builder, span, args), align=8)

    return _lanes(span, types.int64), generate


@intrinsic
def store(typing_context: Any, span: Any, group: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
        builder.store(args[2], _pointer(context, builder, span, args), align=8)
        return context.get_dummy_value()

    return types.none(span, types.int64, _lanes), generate


@intrinsic
def spread(typing_context: Any, number: Any) -> Any:
    """Return `number` in every lane."""

    def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
        lanes = ir.Constant(_VECTOR, ir.Undefined)
        for lane in range(LANES):
            lanes = builder.insert_element(lanes, args[0], INT(lane))
        return lanes

    return _lanes(types.float64), generate


@intrinsic
def total(typing_context: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
        a, b, c, d = (builder.extract_element(args[0], INT(lane)) for lane in range(LANES))
        return builder.fadd(builder.fadd(a, b), builder.fadd(c, d))

    return types.float64(_lanes), generate


def _define(operation: Any, instruction: str) -> None:
    @type_callable(operation)
    def typer(context: Any) -> Any:
        return lambda first, second: _lanes if first == second == _lanes else None

    @lower_builtin(operation, _LanesType, _LanesType)
    def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
        return getattr(builder, instruction)(*args)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
