"""However a frame's columns are read, they give the answers that its rows give one at a time."""

import numpy as np
import polars as pl
import pytest

from streamtree import ITIClassifier


def check_against_rows(X, y, given=None):
    given = X if given is None else given
    by_frame, by_row, expected = ITIClassifier(), ITIClassifier(), []
    found = by_frame.process_many(given, y)
    for x, label in zip(X.iter_rows(named=True), y, strict=True):
        shares = by_row.predict_proba_one(x)
        expected.append([shares.get(each, np.nan) for each in found.classes])
        by_row.learn_one(x, label)
    np.testing.assert_array_equal(found.probabilities, expected)
    snapshot = by_frame.snapshot()
    assert snapshot.to_dict() == by_row.snapshot().to_dict()
    frozen = [[*snapshot.predict_proba_one(x).values()] for x in X.iter_rows(named=True)]
    np.testing.assert_array_equal(snapshot.predict_proba_many(given).to_numpy(), frozen)


@pytest.mark.parametrize("height", [40, 700, 2500])
@pytest.mark.parametrize("kind", ["string", "categorical", "enum"])
def test_text_with_gaps_few_values_and_many(kind, height):
    rng = np.random.default_rng(height)
    words = ["", "a", "A", "null", "a long value that polars keeps apart from its view", "é"]
    few = rng.integers(len(words) + 1, size=height)
    many = rng.zipf(1.1, height) % 900
    columns = {
        "": [[*words, None][at] for at in few],
        "^many$": [None if at % 50 == 7 else f"v{at}" for at in many],
        "*": [None] * (height - 1) + ["last"],
    }
    types = {
        "string": lambda cells: pl.String,
        "categorical": lambda cells: pl.Categorical,
        "enum": lambda cells: pl.Enum(sorted(set(cells) - {None})),
    }
    X = pl.DataFrame(
        {n: pl.Series(cells, dtype=types[kind](cells)) for n, cells in columns.items()}
    )
    y = pl.Series(np.where((few % 2 == 0) ^ (many % 3 == 0), "yes", "no"))
    check_against_rows(X.vstack(X.head(9)), y.append(y.head(9)))


@pytest.mark.parametrize("library", ["polars", "pandas"])
def test_a_wide_frame_that_is_mostly_missing(library):
    rng = np.random.default_rng(0)
    is_present = rng.random((600, 200)) < 1 / np.arange(1, 201) ** 1.2
    values = np.where(is_present, rng.integers(3, size=is_present.shape), np.nan)
    y = pl.Series(np.nansum(values[:, 1::3], axis=1) > 0)
    X = pl.DataFrame(values).with_columns(colour=pl.Series(["red", None, "blue"] * 200))
    check_against_rows(X, y, X.to_pandas() if library == "pandas" else X.fill_nan(None))
