"""A local Messages API that refuses what the documented one refuses. The real `anthropic` client talks to it.

with MockAnthropic() as api:      # then set api.env
    api.script = [Verdicts(0), Failure(429, headers={"retry-after": "1"})]   # after these, `api.answer`
"""

import asyncio
import json
import re
import threading
import time
from dataclasses import dataclass, field

from aiohttp import web

KEY = "key-of-the-mock"
MODELS = {"claude-sonnet-5-6", "claude-opus-5-6", "claude-haiku-5-5", "claude-haiku-4-5"}
PARAMETERS = {"model", "max_tokens", "messages", "system", "output_config", "metadata", "cache_control"}
KEYWORDS = {
    "type",
    "properties",
    "required",
    "additionalProperties",
    "items",
    "enum",
    "const",
    "anyOf",
    "allOf",
}
KEYWORDS |= {"$ref", "$defs", "default", "pattern", "format", "minItems", "description", "title"}
LEAST_CACHED_TOKENS = 512


@dataclass
class Verdicts:
    """One score for each suite in the schema, or `text` as it is."""

    score: object = 2
    text: str | None = None
    stop_reason: str = "end_turn"
    model: str | None = None
    by_suite: dict = field(default_factory=dict)


@dataclass
class Failure:
    status: int
    type: str = "api_error"
    message: str = "It failed."
    code: str | None = None
    headers: dict = field(default_factory=dict)

    @property
    def body(self):
        details = {"details": {"error_code": self.code}} if self.code else {}
        return {"type": "error", "error": {"type": self.type, "message": self.message, **details}}


class Invalid(Exception):
    pass


def require(condition, message):
    if not condition:
        raise Invalid(message)


def check_schema(schema):
    """Returns how many optional and union-typed properties it has."""
    require(schema.keys() <= KEYWORDS, f"unsupported keywords {sorted(schema.keys() - KEYWORDS)}")
    require(not ("anyOf" in schema and "type" in schema), "anyOf beside type")
    require(schema.get("minItems", 0) in (0, 1), "minItems must be 0 or 1")
    require(schema.get("$ref", "#/$defs/").startswith("#/$defs/"), "a $ref must be local and not recursive")
    require(
        not any(isinstance(each, dict | list) for each in schema.get("enum", ())), "an enum must be scalar"
    )
    properties = schema.get("properties", {})
    if schema.get("type") == "object":
        require(schema.get("additionalProperties") is False, "additionalProperties must be false")
    optional = len(properties.keys() - set(schema.get("required", ())))
    unions = int("anyOf" in schema or isinstance(schema.get("type"), list))
    for name, definition in schema.get("$defs", {}).items():
        require(f'"#/$defs/{name}"' not in json.dumps(definition), "a $ref must be local and not recursive")
    parts = [*properties.values(), *schema.get("$defs", {}).values()]
    for part in [
        *parts,
        *schema.get("anyOf", ()),
        *schema.get("allOf", ()),
        *filter(None, [schema.get("items")]),
    ]:
        more = check_schema(part)
        optional, unions = optional + more[0], unions + more[1]
    require(optional <= 24 and unions <= 16, "too many optional or union-typed properties")
    return optional, unions


def check_params(params):
    """Among the refused are temperature, top_p, top_k, a thinking budget and a forced tool."""
    require(params.keys() <= PARAMETERS, f"unexpected parameters {sorted(params.keys() - PARAMETERS)}")
    require(type(params.get("max_tokens")) is int and params["max_tokens"] > 0, "max_tokens is required")
    require(params.get("messages") and params["messages"][-1]["role"] == "user", "prefill is not supported")
    require(all(message["content"] for message in params["messages"]), "content must not be empty")
    config = params.get("output_config", {})
    require(config.keys() <= {"effort", "format"}, "unexpected keys in output_config")
    require(config.get("effort", "low") in ("low", "medium", "high", "xhigh", "max"), "unknown effort")
    if "format" in config:
        require(config["format"]["type"] == "json_schema", "unknown format")
        check_schema(config["format"]["schema"])


def suites_of(params):
    return params["output_config"]["format"]["schema"]["required"]


def record_of(params):
    return params["messages"][0]["content"]


class MockAnthropic:
    def __init__(self, latency=0.0):
        self.latency = latency
        self.script = []
        self.answer = lambda params: Verdicts()
        self.key = KEY
        self.capacity = None  # more calls at once get a 429
        self.hold_after = None  # calls past this many wait until it is None again
        self.batches_end = True
        self.requests, self.times, self.invalid = [], [], []
        self.batches = {}
        self.active = self.peak = self.throttled = self.polls = 0
        self._cached = set()

    @property
    def env(self):
        return {"ANTHROPIC_BASE_URL": self.url, "ANTHROPIC_API_KEY": KEY}

    def _outcome(self, params):
        try:
            check_params(params)
        except Invalid as error:
            self.invalid.append(str(error))
            return Failure(400, "invalid_request_error", str(error))
        if params["model"] not in MODELS:
            return Failure(404, "not_found_error", f"model: {params['model']}")
        return self.script.pop(0) if self.script else self.answer(params)

    def _message(self, params, verdicts):
        text = verdicts.text
        if text is None:
            scores = {name: verdicts.by_suite.get(name, verdicts.score) for name in suites_of(params)}
            text = json.dumps({name: {"evidence": f"Worth {n}.", "score": n} for name, n in scores.items()})
        system = params.get("system", [])
        prefix = json.dumps([params["model"], system, params.get("output_config")])
        fixed = len(prefix) // 4
        cached = fixed if system and "cache_control" in system[-1] and fixed >= LEAST_CACHED_TOKENS else 0
        read = cached * (prefix in self._cached)
        self._cached.add(prefix)
        return {
            "id": "msg_1",
            "type": "message",
            "role": "assistant",
            "model": verdicts.model or params["model"],
            "content": [
                {"type": "thinking", "thinking": "", "signature": "s"},
                {"type": "text", "text": text},
            ],
            "stop_reason": verdicts.stop_reason,
            "usage": {
                "input_tokens": fixed - cached + len(record_of(params)) // 4,
                "cache_read_input_tokens": read,
                "cache_creation_input_tokens": cached - read,
                "output_tokens": min(500, params["max_tokens"]),
            },
        }

    @staticmethod
    def _failed(failure):
        return web.json_response(failure.body, status=failure.status, headers=failure.headers)

    @web.middleware
    async def _guard(self, request, handler):
        if request.headers.get("authorization") != f"Bearer {self.key}":
            sent = request.headers.get("authorization", "").removeprefix("Bearer ")
            return self._failed(Failure(401, "authentication_error", f"invalid key {sent}"))
        try:
            require("anthropic-version" in request.headers, "anthropic-version is required")
            return await handler(request)
        except Invalid as error:
            self.invalid.append(str(error))
            return self._failed(Failure(400, "invalid_request_error", str(error)))

    async def _create(self, request):
        params = await request.json()
        if self.capacity is not None and self.active >= self.capacity:
            self.throttled += 1
            return self._failed(Failure(429, "rate_limit_error", headers={"retry-after-ms": "50"}))
        self.requests.append(params)
        self.times.append(time.monotonic())
        number, outcome = len(self.requests), self._outcome(params)
        self.active += 1
        self.peak = max(self.peak, self.active)
        try:
            await asyncio.sleep(self.latency)
            while self.hold_after is not None and number > self.hold_after:
                await asyncio.sleep(0.01)
        finally:
            self.active -= 1
        if isinstance(outcome, Failure):
            return self._failed(outcome)
        return (
            outcome
            if isinstance(outcome, web.Response)
            else web.json_response(self._message(params, outcome))
        )

    def _batch(self, name):
        if name not in self.batches:
            return self._failed(Failure(404, "not_found_error", "no such batch"))
        return web.json_response(
            {
                "id": name,
                "type": "message_batch",
                "processing_status": "ended" if self.batches_end else "in_progress",
                "results_url": f"{self.url}/v1/messages/batches/{name}/results" if self.batches_end else None,
            }
        )

    async def _create_batch(self, request):
        entries = (await request.json())["requests"]
        ids = [entry["custom_id"] for entry in entries]
        require(0 < len(ids) <= 100_000, "a batch has 1 to 100,000 requests")
        require(len(set(ids)) == len(ids), "custom_id must be unique")
        require(all(re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", each) for each in ids), "custom_id is malformed")
        lines = []
        for entry in entries:
            outcome = self._outcome(entry["params"])
            if isinstance(outcome, Verdicts):
                result = {"type": "succeeded", "message": self._message(entry["params"], outcome)}
            else:
                result = (
                    {"type": outcome}
                    if isinstance(outcome, str)
                    else {"type": "errored", "error": outcome.body}
                )
            lines.append({"custom_id": entry["custom_id"], "result": result})
        name = f"msgbatch_{len(self.batches)}"
        self.batches[name] = lines[::-1]  # results come in any order
        return self._batch(name)

    async def _retrieve(self, request):
        self.polls += 1
        return self._batch(request.match_info["name"])

    async def _results(self, request):
        lines = self.batches[request.match_info["name"]]
        return web.Response(body="".join(json.dumps(line) + "\n" for line in lines).encode())

    async def _start(self):
        app = web.Application(middlewares=[self._guard], client_max_size=32 * 2**20)
        app.router.add_post("/v1/messages", self._create)
        app.router.add_post("/v1/messages/batches", self._create_batch)
        app.router.add_get("/v1/messages/batches/{name}", self._retrieve)
        app.router.add_get("/v1/messages/batches/{name}/results", self._results)
        self._server = web.AppRunner(app, access_log=None, shutdown_timeout=0.1, handler_cancellation=True)
        await self._server.setup()
        await web.TCPSite(self._server, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._server.addresses[0][1]}"

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()
        return self

    def __exit__(self, *_):
        self.hold_after = None
        asyncio.run_coroutine_threadsafe(self._server.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
