"""The engine's whole state as named numbers and arrays, free of any struct's layout in memory."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from streamtree.engine.tree.layout import SQUARED_ERROR, Band, Counters, Node

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from streamtree.engine.handle import Engine

_TREE_NUMBERS = ("seed", "held", "n_features", "learned", "n_nodes", "free", "mean_loss")


def numbers(engine: Engine) -> dict[str, Any]:
    """Describe a compacted engine, as JSON data."""
    return {
        "rows": engine.store.end,
        "feature_room": engine.store.values.width,
        "class_room": engine.model.answer.length,
        "trees": [
            {name: getattr(tree, name) for name in _TREE_NUMBERS}
            | {"counters": {name: getattr(tree.counters, name) for name in Counters.hints}}
            for tree in engine.trees
        ],
    }


def allocate(engine: Engine, described: dict[str, Any]) -> None:
    """Size a new engine as `numbers` described it, ready for its `arrays` to be filled."""
    engine.reserve_features(described["feature_room"])
    engine.reserve_classes(described["class_room"])
    engine.resize_rows(described["rows"])
    engine.store.end = described["rows"]
    for tree, saved in zip(engine.trees, described["trees"], strict=True):
        for name in _TREE_NUMBERS:
            setattr(tree, name, saved[name])
        for name in Counters.hints:
            setattr(tree.counters, name, saved["counters"][name])
        tree.end = described["rows"]
        tree.links.view()["much_older"] = 0
        tree.nodes.resize(tree.n_nodes)
        tree.nodes.view()["ledger"] = 0
        for table in (tree.counts, tree.recent, tree.floors, tree.cores):
            table.resize(tree.n_nodes * table.width)


def arrays(engine: Engine) -> Iterator[tuple[str, NDArray[Any]]]:
    """Yield views of all that a compacted engine must save, or a new one must load."""
    store = engine.store
    yield "values", store.values.view()[: store.end * store.values.width]
    yield "labels", store.labels.view()[: store.end]
    yield "weights", store.weights.view()[: store.end]
    if store.criterion == SQUARED_ERROR:
        yield "targets", store.targets.view()[: store.end]
    for number, tree in enumerate(engine.trees):
        for name in ("older", "weight"):
            yield f"{number}.links.{name}", tree.links.view()[name][: store.end]
        nodes = tree.nodes.view()[: tree.n_nodes]
        for name in Node.hints:
            if name not in ("band", "ledger"):
                yield f"{number}.nodes.{name}", nodes[name]
        for name in Band.hints:
            yield f"{number}.nodes.band.{name}", nodes["band"][name]
        for name in ("counts", "recent", "floors", "cores"):
            table = getattr(tree, name)
            yield f"{number}.{name}", table.view()[: tree.n_nodes * table.width]
        yield f"{number}.scores", tree.scores.view()
        yield f"{number}.mix", tree.mix.view()
