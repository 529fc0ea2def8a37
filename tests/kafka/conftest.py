import pytest

from tests.kafka.broker import broker  # noqa: F401
from tests.kafka.jobs import KafkaJob


@pytest.fixture(params=["kafka-python", "confluent-kafka"])
def library(request):
    return request.param


@pytest.fixture
def job(broker, library, tmp_path):  # noqa: F811
    """A job from a topic of three partitions to topics of predictions and snapshots."""
    job = KafkaJob(broker, library, tmp_path)
    yield job
    job.kill_all()
