"""What late labels, timeouts, --threshold, --keep and your own model cost `streamtree run`.

    python -m benchmarks.labels [--records N]

Each case reads JSON Lines of ten features and writes predictions. The peer is a plain script around
river's Hoeffding tree, with a dict of the records that wait. Rates are per second of CPU.
"""

import argparse
import collections
import json
import logging
import tempfile
from pathlib import Path

from benchmarks import harness
from benchmarks.kafka import messages
from streamtree.loop.job import run_job
from streamtree.loop.settings import Settings
from streamtree.loop.step import Step

START = 1_780_000_000  # a record comes each second from then on
DELAY = 1_000  # seconds until a label comes
TIMED = {"time": "at", "ignore": ("at",), "label_timeout": 2 * DELAY, "default_label": "no"}


def hoeffding():
    return harness.hoeffding(["region"])


def write_inputs(folder, count):
    """Write the records with their labels, with all labels late, and with only those of yes."""
    records = [json.loads(message) for message in messages(count)]
    late = []
    for record in records:
        x = {name: value for name, value in record.items() if name != "label"}
        late.append(x | {"at": START + x["id"]})
        late.append({"id": x["id"], "label": record["label"], "at": START + x["id"] + DELAY})
    late.sort(key=lambda row: row["at"])
    rare = [row for row in late if row.get("label") != "no"]
    for name, rows in (("joined", records), ("late", late), ("rare", rare)):
        (folder / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


def ours(source, output, **settings):
    roles = {"target": "label", "id": "id", "predictions": str(output), "overwrite": True}
    step = Step.from_settings(Settings(source=(str(source),), **roles, **settings))
    assert run_job(step.settings, step)["learned"] > 0


def script(source, output, *, label_timeout=None, keep=(), **_):
    model, waiting = hoeffding(), collections.OrderedDict()
    with open(source) as rows, open(output, "w") as lines:
        for x in map(json.loads, rows):
            id, y, at = x.pop("id"), x.pop("label", None), x.pop("at", None)
            while (
                label_timeout and waiting and next(iter(waiting.values()))[0] + label_timeout < at
            ):
                model.learn_one(*waiting.popitem(last=False)[1][1:])
            if x:
                odds = model.predict_proba_one(x)
                line = {"id": id, "prediction": max(odds, key=odds.get, default=None)}
                print(json.dumps(line | {"probabilities": odds} | (x if keep else {})), file=lines)
                if y is None:
                    waiting[id] = [at, x, "no"]
                else:
                    model.learn_one(x, y)
            elif label_timeout:
                waiting[id][2] = y
            else:
                model.learn_one(waiting.pop(id)[1], y)


CASES = {
    "labels in the records": ("joined", {}),
    "--threshold with --positive": ("joined", {"threshold": 0.2, "positive": "yes"}),
    "--keep '*'": ("joined", {"keep": ("*",)}),
    "--model with river's Hoeffding tree": ("joined", {"model": "benchmarks.labels:hoeffding"}),
    "every label late": ("late", {"time": "at", "ignore": ("at",)}),
    "--label-timeout with --default-label": ("rare", TIMED),
}


def rows(folder, count):
    for name, (stem, settings) in CASES.items():
        files = folder / f"{stem}.jsonl", folder / "out.jsonl"
        costs = [
            harness.microseconds(lambda: program(*files, **settings), count)  # noqa: B023
            for program in (ours, script)
        ]
        yield name, *(1e6 / cost for cost in costs), costs[1] / costs[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--records", type=int, default=200_000)
    count = parser.parse_args().records
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as name:
        write_inputs(folder := Path(name), 3 * DELAY)
        list(rows(folder, 3 * DELAY))  # pays for imports and loading the engine
        write_inputs(folder, count)
        header = ["case", "streamtree, records/s", "the script", "ratio"]
        harness.print_table(header, rows(folder, count))


if __name__ == "__main__":
    main()
