"""Store what a release writes in each of its formats, for the tests to go on from.

Run it once for each release, from the root of the clone, with a Python that has that release, all
its extras and pytest. `-P` keeps the clone's own streamtree out of the way:

    RELEASE/bin/python -P tests/released/make.py

The archive holds models/, a working folder for each job under jobs/, and broker/, which is a
broker's own data: topics with their ids and offsets, journals, changelogs and groups.
"""

import contextlib
import importlib.metadata
import json
import os
import shutil
import struct
import subprocess
import sys
import tarfile
import tempfile
import zlib
from pathlib import Path

import streamtree

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parents[1]))

from tests.kafka.broker import LocalBroker  # noqa: E402
from tests.released import cases  # noqa: E402

# On a topic with this limit, a snapshot takes several parts.
SMALL_MESSAGES = {"max.message.bytes": "1500"}
BLOCK_HEAD = struct.Struct("<QI")  # bytes, and their CRC-32


def store_model(name):
    model = cases.new_model(streamtree, name)
    before, after = cases.examples(name)
    for x, y, weight in before:
        model.learn_one(x, y, w=weight)
    model.save(f"{name}.model")
    snapshot = model.snapshot()
    Path(f"{name}.snapshot.json").write_bytes(snapshot.to_bytes())
    facts = {"answers": [cases.answer(model, x) for x in cases.questions(name)]}
    facts["stats"] = dict(model.stats)
    for x, y, weight in after:
        model.learn_one(x, y, w=weight)
    facts["later stats"] = dict(model.stats)
    facts["later predictions"] = [model.predict_one(x) for x in cases.questions(name)]
    Path(f"{name}.json").write_text(json.dumps(facts))
    print(name, facts["stats"])


def begin_job(name, job, broker):
    """Run the first half in two steps, so that there is more than one of everything."""
    if name in cases.KAFKA_JOBS:
        for side in ("in", "labels", "out"):
            broker.topic(partitions=cases.PARTITIONS, name=f"{name}.{side}")
        small = SMALL_MESSAGES if name == "unnamed" else {}
        broker.topic(config={"cleanup.policy": "compact", **small}, name=f"{name}.trees")
    rows, labels = job.half(second=False)
    cut = len(rows) * 3 // 4
    command = [sys.executable, "-m", "streamtree", *job.words(name, broker.servers)]
    for part, piece in enumerate((slice(cut), slice(cut, None))):
        cases.supply(name, job, rows[piece], labels[piece], part, broker)
        summary = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
        # These two end as if they had died before their last checkpoint.
        if name in ("crashed", "checkpointed"):
            if part:
                shutil.rmtree("state")
                os.rename("earlier", "state")
            else:
                shutil.copytree("state", "earlier")
    Path("summary.json").write_bytes(summary)
    for checkpoint in Path("state").glob("checkpoint-*.bin"):
        hide_folder(checkpoint)


def hide_folder(checkpoint):
    """A header names the output files in full. Put them in /job, and checksum it again."""
    magic, _, rest = checkpoint.read_bytes().partition(b"\n")
    end = BLOCK_HEAD.size + BLOCK_HEAD.unpack_from(rest)[0]
    header = rest[BLOCK_HEAD.size : end].replace(bytes(Path.cwd()), b"/job")
    head = BLOCK_HEAD.pack(len(header), zlib.crc32(header))
    checkpoint.write_bytes(magic + b"\n" + head + header + rest[end:])


def anonymous(member):
    member.uid = member.gid = member.mtime = 0
    member.uname = member.gname = ""
    return member


def working_in(folder):
    folder.mkdir(parents=True)
    return contextlib.chdir(folder)


def make(root):
    with working_in(root / "models"):
        for name in cases.MODELS:
            store_model(name)
    broker = LocalBroker(root / "broker", *cases.BROKER_PROPERTIES)
    broker.start()
    try:
        for name, job in (cases.FILE_JOBS | cases.KAFKA_JOBS).items():
            with working_in(root / "jobs" / name):
                begin_job(name, job, broker)
    finally:
        broker.stop()
    path = HERE / f"{importlib.metadata.version('streamtree')}.tar.xz"
    with tarfile.open(path, "w:xz") as archive:
        for folder in ("models", "jobs", "broker/data"):
            archive.add(root / folder, folder, filter=anonymous)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        make(Path(temporary))
