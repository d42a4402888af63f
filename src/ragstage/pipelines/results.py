"""Reads what a step returned, and keeps the original objects for the next step."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from msgspec.structs import asdict, replace

from ragstage.errors import InputError
from ragstage.formats.chunks import chunk_from
from ragstage.formats.traces import TRACE_FIELDS, trace_from
from ragstage.formats.values import as_text
from ragstage.records.trace import OUTPUT_FIELDS, Chunks, Trace

_ANSWER_ATTRIBUTES = ("answer", "content", "response", "text")


class StepOutput(NamedTuple):
    """The pipeline's own chunk objects, and a snapshot of them from when the step returned."""

    objects: list[Any]
    chunks: Chunks
    is_one_text: bool = False
    """`pack` may return the prompt's context as one string."""

    def top(self, k: int) -> "StepOutput":
        return StepOutput(self.objects[:k], self.chunks[:k])

    def for_next_step(self) -> Any:
        return "\n\n".join(self.objects) if self.is_one_text else list(self.objects)


def read_query(result: Any) -> str:
    return as_text(_text(result), "query")


def read_chunks(result: Any) -> StepOutput:
    if isinstance(result, str | bytes | Mapping) or not isinstance(result, Iterable):
        raise InputError(f"expected a list of chunks, not {_kind(result)}")
    objects = list(result)
    return StepOutput(objects, tuple(map(chunk_from, objects)))


def read_packed(result: Any) -> StepOutput:
    return (
        StepOutput([result], (chunk_from(result),), True) if isinstance(result, str) else read_chunks(result)
    )


def read_trace(result: Any) -> tuple[Trace, list[StepOutput]]:
    """Returns the trace of `generate` or `answer`, and its chunk lists in pipeline order."""
    fields = _trace_fields(result)
    trace = trace_from(fields)
    if trace.error:
        raise InputError(trace.error)
    if trace.answer is None and trace.context is None and not trace.all_searches:
        raise InputError(f"expected an answer, or fields like 'answer' and 'retrieved', not {list(fields)}")
    if not isinstance(result, Trace):  # that has every field, so an empty one says nothing
        given = result if isinstance(result, Mapping) else dir(result)
        empty = [name for name in OUTPUT_FIELDS if getattr(trace, name) is None and name in given]
        trace = replace(trace, empty_fields=tuple(empty))
    sources = [*zip(fields.get("searches") or (), trace.searches, strict=False), (fields, trace)]
    return trace, [
        StepOutput(list(objects), chunks)
        for raw, read in sources
        for name in ("retrieved", "reranked", "context")
        if isinstance(raw, Mapping)
        and isinstance(objects := raw.get(name), list | tuple)
        and (chunks := getattr(read, name, None))
    ]


def read_answer(result: Any) -> Trace:
    trace, _ = read_trace(result)
    if trace.answer is None:
        raise InputError("the result has no 'answer'")
    return trace


def _trace_fields(result: Any) -> Mapping[str, Any]:
    if isinstance(result, Trace):
        return asdict(result) | {"searches": [asdict(search) for search in result.searches] or None}
    if isinstance(result, Mapping):
        return result
    if isinstance(result, list):  # a streamed answer
        return {"answer": "".join(map(_text, result))}
    if isinstance(result, str):
        return {"answer": result}
    answer = next((getattr(result, name) for name in _ANSWER_ATTRIBUTES if hasattr(result, name)), None)
    fields = {name: getattr(result, name) for name in TRACE_FIELDS if hasattr(result, name)}
    if answer is None and not fields:
        raise InputError(f"expected a string or a trace, not {_kind(result)}")
    if (usage := getattr(result, "usage_metadata", None)) and not fields.get("usage"):  # a LangChain message
        fields |= {"usage": usage, "model": getattr(result, "response_metadata", {}).get("model_name")}
    return {"retrieved": getattr(result, "source_nodes", None)} | fields | {"answer": answer}


def _text(result: Any) -> str:
    text = getattr(result, "content", result)
    if not isinstance(text, str):
        raise InputError(f"expected a string, not {_kind(result)}")
    return text


def _kind(value: Any) -> str:
    return "None" if value is None else type(value).__name__
