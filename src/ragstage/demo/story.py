"""Diagnose the bot, sweep the settings that the diagnosis points to, and run the best one."""

from collections.abc import Callable
from typing import Any, NamedTuple

from ragstage.calibration import with_current_status
from ragstage.compare.comparison import compare_runs
from ragstage.compare.records import Comparison
from ragstage.demo.bot import CASES, CORPUS, Design, HelpDeskBot
from ragstage.diagnosis.advice import worst_stage
from ragstage.records.params import Params
from ragstage.records.run import Run, Stage
from ragstage.records.settings import JudgeSettings, RunSettings
from ragstage.run.evaluate import run_job
from ragstage.run.plan import Job
from ragstage.store.database import Database
from ragstage.sweep.records import Sweep
from ragstage.sweep.search import run_sweep
from ragstage.sweep.settings import Grid, SweepSettings

_K, _PARTS = 3, 3
_FIXES: dict[Stage | None, tuple[str, dict[str, list[object]]]] = {
    "chunking": ("cut the chunks another way", {"chunking": [100, 140, 200, 280, "paragraphs"]}),
    "rerank": ("have the reranker favour news less", {"news_boost": [0, 0.1, 0.25, 0.5]}),
    "context": ("give the prompt more room", {"prompt_length": [380, 760, 2000]}),
}
_OTHERWISE: tuple[str, dict[str, list[object]]] = ("decline less often", {"least_overlap": [0.1, 0.2, 0.4]})


class Story(NamedTuple):
    before: Run
    fix: str
    sweep: Sweep
    after: Run
    comparison: Comparison


def _build(chunking: int | str = Design.chunk_length, **others: Any) -> HelpDeskBot:
    cut: dict[str, Any] = (
        {"chunk_length": chunking} if isinstance(chunking, int) else {"whole_sentences": True}
    )
    return HelpDeskBot(Design(**cut, **others))


async def play(judge: JudgeSettings, database: Database, progress: Callable[[int, int], None]) -> Story:
    def job(params: Params, note: str, parts_done: int) -> Job:
        return Job(
            RunSettings(k=_K, judge=judge, params=params),
            cases=CASES,
            corpus=CORPUS,
            pipeline=_build,
            note=f"demo: {note}",
            keep_details=True,
            progress=lambda done, total: progress(100 * parts_done + 100 * done // total, 100 * _PARTS),
        )

    before = with_current_status(await run_job(job({}, "a help-desk bot", 0), database), database)
    fix, values = _FIXES.get(worst_stage(before), _OTHERWISE)
    sweep = await run_sweep(job({}, fix, 1), SweepSettings(), Grid(values), database)
    best = sweep.best.params if sweep.best else {}
    after = with_current_status(await run_job(job(best, fix, 2), database), database)
    return Story(before, fix, sweep, after, compare_runs(before, after))
