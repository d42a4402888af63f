"""The screen of `run --dry-run`."""

import math

from ragstage.records.estimate import CostEstimate
from ragstage.records.judgement import Usage
from ragstage.reports.screen import Screen
from ragstage.reports.wording import count, dollars

_RUN_IT = "run it: the same command without --dry-run."


def print_estimate(estimate: CostEstimate) -> None:
    screen, total = Screen(), estimate.usage
    screen.line(f"Estimate for {count(estimate.cases, 'case')}, judge {estimate.judge}", style="bold")
    screen.line()
    if not estimate.criteria:
        screen.line(f"ragstage would call no LLM for these metrics: {', '.join(estimate.metrics)}.")
        screen.next_step(_RUN_IT)
        return
    rows = [_row("\n".join(cost.metrics) or name, cost.usage) for name, cost in estimate.criteria.items()]
    headers = ("for", ">calls", ">cached", ">tokens in", ">tokens out", ">cost")
    screen.table(headers, [*rows, _row("total", total)])
    screen.line()
    for assumption in estimate.assumptions:
        screen.line(assumption)
    if estimate.least_seconds:
        screen.line(
            f"At this --rpm the run takes about {count(math.ceil(estimate.least_seconds / 60), 'minute')}."
        )
    if total.cost is None:
        screen.next_step(
            "this model's price is unknown: add --price IN,OUT, in US dollars per million tokens."
        )
    elif estimate.budget is not None and total.cost > estimate.budget:
        screen.next_step(f"raise --budget, or the run stops at ${estimate.budget:g} and can be resumed.")
    else:
        screen.next_step(_RUN_IT)


def _row(name: str, usage: Usage) -> list[str]:
    counts = (usage.calls, usage.cached, usage.input_tokens, usage.output_tokens)
    return [name, *(f"{number:,}" for number in counts), dollars(usage.cost)]
