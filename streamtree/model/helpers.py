"""The helpers as users see them: in a snapshot's document, and in the explanation of an answer."""

import base64
from typing import Any

import numpy as np

from streamtree.base.snapshot_format import helpers_checksum
from streamtree.engine.handle import Engine
from streamtree.engine.helping import packing
from streamtree.engine.helping.advising import has_say
from streamtree.engine.operations import EXPLAIN, WEIGH
from streamtree.errors import FormatError
from streamtree.model.values import Name, Value
from streamtree.model.vocabulary import Vocabulary

# Features listed for one answer, and for the whole model.
_FEW, _MANY = 5, 20


def _shares(engine: Engine) -> dict[str, float]:
    engine.call(WEIGH)
    helpers = engine.model.helpers
    weights = {
        "tree": abs(helpers.tree_weight),
        "network": abs(helpers.network.weight),
        "last target" if helpers.is_regressor else "bayes": abs(helpers.bayes.weight),
    }
    return {name: weight / (sum(weights.values()) or 1) for name, weight in weights.items()}


def _strongest_features(engine: Engine, vocabulary: Vocabulary) -> list[dict[str, Any]]:
    helpers = engine.model.helpers
    inputs = helpers.inputs.view()[: helpers.n_inputs]
    hashes, places = np.unique(inputs["feature"], return_inverse=True)
    strengths = np.bincount(places, inputs["effect"]) / (inputs["effect"].sum(dtype=float) or 1)
    features = engine.store.features.view()[: len(vocabulary.names)]
    slots = np.flatnonzero(np.isin(features["hash"], hashes) & (features["name"] != 0))
    of_slots = strengths[np.searchsorted(hashes, features["hash"][slots])]
    return [
        {"feature": vocabulary.names[slots[at]], "strength": of_slots.item(at)}
        for at in np.lexsort((features["hash"][slots], -of_slots))[:_MANY]
        if of_slots[at]
    ]


def describe(engine: Engine, vocabulary: Vocabulary) -> dict[str, Any] | None:
    """Return a snapshot's "helpers", or None while the trees answer alone."""
    if not has_say(engine.model.helpers):
        return None
    numbers, arrays = packing.pack(engine.model.helpers)
    packed = base64.b64encode(b"".join(items.tobytes() for items in arrays.values()))
    described = {
        "summary": {
            "shares": _shares(engine),
            "strongest": _strongest_features(engine, vocabulary),
        },
        "numbers": numbers,
        "arrays": [[name, items.size] for name, items in arrays.items()],
        "packed": packed.decode(),
    }
    return described | {"checksum": helpers_checksum(described)}


def load(engine: Engine, described: dict[str, Any]) -> None:
    """Give a snapshot's engine its helpers."""
    try:
        content, arrays, start = base64.b64decode(described["packed"]), {}, 0
        for name, length in described["arrays"]:
            arrays[name] = np.frombuffer(content, packing.TYPES[name], length, start)
            start += arrays[name].nbytes
        packing.unpack(engine.model.helpers, described["numbers"], arrays)
    except (KeyError, TypeError, ValueError) as error:
        raise FormatError(f"the snapshot is damaged: its helpers do not fit ({error})") from None


def _answer(engine: Engine, vocabulary: Vocabulary, by_class: Any) -> Any:
    if engine.model.helpers.is_regressor:
        return by_class.item(0)
    numbers = vocabulary.class_numbers
    shares = ((label, by_class.item(numbers[label])) for label in vocabulary.sorted_classes)
    return {label: share for label, share in shares if share}


def last_step(engine: Engine, vocabulary: Vocabulary, record: dict[Name, Value]) -> dict[str, Any]:
    """Return what the helpers made of the record that they have just advised on."""
    model, helpers = engine.model, engine.model.helpers
    engine.call(EXPLAIN)
    clues = helpers.clues.view()[: helpers.n_clues]
    names = {engine.hash_of(name): name for name in record}
    unit = helpers.target.spread if helpers.is_regressor else 1.0
    strongest = [
        {"feature": names[feature], "value": record[names[feature]], "effect": effect * unit}
        for feature, effect in clues[["feature", "effect"]][
            np.argsort(-abs(clues["effect"]), kind="stable")[:_FEW]
        ].tolist()
        if effect
    ]
    return {
        "tree": _answer(engine, vocabulary, model.own.view()),
        "answer": _answer(engine, vocabulary, model.answers.view()),
        "shares": _shares(engine),
        "strongest": strongest,
    }
