"""`streamtree serve` beside FastAPI around river's Hoeffding tree, both on uvicorn.

python -m benchmarks.serve DATA.csv [--seconds S] [--connections N ...]

The data's target is `label`. Each connection posts one record, and the next when it is answered.
The load comes from this process, so it shares the machine's cores with the server.
"""

import argparse
import asyncio
import contextlib
import itertools
import json
import pickle
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

import numpy as np
import uvloop

from benchmarks.harness import Data, hoeffding, print_table

HOST = "127.0.0.1"
WARMING_SECONDS = 0.5
# An `async` handler that returns its own response is the fastest way to use FastAPI.
PEER = """
import pickle, sys, uvicorn
from fastapi import FastAPI
from fastapi.responses import JSONResponse

model, app = pickle.load(open("hoeffding.pickle", "rb")), FastAPI()

@app.get("/readyz")
async def ready():
    return "ok"

@app.post("/predict")
async def predict(x: dict):
    odds = model.predict_proba_one(x)
    return JSONResponse({"prediction": max(odds, key=odds.get), "probabilities": odds})

uvicorn.run(app, port=int(sys.argv[-1]), access_log=False, log_level="warning")
"""


class Caller(asyncio.Protocol):
    """Does as little as a client can, to leave the cores to the server."""

    def __init__(self, requests, waits):
        self.requests, self.waits, self.received = requests, waits, b""

    def connection_made(self, transport):
        self.transport = transport
        self.ask()

    def ask(self):
        self.asked_at = time.perf_counter()
        self.transport.write(next(self.requests))

    def data_received(self, data):
        self.received += data
        head, _, body = self.received.partition(b"\r\n\r\n")
        if body and len(body) >= int(head.split(b"content-length: ")[1].split(b"\r")[0]):
            answered = head.startswith(b"HTTP/1.1 200")
            self.waits.append(time.perf_counter() - self.asked_at if answered else np.nan)
            self.received = b""
            self.ask()


async def load(port, bodies, connections, seconds):
    """Return requests a second, and the median and 99th percentile in milliseconds."""
    head = b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    posts = [b"%bContent-Length: %d\r\n\r\n%b" % (head, len(body), body) for body in bodies]
    requests, waits, loop = itertools.cycle(posts), [], asyncio.get_running_loop()
    callers = [
        await loop.create_connection(lambda: Caller(requests, waits), HOST, port)
        for _ in range(connections)
    ]
    await asyncio.sleep(WARMING_SECONDS)
    waits.clear()
    start = time.perf_counter()
    await asyncio.sleep(seconds)
    rate = len(waits) / (time.perf_counter() - start)
    for transport, _ in callers:
        transport.close()
    if np.isnan(waits).any():
        raise RuntimeError("a request was refused")
    return rate, *(1000 * np.percentile(waits, [50, 99]))


@contextlib.contextmanager
def running(arguments, folder):
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    server = subprocess.Popen([sys.executable, *arguments, "--port", str(port)], cwd=folder)
    try:
        while server.poll() is None:
            with (
                contextlib.suppress(OSError),
                urllib.request.urlopen(f"http://{HOST}:{port}/readyz"),
            ):
                break
            time.sleep(0.2)
        yield port
    finally:
        server.terminate()
        server.wait()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seconds", type=float, default=5, help="for each row of the table")
    parser.add_argument("--connections", type=int, nargs="+", default=[1, 8, 32])
    args = parser.parse_args()
    data, ours = Data.read(args.data), ["-m", "streamtree"]
    bodies = [json.dumps(x).encode() for x, _ in data.records]
    servers = {"`streamtree serve`": [*ours, "serve", "trees"], "FastAPI and river": ["-c", PEER]}
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        learn = ["run", args.data.resolve(), "--target", "label", "--snapshots", "trees"]
        subprocess.run([sys.executable, *ours, *learn], cwd=folder, check=True, stdout=sys.stderr)
        peer = hoeffding(data.nominal)
        for x, y in data.records:
            peer.learn_one(x, y)
        Path(folder, "hoeffding.pickle").write_bytes(pickle.dumps(peer))
        for name, arguments in servers.items():
            with running(arguments, folder) as port:
                for count in args.connections:
                    rows.append([name, count, *uvloop.run(load(port, bodies, count, args.seconds))])
    header = ["server", "connections", "requests/s", "median, ms", "99th percentile, ms"]
    print_table(header, sorted(rows, key=lambda row: row[1]))


if __name__ == "__main__":
    main()
