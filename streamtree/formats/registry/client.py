"""Asking a registry for schemas, through the REST API that Confluent's and its rivals share."""

import base64
import http.client
import os
import re
import ssl
import urllib.error
import urllib.request
from typing import NamedTuple
from urllib.parse import quote, unquote
from uuid import UUID

import msgspec

from streamtree.base.escape import printable
from streamtree.base.limits import MAX_RECORD_BYTES
from streamtree.errors import RecordError, SettingsError, StreamtreeError, Unavailable

ENVIRONMENT_PREFIX = "STREAMTREE_REGISTRY_"
_LOGIN = ENVIRONMENT_PREFIX + "BASIC_AUTH_USER_INFO"
_URL = re.compile(r"(https?://)(?:(.*)@)?([\w.\[\]:-]+(?:/[!-~]*?)?)/*", re.ASCII)
_VARIABLE = re.compile(r"\$\{(\w+)\}")
_TIMEOUT_SECONDS = 5
_MAX_REFERENCES = 1_000
# The registry's own codes for a subject, a version and a schema that it does not have.
_NOT_FOUND = re.compile(rb'"error_code"\s*:\s*4040[123]\b')


class Reference(msgspec.Struct):
    name: str
    subject: str
    version: int


class _Answer(msgspec.Struct, rename="camel"):
    schema: str
    schema_type: str | None = None
    references: list[Reference] | None = None


class Schema(NamedTuple):
    type: str  # AVRO, PROTOBUF or JSON
    text: str
    imports: dict[str, str]  # by name, all that it refers to, each after those that it needs


class RegistryClient:
    """Raises `Unavailable` if asking again may help, and RecordError for what is not there."""

    def __init__(self, address: str) -> None:
        matches = [_URL.fullmatch(url.strip()) for url in address.split(",")]
        if not all(matches):
            raise SettingsError("--schema-registry takes URLs such as https://host:8081")
        found = list(filter(None, matches))
        self._urls = [match[1] + match[3] for match in found]
        self._authorization = _authorization(found[0][2])
        self._tls = _tls_context() if "https://" in address else None
        self._has_answered = False

    def schema(self, id: int | UUID) -> Schema:
        answer = self._get(f"schemas/{'guids' if isinstance(id, UUID) else 'ids'}/{id}")
        type = answer.schema_type or "AVRO"
        imports: dict[str, str] = {}
        # JSON is read without its schema.
        if type != "JSON":
            self._add_references(answer, imports, set())
        return Schema(type, answer.schema, imports)

    def _add_references(self, answer: _Answer, imports: dict[str, str], met: set[str]) -> None:
        for reference in answer.references or ():
            if reference.name not in met:
                met.add(reference.name)
                if len(met) > _MAX_REFERENCES:
                    raise RecordError(f"it has over the limit of {_MAX_REFERENCES:,} references")
                version = f"{quote(reference.subject, safe='')}/versions/{reference.version}"
                inner = self._get(f"subjects/{version}?deleted=true")
                self._add_references(inner, imports, met)
                imports[reference.name] = inner.schema

    def _get(self, path: str) -> _Answer:
        for _ in self._urls[1:]:
            try:
                return self._ask(self._urls[0], path)
            except Unavailable:
                self._urls.append(self._urls.pop(0))
        return self._ask(self._urls[0], path)

    def _ask(self, url: str, path: str) -> _Answer:
        status, body = self._fetch(url, path)
        if status in (401, 403):
            raise StreamtreeError(
                f"the schema registry at {url} refuses the login (HTTP {status}); "
                f"put user:password in the environment as {_LOGIN}"
            )
        if status >= 500 or status in (408, 429):
            raise Unavailable(f"{url} answers with HTTP {status}")
        # Few registries know of GUIDs at all.
        if status == 404 and (_NOT_FOUND.search(body) or path.startswith("schemas/guids")):
            missing = "it" if path.startswith("schemas") else "a schema that it refers to"
            raise RecordError(f"the registry does not have {missing}")
        try:
            answer = msgspec.json.decode(body, type=_Answer)
        except msgspec.DecodeError:
            # A proxy speaks for a registry that has gone.
            fault = Unavailable if self._has_answered else SettingsError
            raise fault(
                f"{url} does not answer as a schema registry does (HTTP {status}); "
                "Apicurio's address ends in /apis/ccompat/v7"
            ) from None
        self._has_answered = True
        return answer

    def _fetch(self, url: str, path: str) -> tuple[int, bytes]:
        request = urllib.request.Request(f"{url}/{path}", headers={"Accept": "application/json"})
        if self._authorization:
            request.add_unredirected_header("Authorization", self._authorization)
        try:
            try:
                reply = urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS, context=self._tls)
            except urllib.error.HTTPError as refusal:
                reply = refusal
            with reply:
                return reply.status, reply.read(MAX_RECORD_BYTES)
        except (OSError, http.client.HTTPException) as error:
            cause = getattr(error, "reason", None) or error
            if isinstance(cause, ssl.SSLCertVerificationError):
                raise StreamtreeError(
                    f"the certificate of {url} is not trusted ({cause.verify_message}); "
                    f"name its authority's file in {ENVIRONMENT_PREFIX}SSL_CA_LOCATION"
                ) from None
            raise Unavailable(f"{url}: {printable(str(cause))}") from None


def _setting(name: str) -> str | None:
    return os.environ.get(ENVIRONMENT_PREFIX + name, "").strip() or None


def _authorization(in_url: str | None) -> str | None:
    login = _setting("BASIC_AUTH_USER_INFO")
    if in_url is not None:
        user, _, password = in_url.partition(":")
        if not _VARIABLE.fullmatch(password or user):
            raise SettingsError(
                f"the registry's login is a secret; put it in the environment as {_LOGIN}"
            )
        login = _VARIABLE.sub(_look_up, unquote(in_url))
    if login:
        return "Basic " + base64.b64encode(os.fsencode(login)).decode()
    token = _setting("BEARER_AUTH_TOKEN")
    # http.client would quote a header that it cannot send.
    if token and not re.fullmatch("[!-~]+", token):
        raise SettingsError(f"{ENVIRONMENT_PREFIX}BEARER_AUTH_TOKEN is not one word of ASCII")
    return token and f"Bearer {token}"


def _look_up(match: re.Match[str]) -> str:
    if match[1] not in os.environ:
        raise SettingsError(f"--schema-registry names ${match[1]}, which is not in the environment")
    return os.environ[match[1]]


def _tls_context() -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=_setting("SSL_CA_LOCATION"))
        if certificate := _setting("SSL_CERTIFICATE_LOCATION"):
            password = _setting("SSL_KEY_PASSWORD") or ""
            context.load_cert_chain(certificate, _setting("SSL_KEY_LOCATION"), password)
    except OSError as error:
        raise SettingsError(
            f"a file named in {ENVIRONMENT_PREFIX}SSL_* cannot be used: {error.strerror}"
        ) from None
    # Private authorities often lack the key-usage extension that strict checking asks for.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context
