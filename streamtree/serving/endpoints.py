"""The server's paths, as an ASGI application. A framework would cost more than a prediction."""

import logging
import math
import time
import urllib.parse
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from http import HTTPStatus
from typing import Any

import prometheus_client
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from streamtree.base import jsonio
from streamtree.serving.answers import MAX_BODY_BYTES, Refusal, parse
from streamtree.serving.following import Following

type Message = dict[str, Any]
type Receive = Callable[[], Awaitable[Message]]

_METHODS = {"/predict": ("POST",)} | dict.fromkeys(
    ("/healthz", "/readyz", "/metrics"), ("GET", "HEAD")
)
_SWITCH = {"true": True, "1": True, "false": False, "0": False}
_SECONDS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5)
_JSON = b"application/json"

log = logging.getLogger(__name__)


class Endpoints(Collector):
    def __init__(self, models: Following, is_stopping: Callable[[], bool]) -> None:
        self._models, self._is_stopping = models, is_stopping
        self._statuses: Counter[int] = Counter({HTTPStatus.OK: 0})
        self._predicted = 0
        self._registry = prometheus_client.CollectorRegistry()
        self._registry.register(self)
        prometheus_client.ProcessCollector(registry=self._registry)
        self._seconds = prometheus_client.Histogram(
            "streamtree_request_seconds",
            "Time from a request's headers to its prediction",
            buckets=_SECONDS,
            registry=self._registry,
        )

    async def __call__(
        self, scope: Message, receive: Receive, send: Callable[[Message], Awaitable[None]]
    ) -> None:
        path, status, kind = scope["path"], HTTPStatus.OK, _JSON
        headers = []
        try:
            if path not in _METHODS:
                raise Refusal(HTTPStatus.NOT_FOUND, f"the paths are {', '.join(_METHODS)}")
            if scope["method"] not in _METHODS[path]:
                headers.append((b"allow", ", ".join(_METHODS[path]).encode()))
                raise Refusal(HTTPStatus.METHOD_NOT_ALLOWED, f"{path} takes {_METHODS[path][0]}")
            if path == "/predict":
                body = await self._predict(scope, receive)
            elif path == "/metrics":
                body = prometheus_client.generate_latest(self._registry)
                kind = prometheus_client.CONTENT_TYPE_PLAIN_0_0_4.encode()
            else:
                body = self._check(path)
        except Refusal as refusal:
            status, body = refusal.status, jsonio.dumps({"error": str(refusal)})
        except Exception as error:
            log.error("a request failed: %r", error)
            status, body = HTTPStatus.INTERNAL_SERVER_ERROR, b'{"error":"see the server\'s log"}'
        if path == "/predict":
            self._statuses[status] += 1
        headers += (b"content-type", kind), (b"content-length", b"%d" % (len(body) + 1))
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": body + b"\n"})

    def _check(self, path: str) -> bytes:
        if path == "/readyz" and self._is_stopping():
            raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, "the server is stopping")
        if path == "/readyz" and not self._models.has_model:
            raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, "there is no snapshot yet")
        return b'{"status":"ok"}'

    async def _predict(self, scope: Message, receive: Receive) -> bytes:
        start = time.perf_counter()
        key, explain = _options(scope["query_string"]) if scope["query_string"] else (None, False)
        content = parse(await _body(scope, receive))
        responder = await self._models.responder(key)
        answer = await responder.answer(content, explain)
        self._predicted += len(content) if isinstance(content, list) else 1
        self._seconds.observe(time.perf_counter() - start)
        return answer

    def collect(self) -> Iterator[Metric]:
        models = self._models
        text = "Requests to /predict"
        requests = CounterMetricFamily("streamtree_requests", text, labels=["status"])
        for status, count in sorted(self._statuses.items()):
            requests.add_metric([str(status)], count)
        yield requests
        yield CounterMetricFamily("streamtree_predicted", "Records predicted", self._predicted)
        yield CounterMetricFamily("streamtree_snapshots", "Snapshots taken up", models.switches)
        text = "Failures to read a new snapshot"
        yield CounterMetricFamily("streamtree_snapshot_failures", text, models.failures)
        text = "Time since the last look for a new snapshot that went well"
        age = time.monotonic() - models.polled_at
        yield GaugeMetricFamily("streamtree_poll_age_seconds", text, age)
        if models.sole is not None and not math.isnan(records := models.sole.records):
            text = "Records that the job had read when it wrote the served snapshot"
            yield GaugeMetricFamily("streamtree_snapshot_records", text, records)


def _options(query: bytes) -> tuple[bytes | None, bool]:
    """Return the key, which may be any bytes, and whether to explain."""
    pairs = urllib.parse.parse_qsl(query.decode("latin-1"), True, encoding="latin-1")
    options = dict(pairs)
    if len(options) < len(pairs) or options.keys() - {"key", "explain"}:
        raise Refusal(HTTPStatus.BAD_REQUEST, "the parameters are key and explain, each once")
    explain = _SWITCH.get(options.get("explain", "false").lower())
    if explain is None:
        raise Refusal(HTTPStatus.BAD_REQUEST, "explain takes true or false")
    return options["key"].encode("latin-1") if "key" in options else None, explain


async def _body(scope: Message, receive: Receive) -> bytes:
    declared = int(dict(scope["headers"]).get(b"content-length", 0))
    parts, size = [], 0
    while max(declared, size) <= MAX_BODY_BYTES:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise Refusal(HTTPStatus.BAD_REQUEST, "the body was cut short")
        parts.append(message["body"])
        size += len(parts[-1])
        if not message["more_body"] and size <= MAX_BODY_BYTES:
            return b"".join(parts)
    reason = f"the body is past the limit of {MAX_BODY_BYTES:,} bytes"
    raise Refusal(HTTPStatus.CONTENT_TOO_LARGE, reason)
