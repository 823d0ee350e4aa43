"""Real loopledger processes, on loopback."""

import http.client
import json
import os
import socket
import subprocess
import tempfile
import time
from contextlib import closing
from typing import NamedTuple

from tests.support.ledger import LOOPLEDGER, lines_of


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def eventually(condition, seconds=60):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.05)
    return value


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


def request(port, method, path, body=None, headers=None):
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request(method, path, body, headers or {})
        response = connection.getresponse()
        return Reply(response.status, response.headers, response.read())


class Serve:
    """`loopledger serve ARGUMENTS`. After `kill`, `start` brings it back on the same port."""

    def __init__(self, *arguments, env=None, port=None):
        self.port = port or free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._command = [*LOOPLEDGER, "serve", "--port", str(self.port), *map(str, arguments)]
        self._env = os.environ | (env or {})
        self._log = tempfile.TemporaryFile()  # noqa: SIM115

    def start(self):
        self.process = subprocess.Popen(self._command, env=self._env, stdout=self._log, stderr=self._log)
        eventually(self._answers)
        return self

    def _answers(self):
        assert self.process.poll() is None, self.log
        try:
            return request(self.port, "GET", "/healthz")
        except OSError:
            return None

    @property
    def log(self):
        return os.pread(self._log.fileno(), 2**24, 0).decode()

    def get(self, path, headers=None):
        return request(self.port, "GET", path, None, headers)

    def post(self, events, headers=None, path="/v1/events"):
        return request(self.port, "POST", path, lines_of(events), headers)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        """SIGTERM; returns the exit code."""
        self.process.terminate()
        return self.process.wait(60)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()
        self._log.close()
