"""ClickHouse over HTTP: the real engine (chDB) behind a small front, in a process of its own.

    with ClickHouse(tmp_path) as server:
        url = server.new_database()        # for --clickhouse and `open_server`
        with server.outage(): ...          # connections are refused
        server.lose_replies("event_log")   # the next insert there succeeds, and its client never hears of it

With LOOPLEDGER_TEST_CLICKHOUSE=http://user:password@host:8123 the front passes each request on to that
server instead, so the switches work there too. The databases that the tests made are dropped at the end.
"""

import base64
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import threading
import urllib.error
import urllib.request
import uuid
from collections import defaultdict
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

USER, PASSWORD = "loopledger", "front-password"
REAL_SERVER = "LOOPLEDGER_TEST_CLICKHOUSE"

_INSERT = re.compile(rb"INSERT INTO (\S+)( \([^)]*\))? FORMAT (\w+)\n")
# Parameters of the HTTP interface; every other one is a setting.
_TRANSPORT = {"query", "query_id", "wait_end_of_query", "client_protocol_version", "session_id"}


class ClickHouse:
    def __init__(self, folder):
        self._folder = folder

    def __enter__(self):
        self.process = subprocess.Popen(
            [sys.executable, __file__, str(self._folder)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.port = json.loads(self.process.stdout.readline())
        return self

    def __exit__(self, *_):
        self.process.communicate(timeout=60)

    def new_database(self):
        """The URL of a database that does not exist yet."""
        return f"http://{USER}:{PASSWORD}@127.0.0.1:{self.port}/{self._tell('name_database')}"

    @contextmanager
    def outage(self):
        """Open connections are cut, and new ones refused."""
        self._tell("stop")
        try:
            yield
        finally:
            self._tell("start")

    def lose_replies(self, table, count=1):
        """The next inserts into the table are carried out, and then their connections are cut."""
        self._tell("fail_inserts", table, count, None)

    @contextmanager
    def losing_replies(self, table):
        self.lose_replies(table, 10_000)
        try:
            yield
        finally:
            self._tell("forget_faults")

    def refuse_inserts(self, table, count=1, code=252):
        """The next inserts into the table get ClickHouse's error of that code (252: too many parts)."""
        self._tell("fail_inserts", table, count, code)

    def faults_left(self):
        """How many of those have yet to happen."""
        return self._tell("faults_left")

    def _tell(self, *order):
        print(json.dumps(order), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())


class _Engine:
    def __init__(self, folder):
        import chdb

        self._connect = lambda: chdb.connect(os.path.join(folder, "clickhouse"))
        self._first = self._connect()  # keeps the engine up
        self._folder = folder
        self._idle = defaultdict(list)

    def answer(self, path, body):
        parameters = dict(parse_qsl(urlsplit(path).query))
        if "query" in parameters:
            body = parameters["query"].encode() + b"\n" + body
        settings = tuple(item for item in parameters.items() if item[0] not in _TRANSPORT)
        try:
            with self._connection(settings) as connection:
                return 200, None, self._run(connection, body)
        except RuntimeError as error:
            code = re.search(r"Code: (\d+)", str(error))
            return 500, code[1] if code else "1001", str(error).encode()

    @contextmanager
    def _connection(self, settings):
        try:
            connection = self._idle[settings].pop()
        except IndexError:
            connection = self._connect()
            for name, value in sorted(settings, key=lambda item: item[0] == "readonly"):
                connection.query(f"USE `{value}`" if name == "database" else f"SET {name} = '{value}'")
        try:
            yield connection
        finally:
            self._idle[settings].append(connection)

    def _run(self, connection, body):
        if not (insert := _INSERT.match(body)):
            return connection.query(body.decode(), "TabSeparated").bytes()
        table, columns, format = (part.decode() for part in insert.groups(b""))
        with tempfile.NamedTemporaryFile(dir=self._folder) as file:
            file.write(memoryview(body)[insert.end() :])
            file.flush()
            connection.query(f"INSERT INTO {table}{columns} FROM INFILE '{file.name}' FORMAT {format}")
        return b""


class _RealServer:
    def __init__(self, url):
        parts = urlsplit(url)
        self._url = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
        self._login = _basic(unquote(parts.username or "default"), unquote(parts.password or ""))

    def answer(self, path, body):
        request = urllib.request.Request(self._url + path, body, {"Authorization": self._login})
        try:
            response = urllib.request.urlopen(request)
        except urllib.error.HTTPError as error:
            response = error
        with response:
            return response.status, response.headers["X-ClickHouse-Exception-Code"], response.read()


def _basic(user, password):
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


def _error(status, code, text):
    return status, str(code), f"Code: {code}. DB::Exception: {text}".encode()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.front.connections.add(self.connection)
        with suppress(OSError):
            super().handle()
        self.server.front.connections.discard(self.connection)

    def do_POST(self):
        size = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(size)
        answer = self.server.front.answer(self.path, self.headers, body) if len(body) == size else None
        if answer is None:
            self.close_connection = True
            return
        status, code, content = answer
        self.send_response(status)
        if code:
            self.send_header("X-ClickHouse-Exception-Code", code)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class _Front:
    def __init__(self, engine):
        self.engine = engine
        self.connections = set()
        self.databases = []
        self.port = 0
        self._faults = defaultdict(list)

    def answer(self, path, headers, body):
        """The status, the error's code and the content; or None, to cut the connection."""
        if headers["Authorization"] != _basic(USER, PASSWORD):
            return _error(403, 516, "Authentication failed: password is incorrect. (AUTHENTICATION_FAILED)")
        insert = _INSERT.match(body)
        try:
            code = self._faults[insert and insert[1].decode()].pop()
        except IndexError:
            return self.engine.answer(path, body)
        if code:
            return _error(500, code, "the test asked for this failure")
        self.engine.answer(path, body)
        return None

    def start(self):
        self._server = _Server(("127.0.0.1", self.port), _Handler)
        self._server.front, self.port = self, self._server.server_port
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()
        return self.port

    def stop(self):
        self._server.shutdown()
        self._server.server_close()
        for connection in list(self.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def name_database(self):
        self.databases.append(f"test_{uuid.uuid4().hex[:12]}")
        return self.databases[-1]

    def fail_inserts(self, table, count, code):
        self._faults[table] += [code] * count

    def forget_faults(self):
        self._faults.clear()

    def faults_left(self):
        return sum(map(len, list(self._faults.values())))


def _main(folder):
    os.makedirs(folder, exist_ok=True)
    real = os.environ.get(REAL_SERVER)
    front = _Front(_RealServer(real) if real else _Engine(folder))
    print(front.start(), flush=True)
    for line in sys.stdin:  # ends with the tests, however they end
        order, *arguments = json.loads(line)
        print(json.dumps(getattr(front, order)(*arguments)), flush=True)
    for name in front.databases if real else ():
        front.engine.answer("/", f"DROP DATABASE IF EXISTS {name}".encode())
    os._exit(0)


if __name__ == "__main__":
    _main(sys.argv[1])
