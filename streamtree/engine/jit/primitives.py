"""Operations that kernels need and Python has no syntax for. Each is a few instructions."""

import ctypes
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from streamtree.engine.jit.compiling import inlined
from streamtree.engine.jit.lowering import BYTES, CHECKS_BOUNDS, INT, intrinsic, item_offset
from streamtree.engine.jit.memory import Span, f64, storage_of

CACHE_LINE = 64


def _slice(context: Any, builder: Any, kind: Any, span: Any, first: Any, count: Any) -> Any:
    """Return the address of the first of some items."""
    if CHECKS_BOUNDS:
        end = builder.add(builder.extract_value(span, 1), INT(1))
        cgutils.do_boundscheck(context, builder, first, end)
        cgutils.do_boundscheck(context, builder, builder.add(first, count), end)
    return item_offset(builder, kind, span, first)


@intrinsic
def part(typing_context: Any, span: Any, start: Any, length: Any) -> Any:
    """Return `length` items from `start`, without copying."""

    def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
        moved = builder.insert_value(args[0], _slice(context, builder, span, *args), 0)
        return builder.insert_value(moved, args[2], 1)

    return span(span, types.int64, types.int64), generate


@inlined
def row_of(table: Span[f64], row: int) -> Span[f64]:
    return part(table, row * table.width, table.width)


@intrinsic
def aligned(typing_context: Any, span: Any) -> Any:
    """Return a span from its first whole cache line on. Lanes that straddle two lines are slow."""

    def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
        address = builder.ptrtoint(builder.extract_value(args[0], 0), INT)
        skipped = builder.and_(builder.neg(address), INT(CACHE_LINE - 1))
        first = builder.udiv(skipped, INT(ctypes.sizeof(storage_of(span.item))))
        moved = builder.insert_value(args[0], item_offset(builder, span, args[0], first), 0)
        return builder.insert_value(moved, builder.sub(builder.extract_value(moved, 1), first), 1)

    return span(span), generate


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


@intrinsic
def with_width(typing_context: Any, span: Any, width: Any) -> Any:
    """Return the same items in rows of another width."""

    def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
        return builder.insert_value(args[0], args[1], 2)

    return span(span, types.int64), generate


@intrinsic
def move(typing_context: Any, span: Any, to: Any, start: Any, count: Any) -> Any:
    """Copy `count` items from `start` to `to`. The two may overlap."""

    def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
        target, source = (_slice(context, builder, span, args[0], at, args[3]) for at in args[1:3])
        size = builder.mul(args[3], INT(ctypes.sizeof(storage_of(span.item))))
        call_c(builder, "memmove", BYTES, target, source, size)
        return context.get_dummy_value()

    return types.none(span, types.int64, types.int64, types.int64), generate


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


@intrinsic
def likely(typing_context: Any, condition: Any) -> Any:
    """Return `condition`, and have LLVM keep the other case out of the way of hot loops."""

    def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
        return call_c(builder, "llvm.expect.i1", args[0].type, args[0], cgutils.true_bit)

    return types.boolean(types.boolean), generate


@intrinsic
def leading_zeros(typing_context: Any, number: Any) -> Any:
    def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
        return builder.ctlz(args[0], cgutils.false_bit)

    return types.int64(types.int64), generate


@intrinsic
def prefetch(typing_context: Any, span: Any, index: Any) -> Any:
    """Start bringing an item into the cache."""

    def generate(context: Any, builder: Any, call: Any, args: Any) -> Any:
        read, keep, data = (ir.IntType(32)(number) for number in (0, 3, 1))
        address = item_offset(builder, span, *args)
        call_c(builder, "llvm.prefetch.p0", ir.VoidType(), address, read, keep, data)
        return context.get_dummy_value()

    return types.none(span, types.int64), generate
