"""A help-desk agent that knows nothing of loopledger: it is instrumented with OpenTelemetry alone.

It answers the same questions as two releases. In v2, someone took the lower-casing out of the search.
The model is a stand-in, so no key is needed.
"""

import json
import random
import re
import uuid

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

ARTICLES = {
    "refunds": "a refund reaches your card within five days",
    "shipping": "delivery takes two days, and tracking is in your account",
    "passwords": "reset a forgotten password from the login page",
    "invoices": "download any invoice under billing",
}
QUESTIONS = {
    "refund": ["When do I get my refund?", "Refund still missing!", "REFUND please"],
    "delivery": ["How long does delivery take?", "Delivery late?", "Tracking number?"],
    "password": ["I lost my password", "Password broken", "Login fails"],
    "invoice": ["Where is my invoice?", "Invoice needed", "Billing question"],
}


class Agent:
    def __init__(self, version):
        self.version = version
        self.provider = TracerProvider(
            resource=Resource.create({"service.name": "helpdesk", "service.version": version})
        )
        self.provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        self.span = self.provider.get_tracer("helpdesk").start_as_current_span

    def answer(self, question, case_id):
        attributes = {
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.conversation.id": uuid.uuid4().hex,
            "input.value": question,
            "loopledger.case_id": case_id,
        }
        with self.span("invoke_agent helpdesk", attributes=attributes) as span:
            found = self.search(question)
            self.look_up_customer()
            reply = self.write(question, found)
            span.set_attribute("output.value", reply)

    def search(self, question):
        with self.span("search articles", attributes={"gen_ai.operation.name": "retrieval"}) as span:
            words = set(re.findall(r"\w{5,}", question.lower() if self.version == "v1" else question))
            found = [name for name, text in ARTICLES.items() if words & set(re.findall(r"\w+", text))]
            span.set_attribute("gen_ai.retrieval.documents", json.dumps([{"id": name} for name in found]))
            return found

    def look_up_customer(self):
        attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": "look_up_customer",
            "gen_ai.tool.call.arguments": json.dumps({"id": random.randrange(1000)}),
        }
        with self.span("execute_tool look_up_customer", attributes=attributes) as span:
            span.set_attribute("gen_ai.tool.call.result", json.dumps({"plan": "standard"}))

    def write(self, question, found):
        attributes = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "claude-haiku-4-5"}
        with self.span("chat claude-haiku-4-5", attributes=attributes) as span:
            reply = ARTICLES[found[0]].capitalize() + "." if found else "Sorry, I do not know."
            span.set_attribute("gen_ai.usage.input_tokens", 200 + len(question) // 4)
            span.set_attribute("gen_ai.usage.output_tokens", len(reply) // 4)
            span.set_attribute("loopledger.score.answered", bool(found))
            return reply


if __name__ == "__main__":
    for version in ("v1", "v2"):
        agent = Agent(version)
        for case_id, questions in QUESTIONS.items():
            for question in questions * 5:
                agent.answer(question, case_id)
        agent.provider.shutdown()
    print("Sent 120 traces.")
