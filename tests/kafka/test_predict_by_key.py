"""`predict` on a cluster's snapshots gives each message its own key's model."""

import json

import pytest

from streamtree import Snapshot
from tests.cluster.support import keyed_stream
from tests.kafka.broker import wait_until
from tests.loop import support


def send(broker, topic, pairs):
    keys, records = zip(*pairs, strict=True)
    broker.send(topic, [json.dumps(record).encode() for record in records], keys)


def test_each_key_gets_its_own_model(broker, tmp_path):
    pytest.importorskip("quixstreams")
    from streamtree.kafka.snapshots import SnapshotReader

    history, fresh = broker.topic("history", 2), broker.topic("fresh", 2)
    trees, keys = broker.address(broker.name("trees")), [b"a", b"b", b"c%\xff"]
    learned = keyed_stream(900, keys)
    # One model knows a field that the others do not.
    send(broker, history, [(k, r | {"z": r["x"]} if k == b"b" else r) for k, r in learned])
    words = ["--target", "label", "--id", "id", "--snapshots", trees, "--until-end"]
    assert support.command("cluster", broker.address(history), *words).status == 0
    reader, found = SnapshotReader(trees), {}
    wait_until(lambda: found.update(reader.poll_models()) or len(found) == 3, "the snapshots")
    reader.close()
    models = {
        key: Snapshot.from_bytes(found[name]) for key, name in zip(keys, sorted(found), strict=True)
    }

    pairs = [(k, r | {"z": r["x"]}) for k, r in keyed_stream(400, [*keys, b"new"], seed=1)]
    producer = broker.producer()
    for key in keys:
        producer.produce(fresh, b'{"id": "too early"}', key, timestamp=1_000)
    assert producer.flush(60) == 0
    send(broker, fresh, pairs)
    words = ["--start", "2020-01-01T00:00:00Z", "--until-end"]
    result = support.command("predict", trees, broker.address(fresh), *words)
    assert result.status == 0, result.log
    lines = {line["id"]: line for line in map(json.loads, result.out.splitlines())}
    assert sorted(line["record"] for line in lines.values()) == list(range(1, 401))
    for key, record in pairs:
        expected = models[key].predict_proba_one(record) if key in models else {}
        assert lines[record["id"]]["probabilities"] == pytest.approx(expected)

    file = support.write_jsonl(tmp_path / "in.jsonl", support.stream(3))
    assert "--key" in support.command("predict", trees, file).log
