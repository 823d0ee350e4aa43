"""OpenTelemetry spans as OTLP/JSON has them, and requests in both encodings.

body = as_protobuf(agent_turn(1, conversation="chat-1"))
"""

import base64
import json

import msgspec
from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from loopledger.ingest.otlp import json_form
from loopledger.ingest.otlp.intake import Intake
from loopledger.ingest.otlp.span import Span
from loopledger.schemas.masking import Masker

PROTOBUF = {"Content-Type": "application/x-protobuf"}
JSON = {"Content-Type": "application/json"}
START_NS = 1_790_000_000 * 10**9
RESOURCE = {"service.name": "helpdesk", "service.version": "v1"}


def trace_id(number):
    return f"{number:032x}"


def any_value(value):
    match value:
        case bool():
            return {"boolValue": value}
        case int():
            return {"intValue": str(value)}
        case float():
            return {"doubleValue": value}
        case bytes():
            return {"bytesValue": base64.b64encode(value).decode()}
        case list():
            return {"arrayValue": {"values": list(map(any_value, value))}}
        case dict():
            return {"kvlistValue": {"values": pairs(value)}}
    return {"stringValue": value}


def pairs(attributes):
    return [{"key": key, "value": any_value(value)} for key, value in attributes.items()]


def span(number, parent=None, name="work", attributes=None, *, trace=1, seconds=None, events=(), **fields):
    """It starts `number` seconds into its trace. A root lasts 50 seconds, any other span half a second."""
    start, end = seconds or (number, number + (0.5 if parent else 50))
    began = START_NS + trace * 100 * 10**9
    return {
        "traceId": trace_id(trace),
        "spanId": f"{number:016x}",
        "parentSpanId": f"{parent:016x}" if parent else "",
        "name": name,
        "startTimeUnixNano": str(began + int(start * 1e9)),
        "endTimeUnixNano": str(began + int(end * 1e9)),
        "attributes": pairs(attributes or {}),
        "events": [{"name": name, "attributes": pairs(attributes)} for name, attributes in events],
        **fields,
    }


def log_record(about, name, attributes=None, body=None, *, trace=1, second=0):
    return {
        "traceId": trace_id(trace),
        "spanId": f"{about:016x}",
        "timeUnixNano": str(START_NS + (trace * 100 + about + second) * 10**9),
        "eventName": name,
        "attributes": pairs(attributes or {}),
        "body": any_value(body or {}),
    }


def chat(input_tokens, output_tokens, **more):
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "claude-sonnet-5-6",
        "gen_ai.usage.input_tokens": input_tokens,
        "gen_ai.usage.output_tokens": output_tokens,
        **more,
    }


def tool(name, arguments, result="done"):
    return {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": name,
        "gen_ai.tool.call.arguments": json.dumps(arguments),
        "gen_ai.tool.call.result": result,
    }


def agent_turn(trace=1, conversation="chat-1"):
    """Root first: an agent, two model calls with 300 and 30 tokens in all, a tool, and its HTTP request.

    Only the root names the conversation, and it repeats the sum of the tokens.
    """
    root = {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.usage.input_tokens": 300,
        "gen_ai.usage.output_tokens": 30,
        "input.value": "Where is order 7?",
        "output.value": "It ships today.",
    } | ({"gen_ai.conversation.id": conversation} if conversation else {})
    return [
        span(1, None, "invoke_agent helpdesk", root, trace=trace),
        span(2, 1, "chat", chat(100, 10), trace=trace),
        span(3, 1, "execute_tool find_order", tool("find_order", {"id": 7}, "packed"), trace=trace),
        span(4, 3, "GET", {"http.request.method": "GET"}, trace=trace, seconds=(3.1, 3.2)),
        span(5, 1, "chat", chat(200, 20), trace=trace),
    ]


def export(records, resource=RESOURCE):
    """A request of spans, or of log records."""
    group = {"resource": {"attributes": pairs(resource)}}
    if records and "eventName" in records[0]:
        return {"resourceLogs": [group | {"scopeLogs": [{"logRecords": records}]}]}
    return {"resourceSpans": [group | {"scopeSpans": [{"spans": records}]}]}


def as_json(records, resource=RESOURCE):
    return json.dumps(export(records, resource)).encode()


def as_protobuf(records, resource=RESOURCE):
    def with_base64_ids(record):
        ids = {key: bytes.fromhex(value) for key, value in record.items() if key.endswith("Id")}
        return record | {key: base64.b64encode(value).decode() for key, value in ids.items()}

    request = export(list(map(with_base64_ids, records)), resource)
    message = ExportLogsServiceRequest() if "resourceLogs" in request else ExportTraceServiceRequest()
    return ParseDict(request, message).SerializeToString()


def checked(records, resource=RESOURCE, *, patterns=(), fields=(), **options):
    """The spans as they would be stored."""
    intake = Intake("default", Masker(patterns, fields), fields, **options)
    for item in json_form.decode(as_json(records, resource)):
        intake.add(item)
    return intake.take()


def stored(checked):
    return [msgspec.json.decode(line, type=Span) for piece in checked.pieces.values() for line in piece.lines]
