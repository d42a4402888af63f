import asyncio

import pytest

from ragstage.judges.local.judge import LocalJudge
from ragstage.records.judgement import Sample


@pytest.fixture
def assess():
    """Asks the real judge. Lists stand for the sample's tuples."""

    def run(criterion, judge=None, **fields):
        sample = Sample(**{name: tuple(v) if isinstance(v, list) else v for name, v in fields.items()})
        return asyncio.run((judge or LocalJudge(None)).assess(criterion, sample))

    return run


@pytest.fixture
def is_supported(assess):
    """Whether the answer has claims, and the context supports them all."""

    def run(question, context, answer):
        claims = assess("faithfulness", question=question, context=context, answer=answer).claims
        return {claim.verdict for claim in claims} == {"supported"}

    return run
