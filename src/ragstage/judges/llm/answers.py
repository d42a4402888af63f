"""The criteria that read the answer against the question: correctness, relevance and pairwise."""

from typing import Any, Literal

from msgspec import Struct

from ragstage.judges.llm.plan import CriterionPlan, asked, check_one_each, expected, numbered, single_prompt
from ragstage.judges.llm.prompt import Prompt
from ragstage.records.judgement import Assessment, Claim, Point, Sample

_LABELS = """\
Judge the main answer to the question, as the person who asked would. Wording, spelling, other names for \
the same thing, units, rounding and side remarks do not matter. A finer answer is correct, and so is a \
coarser one that still tells what was asked. Explain in one short sentence.
correct: gives what the question asks for, as expected
incomplete: right so far, but omits a main thing that was asked for
wrong: its main answer conflicts, misses the point, or hedges between rival answers
refused: declines, with no guess"""

CORRECTNESS = f"""\
Judge the answer against the references, which are true. Giving any one is enough, even if they look like \
items of a list, unless the question asks for a set number or for all. {_LABELS}"""

POINTS = f"""\
{CORRECTNESS}
In points, list in a few words each the separate things that the nearest reference says in reply to the \
question, without filler, and how far the answer states each. A correct answer may lack minor points."""

FACTS = f"""\
Judge the answer against the required facts (all are needed) and any references (matching one is enough), \
which are true. Give each numbered fact exactly one verdict, then the answer as a whole. {_LABELS}"""

REFUSAL = """\
Decide whether the answer declines to answer the question. Explain in one short sentence.
refused: says that it cannot answer, or that the information is not there, with no guess
answered: gives an answer or a guess, right or wrong"""

RELEVANCE = """\
Judge whether the answer addresses the question, not whether it is true. Explain in one short sentence.
relevant: addresses all that was asked
partial: addresses only a part, or buries it in other matter
unrelated: does not address it
refused: declines, with no guess"""

PAIRWISE = """\
Decide which of two answers serves the question better: first by being right (by the references, required \
facts and chunks, where given), then by being complete and to the point. Their order, length and tone are no \
merit. Say tie if neither is better. Explain in one short sentence."""

_FACT_VERDICTS: dict[str, Literal["supported", "unsupported", "contradicted"]] = {
    "stated": "supported",
    "missing": "unsupported",
    "contradicted": "contradicted",
}
_GIVEN = {"fully": 1.0, "partly": 0.5, "no": 0.0}
_LONGEST_SINGLE_POINT = 60  # bytes: about ten English words, or twenty Chinese characters
_RELEVANCE_VALUES = {"relevant": 1.0, "partial": 0.5, "unrelated": 0.0, "refused": 0.0}


class _FactVerdict(Struct):
    n: int
    verdict: Literal["stated", "missing", "contradicted"]


class CorrectnessReply(Struct):
    explanation: str
    verdict: Literal["correct", "incomplete", "wrong", "refused"]


class _PointVerdict(Struct):
    text: str
    stated: Literal["fully", "partly", "no"]


class PointsReply(Struct, kw_only=True):
    points: list[_PointVerdict] = []
    explanation: str
    verdict: Literal["correct", "incomplete", "wrong", "refused"]


class FactsReply(Struct):
    explanation: str
    facts: list[_FactVerdict]
    verdict: Literal["correct", "incomplete", "wrong", "refused"]


class RefusalReply(Struct):
    explanation: str
    verdict: Literal["answered", "refused"]


class RelevanceReply(Struct):
    explanation: str
    verdict: Literal["relevant", "partial", "unrelated", "refused"]


class PairwiseReply(Struct):
    explanation: str
    verdict: Literal["first", "second", "tie"]


def correctness(sample: Sample) -> CriterionPlan[Any] | Assessment:
    if not sample.answer.strip():
        return Assessment(label="refused", reason="The answer is empty.")
    data = {**asked(sample), **expected(sample), "answer": sample.answer}
    if not (sample.reference or sample.facts):
        return single_prompt(Prompt(REFUSAL, data, RefusalReply, expected_tokens=40), _labelled)
    if not sample.facts:
        longest = max(len(reference.encode()) for reference in sample.reference)
        if longest > _LONGEST_SINGLE_POINT:
            return single_prompt(Prompt(POINTS, data, PointsReply, None, 60 + longest // 5), _with_points)
        return single_prompt(Prompt(CORRECTNESS, data, CorrectnessReply, expected_tokens=40), _labelled)
    facts = numbered(sample.facts)

    def check(reply: FactsReply) -> None:
        check_one_each([fact.n for fact in reply.facts], facts, "fact")

    def conclude(reply: FactsReply) -> Assessment:
        verdicts = {fact.n: _FACT_VERDICTS[fact.verdict] for fact in reply.facts}
        claims = tuple(Claim(text, verdicts[number]) for number, text in facts.items())
        label = _label(reply.verdict, {claim.verdict for claim in claims}, bool(sample.reference))
        lacking = next((claim.text for claim in claims if claim.verdict != "supported"), None)
        overruled = lacking and reply.verdict == "correct"
        reason = f"A required fact is not stated: {lacking}" if overruled else reply.explanation
        return Assessment(label=label, claims=claims, reason=reason)

    return single_prompt(Prompt(FACTS, data, FactsReply, check, 45 + 12 * len(facts)), conclude)


def answer_relevance(sample: Sample) -> CriterionPlan[RelevanceReply] | Assessment:
    if not sample.answer.strip():
        return Assessment(label="refused", value=0.0, reason="The answer is empty.")

    def conclude(reply: RelevanceReply) -> Assessment:
        label = "off_topic" if reply.verdict == "unrelated" else reply.verdict
        return Assessment(label=label, value=_RELEVANCE_VALUES[reply.verdict], reason=reply.explanation)

    data = {**asked(sample), "answer": sample.answer}
    return single_prompt(Prompt(RELEVANCE, data, RelevanceReply, expected_tokens=40), conclude)


def pairwise(sample: Sample) -> CriterionPlan[PairwiseReply] | Assessment:
    if sample.rival is None:
        return Assessment("skipped", "there is no second answer")
    context = {"chunks": numbered(sample.context)} if sample.context else {}
    data = {**asked(sample), **context, **expected(sample), "first": sample.answer, "second": sample.rival}
    return single_prompt(Prompt(PAIRWISE, data, PairwiseReply, expected_tokens=50), _labelled)


def _labelled(reply: CorrectnessReply | RefusalReply | PairwiseReply) -> Assessment:
    return Assessment(label=reply.verdict, reason=reply.explanation)


def _with_points(reply: PointsReply) -> Assessment:
    points = tuple(Point(point.text, _GIVEN[point.stated]) for point in reply.points)
    return Assessment(label=reply.verdict, reason=reply.explanation, points=points)


def _label(overall: str, facts: set[str], has_reference: bool) -> str:
    """Returns the answer's label. The verdicts on the facts override the model's overall one."""
    if overall in ("refused", "wrong"):
        return overall
    if "contradicted" in facts or "supported" not in facts:
        return "wrong"
    if "unsupported" in facts:
        return "incomplete"
    return overall if has_reference else "correct"
