"""What the server says about a request's records."""

import asyncio
import json
import logging
from http import HTTPStatus
from typing import Any

from streamtree.base import jsonio
from streamtree.base.labels import label_text
from streamtree.base.limits import MAX_NESTING
from streamtree.base.threshold import Threshold
from streamtree.errors import RecordError, SettingsError
from streamtree.estimators.snapshot import Snapshot
from streamtree.fields.description import listed
from streamtree.loop.encode import path_text
from streamtree.views.meanings import reading_extras

MAX_BODY_BYTES = 8 * 2**20
MAX_RECORDS = 100_000
# With many classes or long paths, answers are far larger than their records.
MAX_ANSWER_BYTES = 64 * 2**20
# A long list gives way to other requests after this many records: a millisecond or less.
_RECORDS_AT_ONCE = 32

log = logging.getLogger(__name__)


class Refusal(Exception):
    def __init__(self, status: HTTPStatus, reason: str) -> None:
        super().__init__(reason)
        self.status = status


def parse(body: bytes) -> dict[str, Any] | list[Any]:
    too_deep = f"the body is nested deeper than the limit of {MAX_NESTING} levels"
    try:
        content = _loads(body)
    except RecursionError:
        raise Refusal(HTTPStatus.BAD_REQUEST, too_deep) from None
    except ValueError as error:
        cause = str(error).partition("; use sys.")[0]  # Python's advice on very long numbers
        raise Refusal(HTTPStatus.BAD_REQUEST, f"the body is not JSON: {cause}") from None
    if not isinstance(content, dict | list):
        raise Refusal(HTTPStatus.BAD_REQUEST, "the body must be a JSON object, or a list of them")
    records = content if isinstance(content, list) else [content]
    if len(records) > MAX_RECORDS:
        reason = f"the list is past the limit of {MAX_RECORDS:,} records"
        raise Refusal(HTTPStatus.CONTENT_TOO_LARGE, reason)
    if body.count(b"{") + body.count(b"[") > MAX_NESTING + len(records) - 1 and _too_deep(records):
        raise Refusal(HTTPStatus.BAD_REQUEST, too_deep)
    return content


def _loads(body: bytes) -> Any:
    try:
        return jsonio.loads(body)
    except ValueError:
        # As a job does, take a byte order mark and the NaN that Python writes.
        content = json.loads(body)
        json.dumps(content, ensure_ascii=False).encode()  # refuses half of a surrogate pair
        return content


def _too_deep(level: list[Any]) -> bool:
    for _ in range(MAX_NESTING):
        members = (each.values() if type(each) is dict else each for each in _nested(level))
        level = [member for each in members for member in each]
    return bool(_nested(level))


def _nested(values: list[Any]) -> list[Any]:
    return [value for value in values if type(value) in (dict, list)]


class Responder:
    """Answers with one snapshot, as its job would have. Making one does all the slow work."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self._is_regressor = snapshot.is_regressor
        with reading_extras():
            run = snapshot.extras.get("run", {})
            self.records = float(run.get("records", "nan"))
            self._threshold = Threshold.of_run(run)  # an average of snapshots does not apply it
            # A model from Python may have numbered its features, and JSON's keys are all text.
            names = [each["name"] for each in snapshot._document().get("features", ())]
            self._numbered = {str(name): name for name in names if type(name) is int}
            fields = [each["field"] for each in snapshot.extras.get("fields", {}).get("fields", ())]
            self._expected = fields or list(map(str, names))
            # With the objects that hold nested fields. It is emptied by the one warning.
            self._known = {*names, *self._expected, *(name.split(".")[0] for name in fields)}
            self._answer({}, False)

    async def answer(self, content: dict[str, Any] | list[Any], explain: bool) -> bytes:
        """Return the JSON of a prediction, or of a list of them."""
        if isinstance(content, dict):
            return self._answer(content, explain)
        answers, size = [], 0
        for number, record in enumerate(content, 1):
            answers.append(self._answer(record, explain, f"record {number}: "))
            size += len(answers[-1])
            if size > MAX_ANSWER_BYTES:
                reason = f"the answers are past the limit of {MAX_ANSWER_BYTES:,} bytes"
                raise Refusal(HTTPStatus.CONTENT_TOO_LARGE, f"{reason}; send fewer records")
            if not number % _RECORDS_AT_ONCE:
                await asyncio.sleep(0)
        return b"[" + b",".join(answers) + b"]"

    def _answer(self, record: Any, explain: bool, place: str = "") -> bytes:
        if not isinstance(record, dict):
            raise Refusal(HTTPStatus.BAD_REQUEST, f"{place}a record must be a JSON object")
        if self._numbered:
            record = {self._numbered.get(name, name): value for name, value in record.items()}
        try:
            answer = self.snapshot.process_one(record, None, explain=explain)
        except (RecordError, SettingsError) as error:
            raise Refusal(HTTPStatus.BAD_REQUEST, f"{place}{error}") from None
        if record and self._known and self._known.isdisjoint(record):
            self._warn_if_strange(record)
        answer = self._threshold.apply_one(answer) if self._threshold else answer
        members = {"prediction": answer.prediction}
        if not self._is_regressor:
            shares = answer.probabilities
            members["probabilities"] = {label_text(label): shares[label] for label in shares}
        text = jsonio.dumps(members)
        return b'%b,"path":%b}' % (text[:-1], path_text(answer.path).encode()) if explain else text

    def _warn_if_strange(self, record: dict[Any, Any]) -> None:
        """Absent fields count as missing, so a wrongly wrapped record is answered all the same."""
        if self._known.isdisjoint(self.snapshot.features_of(record)):
            self._known = set()
            log.warning("a record has none of the model's fields (%s)", listed(self._expected))
