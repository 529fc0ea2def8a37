"""Use an installed wheel as a user would, in the current folder, with no test library."""

import importlib.resources
import json
import subprocess
import sys
from pathlib import Path

import streamtree
from streamtree.cli.main import COMMANDS


def streamtree_says(line, **options):
    program = Path(sys.executable).with_name("streamtree")
    return subprocess.check_output([program, *line.split()], text=True, **options)


assert Path(streamtree.__file__).is_relative_to(sys.prefix), streamtree.__file__
assert json.loads(importlib.resources.read_text(streamtree, "snapshot.schema.json"))
for command in COMMANDS:
    assert "usage:" in streamtree_says(f"{command} --help")

first_run = streamtree_says("demo demo", stderr=subprocess.STDOUT)
assert "compiling the tree engine" in first_run and "accuracy" in first_run, first_run
assert "Confusion matrix" in Path("demo/report.html").read_text()
learning = "run demo/segments.csv --target category --snapshots trees --save-model model --json"
assert json.loads(streamtree_says(learning))["learned"] == 2310
assert "all records" in streamtree_says("show trees")
streamtree_says("predict trees demo/segments.csv --predictions predicted.jsonl")
assert len(Path("predicted.jsonl").read_text().splitlines()) == 2310
assert streamtree.load_job("model")
print(f"the wheel works on Python {sys.version.split()[0]}")
