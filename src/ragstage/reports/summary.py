"""What every report says about a run, in words, whatever it is rendered to."""

from typing import NamedTuple

from ragstage.diagnosis.advice import FIXES, mean_of, observations, stake, worst_stage
from ragstage.diagnosis.gaps import unchecked_words
from ragstage.metrics.names import ranking_metric
from ragstage.records.judgement import Usage
from ragstage.records.run import MetricSummary, Outcome, Run, Stage, StageSummary
from ragstage.reports.wording import count, dollars, interval, number, percent
from ragstage.stats import FEW_GROUPS

METRIC_COLUMNS = ("metric", ">mean", "95% interval", ">scored", ">skipped", ">failed")
LOSS_COLUMNS = ("lost at", ">cases", ">share", "a fix wins back", "how, or the usual fix")
_NOT_PASSED: dict[Outcome, str] = {"fail": "failed", "error": "crashed", "unjudged": "unjudged"}
_FLAGS = {
    "right_without_evidence": "right without the evidence in the prompt",
    "unsupported_extras": "right, with extras that the context does not support",
    "varies": "right on some repeats and wrong on others",
}


class Loss(NamedTuple):
    stage: Stage
    cases: int
    share: float
    wins_back: str
    details: str
    fix: str

    @property
    def row(self) -> tuple[str, ...]:
        """Under LOSS_COLUMNS."""
        return self.stage, f"{self.cases:,}", percent(self.share), self.wins_back, self.details or self.fix


def title(run: Run) -> str:
    settings = run.settings
    source = (
        settings.pipeline
        or settings.url
        or settings.command
        or ("a Python pipeline" if run.steps else "recorded traces")
    )
    cases = (
        count(run.total, "case")
        if run.status == "finished"
        else f"{run.total:,} of {count(run.planned, 'case')}"
    )
    return f"Run {run.id}: {cases}, {source}"


def judge_status(run: Run) -> str | None:
    if run.judge is None:
        return None
    status = run.calibration
    if status is None or status.state == "never":
        return f"{run.judge.name} judge, never calibrated against people"
    if status.state == "stale":
        return f"{run.judge.name} judge, calibration stale: the judge has changed since"
    kappas = ", ".join(f"{criterion} {kappa:.2f}" for criterion, kappa in status.kappas.items())
    unless = ", unless what it imports or reads has changed" if run.judge.unversioned else ""
    return f"{run.judge.name} judge, calibrated (kappa: {kappas or 'undefined'}){unless}"


def outcome_sentence(run: Run) -> str:
    outcomes = run.outcomes
    passed = outcomes.get("pass", 0)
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
        f"{outcome_sentence(run)} A fix at the {stage} stage wins back the most: {extent} "
        f"{percent(stake(run, stage))} of all cases."
    )


def losses(run: Run) -> list[Loss]:
    """In pipeline order."""
    return [
        Loss(
            stage,
            summary.cases,
            summary.cases / run.total,
            _wins_back(summary, run.total),
            ", ".join(f"{cases} {detail.replace('_', ' ')}" for detail, cases in summary.details.items()),
            FIXES[stage],
        )
        for stage, summary in run.stages.items()
    ]


def headline_metrics(run: Run) -> list[str]:
    """Retrieval first. All of them where the user chose the metrics."""
    if run.settings.metrics:
        return sorted(run.metrics, key=lambda name: ranking_metric(name) is None)
    at_k = f"recall@{run.k}"
    retrieval = [at_k, "recall@1", "recall@10", "mrr"]
    retrieval += [
        name for name in (f"retrieved.{at_k}", "context.recall") if mean_of(run, name) != mean_of(run, at_k)
    ]
    if at_k not in run.metrics:
        retrieval = ["context_recall", "context_precision"]
    answers = ["correctness", "faithfulness", "hallucination_rate", "answer_relevance", "keywords"]
    gold = [name for name in run.metrics if name.startswith("gold.")]
    failing = [
        name for name, summary in run.metrics.items() if summary.incomplete and not run.outcomes.get("error")
    ]
    names = [name for name in dict.fromkeys([*retrieval, *answers, *gold, *failing]) if name in run.metrics]
    return names or list(run.metrics)


def key_metrics(run: Run) -> list[str]:
    """The two that a slice is told by: one for retrieval, one for the answer."""
    names = headline_metrics(run)
    retrieval = [name for name in names if ranking_metric(name)][:1]
    answers = [name for name in names if not ranking_metric(name)]
    return retrieval + sorted(answers, key=lambda name: name != "correctness")[: 2 - len(retrieval)]


def metric_rows(name: str, summary: MetricSummary) -> list[tuple[str, ...]]:
    """Under METRIC_COLUMNS: the mean, and the corrected mean where there is one."""
    counts = (f"{how_many:,}" for how_many in (summary.scored, summary.skipped, summary.failed))
    rows = [(name, number(summary.mean), interval(summary.low, summary.high), *counts)]
    if fixed := summary.corrected:
        rows.append(("  corrected", number(fixed.mean), interval(fixed.low, fixed.high), "", "", ""))
    return rows


def brief(summary: MetricSummary | None) -> str:
    if summary is None or summary.mean is None:
        return "-"
    return f"{summary.mean:.2f} ({summary.low:.2f} to {summary.high:.2f})"


def notes(run: Run) -> list[str]:
    """What a reader must know before trusting the numbers."""
    found = [*run.warnings, *observations(run)]
    if run.unchecked.keys() - {"error"}:
        found.append(f"{unchecked_words(run)}.")
    if run.outcomes.get("pass") and not _judges_correctness(run):
        found.append("Correctness was not scored, so a pass does not mean that the answer is right.")
    elif unchecked := sum(case.outcome == "pass" and case.basis != "correctness" for case in run.cases):
        found.append(f"{count(unchecked, 'pass', 'passes')} had no correctness score, and may not be right.")
    if inferred := sum(summary.inferred for summary in run.stages.values()):
        found.append(f"{count(inferred, 'verdict')} inferred: from the trace alone, or from loose labels.")
    found += [
        f"{count(cases, 'case')} {_FLAGS[flag]}." for flag, cases in run.flags.items() if flag in _FLAGS
    ]
    found += _unscored_notes(run)
    return found + few_groups_notes(run.groups, run.total)


def few_groups_notes(groups: int | None, cases: int) -> list[str]:
    if groups and groups < min(FEW_GROUPS, cases):
        return [f"The cases form {count(groups, 'group')}. Under {FEW_GROUPS}, the intervals are rough."]
    return []


def usage_sentence(usage: Usage) -> str:
    cost = "cost unknown" if usage.cost is None else dollars(usage.cost)
    tokens = f"{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out"
    return f"{count(usage.calls, 'call')} ({usage.cached:,} more from the cache), {tokens}, {cost}"


def passes_are_right(run: Run) -> bool:
    """Whether every pass stands on a correctness score."""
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


def _unscored_notes(run: Run) -> list[str]:
    """Metrics that lack any score, or were skipped more often than not, with their usual cause."""
    by_cause: dict[tuple[str, str], list[str]] = {}
    for name in headline_metrics(run):
        summary = run.metrics[name]
        if summary.reason and (summary.failed or summary.missing or summary.skipped > summary.scored):
            by_cause.setdefault(("Failed" if summary.failed else "Skipped", summary.reason), []).append(name)
    return [f"{status} ({', '.join(names)}): {cause}" for (status, cause), names in by_cause.items()]
