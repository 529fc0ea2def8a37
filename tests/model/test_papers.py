"""The worked examples of the papers, and agreement with scikit-learn."""

import numpy as np
import polars as pl
import pytest
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from streamtree import ID5RClassifier, ITIClassifier, ITIRegressor
from tests.model import oracle
from tests.model.streams import fed


def table(names, rows):
    cells = [row.split() for row in rows.split(",")]
    return [(dict(zip(names.split(), row[:-1], strict=True)), row[-1], 1) for row in cells]


# Quinlan's example, as used by Utgoff (1989) and Yin et al. (2004).
HAIR_AND_EYES = table(
    "height hair eyes",
    """short blond brown no, tall dark brown no, tall blond blue yes, tall dark blue no,
    short dark blue no, tall red blue yes, tall blond brown no, short blond blue yes""",
)
# Han and Kamber's textbook table.
BUYS_COMPUTER = table(
    "age income student credit",
    """youth high no fair no, youth high no excellent no, middle high no fair yes,
    senior medium no fair yes, senior low yes fair yes, senior low yes excellent no,
    middle low yes excellent yes, youth medium no fair no, youth low yes fair yes,
    senior medium yes fair yes, youth medium yes excellent yes, middle medium no excellent yes,
    middle high yes fair yes, senior medium no excellent no""",
)


def nested(nodes, index=0):
    node = nodes[index]
    if "feature" not in node:
        return node["counts"]
    return node["feature"], {b["value"]: nested(nodes, b["node"]) for b in node["branches"]}


def test_hair_and_eyes():
    model = fed(ID5RClassifier(), HAIR_AND_EYES[:3])
    assert nested(model.snapshot().to_dict()["nodes"]) == (
        "eyes",
        {"blue": [0, 1], "brown": [2, 0]},
    )
    assert nested(fed(model, HAIR_AND_EYES[3:]).snapshot().to_dict()["nodes"]) == (
        "hair",
        {"blond": ("eyes", {"blue": [0, 2], "brown": [2, 0]}), "dark": [3, 0], "red": [0, 1]},
    )
    assert model.stats["transpositions"] > 0


def test_buys_computer():
    for name, expected in {"age": 246, "income": 29, "student": 151, "credit": 48}.items():
        alone = fed(ID5RClassifier(), [({name: x[name]}, y, w) for x, y, w in BUYS_COMPUTER])
        root, *leaves = (
            oracle.entropy_bits(n["counts"]) for n in alone.snapshot().to_dict()["nodes"]
        )
        assert int(1000 * root / 14) == 940
        assert int(1000 * (root - sum(leaves)) / 14) == expected
    assert nested(fed(ID5RClassifier(), BUYS_COMPUTER).snapshot().to_dict()["nodes"]) == (
        "age",
        {
            "middle": [0, 4],
            "senior": ("credit", {"excellent": [2, 0], "fair": [0, 3]}),
            "youth": ("student", {"no": [3, 0], "yes": [0, 2]}),
        },
    )


@pytest.mark.parametrize("criterion", ["entropy", "gini", "squared_error"])
@pytest.mark.parametrize("seed", range(3))
def test_agrees_with_scikit_learn_where_there_are_no_ties(criterion, seed):
    generator = np.random.default_rng(seed)
    values = generator.random((1500, 4)).astype(np.float32).astype(float)
    signal = values[:, 0] + values[:, 1] * values[:, 2] + generator.normal(0, 0.3, 1500)
    limits = {"max_depth": 4, "min_samples_split": 80}
    exact = {"tolerance": 0, "min_gain": 0, "smoothing": False, **limits}
    questions = generator.random((500, 4))
    if criterion == "squared_error":
        ours = ITIRegressor(**exact)
        ours.learn_many(pl.DataFrame(values), signal)
        expected = DecisionTreeRegressor(**limits).fit(values, signal).predict(questions)
        answers = ours.predict_many(pl.DataFrame(questions))
    else:
        y = np.digitize(signal, [0.5, 1.0])
        ours = ITIClassifier(criterion=criterion.replace("entropy", "info_gain"), **exact)
        ours.learn_many(pl.DataFrame(values), y)
        theirs = DecisionTreeClassifier(criterion=criterion, **limits).fit(values, y)
        expected = theirs.predict_proba(questions)
        answers = ours.predict_proba_many(pl.DataFrame(questions))
    assert answers.to_numpy() == pytest.approx(expected)
