from dataclasses import replace

import pytest
from support.judging import SAMPLE, MemoryCache

from ragstage.judges.protocol import Judge
from ragstage.judges.registry import capabilities_of, open_judge
from ragstage.records.case import Case
from ragstage.records.settings import JudgeSettings, RunSettings
from ragstage.records.trace import Entry, Trace
from ragstage.run.estimate import estimate


@pytest.mark.parametrize(
    ("name", "costs_money", "runs_on_workers", "languages"),
    [
        ("local", False, True, ("en",)),
        (" Exact", False, True, None),
        ("openai:tiny", True, False, None),
        ("Anthropic:tiny", True, False, None),
    ],
)
def test_a_judge_states_what_it_can_do(name, costs_money, runs_on_workers, languages):
    judge = open_judge(JudgeSettings(name, price=(1, 2)), MemoryCache())
    stated = judge.capabilities
    assert stated == capabilities_of(name)
    assert (stated.costs_money, stated.runs_on_workers) == (costs_money, runs_on_workers)
    assert stated.languages == languages
    assert (judge.spending is not None) == costs_money
    assert (judge.estimate("correctness", SAMPLE, set()).cost > 0) == costs_money


def test_an_estimate_pays_once_for_a_repeated_request():
    judge, counted = open_judge(JudgeSettings("openai:tiny"), MemoryCache()), set()
    first, second = (judge.estimate("correctness", SAMPLE, counted) for _ in range(2))
    assert (first.calls, second.calls, second.cached) == (1, 0, 1)


def test_a_dry_run_prices_a_judge_that_is_built_on_two_others():
    class Both(Judge):
        def __init__(self, free, paid):
            self.info, self.criteria, self.estimate = free.info, free.criteria, paid.estimate
            self.capabilities = replace(free.capabilities, costs_money=True)

        async def assess(self, criterion, sample):
            raise AssertionError("a dry run calls nothing")

    free, paid = (open_judge(JudgeSettings(name), MemoryCache()) for name in ("exact", "openai:tiny"))
    entries = [Entry(Case(str(n), f"Fee {n}?", ("10%",)), Trace(answer="5%")) for n in range(3)]
    calls = [
        estimate(entries, ["correctness"], RunSettings(), j).usage.calls for j in (free, Both(free, paid))
    ]
    assert calls == [0, 3]
