"""What a run says about the cases whose evidence it looked for itself."""

from collections import Counter
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from ragstage.metrics import Metric
from ragstage.metrics.metric import not_recorded
from ragstage.records.case import Case, Finding
from ragstage.records.run import DEEPEST_RANK, CaseResult, Score
from ragstage.records.trace import Trace

FOUND, NOT_FOUND = "evidence_by_machine", "evidence_not_found"
"""The flags of a case whose evidence was found by machine, and of one for which none was."""
WARNING_START = "Evidence was found by machine"


def with_finding(result: CaseResult, metrics: Mapping[str, Metric]) -> CaseResult:
    """Marks what rests on evidence that no person has confirmed, and scores a case that got none."""
    case = result.case
    if case is None or not (case.finding or any(item.by_machine for item in case.evidence)):
        return result
    if case.finding and not case.evidence:
        return _without_evidence(result, case.finding, metrics)
    reason = result.reason and result.reason + " The evidence was found by machine." * bool(result.stage)
    return replace(result, flags=(*result.flags, FOUND), inferred=bool(result.stage), reason=reason)


def _without_evidence(result: CaseResult, finding: Finding, metrics: Mapping[str, Metric]) -> CaseResult:
    in_corpus = finding.source == "corpus"
    where = "the corpus" if in_corpus else f"a retrieval of up to {DEEPEST_RANK} chunks"
    why = f"no evidence was found in {where}: {finding.reason}"
    if finding.status == "failed":
        score = Score("skipped", reason=why, missing=True)
    elif in_corpus and finding.status == "unsure":
        score = Score("skipped", reason="no evidence was found with certainty")
    else:  # leaving the case out would score a retriever on what it retrieves, which it cannot fail
        score = Score("scored", 0.0, why)
    trace = result.trace or Trace()
    has_chunks = trace.has_chunks
    score = score if has_chunks else not_recorded("chunks", trace)
    scores = {name: score for name in result.scores if metrics[name].ranking}
    result = replace(result, scores=result.scores | scores, flags=(*result.flags, NOT_FOUND))
    sentence = f"N{why[1:]}."
    if result.outcome == "error" or (result.basis == "correctness" and result.outcome != "fail"):
        return result
    is_checked = result.basis == "correctness" or has_chunks
    if finding.status == "unsupported" and is_checked and not _judge_saw_the_reference(result):
        basis = "correctness" if result.basis == "correctness" else "evidence"
        sentence += "" if in_corpus else " Give --corpus to learn whether the documents have it."
        return replace(
            result,
            outcome="fail",
            basis=basis,
            stage="corpus" if in_corpus else "retrieval",
            detail=None,
            inferred=True,
            reason=sentence,
        )
    return replace(result, reason=f"{result.reason} {sentence}") if result.stage else result


def _judge_saw_the_reference(result: CaseResult) -> bool:
    """Whether the judge found the whole reference in the prompt, in words that the search did not match."""
    retrieval = result.assessments.get("retrieval")
    return bool(retrieval and retrieval.claims and all(c.verdict == "supported" for c in retrieval.claims))


def warning_about(cases: Iterable[Case]) -> str | None:
    findings = [
        case.finding or Finding("found")
        for case in cases
        if case.finding or any(item.by_machine for item in case.evidence)
    ]
    if not findings:
        return None
    counts = Counter(finding.status for finding in findings)
    words = [f"{WARNING_START} for {counts['found']:,} of {len(findings):,} cases."]
    if any(finding.source == "retrieval" for finding in findings):
        words += [
            "It was sought in what the pipeline retrieves, so a case with none counts as a miss, and a "
            "sentence that a chunk cuts may count as whole. --corpus gives a truer recall."
        ]
    else:
        outcomes = {"unsupported": "Not in the corpus, and so a miss", "unsure": "Left out as unsure"}
        words += [f"{said}: {counts[status]:,}." for status, said in outcomes.items() if counts[status]]
    if failure := next((finding.reason for finding in findings if finding.status == "failed"), None):
        words += [f"For {counts['failed']:,}, {failure.rstrip('.')}."]
    advice = "'ragstage serve --cases FILE' lets you confirm it." if counts["found"] else ""
    return " ".join([*words, advice]).strip()
