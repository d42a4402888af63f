"""Advice on the one thing to do next, from a run's numbers."""

import re
import shlex
from typing import NamedTuple

from msgspec.structs import replace

from ragstage.diagnosis.depth import how_to_see_deeper
from ragstage.diagnosis.gaps import shortfall
from ragstage.records.params import spell_params
from ragstage.records.run import FIRST_TURNS, FOLLOW_UPS, MOST_FAILED_SHARE, Run, Stage, StageSummary
from ragstage.records.settings import JudgeSettings

HEALTHY_RECALL = 0.8


class Fix(NamedTuple):
    short: str
    """A few words, for a table."""
    advice: str
    """A sentence, with fields that `next_step` fills in from the run."""
    setting: str | None = None
    """What a sweep should vary."""


FIXES: dict[str, Fix] = {
    "corpus": Fix(
        "add the document, or fix the label",
        "Add the missing documents, or fix their labels: the evidence is nowhere in the corpus.",
    ),
    "chunking": Fix(
        "chunk size, overlap",
        "Cut chunks at sentence or paragraph ends, or add overlap: the evidence is split between chunks.",
        "chunk_size",
    ),
    "query": Fix(
        "fix or drop the query rewrite",
        "Fix or drop the query rewrite: the original question finds evidence that the rewrite misses.",
    ),
    "follow_up": Fix(
        "search with the conversation",
        "Rewrite each follow-up question with its history before the search: with the conversation in the "
        "query, the evidence is in the top {k}.",
    ),
    "unprobed_follow_ups": Fix(
        "check the follow-ups' queries",
        "Check that each follow-up question is searched for with its history: follow-ups find their evidence "
        "far less often than first turns. A live retrieve(query, k) lets ragstage test that.",
    ),
    "retrieval": Fix(
        "embeddings, hybrid search",
        "Improve the retriever, with hybrid search or better embeddings: it does not find the evidence.",
    ),
    "not_in_top": Fix(
        "try a larger k",
        "The evidence is not in the top {depth}, and ragstage sees no further. It may rank just below, or "
        "not be found at all. To tell which, {deeper}.",
    ),
    "stale": Fix(
        "refresh the index",
        "Refresh the index, and drop old versions: the search finds another version of the evidence.",
    ),
    "other_document": Fix(
        "fix the doc_id, or drop the copy",
        "Fix the labels' doc_id, or drop the copies from the index: the search finds the evidence word for "
        "word, but in a different document than its label names.",
    ),
    "ranking": Fix(
        "add a reranker, raise k",
        "Add a reranker, or raise k: the evidence is retrieved, but below the top {k}.",
        "k",
    ),
    "few_candidates": Fix(
        "raise --candidates",
        "Raise --candidates: the evidence is retrieved, but below the {candidates} that the reranker gets.",
        "candidates",
    ),
    "rerank": Fix(
        "fix the reranker", "Fix the reranker: it gets the evidence, and does not put it in the top {k}."
    ),
    "demoted": Fix(
        "check the reranker or score cut-off",
        "Fix or drop the reranker or the score cut-off: it removes evidence that the retriever had in its "
        "top {k}.",
    ),
    "not_lifted": Fix(
        "a stronger reranker",
        "Try a stronger reranker: it gets the evidence, and leaves it below the top {k}.",
    ),
    "context": Fix(
        "prompt budget, filters",
        "Give the prompt more room, or loosen any filter after the search: evidence in the top {k} does not "
        "reach the prompt.",
    ),
    "distraction": Fix(
        "filter the chunks; keep k",
        "Filter the chunks by relevance, or tell the model to ignore those that are off topic: it is "
        "right when it gets only the evidence. Keep k as it is, since a lower k might lose the evidence.",
    ),
    "spare_chunks": Fix(
        "lower k",
        "Lower k to {needed_k}: the model is right when it gets only the evidence, and all the evidence that "
        "reaches the prompt is in the top {needed_k}.",
        "k",
    ),
    "generation": Fix(
        "the prompt or the model",
        "Work on the prompt or the model: the evidence is in the prompt, and the answer is still wrong.",
    ),
    "unsupported": Fix(
        "the prompt or the model", "Tell the model to keep to the context: it adds claims that are not there."
    ),
    "refused": Fix(
        "the prompt or the model",
        "Make the model less quick to decline: it refuses although it has the evidence.",
    ),
    "empty": Fix(
        "token limit, content filter",
        "Find out why the model returns nothing, such as a token limit or a content filter.",
    ),
    "unstable": Fix("temperature", "Lower the model's temperature: asked again, it is often right."),
    "answered_unanswerable": Fix(
        "the prompt or the model", "Tell the model to decline when the context holds no answer."
    ),
    "unknown": Fix(
        "add labels", "Add 'evidence' quotes to the failed cases, so that each can be traced to a stage."
    ),
    "unmarked": Fix(
        "mark the search function",
        'Put @ragstage.step("retrieve") on the function that searches, so that ragstage sees its chunks. '
        "Or return them with the answer, under 'retrieved'.",
    ),
    "needs_context": Fix(
        "record the chunks", "Record 'retrieved' or 'context' in each trace, so that failures can be traced."
    ),
}
"""By a verdict's detail, by its stage, or by what `fix_for` finds in the whole run."""
_REMEDIES: dict[str | None, str] = {
    "no_answer": "Have the pipeline return an answer, or name only retrieval metrics with -m. See the cases:",
    "no_chunks": "Record the chunks, as [] where nothing came back. See the cases:",
    "no_verdict": "Use a judge that can score them, or --judge none to check retrieval alone. See why:",
}


class Advice(NamedTuple):
    text: str
    command: str | None = None


def stake(run: Run, stage: Stage) -> float:
    """The share of cases that a perfect fix here would win back: as measured, or else at most."""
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
    fix = usual_fix(run, stage)
    text = fix.advice.format(
        k=min(filter(None, (run.settings.k, run.app_k)), default=run.k),
        candidates=run.settings.candidates,
        depth=run.fixed_depth,
        needed_k=run.needed_k,
        deeper=how_to_see_deeper(run),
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
    listing = f"ragstage show {run.id} --stage {stage}"
    if sweep := _sweep_to_try(run, fix):
        return Advice(f"{text} '{listing}' lists the cases. {sweep.text}", sweep.command)
    return Advice(text, listing)


def _sweep_to_try(run: Run, fix: Fix) -> Advice | None:
    """The sweep of the setting that a fix points to, where ragstage can change that setting."""
    settings, name, text = run.settings, fix.setting, "Find the best value:"
    known = settings.build_defaults | settings.params
    sizes = [
        one
        for one in known
        if re.search("chunk|size", one) and type(known[one]) is int and "overlap" not in one
    ]
    if name == "chunk_size" and sizes:
        name, size = sizes[0], int(str(known[sizes[0]]))
        values = [size // 2, size, 2 * size, 4 * size]
    elif name == "chunk_size" and settings.pipeline and not known:
        text = "To find the best size, return the pipeline from a function build(chunk_size=...), and run:"
        source = (
            settings.pipeline if settings.pipeline.endswith(".py") else settings.pipeline.rsplit(":", 1)[0]
        )
        run, values = (
            replace(run, settings=replace(settings, pipeline=f"{source}:build")),
            [250, 500, 1000, 2000],
        )
    elif name == "candidates":
        values = [settings.candidates * times for times in (1, 2, 4)]
    elif name == "k" and (
        own := next((one for one in known if one.endswith("top_k") and type(known[one]) is int), None)
    ):
        name, values = own, _values_of_k(int(str(known[own])), run, fix)
    elif name == "k" and ("k" in known or ("retrieve" in run.steps and not (run.fixed_depth or run.app_k))):
        k = known["k"] if isinstance(known.get("k"), int) and not settings.k else run.k
        values = _values_of_k(int(str(k)), run, fix)
    else:
        return None
    listed = ",".join(map(str, sorted({value for value in values if value > 0})))
    command = rerun_command(run, "--vary", f"{name}={listed}", name="sweep")
    return Advice(text, command) if command else None


def _values_of_k(k: int, run: Run, fix: Fix) -> list[int]:
    return (
        [k // 4, k // 2, run.needed_k or k, k] if fix is FIXES["spare_chunks"] else [k, 2 * k, 3 * k, 4 * k]
    )


def usual_fix(run: Run, stage: Stage) -> Fix:
    """The fix for most of the cases that this stage lost."""
    return fix_for(run, stage, _usual_detail(run.stages[stage]))


def fix_for(run: Run, stage: Stage, detail: str | None) -> Fix:
    """The fix for one kind of verdict. Every table, case and last line takes its advice from here."""
    if stage in ("retrieval", "ranking") and detail in (None, "not_in_top") and _follow_ups_lag(run):
        return FIXES["unprobed_follow_ups"]
    if detail == "needs_context" and run.steps and not (run.settings.url or run.settings.command):
        return FIXES["unmarked"]
    if stage == "ranking" and "rerank" in run.steps:
        return FIXES["few_candidates"]
    if stage == "distraction" and (run.needed_k or run.app_k or run.k) < (
        run.app_k or min(run.k, run.fixed_depth or run.k)
    ):
        return FIXES["spare_chunks"]
    return FIXES.get(detail or stage, FIXES[stage])


def observations(run: Run) -> list[str]:
    """Facts about the run that bear on its verdicts. Advice comes from `next_step` alone."""
    notes = []
    if run.fixed_depth and run.fixed_depth < run.k and "retrieve" in run.steps and not run.app_k:
        notes.append(f"The retriever ignores k: it returns {run.fixed_depth} chunks where k is {run.k}.")
    wrong = run.stages["generation"].details.get("wrong") if worst_stage(run) == "generation" else None
    if wrong and run.settings.judge.name == "exact":
        notes.append(
            "The exact judge needs the reference word for word, so some cases at 'generation' may be right "
            f"in other words. To check, run 'ragstage rescore {run.id} --judge local'."
        )
    if "distraction" in run.stages and stake(run, "distraction") == 0:
        notes.append(
            "The model's answers vary, and the evidence alone did no better than asking again. "
            "So the cases at 'distraction' may be luck."
        )
    return notes


def own_k(run: Run) -> int | None:
    """How many chunks the pipeline keeps, where it decides that itself."""
    depth = run.app_k or (run.fixed_depth if (run.fixed_depth or run.k) < run.k else None)
    is_apps_own = run.app_k and "k" in run.settings.params  # its build function took k
    return depth if is_apps_own or not run.settings.k else None


def main_recall(run: Run) -> str:
    """The recall to show first. An app that retrieves two chunks is not measured by its top five."""
    if own_k(run) and mean_of(run, "context.recall") is not None:
        return "context.recall"
    return f"recall@{run.k}"


def mean_of(run: Run, metric: str) -> float | None:
    return run.metrics[metric].mean if metric in run.metrics else None


def rerun_command(run: Run, *more: str, name: str = "run") -> str | None:
    """The command that repeats the run, or None if its inputs were Python objects."""
    settings = run.settings
    named = {one: getattr(settings, one) for one in ("pipeline", "url", "command", "traces", "corpus")}
    if settings.cases is None or (run.steps and not (settings.pipeline or settings.url or settings.command)):
        return None
    words = ["ragstage", name, settings.cases]
    words += [word for one, value in named.items() if value for word in (f"--{one}", value)]
    words += [word for ours, theirs in settings.columns.items() for word in ("--map", f"{ours}={theirs}")]
    words += ["--encoding", settings.encoding] if settings.encoding else []
    words += ["-k", str(settings.k)] if settings.k and "k" not in settings.params else []
    words += (
        ["--candidates", str(settings.candidates)]
        if "rerank" in run.steps and "candidates" not in settings.params
        else []
    )
    words += [word for pair in spell_params(settings.params) for word in ("--set", pair)]
    words += ["--judge", settings.judge.name] if settings.judge.name != JudgeSettings().name else []
    return shlex.join([*words, *settings.judge.flags, *more])


def _usual_detail(summary: StageSummary) -> str | None:
    """The most common detail of a stage's cases, or None if most have no detail."""
    counts: dict[str | None, int] = {None: summary.cases - sum(summary.details.values())}
    counts.update(summary.details.items())
    return max(counts, key=counts.__getitem__)


def _follow_ups_lag(run: Run) -> bool:
    """Whether follow-ups clearly miss their evidence more than first turns, and no probe could ask why."""
    if len(run.turns) < 2 or ("retrieve" in run.steps and run.settings.probes):
        return False
    name = "context.recall" if "context.recall" in run.metrics else f"recall@{run.k}"
    first, later = (run.turns[turn].metrics.get(name) for turn in (FIRST_TURNS, FOLLOW_UPS))
    if not (first and later) or later.mean is None or later.high is None:
        return False
    return later.high < (first.mean or 0) and later.mean < (first.low or 0)


def _unstable(run: Run) -> bool:
    return "generation" in run.stages and "unstable" in run.stages["generation"].details


def _if_run_is_incomplete(run: Run) -> Advice | None:
    if run.in_progress:
        return Advice(f"{run.total:,} of {run.planned:,} cases are done. Wait for the run to end.")
    if run.status != "finished" and run.settings.sweep:
        return Advice(
            f"Its sweep ran {run.total:,} of {run.planned:,} cases. Run it in full.", rerun_command(run)
        )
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
        if run.settings.metrics:
            return Advice(
                "To have each case pass or fail, add -m default, and give it 'evidence' or a 'reference'."
            )
        return Advice("Add 'evidence' or a 'reference' to the cases, so that each can pass or fail.")
    if run.judge is None and "generate" in run.steps:
        return Advice(
            "The evidence reaches the prompt. Have the answers judged too:",
            f"ragstage rescore {run.id} --judge local",
        )
    return Advice("No case failed. Save this run as the baseline for CI:", f"ragstage baseline {run.id}")
