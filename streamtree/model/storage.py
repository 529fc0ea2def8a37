"""Saved models: a magic line, then checksummed blocks. The first is JSON, the rest arrays."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

from streamtree.base import blocks
from streamtree.base.snapshot_format import as_name
from streamtree.engine import state
from streamtree.engine.helping import state as helping
from streamtree.engine.operations import DISCARD_SEARCH, SETTLE
from streamtree.errors import FormatError
from streamtree.model import first_format
from streamtree.model.census import tidy
from streamtree.model.learner import Learner

if TYPE_CHECKING:
    from numpy.typing import NDArray

MAGIC, VERSION = b"streamtree.model/", 2
# Items of an array in one block, so that neither saving nor loading needs a second copy of it.
_BLOCK_ITEMS = 2**16


def _pieces(array: NDArray[Any]) -> Iterator[NDArray[Any]]:
    return (array[start : start + _BLOCK_ITEMS] for start in range(0, len(array), _BLOCK_ITEMS))


def _write(learner: Learner, file: BinaryIO, description: dict[str, Any]) -> None:
    engine, vocabulary, drift = learner.engine, learner.vocabulary, learner.drift
    helpers = engine.model.helpers
    engine.call(SETTLE)  # a later engine might settle the nodes otherwise, and so answer otherwise
    tidy(engine, vocabulary)
    arrays = {name: span.view()[:used] for name, (span, used) in state.record_spans(engine).items()}
    for number, tree in enumerate(engine.trees):
        arrays |= {f"{number}.{name}": items for name, items in state.tree_arrays(tree).items()}
    arrays |= {f"helpers.{name}": items for name, items in helping.arrays(helpers).items()}
    if drift is not None:
        arrays["drift.errors"] = np.array(drift.errors, np.float64)
    header = description | {
        "rows": engine.store.end,
        "items": engine.now.held_items,
        "unit": engine.store.unit,
        "heaviest": engine.store.heaviest,
        "next_census": engine.model.next_census,
        "classes": vocabulary.classes,
        "names": vocabulary.names,
        "columns": engine.column_features(),
        "categories": [[each.number, each.values] for each in vocabulary.categories.values()],
        "trees": [state.tree_numbers(tree) for tree in engine.trees],
        "helpers": helping.numbers(helpers),
        "search": state.SEARCH_FORMAT,
        "drift": drift and {"cuts": drift.cuts},
        "arrays": [[name, array.dtype.str, len(array)] for name, array in arrays.items()],
    }
    file.write(b"%s%d\n" % (MAGIC, VERSION))
    blocks.write_block(file, header)
    for array in arrays.values():
        for piece in _pieces(array):
            blocks.write_bytes(file, piece.tobytes())


def write_learner(learner: Learner, file: BinaryIO, description: dict[str, Any]) -> None:
    learner.alone(_write, learner, file, description)


def _damaged(error: FormatError) -> FormatError:
    return FormatError(f"the saved model is damaged: {error}")


def read_header(file: BinaryIO) -> dict[str, Any]:
    line = file.readline(len(MAGIC) + 8)
    version = line.removeprefix(MAGIC).rstrip(b"\n")
    if not line.startswith(MAGIC) or not version.isdigit():
        raise FormatError("this is not a saved streamtree model")
    if not 1 <= int(version) <= VERSION:
        raise FormatError(f"the model is in format {int(version)}; upgrade streamtree to open it")
    try:
        return first_format.read_header(file) if int(version) == 1 else blocks.read_block(file)
    except FormatError as error:
        raise _damaged(error) from None


def _read_arrays(file: BinaryIO, header: dict[str, Any], records: state.Arrays) -> state.Arrays:
    """Fill the `records`, and return the other arrays."""
    others = {}
    for name, dtype, length in header["arrays"]:
        if name not in records:
            others[name] = np.empty(length, dtype)
        for piece in _pieces(records[name] if name in records else others[name]):
            piece[:] = np.frombuffer(blocks.read_bytes(file), dtype)
    return others


def fill(learner: Learner, header: dict[str, Any], file: BinaryIO) -> None:
    """Give a new learner the state that follows `header` in the file."""
    engine, vocabulary, store = learner.engine, learner.vocabulary, learner.engine.store
    names = [as_name(name) for name in header["names"]]
    vocabulary.restore_features(names, dict(header["categories"]))
    if header["classes"]:
        vocabulary.set_classes(header["classes"])
    engine.arrange(header["columns"], len(names))
    engine.reserve_rows(header["rows"])
    store.end, store.unit, store.heaviest = header["rows"], header["unit"], header["heaviest"]
    engine.now.held_items, engine.model.next_census = header["items"], header["next_census"]
    records = {}
    for name, (span, used) in state.record_spans(engine).items():
        span.reserve(used)
        records[name] = span.view()[:used]
    try:
        read = first_format.read_arrays if "first_format" in header else _read_arrays
        arrays = read(file, header, records)
    except FormatError as error:
        raise _damaged(error) from None
    of_trees: dict[str, state.Arrays] = {}
    for name, items in arrays.items():
        owner, _, rest = name.partition(".")
        of_trees.setdefault(owner, {})[rest] = items
    trees = list(zip(engine.trees, header["trees"], strict=True))
    for tree, numbers in trees:
        state.restore_core(tree, header["items"], numbers, of_trees[str(tree.number)])
    engine.call(DISCARD_SEARCH)
    for tree, numbers in trees if header["search"] == state.SEARCH_FORMAT else ():
        state.restore_search(tree, numbers, of_trees[str(tree.number)])
    if "helpers" in header:
        helping.restore(engine.model.helpers, header["helpers"], of_trees["helpers"])
    else:
        engine.model.helpers.is_late = True
    if learner.drift is not None:
        learner.drift.replay(arrays["drift.errors"].tolist())
        learner.drift.cuts = header["drift"]["cuts"]
