"""A server in a process of its own, and a client for it."""

import contextlib
import http.client
import json
import re
import subprocess
import sys

from prometheus_client.parser import text_string_to_metric_families

from tests.kafka.broker import wait_until


class Server:
    def __init__(self, line, folder):
        self._log = folder / "server.log"
        with self._log.open("w") as log:
            arguments = [sys.executable, "-m", "streamtree", "serve", "--port", "0", *line.split()]
            self.process = subprocess.Popen(arguments, stderr=log, cwd=folder)

    @property
    def log(self):
        return self._log.read_text()

    def listening(self):
        wait_until(lambda: "listening" in self.log or self.process.poll(), "the server")
        found = re.search(r"listening on http://([0-9.]+):([0-9]+)", self.log)
        assert found, self.log
        self.host, self.port = found[1], int(found[2])
        return self

    def connect(self):
        return contextlib.closing(http.client.HTTPConnection(self.host, self.port, timeout=120))

    def send(self, method, path, body=None):
        with self.connect() as connection:
            connection.request(method, path, body)
            response = connection.getresponse()
            return response.status, response.read()

    def post(self, body, query=""):
        status, answer = self.send("POST", f"/predict{query}", body)
        return status, json.loads(answer)

    def predict(self, records, query=""):
        status, answer = self.post(json.dumps(records), query)
        assert status == 200, answer
        return answer

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.send("GET", "/metrics")[1].decode())
        samples = (sample for family in families for sample in family.samples)
        return sum(s.value for s in samples if (s.name, s.labels) == (f"streamtree_{name}", labels))

    def kill(self):
        self.process.kill()
        self.process.wait()
