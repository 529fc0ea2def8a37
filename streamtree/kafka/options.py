"""The user's client settings, with secrets from the environment."""

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

from streamtree.errors import SettingsError

ENVIRONMENT_PREFIX = "STREAMTREE_KAFKA_"
OAUTH = "sasl.oauthbearer."
_VARIABLE = re.compile(r"\$\{(\w+)\}")
_SECRET = re.compile(r"password|secret|passphrase|jaas|key\.pem")

# kafka-python's names for librdkafka's settings, where they differ by more than dots.
KAFKA_PYTHON_NAMES = {
    "sasl.username": "sasl.plain.username",
    "sasl.password": "sasl.plain.password",
    "ssl.ca.location": "ssl.cafile",
    "ssl.certificate.location": "ssl.certfile",
    "ssl.key.location": "ssl.keyfile",
    "ssl.key.password": "ssl.password",
    "ssl.crl.location": "ssl.crlfile",
}
_ALIASES = {alias: name for name, alias in KAFKA_PYTHON_NAMES.items()}
_ALIASES["sasl.mechanisms"] = "sasl.mechanism"
_ALIASES["compression.codec"] = "compression.type"

# Exactly-once delivery rests on these, or they come from the address and --name.
_FIXED = {
    "acks",
    "allow.auto.create.topics",
    "auto.commit.enable",
    "auto.offset.reset",
    "bootstrap.servers",
    "enable.auto.commit",
    "enable.idempotence",
    "enable.partition.eof",
    "group.id",
    "isolation.level",
    "metadata.broker.list",
    "request.required.acks",
    "transactional.id",
}


def client_options(given: Mapping[str, Any]) -> dict[str, str]:
    """Merge `--kafka` settings over the environment's, under librdkafka's names."""
    options = {
        _canonical(variable.removeprefix(ENVIRONMENT_PREFIX)): value
        for variable, value in os.environ.items()
        if variable.startswith(ENVIRONMENT_PREFIX)
    }
    for key, value in _flatten(given):
        name = _canonical(key)
        if _SECRET.search(name) and not _VARIABLE.fullmatch(value):
            variable = ENVIRONMENT_PREFIX + name.upper().replace(".", "_")
            raise SettingsError(f"{name} is a secret; put it in the environment as {variable}")
        options[name] = _VARIABLE.sub(_look_up, value)
    for name in sorted(options.keys() & _FIXED):
        raise SettingsError(f"the Kafka setting {name} is streamtree's own and cannot be changed")
    if OAUTH + "token.endpoint.url" in options:
        options.setdefault(OAUTH + "method", "oidc")
    return options


def _canonical(key: str) -> str:
    name = key.strip().lower().replace("_", ".")
    return _ALIASES.get(name, name)


def _flatten(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """TOML reads an unquoted `a.b = 1` as a table within a table."""
    for key, value in table.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, str(value).lower() if isinstance(value, bool) else str(value)


def _look_up(match: re.Match[str]) -> str:
    if match[1] not in os.environ:
        raise SettingsError(f"a Kafka setting names ${match[1]}, which is not in the environment")
    return os.environ[match[1]]
