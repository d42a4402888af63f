"""Running a judge in a test."""

import asyncio

from ragstage.judges.registry import open_judge
from ragstage.records.judgement import Sample
from ragstage.records.settings import JudgeSettings

SAMPLE = Sample(
    "What is the late fee?",
    "The late fee is 10%. It doubles in winter.",
    ("Invoices are sent monthly.", "The late fee is 10% of the invoice."),
    ("10%",),
)


class MemoryCache(dict):
    put = dict.__setitem__


def assess_all(jobs, server=None, *, name="openai:tiny", cache=None, own=None, **settings):
    """Assesses (criterion, sample) pairs at the same time, with one judge."""

    async def work():
        chosen = JudgeSettings(name, server and server.url, **settings)
        judge = open_judge(chosen, MemoryCache() if cache is None else cache, own)
        try:
            results = await asyncio.gather(*(judge.assess(*job) for job in jobs), return_exceptions=True)
        finally:
            await judge.aclose()
        for result in results:
            if isinstance(result, BaseException):
                raise result
        return results

    return asyncio.run(work())


def assess(criterion, sample=SAMPLE, server=None, **options):
    return assess_all([(criterion, sample)], server, **options)[0]


def distinct(how_many):
    """Jobs of which no two share a request."""
    return [("answer_relevance", Sample(f"What is fee {n}?", f"Fee {n} is due.")) for n in range(how_many)]
