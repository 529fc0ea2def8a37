"""No command takes a flag that the tests of this folder do not pass to it."""

import argparse
import importlib
from pathlib import Path

import pytest

import streamtree
from streamtree.cli.main import COMMANDS
from tests.loop import support


def flags_with_a_test(command):
    for path in Path(__file__).parent.glob("test_*.py"):
        for test in vars(importlib.import_module(f"tests.flags.{path.stem}")).values():
            for mark in getattr(test, "__dict__", {}).get("pytestmark", ()):
                if mark.name == "flags" and command in mark.args[0].split():
                    yield from mark.args[1:]


@pytest.mark.parametrize("name", COMMANDS)
def test_each_flag_has_a_test_of_its_effect(name, monkeypatch):
    parsers = []

    def note_the_parser(parser, words):
        parsers.append(parser)
        parser.error("seen")

    monkeypatch.setattr(argparse.ArgumentParser, "parse_args", note_the_parser)
    support.command(name)
    (commands,) = (action for action in parsers[0]._actions if action.dest == "command")
    taken = set(commands.choices[name]._option_string_actions) - {"-h", "--help"}
    assert taken and sorted(taken - set(flags_with_a_test(name))) == []


@pytest.mark.parametrize("words", [["--version"], *([name, "--help"] for name in COMMANDS)])
def test_help_and_version_are_printed(words, capsys):
    with pytest.raises(SystemExit, match="0"):
        streamtree.cli.main.main(words)
    expected = f"usage: streamtree {words[0]}" if words[1:] else streamtree.__version__
    assert expected in capsys.readouterr().out
