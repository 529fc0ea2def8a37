"""Averaging the snapshots of partitions that have seen different things."""

import json

import numpy as np
import pytest

from streamtree.errors import FormatError, SettingsError
from streamtree.fields import Fields
from streamtree.formats import ReadOptions, decode_messages
from streamtree.serving.ensemble import Members
from tests.cluster.support import Bench


def members_of(*streams, **settings):
    snapshots = {}
    for partition, records in enumerate(streams):
        bench = Bench(snapshots="kafka://broker/snapshots", **settings)
        bench.feed([(b"", record) for record in records])
        bench.models.snapshot(bench.models.held)
        snapshots[f"partition={partition}"] = dict(bench.models.take_snapshots())["partition=0"]
    members = Members()
    assert members.take(snapshots)
    return members


def predict(ensemble, *records):
    decoded = decode_messages([json.dumps(record).encode() for record in records], ReadOptions())
    prepared = Fields.from_state(ensemble.extras["fields"]).prepare(decoded)
    return ensemble.features_only.process_many(prepared.features, prepared.labels)


def test_classes_and_fields_are_pooled_and_an_empty_model_has_no_say():
    by_x = [{"x": n, "label": int(n >= 20)} for n in range(40)]
    by_colour = [{"colour": c, "label": {"r": "1", "g": "two"}[c]} for c in "rg" * 20]
    ensemble = members_of(by_x, by_colour, [{"x": 1}], model="id5r").ensemble()
    outcome = predict(ensemble, {"x": 30, "colour": "r"}, {"x": 3, "colour": "g", "label": "two"})
    assert outcome.classes == [0, 1, "two"]
    assert np.allclose(outcome.probabilities, [[0, 1, 0], [0.5, 0, 0.5]])
    assert outcome.predictions.tolist() == [1, 0] and outcome.labels.tolist() == [-1, 2]


def test_regressors_give_the_mean():
    streams = ([{"x": 1, "label": value}] * 5 for value in (2.0, 6.0))
    ensemble = members_of(*streams, [{"x": 1}], model="regressor").ensemble()
    assert predict(ensemble, {"x": 1}).predictions == pytest.approx([4.0])
    assert ensemble.predict_one({"x": 1}) == pytest.approx(4.0)


def test_models_that_have_learned_nothing_predict_nothing():
    ensemble = members_of([{"x": 1}], [{"x": 2}]).ensemble()
    assert predict(ensemble, {"x": 1}).predictions.tolist() == [-1]


def test_each_partition_reads_a_raw_record_in_its_own_way():
    numbers = [{"x": n, "label": "ab"[n >= 20]} for n in range(40)]
    ensemble = members_of(
        numbers, [{"x": "none yet", "label": "a"}, *numbers], model="id5r"
    ).ensemble()
    assert ensemble.predict_proba_one({"x": 30}) == {"a": 0, "b": 1}
    with pytest.raises(FormatError, match="disagree on the kind of the field x"):
        predict(ensemble, {"x": 30})


@pytest.mark.parametrize("labels", [(10, 2), ("10", "2"), ("a", True)])
def test_a_tie_goes_as_in_a_snapshot_one_by_one_and_in_frames(labels):
    records = [{"x": 1, "label": label} for label in labels]
    alone = members_of(records, model="id5r").ensemble()
    ensemble = members_of(records[:1], records[1:], model="id5r").ensemble()
    outcome = predict(ensemble, {"x": 1})
    assert ensemble.predict_one({"x": 1}) == alone.predict_one({"x": 1})
    assert outcome.classes[outcome.predictions[0]] == alone.predict_one({"x": 1})
    assert ensemble.predict_proba_one({"x": 1}) == alone.predict_proba_one({"x": 1})


def test_models_of_keys_are_not_averaged():
    assert not Members().take({"partition=0": b"", "tenant": b""})
    with pytest.raises(SettingsError, match="--key"):
        members_of([{"x": 1, "label": "a"}]).take({"tenant": b""})
