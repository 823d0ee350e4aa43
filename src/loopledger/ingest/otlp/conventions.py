"""What attributes mean. To support another framework, add its spellings here.

Where a span has several spellings of one field, the first that is listed counts.
"""

from typing import Literal

# `plumbing` is HTTP, databases and whatever else no convention describes. A `note` is a log record
# about a span. `judge` is a call that loopledger's own judge made.
Role = Literal[
    "plumbing", "agent", "model", "tool", "retrieval", "embedding", "guardrail", "evaluation", "note", "judge"
]

JUDGE_MARK = "loopledger-judge"
OWN_SERVICES = ("loopledger", JUDGE_MARK)

FIELDS: dict[str, tuple[str, ...]] = {
    "role": (
        "openinference.span.kind",
        "ai.operationId",
        "gen_ai.operation.name",
        "traceloop.span.kind",
        "langfuse.observation.type",
        "langsmith.span.kind",
        "llm.request.type",
    ),
    "conversation": (
        "loopledger.run_id",
        "gen_ai.conversation.id",
        "session.id",
        "gcp.vertex.agent.session_id",
        "langfuse.session.id",
        "traceloop.association.properties.session_id",
        "ai.telemetry.metadata.sessionId",
        "langsmith.trace.session_id",
    ),
    "model": (
        "gen_ai.request.model",
        "llm.request.model_name",
        "llm.model_name",
        "embedding.model_name",
        "ai.model.id",
        "langfuse.observation.model.name",
    ),
    "served_model": ("gen_ai.response.model", "llm.response.model_name", "ai.response.model"),
    "stop_reason": (
        "anthropic.message.stop_reason",
        "gen_ai.response.finish_reasons",
        "llm.finish_reason",
        "ai.response.finishReason",
    ),
    "input_tokens": (
        "gen_ai.usage.input_tokens",
        "gen_ai.usage.prompt_tokens",
        "llm.token_count.prompt",
        "ai.usage.inputTokens",
        "ai.usage.promptTokens",
        "ai.usage.tokens",
    ),
    "output_tokens": (
        "gen_ai.usage.output_tokens",
        "gen_ai.usage.completion_tokens",
        "llm.token_count.completion",
        "ai.usage.outputTokens",
        "ai.usage.completionTokens",
    ),
    "cache_read_tokens": (
        "gen_ai.usage.cache_read.input_tokens",
        "gen_ai.usage.cache_read_input_tokens",
        "gen_ai.usage.details.cache_read_tokens",
        "llm.token_count.prompt_details.cache_read",
        "ai.usage.cachedInputTokens",
    ),
    "cache_write_tokens": (
        "gen_ai.usage.cache_write.input_tokens",
        "gen_ai.usage.cache_creation.input_tokens",
        "gen_ai.usage.cache_write_input_tokens",
        "gen_ai.usage.cache_creation_input_tokens",
        "gen_ai.usage.details.cache_write_tokens",
        "llm.token_count.prompt_details.cache_write",
    ),
    "tool": ("gen_ai.tool.name", "tool.name", "ai.toolCall.name"),
    "entity": ("traceloop.entity.name",),
    "call_id": ("gen_ai.tool.call.id", "tool.id", "tool_call.id", "ai.toolCall.id"),
    "tool_status": ("gen_ai.tool.status", "tool.status"),
    "input": (
        "loopledger.input",
        "gen_ai.tool.call.arguments",
        "gcp.vertex.agent.tool_call_args",
        "ai.toolCall.args",
        "ai.toolCall.input",
        "tool_arguments",
        "gen_ai.input.messages",
        "gen_ai.retrieval.query.text",
        "llm.input_messages",
        "gen_ai.prompt",
        "input.value",
        "ai.prompt.messages",
        "ai.prompt",
        "gcp.vertex.agent.llm_request",
        "traceloop.entity.input",
        "langfuse.observation.input",
    ),
    "output": (
        "loopledger.output",
        "gen_ai.tool.call.result",
        "gcp.vertex.agent.tool_response",
        "ai.toolCall.result",
        "ai.toolCall.output",
        "tool_response",
        "gen_ai.output.messages",
        "llm.output_messages",
        "gen_ai.completion",
        "output.value",
        "ai.response.object",
        "ai.response.text",
        "ai.response.toolCalls",
        "gcp.vertex.agent.llm_response",
        "final_result",
        "traceloop.entity.output",
        "langfuse.observation.output",
    ),
    "instructions": ("gen_ai.system_instructions",),
    "documents": ("gen_ai.retrieval.documents", "reranker.output_documents", "retrieval.documents"),
    "evaluations": ("evaluations",),
    "metric": ("gen_ai.evaluation.name", "evaluation.name"),
    "score": ("gen_ai.evaluation.score.value", "evaluation.score"),
    "score_label": ("gen_ai.evaluation.score.label", "evaluation.label"),
    "explanation": ("gen_ai.evaluation.explanation", "evaluation.explanation"),
    "annotator": ("evaluation.annotator_kind",),
    "stage": ("loopledger.stage",),
    "kind": ("loopledger.kind",),
    "status": ("loopledger.status",),
    "case_id": ("loopledger.case_id", "loopledger.case"),
    "labels": ("loopledger.labels", "loopledger.label"),
    "scores": ("loopledger.scores", "loopledger.score"),
    "expected": ("loopledger.expected",),
    "target": ("loopledger.target",),
}

# These may come flattened: as `NAME.0.role`, and as `NAME.version`.
LISTS = (
    "llm.input_messages",
    "llm.output_messages",
    "gen_ai.prompt",
    "gen_ai.completion",
    "retrieval.documents",
    "reranker.output_documents",
    "evaluations",
)
MAPS = (*FIELDS["labels"], *FIELDS["scores"])
# In a flattened name, such as `llm.input_messages.0.message.role`, these parts say nothing.
FILLERS = frozenset({"message", "message_content", "tool_call", "document", "evaluation"})

# The fields that a resource gives to each of its spans, and its attributes that become labels.
RESOURCE_FIELDS = ("conversation", "case_id", "kind")
RESOURCE_LABELS = {
    "service.version": "version",
    "service.name": "service",
    "deployment.environment": "environment",
    "deployment.environment.name": "environment",
}

_OPERATIONS: dict[Role, str] = {
    "agent": "agent chain workflow task invoke_agent create_agent invoke_workflow "
    "ai.generatetext ai.streamtext ai.generateobject ai.streamobject ai.embed ai.embedmany",
    "model": "llm chat completion text_completion generate_content generation "
    "ai.generatetext.dogenerate ai.streamtext.dostream ai.generateobject.dogenerate ai.streamobject.dostream",
    "tool": "tool execute_tool ai.toolcall",
    "retrieval": "retrieval retriever reranker rerank",
    "embedding": "embedding embeddings ai.embed.doembed ai.embedmany.doembed",
    "guardrail": "guardrail",
    "evaluation": "evaluator",
}
ROLES = {operation: role for role, operations in _OPERATIONS.items() for operation in operations.split()}

# The stage of a step that nothing names, where it is not the role's own name.
STAGES = {"tool": "tools", "plumbing": "agent"}

RPC = "rpc.system"
NOT_A_TOOL = frozenset({"(merged tools)"})  # ADK's summary of calls that ran side by side

# Events of a span, and log records. The attributes of the first kind count as the span's own.
DETAIL_EVENTS = (
    "gen_ai.client.inference.operation.details",
    "gen_ai.content.prompt",
    "gen_ai.content.completion",
)
MESSAGE_EVENTS = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
CHOICE_EVENT = "gen_ai.choice"
EVALUATION_EVENT = "gen_ai.evaluation.result"
EVENTS = frozenset({*DETAIL_EVENTS, *MESSAGE_EVENTS, CHOICE_EVENT, EVALUATION_EVENT})

# An attribute with one of these as a part of its name is masked, whatever the shape of its value.
SECRET_PARTS = (
    "authorization",
    "proxy-authorization",
    "proxy_authorization",
    "cookie",
    "set-cookie",
    "set_cookie",
    "x-api-key",
    "x_api_key",
    "api-key",
    "api_key",
    "password",
)
