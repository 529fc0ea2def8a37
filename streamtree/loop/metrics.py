"""A job's figures, served to Prometheus."""

import time
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, ProcessCollector, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from streamtree.errors import StreamtreeError
from streamtree.loop.scores import RECENT
from streamtree.loop.step import Step

_COUNTERS = {
    "records": "Records read, good or bad",
    "labels": "Rows read from the source of labels",
    "predicted": "Records predicted",
    "learned": "Records learned",
    "rejected": "Records and labels rejected",
    "drifts": "Cuts made by the drift detector",
    "joined": "Records joined with a label that came apart from them",
    "dropped_records": "Records that stopped waiting for a label",
    "dropped_labels": "Labels that stopped waiting for a record",
    "repeated_labels": "Labels for an id that already had one",
    "restructurings": "Transpositions and regrowths of the tree",
}
_GAUGES = {
    "lag": "Offsets of the input topics that are still to be read",
    "records_per_second": "Records read per second, lately",
    "rolling_accuracy": f"Accuracy over the last {RECENT} scored predictions",
    "rolling_mae": f"Mean absolute error over the last {RECENT} scored predictions",
    "waiting_records": "Records that wait for a label",
    "waiting_labels": "Labels that wait for a record",
    "records_held": "Records in the model's window",
    "checkpoint_age_seconds": "Time since this process started or last wrote a checkpoint",
}


class Metrics(Collector):
    """Serves the figures that the loop last handed over, so no other thread touches the model."""

    def __init__(self, host: str, port: int, *, checkpoints: bool) -> None:
        self.checkpoint_time = time.monotonic() if checkpoints else None
        self._values: dict[str, float | None] = {}
        registry = CollectorRegistry()
        registry.register(self)
        ProcessCollector(registry=registry)
        try:
            self._server, _ = start_http_server(port, host, registry)
        except OSError as error:
            raise StreamtreeError(f"cannot serve metrics on {host}:{port}: {error}") from error

    def update(self, step: Step, rate: float, lag: int | None) -> None:
        self._values = {**step.gauges(), "lag": lag, "records_per_second": rate}

    def collect(self) -> Iterator[Metric]:
        values = dict(self._values)
        if self.checkpoint_time is not None:
            values["checkpoint_age_seconds"] = time.monotonic() - self.checkpoint_time
        for family, texts in ((CounterMetricFamily, _COUNTERS), (GaugeMetricFamily, _GAUGES)):
            for name, text in texts.items():
                if (value := values.get(name)) is not None:
                    yield family(f"streamtree_{name}", text, value=value)

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()
