import pytest

from tests.flags.commands import Command
from tests.kafka.broker import broker  # noqa: F401


def pytest_generate_tests(metafunc):
    """Run a test once for each command that its `flags` marks name."""
    if "command" in metafunc.fixturenames:
        marks = metafunc.definition.iter_markers("flags")
        names = dict.fromkeys(name for mark in marks for name in mark.args[0].split())
        needs = {"cluster": [pytest.mark.broker], "serve": [pytest.mark.slow]}
        cases = [pytest.param(name, marks=needs.get(name, [])) for name in names]
        metafunc.parametrize("command", cases, indirect=True)


@pytest.fixture
def command(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command = Command(request.param, request)
    yield command
    command.close()
    for mark in request.node.iter_markers("flags"):
        if command.name in mark.args[0].split():
            assert set(mark.args[1:]) <= command.passed, "the test never passed these flags"
