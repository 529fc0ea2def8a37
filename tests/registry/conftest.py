import pytest

from tests.kafka.broker import broker  # noqa: F401
from tests.registry.producing import Producer
from tests.registry.servers import Front, apicurio


@pytest.fixture(scope="session")
def registry(tmp_path_factory):
    with apicurio(tmp_path_factory.mktemp("registry")) as url:
        yield url


@pytest.fixture
def front(registry):
    with Front(registry) as front:
        yield front


@pytest.fixture
def producer(registry, tmp_path):
    return Producer(registry, tmp_path)
