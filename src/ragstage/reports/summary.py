"""The sentences that describe a run."""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from ragstage.diagnosis.advice import main_recall, mean_of, observations, stake, usual_fix, worst_stage
from ragstage.diagnosis.gaps import unchecked_words
from ragstage.metrics import metrics_of
from ragstage.metrics.names import criterion_of, ranking_metric
from ragstage.records.judgement import GOOD_AGREEMENT, Usage
from ragstage.records.run import (
    CalibrationStatus,
    CaseResult,
    MetricSummary,
    Outcome,
    Run,
    Stage,
    StageSummary,
)
from ragstage.reports.wording import count, dollars, percent, two_digits
from ragstage.stats import FEW_GROUPS

_NOT_PASSED: dict[Outcome, str] = {"fail": "failed", "error": "crashed", "unjudged": "unjudged"}
_FLAGS = {
    "right_without_evidence": "the answer was right although the evidence was not in the prompt",
    "unsupported_extras": "the answer was right, and added claims that the context does not support",
    "varies": "the answer was right on some repeats and wrong on others",
    "repeated_search": "the same search was made more than once",
}
_DETAILS = {
    "demoted": "pushed out",
    "not_lifted": "left too low",
    "not_in_top": "rank unknown",
    "stale": "old version",
    "follow_up": "needed the history",
    "other_document": "in another document",
    "contradicts": "against the context",
    "needs_context": "with no chunks seen",
    "needs_evidence": "with no evidence",
    "unstable": "right on a retry",
    "answered_unanswerable": "should have declined",
}
"""The details of verdicts whose names do not explain themselves."""


class StageLoss(NamedTuple):
    stage: Stage
    cases: int
    wins_back: str
    how: str
    """The verdicts' details, counted."""
    fix: str


def title(run: Run) -> str:
    settings = run.settings
    # A baseline keeps no URL, command or latency, so it cannot tell what kind of pipeline it had.
    unnamed = "a Python pipeline" if run.latency else "a live pipeline"
    source = (
        settings.pipeline or settings.url or settings.command or (unnamed if run.steps else "recorded traces")
    )
    cases = (
        count(run.total, "case")
        if run.status == "finished"
        else f"{run.total:,} of {count(run.planned, 'case')}"
    )
    return f"Run {run.id}: {cases}, {source}"


def verdict_words(result: CaseResult) -> str:
    if result.stage is None:
        return result.outcome
    return f"{result.stage} ({result.detail})" if result.detail else result.stage


def judge_status(run: Run, criteria: Collection[str] = ()) -> str | None:
    """The judge and its calibration on these criteria, or else on all that the run scores."""
    if run.judge is None:
        return None
    status = run.calibration
    if status is None or status.state == "never":
        return f"{run.judge.name} judge, never calibrated against people"
    if status.state == "stale":
        return f"{run.judge.name} judge, calibration stale: the judge has changed since"
    criteria = criteria or judged_criteria(run) or status.kappas
    parts = [_agreement(status, name) for name in criteria if name in status.kappas]
    unless = ", unless what it imports or reads has changed" if run.judge.unversioned and parts else ""
    lacking = " or ".join(name for name in criteria if name not in status.kappas)
    parts = [", ".join(parts) + unless, lacking and f"not calibrated against people on {lacking}"]
    return f"{run.judge.name} judge, {'; '.join(filter(None, parts)) or 'not calibrated against people'}"


def _agreement(status: CalibrationStatus, criterion: str) -> str:
    kappa, few = status.kappas[criterion], status.few_cases.get(criterion)
    good = "partly calibrated" if few else "calibrated"
    words = good if kappa >= GOOD_AGREEMENT else "in weak agreement with people"
    basis = f", from only {count(few, 'case')}" if few else ""
    return f"{words} on {criterion} (kappa {kappa:.2f}{basis})"


def judged_criteria(run: Run) -> list[str]:
    criteria = (criterion_of(name) for name, summary in run.metrics.items() if summary.scored)
    return list(dict.fromkeys(filter(None, criteria)))


def deciding_criteria(run: Run) -> list[str]:
    """The judged criteria that the count of passes rests on."""
    judged = judged_criteria(run)
    if "correctness" in judged:
        return ["correctness"]
    return [name for name in judged if name in ("faithfulness", "answer_relevance")]


def nothing_decides(run: Run) -> bool:
    """Whether no case could pass or fail by design, as with only the user's own metrics."""
    has_scores = any(summary.scored for summary in run.metrics.values())
    return has_scores and run.outcomes.keys() == {"unjudged"} and not run.unchecked


def outcome_sentence(run: Run) -> str:
    outcomes = run.outcomes
    passed = outcomes.get("pass", 0)
    if nothing_decides(run):
        scored = f"{count(run.total, 'case')} {'was' if run.total == 1 else 'were'} scored"
        return f"{scored}. No metric of this run decides whether a case passes."
    word = (("pass", "passes"), ("are right", "is right"))[passes_are_right(run)][passed == 1]
    others = [
        f"{outcomes[outcome]:,} {name}" for outcome, name in _NOT_PASSED.items() if outcomes.get(outcome)
    ]
    sentence = f"{passed:,} of {count(run.total, 'case')} {word} ({percent(passed / max(run.total, 1))})"
    return f"{sentence}; {', '.join(others)}." if others else f"{sentence}."


def diagnosis_sentence(run: Run) -> str:
    stage = worst_stage(run)
    if stage is None:
        return outcome_sentence(run)
    if stage == "unknown":
        return f"{outcome_sentence(run)} Most failures cannot be traced with the labels at hand."
    extent = "at most" if run.stages[stage].recoverable is None else "about"
    return (
        f"{outcome_sentence(run)} A perfect fix at the {stage} stage wins back the most: {extent} "
        f"{percent(stake(run, stage))} of all cases."
    )


def losses(run: Run) -> list[StageLoss]:
    """Returns what each stage lost, in pipeline order."""
    found = []
    for stage, summary in run.stages.items():
        details = ", ".join(
            f"{cases} {_DETAILS.get(name, name.replace('_', ' '))}" for name, cases in summary.details.items()
        )
        found.append(
            StageLoss(
                stage, summary.cases, _wins_back(summary, run.total), details, usual_fix(run, stage).short
            )
        )
    return found


def headline_metrics(run: Run) -> list[str]:
    """Returns the metrics that a report shows first: all of them, if the user chose the metrics."""
    if run.settings.metrics:
        return sorted(run.metrics, key=lambda name: ranking_metric(name) is None)
    recall = main_recall(run)
    retrieval = [recall, "recall@1", *["recall@10"] * (mean_of(run, "recall@10") is not None), "mrr"]
    before = "retrieved.recall" if recall == "context.recall" else f"retrieved.{recall}"
    retrieval += [name for name in (before, "context.recall") if mean_of(run, name) != mean_of(run, recall)]
    if recall not in run.metrics:
        retrieval = ["context_recall", "context_precision"]
    answers = [
        name
        for name, one in metrics_of(run).items()
        if not one.ranking and one.shown_in != "details" and (name, mean_of(run, name)) != ("searches", 1)
    ]
    failing = [
        name for name, summary in run.metrics.items() if summary.incomplete and not run.outcomes.get("error")
    ]
    names = [name for name in dict.fromkeys([*retrieval, *answers, *failing]) if name in run.metrics]
    return names or list(run.metrics)


def key_metrics(run: Run) -> list[str]:
    """Returns the two metrics shown for each tag: one for retrieval, and one for the answer."""
    names = headline_metrics(run)
    retrieval = [name for name in names if ranking_metric(name)][:1]
    answers = [name for name in names if not ranking_metric(name)]
    return retrieval + sorted(answers, key=lambda name: name != "correctness")[: 2 - len(retrieval)]


def brief(summary: MetricSummary | None) -> str:
    if summary is None or summary.mean is None:
        return "-"
    values = [value or 0 for value in (summary.mean, summary.low, summary.high)]
    return "{} ({} to {})".format(*(two_digits(value, max(values, key=abs)) for value in values))


def notes(run: Run) -> list[str]:
    """Returns what a reader must know before trusting the numbers."""
    found = [*run.warnings, *observations(run)]
    if run.unchecked.keys() - {"error"}:
        found.append(f"{unchecked_words(run)}.")
    if run.outcomes.get("pass") and not _judges_correctness(run):
        found.append("Correctness was not scored, so a pass does not mean that the answer is right.")
    elif unchecked := sum(case.outcome == "pass" and case.basis != "correctness" for case in run.cases):
        found.append(f"{count(unchecked, 'pass', 'passes')} had no correctness score, and may not be right.")
    if inferred := sum(summary.inferred for summary in run.stages.values()):
        found.append(
            f"For {count(inferred, 'case')} the stage is inferred: no probe tested it, or no person has "
            "confirmed the evidence."
        )
    found += _failed_repairs(run)
    found += [
        f"In {count(cases, 'case')}, {_FLAGS[flag]}." for flag, cases in run.flags.items() if flag in _FLAGS
    ]
    if run.stages:
        found.append("The gains assume a perfect fix. A real one wins less, and may break other cases.")
    found += _unscored_notes(run)
    if (groups := run.groups) and groups < min(FEW_GROUPS, run.total):
        found.append(f"The cases form {count(groups, 'group')}. Under {FEW_GROUPS}, the intervals are rough.")
    return found


def usage_sentence(usage: Usage) -> str:
    cost = "cost unknown" if usage.cost is None else dollars(usage.cost)
    tokens = f"{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out"
    used = f"{count(usage.calls, 'call')} ({usage.cached:,} more from the cache), {tokens}, {cost}"
    if not (saved := usage.saved):
        return used
    worth = "" if saved.cost is None else f" ({dollars(saved.cost)})"
    spared = f"{count(saved.calls, 'call')} and about {saved.input_tokens:,} prompt tokens{worth}"
    return f"{used}. The local judge saved {spared}"


def passes_are_right(run: Run) -> bool:
    """Returns whether every case that passes has a correctness score."""
    if not _judges_correctness(run):
        return False
    if not run.cases:
        return not run.metrics["correctness"].skipped
    return all(case.basis == "correctness" for case in run.cases if case.outcome == "pass")


def _judges_correctness(run: Run) -> bool:
    return mean_of(run, "correctness") is not None


def _wins_back(summary: StageSummary, total: int) -> str:
    gain = summary.recoverable
    if gain is None:
        return f"at most {percent(summary.cases / total)}"
    return f"{percent(max(gain.mean, 0))} ({percent(max(gain.low, 0))} to {percent(max(gain.high, 0))})"


def _failed_repairs(run: Run) -> list[str]:
    """Says why a gain is only an upper limit, as when a cache answers in place of the search."""
    errors = Counter(case.repair.error for case in run.cases if case.repair and case.repair.error)
    return [
        f"For {count(errors.total(), 'case')} the gain of a fix could not be measured: {cause.rstrip('.')}."
        for cause, _ in errors.most_common(1)
    ]


def _unscored_notes(run: Run) -> list[str]:
    """Names the metrics that miss a score or were mostly skipped, with the usual cause."""
    by_cause: dict[tuple[str, str], list[str]] = {}
    for name in headline_metrics(run):
        summary = run.metrics[name]
        if summary.reason and (summary.failed or summary.missing or summary.skipped > summary.scored):
            by_cause.setdefault(("Failed" if summary.failed else "Skipped", summary.reason), []).append(name)
    return [f"{status} ({', '.join(names)}): {cause}" for (status, cause), names in by_cause.items()]
