"""Health checks and logs, as an operator sees them."""

import contextlib
import json
import subprocess
import sys
from pathlib import Path

import pytest

from streamtree.base.stop import Stop
from streamtree.loop import health, starting
from streamtree.loop.metrics import Metrics
from streamtree.loop.progress import Progress
from streamtree.loop.settings import Settings
from tests.kafka.broker import free_port, wait_until
from tests.loop import support
from tests.loop.support import ask, run, stream, write_jsonl

JOB = ("in.jsonl", "--target", "label", "--id", "id")


@pytest.mark.slow
def test_a_job_is_alive_at_once_and_ready_when_it_has_a_model():
    write_jsonl("in.jsonl", stream(300))
    Path("trees").mkdir()
    port = free_port()
    words = ["predict", "trees", "in.jsonl", "--follow", "--predictions", "p"]
    words = [sys.executable, "-m", "streamtree", *words, "--metrics-port", str(port)]
    with subprocess.Popen(words, stdout=subprocess.DEVNULL) as process:
        try:
            unready = (503, "waiting for the first snapshot")
            wait_until(lambda: ask(port, "/readyz") == unready, "the port")
            assert (ask(port, "/healthz")[0], ask(port, "/other")[0]) == (200, 404)
            assert run(*JOB, "--snapshots", "trees").status == 0
            wait_until(lambda: "predicted_total 300" in ask(port, "/metrics")[1], "predictions")
            assert ask(port, "/readyz")[0] == 200
        finally:
            process.terminate()
    assert process.returncode == 0


def test_a_job_is_alive_while_its_model_is_built(monkeypatch):
    port, answers, build = free_port(), [], starting.new_model

    def ask_and_build(settings):
        answers.extend(ask(port, path)[0] for path in ("/healthz", "/readyz"))
        return build(settings)

    monkeypatch.setattr(starting, "new_model", ask_and_build)
    write_jsonl("in.jsonl", stream(3))
    assert run(*JOB, "--metrics-port", port).status == 0
    assert answers == [200, 503]


def test_a_loop_that_hangs_is_unready_and_then_dead_unless_it_waits(monkeypatch):
    port, stop = free_port(), Stop()
    with contextlib.closing(Progress(Settings(("x",), metrics_port=port), stop)) as progress:
        assert ask(port, "/readyz") == (503, "starting")
        progress.health.hindrance = None
        assert ask(port, "/readyz")[0] == 200
        monkeypatch.setattr(health, "STALLED_SECONDS", -1)
        assert (ask(port, "/readyz")[0], ask(port, "/healthz")[0]) == (503, 200)
        monkeypatch.setattr(health, "DEAD_SECONDS", -1)
        assert ask(port, "/healthz")[0] == 503
        stop.waiting_for = "Kafka"
        assert ask(port, "/healthz")[0] == 200
        assert ask(port, "/readyz") == (503, "waiting for Kafka")


def test_a_job_that_is_held_up_by_kafka_reports_no_lag():
    stop = Stop()
    with contextlib.closing(Metrics("127.0.0.1", 0, health.Health(stop))) as metrics:
        metrics.values = {"lag": 0, "records": 5}
        assert len(list(metrics.collect())) == 2
        stop.waiting_for = "Kafka"
        assert [each.name for each in metrics.collect()] == ["streamtree_records"]


@pytest.mark.parametrize("way", [("--log-format", "json"), ("--config", "job.toml")])
def test_every_log_line_is_a_json_object(way):
    Path("job.toml").write_text('log-format = "json"')
    write_jsonl("in.jsonl", [*({**r, 'a "b"\nc': 1} for r in stream(30)), []])
    for more, last in (((), "WARNING"), (("--set", "depth=1"), "ERROR")):
        lines = [json.loads(line) for line in support.run(*JOB, *way, *more).log.splitlines()]
        assert all(line.keys() == {"time", "level", "logger", "message"} for line in lines)
        assert last in [line["level"] for line in lines]


NOISY_MODEL = """
import logging, warnings
from river import naive_bayes

def build():
    warnings.warn("an old habit")
    logging.getLogger("mine").warning("two\\nlines")
    return naive_bayes.GaussianNB()
"""


@pytest.mark.slow
def test_warnings_other_logs_and_the_summary_are_json_too():
    Path("noisy.py").write_text(NOISY_MODEL)
    write_jsonl("in.jsonl", stream(30))
    words = [sys.executable, "-m", "streamtree", "run", *JOB, "--ignore", "colour"]
    words += ["--model", "noisy:build", "--predictions", "-", "--log-format", "json"]
    done = subprocess.run(words, capture_output=True, check=True)
    lines = list(map(json.loads, done.stderr.splitlines()))
    assert {"py.warnings", "mine"} < {line["logger"] for line in lines}
    assert lines[-1]["summary"]["learned"] == len(done.stdout.splitlines()) == 30


def test_a_crash_is_one_json_line_with_its_traceback(monkeypatch):
    monkeypatch.setattr("streamtree.loop.job.Job.run", lambda job: 1 / 0)
    write_jsonl("in.jsonl", stream(3))
    result = run(*JOB, "--log-format", "json")
    last = json.loads(result.log.splitlines()[-1])
    assert result.status == 1 and last["message"].startswith("ZeroDivisionError")
    assert "in run_step" in last["traceback"]
