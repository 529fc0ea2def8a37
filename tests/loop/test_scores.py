"""The scores, however they are fed, against plain loops and scikit-learn."""

import collections
import itertools
import math
import random

import numpy as np
import pytest
from sklearn import metrics

from streamtree.base import jsonio
from streamtree.base.outcome import Answer, Outcome
from streamtree.loop.class_scores import ClassScores
from streamtree.loop.scores import MAX_POINTS, ErrorScores


def as_outcome(answers, rng):
    """Return a frame's answers, with its classes in any order."""
    if isinstance(answers[0].label, float):
        predictions, labels = np.array([(a.prediction, a.label) for a in answers], float).T
        return Outcome([], np.empty((len(answers), 0)), predictions, labels)
    classes = list({c for a in answers for c in (*a.probabilities, a.label)} - {None})
    rng.shuffle(classes)
    codes = {label: code for code, label in enumerate(classes)} | {None: -1}
    table = np.array([[a.probabilities.get(c, np.nan) for c in classes] for a in answers])
    coded = np.array([(codes[a.prediction], codes[a.label]) for a in answers])
    return Outcome(classes, table, *coded.T)


def feed(make, answers, seed):
    """Score in batches of random sizes, as frames or one by one, with a restart after each."""
    scores, rng = make(), random.Random(seed)
    cuts = sorted(rng.sample(range(1, len(answers)), 30))
    for start, end in itertools.pairwise([0, *cuts, len(answers)]):
        if rng.random() < 0.5:
            scores.add(as_outcome(answers[start:end], rng), np.arange(start, end) + 1)
        else:
            for number, answer in enumerate(answers[start:end], start + 1):
                if answer.label is not None:
                    scores.add_one(answer.label, answer, number)
        state = jsonio.dumps(scores.state())
        scores = make()
        scores.restore(jsonio.loads(state))
    return scores


def three_classes(count, seed):
    rng, answers = random.Random(seed), []
    for _ in range(count):
        label, weights = rng.choice(["a", 2, "c", None]), [rng.random() for _ in range(3)]
        shares = {c: w + (c == label) for c, w in zip(["a", 2, "c"], weights, strict=True)}
        shares = {c: w / sum(shares.values()) for c, w in shares.items() if rng.random() < 0.9}
        answers.append(Answer(max(shares, key=shares.get, default=None), shares, label))
    return answers


def rare_class(count, share, seed):
    rng, answers = random.Random(seed), []
    for _ in range(count):
        fraud = rng.random() < share
        p = 1 / (1 + math.exp(rng.gauss(5 - 4 * fraud, 2)))
        p = rng.choice([p] * 8 + [0.0, 0.25])  # leaves give ties
        answers.append(Answer(p > 0.5, {False: 1 - p, True: p}, fraud))
    return answers


def by_scikit_learn(answers, positive):
    scored = [a for a in answers if a.label is not None and a.prediction is not None]
    truth = [a.label == positive for a in scored]
    alarms = [a.prediction == positive for a in scored]
    chances = [a.probabilities.get(positive, 0) for a in scored]
    texts = [[str(getattr(a, part)) for a in scored] for part in ("label", "prediction")]
    losses = [-math.log(max(a.probabilities.get(a.label, 0), 1e-15)) for a in scored]
    return {
        "positive": positive,
        "accuracy": pytest.approx(metrics.accuracy_score(*texts)),
        "kappa": pytest.approx(metrics.cohen_kappa_score(*texts)),
        "log_loss": pytest.approx(np.mean(losses)),
        "precision": pytest.approx(metrics.precision_score(truth, alarms)),
        "recall": pytest.approx(metrics.recall_score(truth, alarms)),
        "roc_auc": pytest.approx(metrics.roc_auc_score(truth, chances), abs=1e-4),
        "average_precision": pytest.approx(
            metrics.average_precision_score(truth, chances), abs=1e-3
        ),
    }


def check_figures(scores, answers, positive):
    expected, figures = by_scikit_learn(answers, positive), scores.figures()
    assert {name: figures[name] for name in expected} == expected


@pytest.mark.parametrize("seed", range(3))
def test_baselines_history_and_confusion(seed):
    answers = three_classes(12_000, seed)
    scores = feed(ClassScores, answers, seed)

    counts, confusion = collections.Counter(), collections.Counter()
    leader, last, rows = None, None, []
    for number, answer in enumerate(answers, 1):
        prediction, label = answer.prediction, answer.label
        if label is not None:
            if prediction is not None:
                rows.append((number, prediction == label, leader == label, last == label))
                confusion[label, prediction] += 1
            counts[label] += 1
            leader, last = label if counts[label] > counts[leader] else leader, label
    rows, figures, details = np.array(rows), scores.figures(), scores.details()
    means = [figures["accuracy"], *figures["baselines"].values()]
    assert means == pytest.approx(rows[:, 1:].mean(axis=0))
    assert scores.rolling() == pytest.approx(rows[-1000:, 1].mean())
    classes = details["confusion"]["classes"]
    assert details["confusion"]["counts"] == [[confusion[a, b] for b in classes] for a in classes]
    assert MAX_POINTS // 2 <= len(details["history"]) < MAX_POINTS
    assert "roc_auc" not in figures
    before = 0
    for point in details["history"]:
        covered = rows[(before < rows[:, 0]) & (rows[:, 0] <= point["records"])]
        before, *values = point.values()
        assert values == pytest.approx(covered[:, 1:].mean(axis=0))


@pytest.mark.parametrize(("share", "positive"), [(0.005, True), (0.3, True), (0.9, False)])
def test_the_rarer_of_two_classes_is_scored_as_by_scikit_learn(share, positive):
    answers = rare_class(20_000, share, 1)
    one, other = (feed(ClassScores, answers, seed) for seed in (1, 2))
    check_figures(one, answers, positive)
    assert (one.figures(), one.details()) == (other.figures(), other.details())


def test_a_named_class_is_scored_against_all_others():
    answers = three_classes(5_000, 0)
    check_figures(feed(lambda: ClassScores("2"), answers, 0), answers, 2)


def test_a_correction_scores_as_the_right_label_would_have():
    answers, scores = rare_class(3_000, 0.1, 2), ClassScores()
    for number, answer in enumerate(answers, 1):
        scores.add_one(False, answer, number)
    for answer in answers:
        if answer.label:
            scores.correct(False, True, answer)
    check_figures(scores, answers, True)


def test_the_curves_agree_with_counting_at_their_thresholds():
    answers = rare_class(20_000, 0.02, 3)
    details = feed(ClassScores, answers, 0).details()
    chances, truth = np.array([(a.probabilities[True], a.label) for a in answers]).T
    curve, bins = details["precision_recall"], details["calibration"]
    assert len(curve["threshold"]) > 50 and curve["recall"][-1] == 1
    for threshold, precision, recall in list(zip(*curve.values(), strict=True))[:-1]:
        flagged = truth[chances >= threshold]
        found = (flagged.mean(), flagged.sum() / truth.sum())
        assert (precision, recall) == pytest.approx(found, abs=1e-4)
    assert sum(bins["count"]) == len(answers)
    assert np.dot(bins["count"], bins["observed"]) == pytest.approx(truth.sum(), rel=1e-4)
    assert np.dot(bins["count"], bins["predicted"]) == pytest.approx(chances.sum(), rel=1e-3)


def test_the_state_stays_bounded_however_many_scores_differ():
    rng, scores, sizes = np.random.default_rng(0), ClassScores(), []
    for _ in range(10):
        p, labels = 1 / (1 + np.exp(rng.uniform(-50, 50, 100_000))), rng.integers(2, size=100_000)
        scores.add(Outcome([0, 1], np.column_stack([1 - p, p]), labels, labels), np.arange(100_000))
        sizes.append(len(jsonio.dumps(scores.state())))
    assert sizes[-1] < min(1.5 * sizes[0], 400_000)


def test_errors_are_the_same_to_the_bit_for_any_batches():
    rng = random.Random(0)
    labels = [rng.gauss(1e9, 1) for _ in range(3000)]
    predictions = [None] + [label + rng.random() for label in labels[1:]]
    answers = [Answer(p, {}, y) for p, y in zip(predictions, labels, strict=True)]
    one, other = (feed(ErrorScores, answers, seed) for seed in range(2))
    assert (one.figures(), one.details()) == (other.figures(), other.details())
    errors = [
        [abs(guess - labels[i]) for guess in (predictions[i], np.mean(labels[:i]), labels[i - 1])]
        for i in range(1, 3000)
    ]
    figures, scored = one.figures(), (labels[1:], predictions[1:])
    means = [figures["mae"], *figures["baselines"].values()]
    assert means == pytest.approx(np.mean(errors, axis=0), rel=1e-4)
    assert figures["rmse"] == pytest.approx(metrics.root_mean_squared_error(*scored))
    assert figures["r2"] == pytest.approx(metrics.r2_score(*scored))
