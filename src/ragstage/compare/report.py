"""The sentences that describe a comparison or a gate's result."""

import shlex
from collections import defaultdict
from collections.abc import Iterable

from ragstage.compare.records import Change, Check, CheckStatus, Comparison, GateResult
from ragstage.diagnosis.advice import Advice
from ragstage.metrics.names import ranking_metric
from ragstage.reports.wording import count
from ragstage.stats import FEW_GROUPS
from ragstage.text.wording import some as some

_CHECKS_IN_FULL = 3
_AGAINST = " vs baseline"


def with_verdict(changes: dict[str, Change], verdict: str) -> list[str]:
    return by_importance(name for name, change in changes.items() if change.verdict == verdict)


def by_importance(metrics: Iterable[str]) -> list[str]:
    """Correctness, one recall, the other answer metrics, and last the other ranking metrics."""
    names = list(metrics)
    rankings = {name: found for name in names if (found := ranking_metric(name))}
    recalls = sorted(
        (name for name in rankings if rankings[name].measure == "recall"), key="context.recall".__ne__
    )
    first = [name for name in ("correctness", *(recalls or list(rankings))[:1]) if name in names]
    return list(dict.fromkeys([*first, *sorted(names, key=rankings.__contains__)]))


def moved_tags(comparison: Comparison) -> list[tuple[str, str, Change]]:
    """Tags whose change is significant, the worse first."""
    found = [
        (tag, name, change)
        for tag, changes in comparison.tags.items()
        for name, change in changes.items()
        if change.verdict in ("worse", "better")
    ]
    return sorted(found, key=lambda row: (row[2].verdict != "worse", min(row[2].p_worse, 1 - row[2].p_worse)))


def comparison_sentence(comparison: Comparison) -> str:
    worse, better = (with_verdict(comparison.metrics, verdict) for verdict in ("worse", "better"))
    fell = list(dict.fromkeys(tag for tag, _, change in moved_tags(comparison) if change.verdict == "worse"))
    parts = [f"{word} on {some(names)}." for word, names in (("Worse", worse), ("Better", better)) if names]
    losses = _loss_sentences(comparison)
    left_out = [*comparison.refused, *comparison.redefined, *comparison.unshared, *comparison.newly_scored]
    if comparison.metrics and not (parts or losses):
        parts.append(
            "The metrics that both runs scored alike are within noise."
            if left_out
            else "No metric changed by more than noise."
        )
    if fell and not worse:
        parts.append(
            f"Yet the tag {some(fell)} fell." if len(fell) == 1 else f"Yet the tags {some(fell)} fell."
        )
    if left_out:
        parts.append(f"Not compared: {some(left_out)}.")
    return " ".join([*losses, *parts, _outcomes_sentence(comparison)])


def _loss_sentences(comparison: Comparison) -> list[str]:
    """Describes the cases that lost their scores. Means leave these out, so they can hide a failure."""
    of_all = f"of {count(comparison.paired, 'case')}"
    crashed, unjudged, lost = len(comparison.crashed), len(comparison.unjudged), comparison.lost_scores
    sentences = []
    if crashed:
        sentences.append(f"{crashed:,} {of_all} newly {'crashes' if crashed == 1 else 'crash'}.")
    if unjudged:
        sentences.append(f"{unjudged:,} {of_all} {'is' if unjudged == 1 else 'are'} newly unjudged.")
    if max(lost.values(), default=0) > crashed:  # else the crashes have said it
        most_first = sorted(lost, key=lambda name: -lost[name])
        sentences.append(f"Scores were lost: {some([f'{lost[name]:,} of {name}' for name in most_first])}.")
    return sentences


def _outcomes_sentence(comparison: Comparison) -> str:
    compared, others = comparison.outcomes_compared, comparison.paired - comparison.outcomes_compared
    if not compared:
        return "Passes and failures are not compared: the two runs did not decide them in the same way."
    broke, fixed = len(comparison.broke), len(comparison.fixed)
    if not others:
        return f"{count(broke, 'case')} broke, and {fixed:,} got fixed."
    return (
        f"Outcomes can be compared for only {compared:,} of {count(comparison.paired, 'case')}: "
        f"of those, {broke:,} broke and {fixed:,} got fixed."
    )


def comparison_notes(comparison: Comparison) -> list[str]:
    kinds = (("added", comparison.added), ("removed", comparison.removed), ("edited", comparison.edited))
    notes = [
        f"{count(len(ids), 'case')} {kind}, and not compared: {some(ids)}." for kind, ids in kinds if ids
    ]
    shown = [comparison.metrics[name] for name in _unlike(by_importance(comparison.metrics))]
    if any(c.verdict in ("worse", "better") and c.low < 0 < c.high for c in shown):
        notes.append(
            "A change can be significant although its interval includes 0: the interval also allows for "
            "rare cases that the test set lacks."
        )
    if any(c.verdict == "unclear" and c.low * c.high > 0 for c in shown):
        notes.append(
            "Some intervals exclude 0, yet with this many metrics that can be chance. To test fewer metrics, "
            "name them with -m."
        )
    if comparison.unverified:
        notes.append("The test set changed outside the part that was run.")
    if comparison.refused:
        notes.append(f"The judge changed, so {some(comparison.refused)} cannot be compared.")
    if comparison.redefined:
        notes.append(f"The definition of {some(comparison.redefined)} changed, so it cannot be compared.")
    if comparison.unshared:
        notes.append(f"Scored only before: {some(comparison.unshared)}.")
    if comparison.newly_scored:
        notes.append(f"Scored only now: {some(comparison.newly_scored)}.")
    for kind, ids in (("crashed", comparison.crashed), ("unjudged", comparison.unjudged)):
        if ids:
            notes.append(f"Newly {kind}: {some(ids)}.")
    if comparison.groups and comparison.groups < FEW_GROUPS:
        notes.append(
            f"The cases form {count(comparison.groups, 'group')}. Under {FEW_GROUPS}, changes are tested "
            "case by case, so they hold for these groups and may not for others."
        )
    return notes


def comparison_next_step(comparison: Comparison) -> Advice:
    if comparison.rescore_command:
        changed = "judge" if comparison.refused else "metrics"
        return Advice(
            f"Score the earlier run with today's {changed}, and compare with that:",
            comparison.rescore_command,
        )
    if comparison.crashed:
        return Advice("Look at a case that crashed:", _show(comparison.after, comparison.crashed[0]))
    if comparison.unjudged:
        return Advice("See why a case is unjudged:", _show(comparison.after, comparison.unjudged[0]))
    if comparison.broke:
        return Advice("Look at a case that broke:", _show(comparison.after, comparison.broke[0].id))
    return Advice("See the later run's diagnosis:", _show(comparison.after))


def gate_sentence(result: GateResult) -> str:
    how_many = sum(check.status == result.status for check in result.checks)
    checks = count(how_many, "check")
    return {
        "fail": f"Gate FAILED on {checks}.",
        "incomplete": f"Gate INCOMPLETE: there is not enough data for {checks}.",
        "inconclusive": (
            f"Gate {'passed, but' if result.passed else 'FAILED under --strict:'} {checks} "
            f"{'is' if how_many == 1 else 'are'} inconclusive. It takes more cases to tell."
        ),
        "warn": f"Gate passed, with {count(how_many, 'warning')}.",
    }.get(result.status, "Gate passed.")


def notable_checks(result: GateResult) -> list[Check]:
    """Returns the checks, the worst first. Of many alike against the baseline, the lesser ones become one."""
    checks, alike = [], defaultdict[CheckStatus, dict[str, Check]](dict)
    compared = {name + _AGAINST: name for name in (result.comparison.metrics if result.comparison else ())}
    for check in result.checks:
        if check.name in compared:
            alike[check.status][compared[check.name]] = check
        else:
            checks.append(check)
    held = alike.pop("pass", {})
    for status, by_metric in alike.items():
        names = by_importance(by_metric)
        shown = names if len(names) <= _CHECKS_IN_FULL + 1 else _unlike(names)[:_CHECKS_IN_FULL]
        checks += [by_metric[name] for name in shown]
        if rest := [name for name in names if name not in shown]:
            checks.append(Check(count(len(rest), "more metric") + _AGAINST, status, ", ".join(rest)))
    if held:
        checks.append(Check("baseline", "pass", f"{count(len(held), 'metric')} did not drop"))
    order = ("fail", "incomplete", "inconclusive", "warn", "pass", "skipped")
    return sorted(checks, key=lambda check: order.index(check.status))


def _unlike(metrics: list[str]) -> list[str]:
    """Keeps only the first of the ranking metrics."""
    repeats = list(filter(ranking_metric, metrics))[1:]
    return [name for name in metrics if name not in repeats]


def gate_next_step(result: GateResult) -> Advice:
    worst = notable_checks(result)[0]
    lacking = [check for check in result.checks if check.status == "incomplete"]
    if lacking and lacking[-1].cases and (result.status == "incomplete" or worst.name == "test set"):
        return Advice("See why the first case could not be checked:", _show(result.run, lacking[-1].cases[0]))
    if worst.name == "test set" and worst.status == "fail" and not lacking:
        return Advice(
            "If the test set was meant to change, and the pipeline has not:",
            f"ragstage baseline {result.run}",
        )
    if lacking and (result.status == "incomplete" or not worst.cases):
        return Advice(
            "Get the missing scores: run again with --resume, or add cases. See what is missing:",
            _show(result.run, "--all"),
        )
    if result.status == "inconclusive" and worst.cases_needed:
        return Advice(
            f"Grow the test set to about {worst.cases_needed:,} cases. Real questions serve best:",
            "ragstage testset mine LOGS",
        )
    if worst.cases:
        return Advice("Open the first case that failed the check:", _show(result.run, worst.cases[0]))
    return Advice("To check later runs against this one:", f"ragstage baseline {result.run}")


def _show(*words: str) -> str:
    return shlex.join(["ragstage", "show", *words])
