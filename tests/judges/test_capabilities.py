import pytest
from support.judging import SAMPLE, MemoryCache

from ragstage.judges.registry import capabilities_of, open_judge
from ragstage.records.settings import JudgeSettings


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
