"""A file and a topic of the same awkward records get the same answers."""

import json
import random

from tests.fields.test_envelopes import change
from tests.files.reading import messages
from tests.loop import support


def payments(count):
    rng = random.Random(0)
    yield {"amount": "pending", "zip": 90210, "fraud": False}
    for number in range(count - 1):
        amount, note = rng.randrange(100), rng.choice(["ok", "the card was declined by the bank"])
        zip = rng.choice([10001, "SW1A 1AA", "012"])
        record = {"amount": amount, "zip": zip, "note": note, "fraud": amount > 70 or note != "ok"}
        yield record if number % 3 else change("c", after=record)


def test_a_file_and_a_topic_get_the_same_answers(broker, tmp_path):
    values, topic, path = messages(payments(600)), broker.topic(), tmp_path / "in.jsonl"
    broker.send(topic, values)
    path.write_bytes(b"\n".join(values))
    answers = []
    for source in ([path], [broker.address(topic), "--until-end", "--checkpoint", tmp_path / "c"]):
        out = tmp_path / f"out{len(answers)}.jsonl"
        flags = "--target", "fraud", "--predictions", out, "--json"
        result = support.command("run", *source, *flags)
        assert (result.summary["learned"], result.summary["rejected"]) == (600, 0)
        assert result.summary["accuracy"] > 0.97
        assert result.log.count("'amount (number)'") == 1
        answers.append([json.loads(line)["probabilities"] for line in out.read_text().splitlines()])
    assert answers[0] == answers[1]
