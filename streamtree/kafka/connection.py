"""Choosing a client library, and reaching a cluster through it."""

from collections.abc import Mapping
from typing import Any

from streamtree.errors import SettingsError
from streamtree.kafka.client import Client
from streamtree.kafka.options import client_options


def connect(
    servers: str,
    *,
    library: str = "kafka-python",
    options: Mapping[str, Any] | None = None,
    name: str = "streamtree",
) -> Client:
    """Reach a cluster, or say within seconds why not. `name` is the group and transactional id."""
    settings = client_options(options or {})
    if library == "kafka-python":
        from streamtree.kafka.python_client import PythonClient

        return PythonClient(servers, settings, name)
    try:
        from streamtree.kafka.confluent_client import ConfluentClient
    except ModuleNotFoundError:
        raise SettingsError(f"{library} is not installed; add the extra 'confluent'") from None
    return ConfluentClient(servers, settings, name)
