import gzip
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from textwrap import dedent

import pytest

import loopledger
from loopledger.producers import log


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.headers["Content-Encoding"] == "gzip":
            body = gzip.decompress(body)
        self.server.requests.append((self.path, self.headers))
        status, headers, answer = self.server.refuse(body) or (200, {}, None)
        if answer is None:
            self.server.lines += body.splitlines()
            answer = json.dumps({"accepted": body.count(b"\n"), "rejected": []}).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(answer), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(answer)

    def log_message(self, *_):
        pass


class Collector(ThreadingHTTPServer):
    """Keeps every line, repeats included. `refuse(body)` may give a status, headers and a body instead."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.lines, self.requests = [], []
        self.come_back()

    def go_down(self):
        self.refuse = lambda body: (503, {}, b"")

    def come_back(self):
        self.refuse = lambda body: None

    @property
    def events(self):
        return [json.loads(line) for line in self.lines]


@pytest.fixture
def collector(monkeypatch):
    with Collector() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("LOOPLEDGER_URL", server.url)
        yield server
        server.shutdown()


@pytest.fixture(autouse=True)
def _every_warning(monkeypatch):
    monkeypatch.setattr(log, "_said", {})


@pytest.fixture
def recorder():
    return loopledger.MemoryRecorder()


@pytest.fixture
def recorded(recorder):
    """The recorder's events of one type, as dicts."""
    return lambda kind: [event for event in map(json.loads, recorder.lines) if event["type"] == kind]


@pytest.fixture
def agent():
    """Starts a Python program that has `loopledger` and a `recorder`."""
    started = []

    def start(program, **variables):
        text = "import loopledger, os, sys, time\nrecorder = loopledger.Recorder()\n" + dedent(program)
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [sys.executable, "-c", text]
        started.append(subprocess.Popen(command, env=os.environ | variables, text=True, **pipes))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()
