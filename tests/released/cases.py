"""The models and jobs that a release began, and the records that they take before and after.

make.py runs the first half of each with the release, and the tests run the second half. So this
file imports nothing from streamtree, and what it generates must never change.
"""

import csv
import gzip
import io
import json
import random
from pathlib import Path
from typing import NamedTuple

import polars as pl
from river import drift

QUESTIONS = 60
# The class, and its parameters. A detector is named, since each model needs one of its own.
MODELS = {
    "iti": ("ITIClassifier", {}),
    "iti-unsmoothed": ("ITIClassifier", {"smoothing": False, "criterion": "gini"}),
    "iti-window": ("ITIClassifier", {"window": 150, "nominal_attributes": ["shop"]}),
    "iti-drift": ("ITIClassifier", {"drift_detector": "ADWIN"}),
    "id5r": ("ID5RClassifier", {"window": 200}),
    "regressor": ("ITIRegressor", {"window": 250, "drift_detector": "PageHinkley"}),
    "forest": ("ITIForestClassifier", {"n_models": 3, "seed": 1, "window": 250}),
}


def new_model(package, name):
    kind, parameters = MODELS[name]
    if detector := parameters.get("drift_detector"):
        parameters = parameters | {"drift_detector": getattr(drift, detector)()}
    return getattr(package, kind)(**parameters)


def examples(name):
    """Return (x, y, weight) for the release to learn, and those that are left for later."""
    count = 1200 if name == "iti-drift" else 400
    found = []
    for number, record in enumerate(records(count + 200)):
        names = ("amount", "age", "colour", "shop", "new")
        x = {key: record[key] for key in names if key in record}
        y = record["cost" if name == "regressor" else "label"]
        if name == "iti-drift" and number >= 800:
            y = {"yes": "no", "no": "yes"}.get(y, y)
        found.append((x, y, 1 + (number % 7 == 0)))
    return found[:count], found[count:]


def questions(name):
    seen = [x for x, _, _ in examples(name)[1][:QUESTIONS]]
    return [*seen, {}, {"colour": "mauve", "amount": 1e9}, {"never": 1.0}]


def answer(model, x):
    probabilities = model.predict_proba_one(x) if hasattr(model, "predict_proba_one") else {}
    return [model.predict_one(x), probabilities]


def records(count):
    draw, found = random.Random(1).random, []
    for number in range(count):
        amount, colour = round(100 * draw(), 2), ["red", "green", "blue"][int(3 * draw())]
        is_yes = (amount > 40 and colour != "red") ^ (draw() < 0.03)
        record = {
            "id": f"r{number}",
            "amount": amount,
            "age": int(18 + 60 * draw()),
            "colour": colour,
            "shop": int(4 * draw()),
            "new": draw() < 0.3,
            "when": f"2024-03-{1 + number % 28:02d}T{number % 24:02d}:15:00Z",
            "note": f"paid by {['card', 'bank transfer'][number % 2]} at till number {number % 5}",
            "label": "rare" if amount > 97 else "yes" if is_yes else "no",
            "cost": round(amount * (2 if colour == "red" else 1) + draw(), 3),
        }
        if draw() < 0.1:
            del record[["age", "shop"][number % 2]]
        found.append(record)
    return found


class Job(NamedTuple):
    """`{kafka}` in the command stands for the start of the address of the job's own topics."""

    command: str
    late: bool = False  # labels come apart from their records
    first: int = 400  # records that the release reads
    total: int = 600

    def words(self, name, servers=""):
        kafka = f"kafka://{servers}/{name}"
        return [*self.command.format(kafka=kafka, name=name).split(), "--id", "id", "--json"]

    def half(self, second):
        """Return a half's records and labels. Records wait between the halves, and so do labels."""
        stream = records(self.total)
        part = stream[self.first :] if second else stream[: self.first]
        if not self.late:
            return part, []
        sooner = stream[: self.first - 50] + stream[self.first : self.first + 20]
        labelled = [record for record in stream if record not in sooner] if second else sooner
        unlabelled = [{key: v for key, v in record.items() if key != "label"} for record in part]
        return unlabelled, [{"id": record["id"], "label": record["label"]} for record in labelled]


_LABEL = "--target label --ignore cost"
_FILES = "--predictions out.jsonl --rejects rejects.jsonl --snapshots trees --checkpoint state"
FILE_JOBS = {
    "jsonl": Job(f"run in.jsonl {_LABEL} {_FILES}"),
    "crashed": Job(f"run in.jsonl {_LABEL} {_FILES} --explain"),
    "late-labels": Job(f"run in.jsonl --labels labels.jsonl {_LABEL} {_FILES}", late=True),
    "semicolons": Job(f"run in.csv {_LABEL} {_FILES} --nominal shop --set drift_detector=adwin"),
    "forest": Job(f"run in-*.jsonl.gz {_LABEL} {_FILES} --model forest --set n_models=3"),
    "regressor": Job(f"run in-*.parquet --target cost --ignore label {_FILES} --model regressor"),
}

_TOPICS = "--predictions {kafka}.out --snapshots {kafka}.trees"
_RUN = f"run {{kafka}}.in {_LABEL} --until-end"
_CLUSTER = f"cluster {{kafka}}.in {_LABEL} --until-end {_TOPICS}"
KAFKA_JOBS = {
    "unnamed": Job(f"{_RUN} {_TOPICS}"),
    "checkpointed": Job(
        f"{_RUN} {_TOPICS} --labels {{kafka}}.labels --name {{name}} --checkpoint state", late=True
    ),
    "journalled": Job(
        f"{_RUN} {_TOPICS} --labels {{kafka}}.labels --name {{name}} "
        "--kafka-client confluent-kafka",
        late=True,
    ),
    "to-files": Job(f"{_RUN} {_FILES}"),
    "from-files": Job(f"run in.jsonl {_LABEL} {_TOPICS}"),
    # So long that the busier key's state is an image and the messages since.
    "cluster": Job(_CLUSTER, first=900, total=1100),
    "cluster-late": Job(f"{_CLUSTER} --labels {{kafka}}.labels --name {{name}}", late=True),
    "cluster-expired": Job(f"{_CLUSTER} --name {{name}}"),
}
PARTITIONS = 2
# The stored broker must keep its messages and offsets however late it is started again.
BROKER_PROPERTIES = ("log.retention.ms=-1", "offsets.retention.minutes=2147483647")


def key_of(record):
    return "quiet" if int(record["id"][1:]) % 4 == 0 else "busy"


def _json_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def _append(path, content):
    with Path(path).open("ab") as file:
        file.write(content)


def _semicolons(rows, header):
    text = io.StringIO()
    writer = csv.DictWriter(text, sorted(records(1)[0].keys() | {"age", "shop"}), delimiter=";")
    if header:
        writer.writeheader()
    writer.writerows(row | {"amount": str(row["amount"]).replace(".", ",")} for row in rows)
    return text.getvalue().encode()


def supply(name, job, rows, labels, part, broker=None):
    """Add records and labels to a job's input: in the working folder, or on the broker."""
    source = job.command.split()[1]
    if source == "{kafka}.in":
        for topic, values in ((f"{name}.in", rows), (f"{name}.labels", labels)):
            keys = [key_of(value).encode() for value in values]
            broker.send(topic, [json.dumps(value).encode() for value in values], keys)
    elif source == "in.jsonl":
        _append(source, _json_lines(rows) + b"{not JSON\n")
        if labels:
            _append("labels.jsonl", _json_lines(labels))
    elif source == "in.csv":
        _append(source, _semicolons(rows, header=not part))
    elif source.endswith(".gz"):
        _append(f"in-{part}.jsonl.gz", gzip.compress(_json_lines(rows), mtime=0))
    else:
        pl.DataFrame(rows).write_parquet(f"in-{part}.parquet")
