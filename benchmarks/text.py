"""`streamtree run` on free text, beside river's bag of words with naive Bayes.

python -m benchmarks.text [SMS_FILE] [--records N]

Both read the same file of a label and a text, predict each record, learn it and write the
prediction. Each runs in a fresh process, and is timed after a warm-up on other words.
SMS_FILE is the SMS Spam Collection, as sms.tsv.gz. The log messages are generated.
"""

import argparse
import gzip
import multiprocessing
import random
import string
import tempfile
import time
import uuid
from pathlib import Path

from river import feature_extraction, naive_bayes

from benchmarks.harness import plain_step, print_table
from streamtree.loop.job import run_job
from streamtree.loop.settings import Settings
from streamtree.loop.step import Step

WARM_UP_RECORDS = 500
TEMPLATES = 300
LABEL_NOISE = 0.05


def write_log(path, count, seed):
    """Messages from templates, a few of them common, each with an id and a duration in it."""
    rng = random.Random(seed)
    words = ["".join(rng.choices(string.ascii_lowercase, k=rng.randint(3, 9))) for _ in range(800)]
    templates = [
        (rng.random() < 0.3, " ".join(rng.sample(words, rng.randint(4, 12))))
        for _ in range(TEMPLATES)
    ]
    weights = [1 / rank for rank in range(1, TEMPLATES + 1)]
    with path.open("w") as file:
        for is_error, text in rng.choices(templates, weights, k=count):
            label = "error" if is_error ^ (rng.random() < LABEL_NOISE) else "info"
            request = uuid.UUID(int=rng.getrandbits(128))
            file.write(f"{label}\t{text} for {request} after {rng.randrange(5_000)}ms\n")
    return path


def ours(path, output):
    settings = Settings(source=(str(path),), target="1", predictions=str(output), overwrite=True)
    summary = run_job(settings, Step.from_settings(settings))
    return summary["records"], summary["accuracy"]


def rivers(path, output):
    model = feature_extraction.BagOfWords() | naive_bayes.MultinomialNB()
    opener, count, right = gzip.open if path.suffix == ".gz" else open, 0, 0
    with opener(path, "rt", encoding="utf-8") as lines, output.open("wb") as predictions:
        for line in lines:
            label, text = line.rstrip("\n").split("\t", 1)
            answer = plain_step(model, text, label)
            predictions.write(answer + b"\n")
            count += 1
            right += answer.startswith(b'{"prediction": "%b"' % label.encode())
    return count, right / count


def timed(replay, path, folder):
    """Return µs a record, and the accuracy."""
    output = folder / "predictions.jsonl"
    replay(write_log(folder / "warm-up.tsv", WARM_UP_RECORDS, seed=1), output)
    start = time.perf_counter()
    count, accuracy = replay(path, output)
    return 1e6 * (time.perf_counter() - start) / count, f"{accuracy:.2%}"


def row(path, folder):
    # A process for each, so that no cache of words is warm.
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        (our_time, our_accuracy), (their_time, their_accuracy) = (
            pool.apply(timed, (replay, path, folder)) for replay in (ours, rivers)
        )
    return path.name, our_time, their_time, their_time / our_time, our_accuracy, their_accuracy


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sms", type=Path, nargs="?")
    parser.add_argument("--records", type=int, default=50_000, help="log messages")
    arguments = parser.parse_args()
    header = ["file", "streamtree, µs", "river, µs", "times as fast"]
    header += ["streamtree, accuracy", "river, accuracy"]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        paths = arguments.sms, write_log(folder / "log.tsv", arguments.records, seed=0)
        print_table(header, (row(path, folder) for path in paths if path))


if __name__ == "__main__":
    main()
