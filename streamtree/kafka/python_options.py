"""The user's client settings, which have librdkafka's names, as kafka-python wants them."""

import base64
import os
import ssl
import time
import urllib.error
import urllib.parse
import urllib.request
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from kafka.net.sasl.oauth import AbstractTokenProvider

from streamtree.base import jsonio
from streamtree.errors import SettingsError, StreamtreeError, Unavailable
from streamtree.kafka.client import REQUEST_SECONDS
from streamtree.kafka.options import KAFKA_PYTHON_NAMES, OAUTH

_KNOWN = (
    KafkaAdminClient.DEFAULT_CONFIG | KafkaConsumer.DEFAULT_CONFIG | KafkaProducer.DEFAULT_CONFIG
)
_CHOICES = {
    "security.protocol": ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"),
    "compression.type": ("none", "gzip", "snappy", "lz4", "zstd"),
}
# The share of a token's life after which a new connection gets a new token.
TOKEN_REUSE = 0.8


def native_options(given: dict[str, str]) -> dict[str, Any]:
    """Rename and type the settings, and make the TLS context and the source of tokens."""
    options = dict(given)
    native: dict[str, Any] = {}
    if options.get("sasl.mechanism", "").upper() == "OAUTHBEARER":
        native["sasl_oauth_token_provider"] = _Tokens(options)
    if options.get("security.protocol", "").upper().endswith("SSL"):
        native["ssl_context"] = context = _tls_context(options)
        native["ssl_check_hostname"] = context.check_hostname
    for name, text in options.items():
        if name not in _TLS_SETTINGS:
            key = KAFKA_PYTHON_NAMES.get(name, name).replace(".", "_")
            if key not in _KNOWN:
                raise SettingsError(f"kafka-python has no setting {name}")
            native[key] = _typed(name, text, _KNOWN[key])
    return native


def _typed(name: str, text: str, default: Any) -> Any:
    if choices := _CHOICES.get(name):
        for choice in choices:
            if choice.lower() == text.lower():
                return None if choice == "none" else choice
        raise SettingsError(f"{name} is one of {', '.join(choices)}")
    if isinstance(default, bool):
        return text.lower() != "false"
    if isinstance(default, int | float) or name.endswith(".bytes"):
        if not text.isdecimal():
            raise SettingsError(f"the Kafka setting {name} takes a number")
        return int(text)
    return text.upper() if name == "sasl.mechanism" else text


_TLS_SETTINGS = {
    "ssl.ca.location",
    "ssl.ca.pem",
    "ssl.certificate.location",
    "ssl.check.hostname",
    "ssl.ciphers",
    "ssl.crl.location",
    "ssl.endpoint.identification.algorithm",
    "ssl.key.location",
    "ssl.key.password",
}


def _tls_context(options: dict[str, str]) -> ssl.SSLContext:
    context = _trusting(options.get("ssl.ca.location"), options.get("ssl.ca.pem"))
    context.check_hostname = (
        options.get("ssl.endpoint.identification.algorithm") not in ("none", "")
        and options.get("ssl.check.hostname", "").lower() != "false"
    )
    try:
        if certificate := options.get("ssl.certificate.location"):
            password = options.get("ssl.key.password", "")
            context.load_cert_chain(certificate, options.get("ssl.key.location"), password)
        if revoked := options.get("ssl.crl.location"):
            context.load_verify_locations(revoked)
            context.verify_flags |= ssl.VERIFY_CRL_CHECK_LEAF
        if ciphers := options.get("ssl.ciphers"):
            context.set_ciphers(ciphers)
    except OSError as error:
        raise SettingsError(f"cannot load a file named by an ssl.* setting: {error}") from None
    return context


def _trusting(location: str | None, pem: str | None) -> ssl.SSLContext:
    file, folder = (None, location) if location and os.path.isdir(location) else (location, None)
    try:
        context = ssl.create_default_context(cafile=file, capath=folder, cadata=pem)
    except OSError as error:
        raise SettingsError(f"cannot load the trusted certificates: {error}") from None
    # Private authorities often lack extensions that this demands, and that no Kafka client does.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


class _Tokens(AbstractTokenProvider):
    """OAuth's client credentials grant. It takes its own settings out of `options`."""

    def __init__(self, options: dict[str, str]) -> None:
        if options.pop(OAUTH + "method", "oidc").lower() != "oidc":
            raise SettingsError(f"kafka-python takes only {OAUTH}method=oidc")
        try:
            self._url, *login = (
                options.pop(OAUTH + name)
                for name in ("token.endpoint.url", "client.id", "client.secret")
            )
        except KeyError as error:
            raise SettingsError(f"OAUTHBEARER needs the Kafka setting {error.args[0]}") from None
        if not self._url.startswith(("https://", "http://")):
            raise SettingsError(f"{OAUTH}token.endpoint.url must begin with https:// or http://")
        self._login = base64.b64encode(":".join(login).encode()).decode()
        self._form = {"grant_type": "client_credentials"}
        if scope := options.pop(OAUTH + "scope", None):
            self._form["scope"] = scope
        pairs = filter(None, options.pop(OAUTH + "extensions", "").split(","))
        self._extensions = dict(pair.strip().partition("=")[::2] for pair in pairs)
        authorities = (options.pop(f"https.ca.{form}", None) for form in ("location", "pem"))
        self._context = _trusting(*authorities)
        self._renew_at = 0.0
        # A wrong secret is reported here. On the client's own thread it would only be logged.
        self.token()

    def extensions(self) -> dict[str, str]:
        return self._extensions

    def token(self) -> str:
        if (now := time.monotonic()) >= self._renew_at:
            self._token, seconds = self._fetch()
            self._renew_at = now + TOKEN_REUSE * seconds
        return self._token

    def _fetch(self) -> tuple[str, float]:
        request = urllib.request.Request(self._url, urllib.parse.urlencode(self._form).encode())
        request.add_unredirected_header("Authorization", f"Basic {self._login}")
        try:
            with urllib.request.urlopen(request, None, REQUEST_SECONDS, context=self._context) as r:
                answer = jsonio.loads(r.read())
            return answer["access_token"], float(answer.get("expires_in", 0))
        except urllib.error.HTTPError as error:
            error.close()
            raise StreamtreeError(f"the token endpoint refused the login: {error}") from None
        except OSError as error:
            raise Unavailable(f"cannot reach the token endpoint: {error}") from None
        except ValueError, KeyError, TypeError:
            raise StreamtreeError("the token endpoint's answer holds no access_token") from None
