"""Apicurio Registry from Maven Central, and a front for it that can fail and ask for a login."""

import contextlib
import os
import shutil
import subprocess
import tempfile
import threading
import urllib.error
import urllib.request
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tests.kafka.broker import THRIFTY_JAVA, can_run_locally, free_port, unavailable, wait_until

VERSION = "3.3.3"


def fetch(url):
    try:
        with urllib.request.urlopen(url, timeout=60) as reply:
            return reply.status, reply.read()
    except urllib.error.HTTPError as refusal:
        with refusal:
            return refusal.status, refusal.read()
    except OSError:
        return None, b""


def _installed():
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "streamtree")
    home = cache / f"apicurio-{VERSION}"
    if not home.exists():
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as folder:
            artifact = f"-Dartifact=io.apicurio:apicurio-registry-app:{VERSION}:tar.gz:all"
            copy = ["mvn", "-B", "-q", "dependency:copy", artifact, f"-DoutputDirectory={folder}"]
            subprocess.run(copy, cwd=folder, check=True)
            shutil.unpack_archive(next(Path(folder).glob("*.gz")), Path(folder, "home"))
            # Another test process may have been quicker.
            with contextlib.suppress(OSError):
                Path(folder, "home").rename(home)
    return home


@contextlib.contextmanager
def apicurio(folder):
    """Yield the address of an empty registry."""
    if not can_run_locally():
        unavailable("the schema registry needs Java 25 and Maven")
    port = free_port()
    settings = {"http.host": "127.0.0.1", "http.port": port, "otel.sdk.disabled": "true"}
    settings |= {"management.host": "127.0.0.1", "management.port": free_port()}
    flags = [f"-Dquarkus.{name}={value}" for name, value in settings.items()]
    words = ["java", *THRIFTY_JAVA.split(), *flags, "-jar", _installed() / "quarkus-run.jar"]
    url, log = f"http://127.0.0.1:{port}/apis/ccompat/v7", folder / "registry.log"
    with log.open("wb") as out, subprocess.Popen(words, stdout=out, stderr=out) as process:
        try:
            wait_until(lambda: fetch(f"{url}/subjects")[0] == 200 or process.poll(), "Apicurio")
            assert process.poll() is None, log.read_text()
            yield url
        finally:
            process.kill()


class Front(ThreadingHTTPServer):
    """Passes requests on to the registry, unless it is told to answer otherwise."""

    def __init__(self, behind, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.behind = behind
        # Its own path, since schemas are remembered by the registry's address, and ports recur.
        self.prefix = f"/{uuid.uuid4().hex}"
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}{self.prefix}"
        self.fault = None  # a status, or "hang up"
        self.login = None  # the header that it wants
        self.aliases = {}
        self.requests = []
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        front = self.server
        path = self.path.removeprefix(front.prefix)
        front.requests.append(path)
        if front.fault == "hang up":
            return
        if front.fault or self.headers["Authorization"] != front.login:
            status, body = front.fault or 401, b"<html>no</html>"
        else:
            status, body = fetch(front.behind + front.aliases.get(path, path))
        self.send_response(status)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass
