import pytest

from tests.cluster.workers import Cluster
from tests.kafka.broker import broker  # noqa: F401


@pytest.fixture
def cluster(broker, tmp_path):  # noqa: F811
    """A job on a topic of four partitions."""
    cluster = Cluster(broker, tmp_path)
    yield cluster
    cluster.close()
