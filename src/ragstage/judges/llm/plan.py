"""How a criterion becomes prompts and an assessment, and the helpers that the criteria share."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic

from ragstage.judges.llm.prompt import Prompt
from ragstage.judges.llm.shapes import Reply
from ragstage.records.judgement import Assessment, Sample
from ragstage.text.sentences import split_sentences

Numbered = dict[int, str]
_SHORTEST_SPLIT = 800
_OVERLAP = 150


@dataclass(frozen=True)
class CriterionPlan(Generic[Reply]):
    prompt_for: Callable[[Numbered], Prompt[Reply]]
    """Builds the prompt for `chunks`, or for a part of them."""
    conclude: Callable[[Sequence[Reply]], Assessment]
    """Makes the assessment from the replies for all parts."""
    chunks: Numbered = field(default_factory=dict)
    """Empty where the criterion cannot be judged in parts."""


def single_prompt(prompt: Prompt[Reply], conclude: Callable[[Reply], Assessment]) -> CriterionPlan[Reply]:
    return CriterionPlan(lambda _: prompt, lambda replies: conclude(replies[0]))


def numbered(texts: Iterable[str]) -> Numbered:
    return dict(enumerate(texts, 1))


def asked(sample: Sample) -> dict[str, Any]:
    history = {"history": sample.history} if sample.history else {}
    return {**history, "question": sample.question}


def expected(sample: Sample) -> dict[str, Any]:
    fields = {"references": sample.reference, "required_facts": numbered(sample.facts)}
    return {name: value for name, value in fields.items() if value}


def check_one_each(numbers: Sequence[int], wanted: Collection[int], what: str) -> None:
    if missing := sorted(set(wanted) - set(numbers)):
        raise ValueError(f"{what} {missing[0]} has no verdict")
    if len(numbers) != len(wanted):
        raise ValueError(f"it has {len(numbers)} verdicts, and needs {len(wanted)}, one for each {what}")


def halves(chunks: Numbered) -> list[Numbered]:
    """Splits the chunks in two, keeping all text and numbers. Returns [] if they are too short."""
    if sum(map(len, chunks.values())) < _SHORTEST_SPLIT:
        return []
    items = list(chunks.items())
    if len(items) > 1:
        return [dict(items[: len(items) // 2]), dict(items[len(items) // 2 :])]
    number, text = items[0]
    middle = len(text) // 2
    # The sentence in the middle goes to both halves, unless it is most of the text.
    shared = next((sentence for sentence in split_sentences(text) if sentence.end >= middle), None)
    start, end = middle - _OVERLAP, middle + _OVERLAP
    if shared and len(text) // 4 < shared.start and shared.end < 3 * len(text) // 4:
        start, end = shared.start, shared.end
    return [{number: text[:end]}, {number: text[start:]}]
