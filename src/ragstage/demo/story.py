"""Diagnose the bot, apply the fix that the diagnosis advises, and measure the gain."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from ragstage.calibration import with_current_status
from ragstage.compare.comparison import compare_runs
from ragstage.compare.records import Comparison
from ragstage.demo.bot import CASES, CORPUS, Design, HelpDeskBot
from ragstage.diagnosis.advice import worst_stage
from ragstage.records.run import Run, Stage
from ragstage.records.settings import JudgeSettings, RunSettings
from ragstage.run.evaluate import run_job
from ragstage.run.plan import Job
from ragstage.store.database import Database

_K = 3
_FIXES: dict[Stage | None, tuple[str, dict[str, Any]]] = {
    "chunking": ("cut chunks at paragraph ends", {"whole_sentences": True}),
    "rerank": ("stop the reranker from favouring news", {"news_boost": 0}),
    "context": ("give the prompt more room", {"prompt_length": 2000}),
}
_OTHERWISE = ("make the generator less quick to decline", {"least_overlap": 0.2})


class Story(NamedTuple):
    before: Run
    fix: str
    after: Run
    comparison: Comparison


async def play(judge: JudgeSettings, database: Database, progress: Callable[[int, int], None]) -> Story:
    async def run(design: Design, note: str, runs_done: int) -> Run:
        job = Job(
            RunSettings(k=_K, judge=judge),
            cases=CASES,
            corpus=CORPUS,
            pipeline=HelpDeskBot(design),
            note=note,
            keep_details=True,
            progress=lambda done, total: progress(runs_done * total + done, 2 * total),
        )
        return with_current_status(await run_job(job, database), database)

    before = await run(Design(), "demo: a help-desk bot", 0)
    fix, changes = _FIXES.get(worst_stage(before), _OTHERWISE)
    after = await run(replace(Design(), **changes), f"demo: {fix}", 1)
    return Story(before, fix, after, compare_runs(before, after))
