"""Asks the pipeline for many chunks, where there is no corpus to search. No step sees a reference."""

import dataclasses
from collections.abc import AsyncIterator, Collection
from contextlib import suppress

from msgspec.structs import replace

from ragstage.pipelines.apps.pipeline import WatchedPipeline
from ragstage.pipelines.apps.session import session_for
from ragstage.pipelines.protocol import Pipeline, StepError
from ragstage.pipelines.session import Driver, Journal, Session
from ragstage.records.case import Case
from ragstage.records.run import DEEPEST_RANK
from ragstage.records.trace import Chunks, Trace
from ragstage.run.finding.finder import question_in_context


def can_retrieve(pipeline: Pipeline | None, steps: Collection[str]) -> bool:
    return "retrieve" in steps or isinstance(pipeline, WatchedPipeline)


async def deep_retrievals(
    driver: Driver, case: Case, journal: Journal | None, timeout: float
) -> AsyncIterator[Chunks]:
    """Yields the chunks for the question as asked, then as it is rewritten, then in its conversation.

    Each search is made only if the caller goes on. Raises `StepError` where one fails.
    """
    if isinstance(driver.pipeline, WatchedPipeline):
        # An app shows its retriever only by running. The journal hands this answer on to the case.
        session = session_for(driver, case, journal)
        chunks = _chunks_of(await session.run())
        with suppress(StepError):
            chunks += await session.deeper() or ()
        yield chunks
        return
    searches: list[tuple[tuple[str, ...], str]] = [(("retrieve",), case.question)]
    searches += [(("rewrite", "retrieve"), case.question)] * ("rewrite" in driver.abilities.steps)
    for steps, question in dict.fromkeys([*searches, (("retrieve",), question_in_context(case))]):
        abilities = dataclasses.replace(driver.abilities, steps=steps)
        async with driver.turn():
            deep = Driver(driver.pipeline, abilities, driver.k, DEEPEST_RANK, timeout, 1)
            trace = await Session(deep, replace(case, question=question)).run()
        driver.probe_calls.update(steps)
        yield _chunks_of(trace)


def _chunks_of(trace: Trace) -> Chunks:
    chunks = trace.all_chunks
    if trace.error or not trace.has_chunks or (chunks and all(chunk.text is None for chunk in chunks)):
        raise StepError(trace.error or "the pipeline shows no text of its chunks")
    return chunks
