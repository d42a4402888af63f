"""Advice on the one thing to do next, from a run's numbers."""

import shlex
from typing import NamedTuple

from ragstage.diagnosis.gaps import shortfall
from ragstage.records.run import MOST_FAILED_SHARE, Run, Stage, StageSummary
from ragstage.records.settings import JudgeSettings

HEALTHY_RECALL = 0.8
_RANKING_GAP = 0.25

FIXES: dict[Stage, str] = {
    "corpus": "add the document, or fix the label",
    "chunking": "chunk size, overlap",
    "query": "the rewrite",
    "retrieval": "embeddings, hybrid search",
    "ranking": "add a reranker, raise k",
    "rerank": "the reranker",
    "context": "prompt budget",
    "distraction": "fewer, better chunks",
    "generation": "prompt, model",
    "unknown": "add labels",
}

_ADVICE: dict[str | None, str] = {
    "corpus": "Add the missing documents, or fix their labels: the evidence is nowhere in the corpus.",
    "chunking": (
        "Cut chunks at sentence or paragraph ends, or add overlap: the evidence is split between chunks."
    ),
    "query": "Fix or drop the query rewrite: the question as asked finds what the rewrite loses.",
    "retrieval": (
        "Improve the retriever, with hybrid search or better embeddings: the evidence does not come back."
    ),
    "stale": "Refresh the index, and drop old versions: another version of the evidence comes back.",
    "ranking": "Add a reranker, or raise k: the evidence is retrieved, but below the top {k}.",
    "demoted": "Fix or drop the reranker: it pushes out evidence that the retriever had in its top {k}.",
    "not_lifted": "Try a stronger reranker: it is handed the evidence, and leaves it below the top {k}.",
    "context": "Give the prompt more room, or pack it better: evidence in the top {k} does not reach it.",
    "distraction": "Pass fewer, better chunks: the generator is right on the evidence alone.",
    "generation": "Work on the prompt or the model: the evidence arrives, and the answer is still wrong.",
    "unsupported": "Tell the generator to keep to the context: it adds claims that are not there.",
    "refused": "Make the generator less quick to decline: it refuses although it has the evidence.",
    "empty": "Find out why the generator returns nothing, such as a token limit or a content filter.",
    "unstable": "Lower the generator's temperature: asked again, it is often right.",
    "answered_unanswerable": "Tell the generator to decline when the context holds no answer.",
    "unknown": "Add 'evidence' quotes to the failed cases, so that each can be traced to a stage.",
    "needs_context": "Record 'retrieved' or 'context' in each trace, so that failures can be traced.",
}
"""By a stage's usual detail, or else by the stage."""
_REMEDIES: dict[str | None, str] = {
    "no_answer": "Have the pipeline return an answer, or name only retrieval metrics with -m. See the cases:",
    "no_chunks": "Record the chunks, as [] where nothing came back. See the cases:",
    "no_verdict": "Use a judge that can score them, or --judge none to check retrieval alone. See why:",
}


class Advice(NamedTuple):
    text: str
    command: str | None = None


def stake(run: Run, stage: Stage) -> float:
    """The share of cases that a fix here wins back: as measured, or else at most."""
    summary = run.stages[stage]
    if summary.recoverable is None:
        return summary.cases / run.total
    untried = (summary.cases - summary.repaired) / run.total
    by_luck = stage == "distraction" and summary.recoverable.low <= 0 and _unstable(run)
    return 0.0 if by_luck else max(summary.recoverable.mean, 0) + untried


def worst_stage(run: Run) -> Stage | None:
    return max(run.stages, key=lambda stage: (stake(run, stage), run.stages[stage].cases), default=None)


def next_step(run: Run) -> Advice:
    if urgent := _if_run_is_incomplete(run):
        return urgent
    stage = worst_stage(run)
    if stage is None:
        return _when_nothing_failed(run)
    accuracy, gold = mean_of(run, "correctness"), mean_of(run, "gold.correctness")
    recall = mean_of(run, "context.recall") or mean_of(run, f"recall@{run.k}") or 0
    detail = _usual_detail(run.stages[stage])
    text = (_ADVICE.get(detail) or _ADVICE[stage]).format(k=run.k)
    if stage == "ranking" and "rerank" in run.steps:
        text = (
            f"Raise --candidates: the evidence is retrieved, but below the {run.settings.candidates} that "
            "the reranker gets."
        )
    if stage == "generation" and gold is not None:
        text += f" On the evidence alone it is right {gold:.0%} of the time."
    elif stage == "generation" and accuracy is not None and recall >= HEALTHY_RECALL:
        text = (
            f"Recall is healthy ({recall:.0%}), yet accuracy is {accuracy:.0%}. {text} --gold shows how it "
            "does on the evidence alone"
        )
        live = rerun_command(run, "--gold") if run.steps else None
        return Advice(text + (":" if live else ", given a live pipeline."), live)
    return Advice(text, f"ragstage show {run.id} --stage {stage}")


def observations(run: Run) -> list[str]:
    """Further notes that follow from the run's numbers."""
    notes = []
    first, tenth = mean_of(run, "recall@1"), mean_of(run, "recall@10")
    if first is not None and tenth is not None and tenth >= HEALTHY_RECALL and tenth - first >= _RANKING_GAP:
        remedy = "a better reranker" if "retrieved.recall" in run.metrics else "a reranker"
        notes.append(
            f"recall@10 is {tenth:.0%} and recall@1 only {first:.0%}: a ranking problem, for {remedy}."
        )
    if "distraction" in run.stages and stake(run, "distraction") == 0:
        notes.append(
            "The generator varies, and repairs did no better than asking again: no distraction is shown."
        )
    return notes


def mean_of(run: Run, metric: str) -> float | None:
    return run.metrics[metric].mean if metric in run.metrics else None


def rerun_command(run: Run, *more: str) -> str | None:
    """The command that repeats the run, or None if its inputs were Python objects."""
    settings = run.settings
    named = {name: getattr(settings, name) for name in ("pipeline", "url", "command", "traces", "corpus")}
    if settings.cases is None or (run.steps and not (settings.pipeline or settings.url or settings.command)):
        return None
    words = ["ragstage", "run", settings.cases]
    words += [word for name, value in named.items() if value for word in (f"--{name}", value)]
    words += [word for ours, theirs in settings.columns.items() for word in ("--map", f"{ours}={theirs}")]
    words += ["--encoding", settings.encoding] if settings.encoding else []
    words += ["-k", str(settings.k)] if settings.k else []
    words += ["--candidates", str(settings.candidates)] if "rerank" in run.steps else []
    words += ["--judge", settings.judge.name] if settings.judge.name != JudgeSettings().name else []
    words += ["--base-url", settings.judge.base_url] if settings.judge.base_url else []
    words += ["--key-variable", settings.judge.key_variable] if settings.judge.key_variable else []
    return shlex.join([*words, *more])


def _usual_detail(summary: StageSummary) -> str | None:
    """The most common detail of a stage's cases, or None if most have no detail."""
    counts: dict[str | None, int] = {None: summary.cases - sum(summary.details.values())}
    counts.update(summary.details.items())
    return max(counts, key=counts.__getitem__)


def _unstable(run: Run) -> bool:
    return "generation" in run.stages and "unstable" in run.stages["generation"].details


def _if_run_is_incomplete(run: Run) -> Advice | None:
    if run.status != "finished":
        return Advice(
            f"Only {run.total:,} of {run.planned:,} cases are done. Give the same command again "
            "with --resume."
        )
    errors = run.outcomes.get("error", 0)
    if errors and (run.incomplete or not run.stages or errors > MOST_FAILED_SHARE * run.total):
        return Advice(
            "Fix the pipeline's errors, then add --resume to retry those cases.",
            f"ragstage show {run.id} --outcome error",
        )
    for name, summary in run.metrics.items():
        if summary.incomplete:
            return Advice(
                f"{summary.failed:,} {name} scores failed ({summary.reason}). Add --resume to "
                "retry only those."
            )
    if (why := shortfall(run)) is None:
        return None
    if run.outcomes.get("unjudged"):
        cause = max(run.unchecked, key=run.unchecked.__getitem__, default=None)
        remedy = _REMEDIES.get(cause, "See why:")
        return Advice(f"{why[0].upper()}{why[1:]}. {remedy}", f"ragstage show {run.id} --outcome unjudged")
    return None if run.stages else Advice(f"{why[0].upper()}{why[1:]}.", f"ragstage show {run.id} --all")


def _when_nothing_failed(run: Run) -> Advice:
    if not run.outcomes.get("pass"):
        return Advice("Add 'evidence' or a 'reference' to the cases, so that each can pass or fail.")
    if run.judge is None and "generate" in run.steps:
        return Advice(
            "The evidence arrives. Have the answers judged too:", f"ragstage rescore {run.id} --judge local"
        )
    return Advice(
        "No case failed. Keep this run as the baseline that CI holds you to:", f"ragstage baseline {run.id}"
    )
