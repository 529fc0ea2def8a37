"""`streamtree run` on files."""

import json
import os
import pty
import random
import subprocess
import sys
from pathlib import Path

import pytest

import streamtree
from streamtree.files.snapshots import list_snapshots
from streamtree.loop import step
from tests.loop import support
from tests.loop.support import read_jsonl, run, stream, write_csv, write_jsonl

JOB = ("--target", "label", "--id", "id")


def newest(folder):
    return json.loads(list_snapshots(folder)[-1].read_bytes())


@pytest.mark.parametrize("write", [write_csv, write_jsonl])
def test_predictions_and_snapshots_are_those_of_a_model_fed_one_by_one(write):
    records = stream(1100)
    source = write("in.csv" if write is write_csv else "in.jsonl", records)
    flags = ("--predictions", "out/p.jsonl", "--snapshots", "trees", "--snapshot-every", 500)
    summary = run(source, *JOB, *flags).summary

    predictions = read_jsonl("out/p.jsonl")
    support.check_against_oracle(predictions, records, newest("trees"))
    first_line = 2 if write is write_csv else 1
    assert [(p["file"], p["line"]) for p in predictions[:1]] == [(source, first_line)]
    assert [p["label"] for p in predictions] == [record["label"] for record in records]
    hits = [p["prediction"] == p["label"] for p in predictions[1:]]
    assert summary["accuracy"] == pytest.approx(sum(hits) / len(hits))
    assert (summary["records"], summary["learned"], summary["rejected"]) == (1100, 1100, 0)
    for path, count in zip(list_snapshots("trees"), (500, 1000, 1100), strict=True):
        snapshot = json.loads(path.read_bytes())
        assert snapshot["run"]["records"] == count
        assert support.tree_of(snapshot) == support.tree_after(records[:count])


def awkward_lines(seed):
    """Records with every irregularity that could make a line depend on its neighbours."""
    rng, lines = random.Random(seed), []
    for number, record in enumerate(stream(400, seed)):
        record["id"] = rng.choice([number, f'"{number}\n', None])
        if number > 100 and rng.random() < 0.2:
            record["label"] = rng.choice([7, "7", True, "^a$", "*", 'q"\\'])
        if number > 200:
            record[rng.choice(["^late$", "*", "later"])] = rng.choice([1e-7, 2, None])
        if rng.random() < 0.2:
            lines.append(json.dumps(support.unlabelled(record)))
            lines.insert(len(lines) - rng.randrange(2), json.dumps(support.label_of(record)))
        else:
            lines.append(rng.choice([json.dumps(record)] * 30 + ["{bad", '{"x": "abc"}', "{}"]))
    return "\n".join(lines) + "\n"


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.slow
def test_nothing_depends_on_where_batches_end(seed, monkeypatch):
    Path("in.jsonl").write_text(awkward_lines(seed))
    results = []
    for size in (10_000, 1, 7, 64):
        monkeypatch.setattr(step, "BATCH_RECORDS", size)
        flags = ("--predictions", "p", "--rejects", "r", "--snapshots", "s", "--overwrite")
        summary = run("in.jsonl", *JOB, *flags, "--explain").summary
        snapshot = newest("s")
        del summary["seconds"], summary["records_per_second"], summary["model"]
        del snapshot["run"]["time"], snapshot["run"]["position"], snapshot["checksum"]
        results.append((*(Path(n).read_bytes().splitlines() for n in "pr"), summary, snapshot))
    for result in results:
        assert result == results[0]
    assert results[0][2]["rejected"] and results[0][2]["late_labels"]["joined"]
    assert {"7", "true", "^a$", "*", 'q"\\'} <= set(read_jsonl("p")[-1]["probabilities"])


def test_a_bad_record_is_set_aside_with_its_line_and_reason():
    lines = write_csv(Path("in.csv"), stream(50)).read_text().splitlines()
    lines[10:10] = ["short,1"] * 7
    Path("in.csv").write_text("\n".join(lines))

    logged = run("in.csv", *JOB)
    assert (logged.summary["learned"], logged.summary["rejected"]) == (50, 7)
    assert "in.csv line 11" in logged.log and "line 16" not in logged.log
    assert run("in.csv", *JOB, "--rejects", "bad.jsonl").status == 0
    rejects = read_jsonl("bad.jsonl")
    assert [(r["line"], r["raw"]) for r in rejects] == [(n, "short,1") for n in range(11, 18)]
    assert all(reject["reason"] for reject in rejects)


def test_a_run_of_nearly_all_bad_records_fails():
    path = write_jsonl(Path("in.jsonl"), stream(3))
    path.write_text(path.read_text() + "{bad\n" * 97)
    result = run(path, *JOB)
    assert result.status == 1 and "97 of 100 records were rejected" in result.log


@pytest.mark.parametrize("name", ["in.csv", "in.jsonl"])
@pytest.mark.parametrize("more", [(), ("--id", "id")])
def test_an_unknown_target_is_named_with_the_choices(name, more):
    (write_csv if name == "in.csv" else write_jsonl)(name, stream(5))
    result = run(name, "--target", "lable", *more)
    assert result.status == 2
    assert all(word in result.log.splitlines()[-1] for word in ("lable", "colour"))


@pytest.mark.parametrize(
    "flags",
    [
        ("in.jsonl", "--predictions", "in.jsonl"),
        ("in.jsonl", "--rejects", "./link"),
        ("in.jsonl", "--predictions", "hard"),
        ("*.jsonl", "--predictions", "new.jsonl"),
        ("in.jsonl", "--predictions", "same", "--rejects", "./same"),
        ("in.jsonl", "--snapshots", "in.jsonl"),
    ],
)
def test_an_output_never_replaces_an_input(flags):
    before = write_jsonl(Path("in.jsonl"), stream(5)).read_bytes()
    os.symlink("in.jsonl", "link")
    os.link("in.jsonl", "hard")
    assert run(*flags, *JOB, "--overwrite").status == 2
    assert Path("in.jsonl").read_bytes() == before
    assert sorted(os.listdir()) == ["hard", "in.jsonl", "link"]


@pytest.mark.slow
def test_an_output_never_replaces_redirected_input():
    before = write_jsonl(Path("in.jsonl"), stream(5)).read_bytes()
    with open("in.jsonl") as file:
        result = support.run_process(
            "-", *JOB, "--predictions", file.name, "--overwrite", stdin=file
        )
    assert result.status == 2 and Path("in.jsonl").read_bytes() == before


def test_an_earlier_runs_output_needs_overwrite():
    write_csv("in.csv", stream(20))
    Path("p.jsonl").write_text("precious\n")
    result = run("in.csv", *JOB, "--predictions", "p.jsonl", "--checkpoint", "state")
    assert result.status == 2 and "--overwrite" in result.log
    assert Path("p.jsonl").read_text() == "precious\n"
    assert run("in.csv", *JOB, "--predictions", "p.jsonl", "--overwrite").status == 0
    assert len(read_jsonl("p.jsonl")) == 20


def test_standard_output_holds_only_predictions():
    result = support.command("run", write_csv("in.csv", stream(20)), *JOB, "--predictions", "-")
    assert [json.loads(line)["record"] for line in result.out.splitlines()] == list(range(1, 21))
    assert "accuracy" in result.log


@pytest.mark.slow
def test_a_closed_pipe_ends_the_run_quietly():
    words = support.command_line(write_csv("in.csv", stream(20_000)), *JOB, "--predictions", "-")
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert json.loads(process.stdout.readline())["id"] == "r0"
        process.stdout.close()
        log = process.stderr.read().decode()
    assert process.returncode == 0
    assert all(" INFO " in line for line in log.splitlines())


@pytest.mark.slow
def test_a_terminal_shows_live_accuracy():
    ours, theirs = pty.openpty()
    words = support.command_line(write_csv("in.csv", stream(300)), *JOB)
    subprocess.run(words, stdout=subprocess.DEVNULL, stderr=theirs, check=True)
    shown = os.read(ours, 65_536).decode()
    os.close(ours)
    os.close(theirs)
    assert "300 records" in shown and "accuracy" in shown


def test_explain_gives_conditions_that_the_record_meets():
    records = stream(600)
    assert run(write_csv("in.csv", records), *JOB, "--predictions", "p", "--explain").status == 0
    meets = {"<=": float.__le__, ">": float.__gt__, "==": str.__eq__, "!=": str.__ne__}
    for record, line in zip(records[-50:], read_jsonl("p")[-50:], strict=True):
        *tests, leaf = line["path"]
        assert tests and sum(leaf["counts"].values()) > 0
        assert all(meets[test["op"]](record[test["feature"]], test["value"]) for test in tests)


@pytest.mark.parametrize(
    ("name", "kind", "parameters"),
    [
        ("id5r", "ID5RClassifier", {"max_depth": 3}),
        ("forest", "ITIForestClassifier", {"n_models": 3, "seed": 1}),
        ("regressor", "ITIRegressor", {"window": 200}),
    ],
)
def test_every_model_runs_and_resumes(name, kind, parameters):
    records = stream(400)
    if name == "regressor":
        records = [{**record, "label": 10 * record["x"] + record["y"]} for record in records]
    settings = [word for item in parameters.items() for word in ("--set", "{}={}".format(*item))]
    flags = ("--model", name, *settings, "--predictions", "p", "--snapshots", "s")
    for count in (250, 400):
        source = write_jsonl("in.jsonl", records[:count])
        summary = run(source, *JOB, *flags, "--checkpoint", "state").summary

    model, expected = getattr(streamtree, kind)(**parameters), []
    for record in records:
        expected.append(model.predict_one(support.features(record)))
        model.learn_one(support.features(record), record["label"])
    assert [line["prediction"] for line in read_jsonl("p")][1:] == expected[1:]
    if name == "regressor":
        scored = [line for line in read_jsonl("p") if line["prediction"] is not None]
        errors = [abs(line["prediction"] - line["label"]) for line in scored]
        assert (
            summary["mae"] == newest("s")["run"]["mae"] == pytest.approx(sum(errors) / len(errors))
        )


@pytest.mark.slow
def test_drift_shows_in_the_log_the_summary_and_snapshots():
    records = stream(6000)
    for number, record in enumerate(records):
        record["label"] = "yes" if (record["x"] > 0.5) == (number < 3000) else "no"
    flags = ("--set", "drift_detector=adwin", "--snapshots", "s", "--checkpoint", "state")
    result = run(write_csv("in.csv", records), *JOB, *flags)
    drifts = newest("s")["run"]["drifts"]
    assert 3000 < drifts[0]["record"] < 3500 and drifts[0]["dropped"] > 2000
    assert f"drift at record {drifts[0]['record']}" in result.log
    assert result.summary["drifts"] == len(drifts) == run("in.csv", *JOB, *flags).summary["drifts"]


@pytest.mark.slow
def test_the_demo_runs_twice_and_spares_other_folders():
    for _ in range(2):
        result = support.command("demo")
        assert result.status == 0 and "accuracy" in result.out
    predictions = read_jsonl("streamtree-demo/predictions.jsonl")
    assert len(predictions) == 2310
    assert sum(line["prediction"] == line["label"] for line in predictions) > 0.85 * 2310
    assert newest("streamtree-demo/snapshots")["nodes"][0]["feature"] in result.out
    assert "<html" in Path("streamtree-demo/report.html").read_text()
    assert support.command("demo", ".").status == 2


def test_help_loads_no_heavy_library():
    script = (
        "import contextlib, sys; from streamtree.cli.main import main\n"
        "for words in (['--help'], ['run', '--help']):\n"
        "    with contextlib.suppress(SystemExit): main(words)\n"
        "print(sorted({'numba', 'polars', 'numpy', 'river', 'kafka'} & set(sys.modules)))"
    )
    shown = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    assert "--snapshot-every" in shown and shown.endswith("[]\n")
