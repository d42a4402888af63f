"""What a span did, as told by OpenInference, OpenTelemetry GenAI, OpenLLMetry or Vercel's AI SDK."""

import re
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from ragstage.formats.otlp.documents import documents_in, flat_chunks, tool_documents, with_documents
from ragstage.formats.otlp.messages import answer_in, flat_messages, prompt_in, question_in
from ragstage.formats.otlp.values import first, flat_items, nested, parsed, shown_text
from ragstage.records.base import digest
from ragstage.records.span import Span, SpanRole

_KIND = (
    "openinference.span.kind",
    "gen_ai.operation.name",
    "ai.operationId",
    "llm.request.type",
    "traceloop.span.kind",
)
_INPUT = (
    "input.value",
    "gen_ai.tool.call.arguments",
    "traceloop.entity.input",
    "gen_ai.task.input",
    "ai.toolCall.args",
    "ai.prompt",
)
_OUTPUT = (
    "output.value",
    "gen_ai.tool.call.result",
    "traceloop.entity.output",
    "gen_ai.task.output",
    "ai.toolCall.result",
    "ai.response.text",
)
_MODEL = ("llm.model_name", "gen_ai.response.model", "gen_ai.request.model", "ai.model.id")
_INPUT_TOKENS = (
    "llm.token_count.prompt",
    "gen_ai.usage.input_tokens",
    "gen_ai.usage.prompt_tokens",
    "ai.usage.promptTokens",
)
_OUTPUT_TOKENS = (
    "llm.token_count.completion",
    "gen_ai.usage.output_tokens",
    "gen_ai.usage.completion_tokens",
    "ai.usage.completionTokens",
)
_CACHED_TOKENS = ("llm.token_count.prompt_details.cache_read", "gen_ai.usage.cache_read.input_tokens")
_COST = ("llm.cost.total", "gen_ai.usage.cost")
_IDS = re.compile(r"\?\S*|(?<=/)[\w-]*\d[\w-]*")
"""The parts of a path that differ between requests of one kind."""
_ROLES: dict[str, SpanRole] = {
    **dict.fromkeys(("retriever", "retrieval", "vector_db_retrieve"), "retriever"),
    "reranker": "reranker",
    **dict.fromkeys(("llm", "chat", "completion", "text_completion", "generate_content"), "llm"),
    **dict.fromkeys(("ai.generatetext.dogenerate", "ai.streamtext.dostream"), "llm"),
    **dict.fromkeys(("chain", "agent", "invoke_agent", "invoke_workflow", "execute_task"), "chain"),
    **dict.fromkeys(("workflow", "task", "ai.generatetext", "ai.streamtext"), "chain"),
    **dict.fromkeys(("tool", "execute_tool", "ai.toolcall"), "tool"),
    **dict.fromkeys(("embedding", "embeddings", "ai.embed"), "embedding"),
}
_PREFIXES: dict[str, SpanRole] = {
    "reranker.": "reranker",
    "retrieval.documents": "retriever",
    "gen_ai.retrieval.": "retriever",
    "llm.": "llm",
    "gen_ai.output.messages": "llm",
    "input.value": "chain",
    "output.value": "chain",
}


def with_attributes(bare: Span, name: str, attributes: Mapping[str, Any], dropped: bool) -> Span:
    """Fills in what a span did, from its attributes. `dropped` says that the SDK left some of them out."""
    role, get = _role(attributes), attributes.get
    span = replace(bare, role=role, tags=_tags(parsed(get("tag.tags"))))
    if span.parent is None:
        path = first(attributes, "http.route", "url.path", "http.target")
        span = replace(span, route=digest(_IDS.sub("", f"{name} {path}")))
    if role == "other":
        return span
    given, returned = parsed(first(attributes, *_INPUT)), first(attributes, *_OUTPUT)
    if role == "embedding":
        texts = [
            item.get("embedding.text") for item in flat_items(attributes, "embedding.embeddings.").values()
        ]
        texts = texts or [parsed(get("ai.value"))]
        return replace(span, asked=shown_text(texts[0]) if len(texts) == 1 else None)
    if role == "retriever":
        span = replace(span, asked=shown_text(get("gen_ai.retrieval.query.text")) or question_in(given)[0])
        return with_documents(span, attributes, "retrieval.documents.", parsed(returned), dropped)
    if role == "reranker":
        candidates = None if dropped else flat_chunks(flat_items(attributes, "reranker.input_documents."))
        span = replace(span, asked=shown_text(get("reranker.query")), candidates=candidates or None)
        return with_documents(span, attributes, "reranker.output_documents.", parsed(returned), dropped)
    if role == "tool":
        tool = str(first(attributes, "gen_ai.tool.name", "tool.name", "ai.toolCall.name") or name)
        query = question_in(given)[0] or next((text for _, text in nested(given) if shown_text(text)), None)
        found = None if span.error else tool_documents(tool, parsed(returned))
        return span if found is None else replace(span, asked=query, documents=found)

    heard = (
        parsed(first(attributes, "gen_ai.input.messages", "ai.prompt.messages"))
        or flat_messages(attributes, "llm.input_messages.")
        or flat_messages(attributes, "gen_ai.prompt.")
    )
    told = (
        parsed(get("gen_ai.output.messages"))
        or flat_messages(attributes, "llm.output_messages.")
        or flat_messages(attributes, "gen_ai.completion.")
    )
    question, history = question_in(heard or given)
    span = replace(
        span,
        asked=question,
        history=history,
        input_tokens=_count(first(attributes, *_INPUT_TOKENS)),
        output_tokens=_count(first(attributes, *_OUTPUT_TOKENS)),
        cached_tokens=_count(first(attributes, *_CACHED_TOKENS)),
        model=next(filter(shown_text, map(get, _MODEL)), None),
        cost=_amount(first(attributes, *_COST)),
    )
    if role == "chain":
        return _with_changed_documents(
            replace(span, said=answer_in(told or returned)), given, parsed(returned)
        )
    sent = heard or parsed(get("llm.prompts")) or [*flat_items(attributes, "llm.prompts.").values()]
    instructions = parsed(get("gen_ai.system_instructions"))
    return replace(
        span,
        # A user sees only the first choice. A model's `output.value` may be its provider's whole reply.
        said=answer_in(told[:1] if isinstance(told, list) and told else returned, raw_json=False),
        prompt=prompt_in(instructions, sent) if sent and not dropped else None,
    )


def _with_changed_documents(chain: Span, given: Any, returned: Any) -> Span:
    """Keeps the documents of a chain that changed them, as a graph's node or a post-processor does."""
    before = documents_in(given)
    after = () if before and returned == [] else documents_in(returned)
    return chain if after in (None, before) else replace(chain, candidates=before, documents=after)


def _role(attributes: Mapping[str, Any]) -> SpanRole:
    kind = str(first(attributes, *_KIND) or "").lower()
    if kind and kind != "unknown":
        return _ROLES.get(kind, "other")
    # Out of room, an SDK drops attributes, and the kind may be among them.
    roles = (role for prefix, role in _PREFIXES.items() if any(key.startswith(prefix) for key in attributes))
    return next(roles, "other")


def _tags(value: Any) -> tuple[str, ...]:
    return tuple(tag.strip() for tag in (value if isinstance(value, list) else [value]) if shown_text(tag))


def _amount(value: Any) -> float | None:
    return float(value) if type(value) in (int, float) and 0 <= value < 2**53 else None


def _count(value: Any) -> int | None:
    return None if _amount(value) is None else int(value)
