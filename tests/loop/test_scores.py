"""The vectorised scores against plain loops."""

import collections
import itertools
import random

import numpy as np
import pytest

from streamtree.base import jsonio
from streamtree.loop.scores import MAX_POINTS, ClassScores, ErrorScores


def feed(kind, labels, predictions, classes, rng):
    """Score in batches of random sizes, with a save and restore after each."""
    scores = kind()
    cuts = sorted(rng.sample(range(1, len(labels)), 30))
    for start, end in itertools.pairwise([0, *cuts, len(labels)]):
        coded = [scores.code(np.array(v[start:end]), classes) for v in (labels, predictions)]
        scores.add(*coded, np.arange(start, end) + 1)
        state = jsonio.dumps(scores.state())
        scores = kind()
        scores.restore(jsonio.loads(state))
    return scores


@pytest.mark.parametrize("seed", range(3))
def test_accuracy_baselines_history_and_confusion(seed):
    rng = random.Random(seed)
    labels = [rng.randrange(-1, 3) for _ in range(12_000)]
    predictions = [rng.choice([label, rng.randrange(-1, 3)]) for label in labels]
    scores = feed(ClassScores, labels, predictions, ["a", 1, True], rng)

    counts, leader, last, rows = collections.Counter(), None, None, []
    confusion = np.zeros((3, 3), dtype=int)
    for number, (label, prediction) in enumerate(zip(labels, predictions, strict=True), 1):
        if label >= 0:
            if prediction >= 0:
                rows.append((number, prediction == label, leader == label, last == label))
                confusion[label, prediction] += 1
            counts[label] += 1
            leader, last = label if counts[label] > counts[leader] else leader, label
    rows = np.array(rows)
    assert list(scores.overall().values()) == pytest.approx(rows[:, 1:].mean(axis=0))
    assert scores.rolling() == pytest.approx(rows[-1000:, 1].mean())
    details = scores.details()
    assert details["confusion"]["counts"] == confusion.tolist()
    assert MAX_POINTS // 2 <= len(details["history"]) < MAX_POINTS
    before = 0
    for point in details["history"]:
        covered = rows[(before < rows[:, 0]) & (rows[:, 0] <= point["records"])]
        before, *values = point.values()
        assert values == pytest.approx(covered[:, 1:].mean(axis=0))


def test_classes_keep_their_codes_when_a_snapshot_orders_them_otherwise():
    scores = ClassScores()
    assert scores.code(np.array([0, 1]), ["a", 1]).tolist() == [0, 1]
    assert scores.code(np.array([0, 1, 2]), ["1", "c", "a"]).tolist() == [1, 2, 0]


def test_errors_are_the_same_to_the_bit_for_any_batches():
    rng = random.Random(0)
    labels = [rng.gauss(1e6, 1) for _ in range(3000)]
    predictions = [np.nan] + [label + rng.random() for label in labels[1:]]
    one, other = (feed(ErrorScores, labels, predictions, [], rng) for _ in range(2))
    assert one.details() == other.details()
    errors = [
        [abs(guess - labels[i]) for guess in (predictions[i], np.mean(labels[:i]), labels[i - 1])]
        for i in range(1, 3000)
    ]
    assert list(one.overall().values()) == pytest.approx(np.mean(errors, axis=0))
