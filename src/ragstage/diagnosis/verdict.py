"""The verdict rules: whether a case failed, and at which stage. They call no pipeline and no judge."""

from collections.abc import Mapping, Sequence, Set
from typing import NamedTuple

from ragstage.metrics.judged import expects_answer, is_declined
from ragstage.records.case import Case, Evidence
from ragstage.records.judgement import Assessment
from ragstage.records.run import DEEPEST_RANK, STAGES, Attempt, EvidenceRanks, Outcome, Score, Stage

_ANSWER_CRITERIA = ("faithfulness", "answer_relevance", "correctness")
_DROPPED = "a reranker or a score cut-off dropped it"
_UPSTREAM = STAGES[: STAGES.index("distraction")]


class StageVerdict(NamedTuple):
    stage: Stage | None = None
    detail: str | None = None
    inferred: bool = False
    reason: str | None = None


class AnswerAssessments(NamedTuple):
    """What the judge said about an answer."""

    assessments: Mapping[str, Assessment]
    correctness: Score | None
    has_answer: bool = True

    @property
    def faults(self) -> Set[str]:
        faithfulness = self.assessments.get("faithfulness")
        return {claim.verdict for claim in (faithfulness.claims if faithfulness else ())} - {"supported"}

    @property
    def declined(self) -> list[str]:
        """The criteria on which the judge was shown the answer and gave no verdict."""
        return [
            name
            for name in _ANSWER_CRITERIA
            if name in self.assessments and is_declined(self.assessments[name])
        ]

    def label(self, criterion: str) -> str | None:
        return self.assessments[criterion].label if criterion in self.assessments else None


def decide_outcome(judged: AnswerAssessments, evidence_missed: bool | None) -> tuple[Outcome, str | None]:
    """The outcome and its basis. `evidence_missed` is None without labels or chunks.

    `diagnosis.gaps` decides later whether a missing answer was expected.
    """
    correctness = judged.correctness
    if correctness and correctness.value is not None:
        return "pass" if correctness.value else "fail", "correctness"
    if correctness and correctness.is_lacking and judged.has_answer:
        return "unjudged", "correctness"
    if evidence_missed:
        return "fail", "evidence"
    if judged.faults:
        return "fail", "faithfulness"
    if judged.label("answer_relevance") == "off_topic":
        return "fail", "answer_relevance"
    statuses = {
        name: judged.assessments[name].status for name in _ANSWER_CRITERIA if name in judged.assessments
    }
    if failed := [criterion for criterion, status in statuses.items() if status == "failed"]:
        return "unjudged", failed[0]
    if judged.declined and "scored" not in statuses.values():
        return "unjudged", judged.declined[0]
    statuses.pop("correctness", None)
    if evidence_missed is not None:
        return "pass", "evidence"
    basis = next((criterion for criterion, status in statuses.items() if status == "scored"), None)
    return "pass" if basis else "unjudged", basis


def flags_of_pass(
    judged: AnswerAssessments, basis: str | None, evidence_missed: bool | None
) -> tuple[str, ...]:
    if basis != "correctness":
        return ()
    flags = {"right_without_evidence": evidence_missed, "unsupported_extras": judged.faults}
    return tuple(flag for flag, applies in flags.items() if applies)


def place_item(ranks: EvidenceRanks, k: int, has_reranker: bool) -> tuple[Stage, str | None]:
    """The stage that lost one item that is missing from the context: the first rule that fits."""
    final = ranks.reranked if has_reranker else ranks.retrieved

    def within(rank: int | None, cutoff: int) -> bool:
        return rank is not None and rank <= cutoff

    if ranks.not_in_corpus:
        return "corpus", None
    if within(final, k):
        return "context", None
    if has_reranker and within(ranks.retrieved, k):
        return "rerank", "demoted"
    if within(ranks.original, k):
        return "query", None
    if within(ranks.conversation, k):
        return "query", "follow_up"
    if ranks.cut:
        return "chunking", None
    if has_reranker and (ranks.retrieved or ranks.reranked):
        return "rerank", "not_lifted"
    if within(final, DEEPEST_RANK) or within(ranks.deeper, DEEPEST_RANK):
        return "ranking", None
    return "retrieval", "other_document" if ranks.other_document else "stale" if ranks.stale else None


def upstream_stage(item_ranks: Sequence[EvidenceRanks]) -> Stage | None:
    lost = {ranks.stage for ranks in item_ranks}
    return next((stage for stage in _UPSTREAM if stage in lost), None)


def upstream_verdict(case: Case, item_ranks: Sequence[EvidenceRanks]) -> StageVerdict:
    stage = upstream_stage(item_ranks)
    item, ranks = next(pair for pair in zip(case.evidence, item_ranks, strict=True) if pair[1].stage == stage)
    inferred = _is_imprecise(item) or not ranks.probed
    return StageVerdict(stage, ranks.detail, inferred, f"The evidence {describe_loss(ranks)}.")


def _is_imprecise(item: Evidence) -> bool:
    return any(plain.form in ("passage", "document") for plain in item.alternatives)


def describe_loss(ranks: EvidenceRanks) -> str:
    final = ranks.reranked or ranks.retrieved
    after = f"the reranker put it at rank {ranks.reranked}" if ranks.reranked else _DROPPED
    is_shallow = 0 < (ranks.depth or 0) < DEEPEST_RANK
    descriptions: dict[tuple[Stage | None, str | None], str] = {
        ("corpus", None): "is nowhere in the corpus",
        ("context", None): f"was at rank {final}, and was cut or left out of the prompt",
        ("rerank", "demoted"): f"was retrieved at rank {ranks.retrieved}, and {after}",
        ("query", None): f"is at rank {ranks.original} for the original question, and the rewrite misses it",
        ("query", "follow_up"): (
            f"is at rank {ranks.conversation} with the conversation in the query, and is missed without it"
        ),
        ("chunking", None): "is split between chunks, and only one part ranks high enough",
        ("rerank", "not_lifted"): f"was retrieved, and {after}",
        ("ranking", None): f"is at rank {final or ranks.deeper}, too low for the prompt",
        ("retrieval", "stale"): "was not retrieved, and another version of it was",
        ("retrieval", "other_document"): "came back word for word, but not from the document of its label",
        ("retrieval", None): f"is not in the top {ranks.depth}" if is_shallow else "was not retrieved",
    }
    return descriptions[ranks.stage, ranks.detail]


def downstream_verdict(
    case: Case,
    judged: AnswerAssessments,
    evidence_arrived: bool,
    control: Attempt | None,
    repair: Attempt | None,
) -> StageVerdict:
    """The verdict on a failed case that is not known to lack any evidence."""
    probed = any(attempt and attempt.right is not None for attempt in (control, repair))
    imprecise = any(map(_is_imprecise, case.evidence))
    if not judged.has_answer:
        return StageVerdict("generation", "empty", False, "The answer is empty.")
    if expects_answer(case) is False and judged.correctness and judged.correctness.value == 0:
        return StageVerdict(
            "generation",
            "answered_unanswerable",
            not probed,
            "The question has no answer, yet one was given.",
        )
    if control and control.right:
        return StageVerdict(
            "generation", "unstable", False, "Asked again with the same context, the model was right."
        )
    if evidence_arrived and repair and repair.right:
        return StageVerdict(
            "distraction",
            None,
            imprecise,
            "The answer is right on the evidence alone, and wrong with the other chunks beside it.",
        )
    detail = _generation_detail(judged)
    if evidence_arrived:
        return StageVerdict(
            "generation",
            detail,
            imprecise or not probed,
            f"The evidence reached the prompt, and {_FAULTS[detail]}.",
        )
    return _without_labels(case, judged, detail)


def _without_labels(case: Case, judged: AnswerAssessments, detail: str) -> StageVerdict:
    retrieval = judged.assessments.get("retrieval")
    if retrieval and retrieval.claims:
        if any(claim.verdict != "supported" for claim in retrieval.claims):
            return StageVerdict(
                "retrieval", None, True, "The judge did not find the reference in the context."
            )
        return StageVerdict(
            "generation",
            detail,
            True,
            f"The judge found the reference in the context, and {_FAULTS[detail]}.",
        )
    if judged.correctness is None or judged.correctness.value is None:
        return StageVerdict("generation", detail, True, f"{_FAULTS[detail].capitalize()}.")
    if case.evidence:
        return StageVerdict(
            "unknown",
            "needs_context",
            True,
            "Record 'retrieved' or 'context' in the trace to find the stage.",
        )
    return StageVerdict("unknown", "needs_evidence", True, "Add 'evidence' to the case to find the stage.")


_FAULTS = {
    "refused": "the model declined to answer",
    "contradicts": "the answer contradicts the context",
    "unsupported": "the answer makes claims that the context does not support",
    "off_topic": "the answer does not address the question",
    "wrong": "the answer does not agree with the reference",
    "incomplete": "the answer lacks what the reference says",
}


def _generation_detail(judged: AnswerAssessments) -> str:
    if judged.label("correctness") == "refused":
        return "refused"
    if judged.faults:
        return "contradicts" if "contradicted" in judged.faults else "unsupported"
    if judged.label("answer_relevance") == "off_topic":
        return "off_topic"
    return "incomplete" if judged.label("correctness") == "incomplete" else "wrong"
