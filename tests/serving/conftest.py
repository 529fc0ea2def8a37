import pytest

from tests.kafka.broker import broker  # noqa: F401
from tests.serving.server import Server
from tests.views.conftest import command  # noqa: F401


@pytest.fixture
def serve(tmp_path):
    """Start `streamtree serve` with these arguments, on a free port."""
    started = []

    def serve(line):
        started.append(Server(line, tmp_path))
        return started[-1].listening()

    yield serve
    for server in started:
        server.kill()
