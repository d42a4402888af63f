"""The screen of `run --dry-run`."""

import math

from ragstage.records.estimate import CostEstimate
from ragstage.records.judgement import Usage
from ragstage.reports.blocks import NextStep, Notes, Section, Table
from ragstage.reports.terminal import print_sections
from ragstage.reports.wording import count, dollars


def print_estimate(estimate: CostEstimate) -> None:
    rows = [_row("\n".join(cost.metrics) or name, cost.usage) for name, cost in estimate.criteria.items()]
    notes, cost = list(estimate.assumptions), estimate.usage.cost
    if estimate.least_seconds:
        minutes = count(math.ceil(estimate.least_seconds / 60), "minute")
        notes.append(f"At this --rpm the run takes about {minutes}.")
    step = "Run it: the same command without --dry-run."
    if not rows:
        notes = [f"ragstage would call no LLM for these metrics: {', '.join(estimate.metrics)}."]
    elif cost is None:
        step = "This model's price is unknown: add --price IN,OUT, in US dollars per million tokens."
    elif estimate.budget is not None and cost > estimate.budget:
        step = f"Raise --budget, or the run stops at ${estimate.budget:g} and can be resumed."
    columns = ("for", ">calls", ">cached", ">tokens in", ">tokens out", ">cost")
    table = Table(columns, [*rows, _row("total", estimate.usage)]) if rows else None
    title = f"Estimate for {count(estimate.cases, 'case')}, judge {estimate.judge}"
    print_sections([Section(title, [table, Notes(notes), NextStep(step)])])


def _row(name: str, usage: Usage) -> list[str]:
    counts = (usage.calls, usage.cached, usage.input_tokens, usage.output_tokens)
    return [name, *(f"{number:,}" for number in counts), dollars(usage.cost)]
