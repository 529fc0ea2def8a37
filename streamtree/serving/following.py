"""The models that a server answers with, kept up to date by a thread of their own."""

import asyncio
import logging
import threading
import time
from http import HTTPStatus
from typing import Self

from streamtree.errors import SettingsError, StreamtreeError
from streamtree.kafka.model_names import is_partition_model, model_name
from streamtree.serving.answers import Refusal, Responder
from streamtree.serving.published import Published, check_same_task, described

_POLL_SECONDS = 0.2
# A poll may wait for Kafka without end, and must not keep the process from ending.
_CLOSING_SECONDS = 2

log = logging.getLogger(__name__)


class Following:
    """A new snapshot is read and tried before it takes the old one's place, so no request waits.

    `key` is the model of a topic that `published` was opened for, if any.
    """

    def __init__(self, published: Published, key: str | None, *, is_topic: bool) -> None:
        self.sole: Responder | None = None  # answers the requests that name no key
        self.switches = self.failures = 0
        self.polled_at = time.monotonic()
        self._published, self._key, self._is_topic = published, key, is_topic
        self._by_key = False  # a cluster writes a model for each key here
        self._news = 0  # polls that brought something
        self._keyed: dict[str, tuple[int, Responder]] = {}  # each as of that number of polls
        self._last_complaint = ""
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._follow, name="snapshots", daemon=True)

    def __enter__(self) -> Self:
        try:
            self._poll()
        except BaseException:
            self._published.close()
            raise
        if not self.has_model:
            log.info("waiting for the first snapshot in %s", self._published.name)
        self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._closing.set()
        self._thread.join(_CLOSING_SECONDS)

    @property
    def has_model(self) -> bool:
        return self.sole is not None or self._by_key

    def _follow(self) -> None:
        while not self._closing.wait(_POLL_SECONDS):
            try:
                self._poll()
            except Exception as error:  # whatever is wrong there, the old model still answers
                self._complain(error)
        self._published.close()

    def _poll(self) -> None:
        try:
            has_news = self._published.refresh()
        except StreamtreeError:
            self._news += 1  # the other models of that poll have been taken in
            if self._notice_keys():
                return
            raise
        self.polled_at = time.monotonic()
        self._news += has_news
        if not has_news or self._notice_keys() or self._by_key:
            return
        try:
            newest = self._published.get()
        except SettingsError:  # the topic holds the models of several jobs
            self._by_key = True
            return
        if newest is not None and (self.sole is None or newest is not self.sole.snapshot):
            self.sole, self._last_complaint = Responder(newest), ""
            self.switches += 1
            log.info("serving %s", described(newest))

    def _notice_keys(self) -> bool:
        """Tell whether this turns out to be a cluster's topic, with a model for each key."""
        if self._by_key or self._key is not None or not (one := self._published.of_some_key()):
            return False
        Responder(one)  # loads the engine
        self._published.stop_averaging()
        self._by_key, self.sole = True, None
        log.info("serving each key's model in %s", self._published.name)
        return True

    def _complain(self, error: Exception) -> None:
        self.failures += 1
        if str(error) != self._last_complaint:
            kept = f"; still serving {described(self.sole.snapshot)}" if self.sole else ""
            log.warning("%s%s", error, kept)
        self._last_complaint = str(error)

    async def responder(self, key: bytes | None) -> Responder:
        """Return the model of a Kafka key, or else the only one."""
        if key is None and self.sole is not None:
            return self.sole
        if not self.has_model:
            raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, "there is no snapshot yet")
        if not key:
            raise Refusal(HTTPStatus.BAD_REQUEST, "choose one of the topic's models with ?key=")
        if not self._is_topic:
            reason = "?key= picks a model from a Kafka topic; files hold only one"
            raise Refusal(HTTPStatus.BAD_REQUEST, reason)
        name = key.decode(errors="replace")
        name = name if is_partition_model(name) else model_name(0, key)
        news, responder = self._keyed.get(name, (None, None))
        if responder is None or news != self._news:
            responder = await asyncio.to_thread(self._newest_of, name, responder)
        return responder

    def _newest_of(self, name: str, known: Responder | None) -> Responder:
        news = self._news
        try:
            newest = self._published.get(name)
            if newest is not None and (known is None or newest is not known.snapshot):
                if known is not None:
                    check_same_task(known.snapshot, newest, self._published.name)
                known = Responder(newest)
        except StreamtreeError as error:
            self._complain(error)
            if known is None:
                reason = "this key's snapshot cannot be read"
                raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, reason) from None
        if known is None:
            raise Refusal(HTTPStatus.NOT_FOUND, "there is no model for this key")
        self._keyed[name] = news, known
        return known
