"""Running the HTTP server, until a signal ends it."""

import gc
import logging
import socket
import sys

import uvicorn

from streamtree.base.stop import stop_on_signals
from streamtree.errors import StreamtreeError
from streamtree.serving.endpoints import Endpoints
from streamtree.serving.following import Following

# Longer than load balancers' usual 60, so that they close an idle connection before we do.
_IDLE_SECONDS = 75
# After a signal, each answer first tells its client to close, so that none sends into a closed
# connection. Then the open requests may finish, within the 30 s that Kubernetes gives a pod.
_NOTICE_SECONDS, _FINISHING_SECONDS = 1, 25
# How long the thread that reads a new snapshot may keep a request waiting, at each turn.
_SWITCH_SECONDS = 0.0005

log = logging.getLogger(__name__)


def run_server(models: Following, host: str, port: int) -> None:
    config = uvicorn.Config(
        Endpoints(models, lambda: server.should_exit),
        interface="asgi3",
        lifespan="off",
        ws="none",
        log_config=None,
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=_IDLE_SECONDS,
        timeout_lame_duck=_NOTICE_SECONDS,
        timeout_graceful_shutdown=_FINISHING_SECONDS,
    )
    server: uvicorn.Server = uvicorn.Server(config)
    logging.getLogger("uvicorn").parent = log  # its warnings come in our format
    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.freeze()  # searching the libraries' objects for cycles would stall a request
    # uvicorn raises the signal again when it has finished, which must not end the process.
    with _listening(host, port) as listener, stop_on_signals():
        name = f"[{host}]" if ":" in host else host
        log.info("listening on http://%s:%d", name, listener.getsockname()[1])
        server.run([listener])


def _listening(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except OSError as error:
        raise StreamtreeError(f"cannot listen on {host}:{port}: {error.strerror}") from None
