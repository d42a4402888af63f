"""What a run says about the cases whose evidence it looked for itself."""

from collections import Counter
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from ragstage.metrics import Metric
from ragstage.metrics.evidence import NOT_FOUND as NO_MATCH
from ragstage.metrics.evidence import target_of
from ragstage.metrics.metric import not_recorded
from ragstage.records.case import Case, Finding
from ragstage.records.run import CaseResult, Score, Stage
from ragstage.records.trace import Trace

FOUND, NOT_FOUND = "evidence_by_machine", "evidence_not_found"
"""The flags of a case whose evidence was found by machine, and of one for which none was."""
WARNING_START = "Evidence was found by machine"
MAY_BE_PART = "the sentence is cut at a chunk's edge, and nothing shows which chunk goes on with it"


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
    where = "the corpus" if in_corpus else f"the top {finding.depth}" if finding.depth else "what came back"
    why = finding.reason if finding.evidence else f"no evidence was found in {where}: {finding.reason}"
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
    sentence = f"{why[0].upper()}{why[1:]}."
    if result.outcome == "error" or (result.basis == "correctness" and result.outcome != "fail"):
        return result
    is_checked = result.basis == "correctness" or has_chunks
    is_absent = finding.status == "unsupported" and not _judge_saw_the_reference(result)
    if is_checked and (is_absent or finding.evidence):
        basis = "correctness" if result.basis == "correctness" else "evidence"
        sentence += "" if in_corpus else " Give --corpus to learn what the documents say."
        return replace(
            result,
            outcome="fail",
            basis=basis,
            stage="corpus" if in_corpus else _stage_without_corpus(finding, trace),
            detail=None,
            inferred=True,
            reason=sentence,
        )
    return replace(result, reason=f"{result.reason} {sentence}") if result.stage else result


def _stage_without_corpus(finding: Finding, trace: Trace) -> Stage:
    """`chunking` where a part of the sentence reached the prompt."""
    matches = (target_of(part).locate(trace.context or ()) for part in finding.evidence)
    return "chunking" if any(match != NO_MATCH for match in matches) else "retrieval"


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
    counts = Counter[str](finding.status for finding in findings)
    words = [f"{WARNING_START} for {counts['found']:,} of {len(findings):,} cases."]
    if any(finding.source == "retrieval" for finding in findings):
        cut = sum(finding.status == "unsure" and bool(finding.evidence) for finding in findings)
        words += ["It was sought in what the pipeline retrieves, so a case with none counts as a miss."]
        words += [f"For {cut:,}, only a part of the sentence came back."] * bool(cut)
        if parts := sum(finding.reason == MAY_BE_PART for finding in findings):
            words += [f"For {parts:,}, {MAY_BE_PART}, so a part counts as whole and recall may be too high."]
        words += ["--corpus gives a truer recall."]
    else:
        outcomes = {
            "unsupported": "the corpus does not hold the answer, which counts as a retrieval miss",
            "unsure": "the search was unsure, so retrieval is not scored",
        }
        words += [f"For {counts[status]:,}, {said}." for status, said in outcomes.items() if counts[status]]
    if failure := next((finding.reason for finding in findings if finding.status == "failed"), None):
        words += [f"For {counts['failed']:,}, {failure.rstrip('.')}."]
    advice = "To check it, run 'ragstage serve --cases FILE'." if counts["found"] else ""
    return " ".join([*words, advice]).strip()
