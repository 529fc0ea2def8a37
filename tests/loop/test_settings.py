"""Flags, TOML files and Kafka client settings."""

import argparse
import dataclasses
import re
from pathlib import Path

import pytest

from streamtree.base.locations import parse_address
from streamtree.cli.main import COMMANDS, main
from streamtree.errors import SettingsError
from streamtree.formats import ReadOptions
from streamtree.kafka.options import client_options
from streamtree.loop.identity import job_name
from streamtree.loop.settings import Every, Settings, add_flags, load_settings
from streamtree.loop.step import Step
from tests.loop.support import ROOT, run, stream, write_csv


def settings(*words, cluster=False):
    parser = argparse.ArgumentParser()
    add_flags(parser, cluster=cluster)
    return load_settings(parser.parse_args(list(map(str, words))))


@pytest.mark.parametrize("command", COMMANDS)
def test_the_manual_lists_every_flag(command, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    flags = set(re.findall(r"^  (--[a-z-]+)", capsys.readouterr().out, re.MULTILINE))
    listed = re.findall(r"`(--[a-z-]+)", (ROOT / "docs/settings.md").read_text())
    assert flags and not flags.difference(listed)


def test_flags_win_over_the_file():
    Path("job.toml").write_text(
        'source = "a.csv"\ntarget = "y"\nignore = ["a,b"]\noverwrite = true\ndelimiter = ";"\n'
        'snapshots = "s"\nsnapshot-every = "2m"\n[set]\nmax_depth = 3\nwindow = "none"\n'
    )
    found = settings(
        *("--config", "job.toml", "--target", "z", "--no-overwrite", "--nominal", "c, d"),
        *("--set", "max_depth=5", "--set", "smoothing=False", "--set", "criterion=gini"),
    )
    assert found == Settings(
        source=("a.csv",),
        target="z",
        ignore=("a,b",),
        nominal=("c", "d"),
        snapshots="s",
        snapshot_every=Every(seconds=120),
        set={"max_depth": 5, "window": None, "smoothing": False, "criterion": "gini"},
        read=ReadOptions(delimiter=";"),
    )


@pytest.mark.parametrize(
    ("words", "named"),
    [
        (["--model", "oak"], ["oak", "id5r"]),
        (["--set", "depth=3"], ["depth", "max_depth"]),
        (["--set", "criterion=luck"], ["luck", "gini"]),
        (["--set", "max_depth"], ["--set", "NAME=VALUE"]),
        (["--snapshots", "s", "--snapshot-every", "0"], ["--snapshot-every", "30s"]),
        (["--snapshot-every", "5"], ["needs --snapshots"]),
        (["--labels", "in.csv"], ["--id"]),
        (["--kafka-client", "java"], ["java", "confluent-kafka"]),
        (["--metrics-port", "70000"], ["65535"]),
        (["--name", "a b"], ["--name"]),
        (["--predictions", "kafka://host"], ["kafka://host:port/topic"]),
        (["--predictions", "kafka://a/p", "--rejects", "kafka://b/r"], ["clusters"]),
        (["--predictions", "kafka://a/t", "--rejects", "kafka://a:9092/t"], ["named twice"]),
        (["--config", "none.toml"], ["none.toml"]),
        (["--config", "in.csv"], ["not valid TOML"]),
        (["--config", "typo.toml"], ["tagret", "target"]),
        (["--colour"], ["--colour"]),
    ],
)
def test_a_bad_setting_gets_one_line(words, named):
    Path("typo.toml").write_text('tagret = "label"')
    result = run(write_csv("in.csv", stream(3)), "--target", "label", *words)
    (line,) = result.log.splitlines()
    assert result.status == 2 and all(word in line for word in named)


@pytest.mark.parametrize("path", sorted(ROOT.glob("configs/*.toml")), ids=lambda path: path.name)
def test_each_example_builds_its_model(path):
    found = settings("--config", path, cluster=path.name.startswith("cluster"))
    assert Step.from_settings(found).model._get_params().keys() >= found.set.keys()


def test_run_refuses_the_settings_of_a_cluster():
    with pytest.raises(ValueError, match="per is a setting of `cluster` only"):
        settings("--config", ROOT / "configs/cluster.toml")


def test_every_flag_is_documented():
    page = (ROOT / "docs/settings.md").read_text()
    names = [field.name for field in dataclasses.fields(Settings) if field.metadata][1:]
    assert [name for name in names if f"--{name.replace('_', '-')}" not in page] == []


def test_the_default_name_ignores_hosts_and_folders():
    def name(source="kafka://a:1/in", target="y", predictions="/one/p.jsonl"):
        return job_name(Settings(source=(source,), target=target, predictions=predictions))

    assert name() == name(source="kafka://b:2/in", predictions="two/p.jsonl")
    assert (
        len({name(), name(source="kafka://a:1/on"), name(target="z"), name(predictions="q")}) == 4
    )


def test_addresses():
    assert parse_address("kafka://b,[::1]:1/t.x") == ("[::1]:1,b:9092", "t.x")
    with pytest.raises(SettingsError) as refusal:
        parse_address("kafka://me:hunter2@host/topic")
    assert "hunter2" not in str(refusal.value)


def test_secrets_come_only_from_the_environment(monkeypatch):
    monkeypatch.setenv("STREAMTREE_KAFKA_SASL_PASSWORD", "one")
    monkeypatch.setenv("KEY", "two")
    given = {"sasl_plain_username": "me", "ssl": {"key": {"password": "${KEY}"}}}
    expected = {"sasl.password": "one", "sasl.username": "me", "ssl.key.password": "two"}
    assert client_options(given) == expected
    for wrong in ({"sasl.password": "hunter2"}, {"sasl.password": "${UNSET}"}, {"acks": "1"}):
        with pytest.raises(SettingsError) as refusal:
            client_options(wrong)
        assert "hunter2" not in str(refusal.value)
