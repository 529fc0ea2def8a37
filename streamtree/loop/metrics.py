"""A job's figures for Prometheus, and its health checks."""

import time
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from prometheus_client import CollectorRegistry, ProcessCollector, make_wsgi_app, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from streamtree.base import jsonio
from streamtree.errors import StreamtreeError
from streamtree.loop.health import Health
from streamtree.loop.scores import RECENT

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
    "timed_out": "Records whose wait ended with no label",
    "corrected": "Labels that replaced a different one",
    "repeated_ids": "Records that came while another of their id waited",
    "restructurings": "Transpositions and regrowths of the tree",
}
_GAUGES = {
    "lag": "Offsets of the input topics that are still to be read",
    "records_per_second": "Records read per second, lately",
    "rolling_accuracy": f"Accuracy over the last {RECENT} scored predictions",
    "rolling_mae": f"Mean absolute error over the last {RECENT} scored predictions",
    "accuracy": "Accuracy since the start of the stream",
    "mae": "Mean absolute error since the start of the stream",
    "log_loss": "Log loss since the start of the stream",
    "precision": "Precision for the positive class",
    "recall": "Recall of the positive class",
    "roc_auc": "Area under the ROC curve of the positive class",
    "average_precision": "Average precision for the positive class",
    "waiting_bytes": "Memory of the records and labels that wait",
    "waiting_records": "Records that wait for a label",
    "waiting_labels": "Labels that wait for a record",
    "records_held": "Records in the model's window",
    "models": "A worker's models in memory",
    "partitions": "A worker's partitions",
    "checkpoint_age_seconds": "Time since this process started or last wrote a checkpoint",
}


class Metrics(Collector):
    """Serves the `values` that the loop last handed over, so no other thread touches the model."""

    def __init__(self, host: str, port: int, health: Health) -> None:
        self.values: Mapping[str, float | None] = {}
        self.checkpoint_time: float | None = None
        self._health = health
        self._checks = {"/healthz": health.why_dead, "/readyz": health.why_unready}
        registry = CollectorRegistry()
        registry.register(self)
        ProcessCollector(registry=registry)
        self._page = make_wsgi_app(registry)
        try:
            self._server, _ = start_http_server(port, host, registry)
        except OSError as error:
            raise StreamtreeError(f"cannot serve metrics on {host}:{port}: {error}") from error
        self._server.set_app(self._answer)

    def _answer(self, request: dict[str, Any], start: Any) -> Iterable[bytes]:
        path = request["PATH_INFO"]
        if path == "/metrics":
            return self._page(request, start)
        status, reason = "404 Not Found", "the paths are /metrics, /healthz and /readyz"
        if check := self._checks.get(path):
            reason = check() or ""
            status = "503 Service Unavailable" if reason else "200 OK"
        start(status, [("Content-Type", "application/json")])
        return [jsonio.dumps({"error": reason} if reason else {"status": "ok"})]

    def collect(self) -> Iterator[Metric]:
        values = dict(self.values)
        if self._health.waiting_for == "Kafka":  # a loop that is held up hands nothing over
            values["lag"] = None
        if self.checkpoint_time is not None:
            values["checkpoint_age_seconds"] = time.monotonic() - self.checkpoint_time
        for family, texts in ((CounterMetricFamily, _COUNTERS), (GaugeMetricFamily, _GAUGES)):
            for name, text in texts.items():
                if (value := values.get(name)) is not None:
                    yield family(f"streamtree_{name}", text, value=value)

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()
