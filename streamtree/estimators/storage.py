"""Pickling a learner as the bytes of a saved model. Stored pickles name this module."""

import io
from typing import Any

from streamtree.model import storage
from streamtree.model.learner import Learner


def pickle_learner(learner: Learner) -> tuple[Any, ...]:
    saved = io.BytesIO()
    storage.write_learner(learner, saved, {})
    return unpickle_learner, (learner.recipe, saved.getvalue())


def unpickle_learner(recipe: tuple[Any, ...], saved: bytes) -> Learner:
    learner, file = Learner(*recipe), io.BytesIO(saved)
    storage.fill(learner, storage.read_header(file), file)
    return learner
