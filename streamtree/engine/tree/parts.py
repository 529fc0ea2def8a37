"""Small structs that both lasting state and scratch memory embed."""

from streamtree.engine.jit.memory import Span, Struct, f64, i32, i64, struct


@struct
class Band(Struct):
    """Exact mode: the thresholds near a node's own, which `band` keeps a closer bound on."""

    weight: i64  # the most by which one of them splits differently; 0 if there is no band
    low: f64  # they lie between these two values
    high: f64
    lead: f64  # each costs at least this much more than the node's own


@struct
class Lists(Struct):
    """A list of items for each row."""

    starts: Span[i64]  # [row] -> its first item
    keys: Span[i32]  # by item
    values: Span[f64]


@struct
class Records(Struct):
    """Rows of values. Only `records` reads and writes them."""

    table: Span[f64]  # [row, column]; NaN is missing
    sparse: Lists  # keyed by feature, ascending
