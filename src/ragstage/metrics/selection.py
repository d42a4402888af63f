"""Which metrics a run reports: those asked for, or whatever its inputs allow."""

from collections.abc import Collection, Mapping, Sequence

from ragstage.errors import InputError, did_you_mean
from ragstage.metrics.judged import GOLD, JUDGED
from ragstage.metrics.metric import LABELS, OUTPUTS, Metric
from ragstage.metrics.names import DEFAULT, built_in, checked_name
from ragstage.metrics.plain import PLAIN
from ragstage.metrics.ranking import default_measures
from ragstage.records.settings import DEFAULT_K, RunSettings
from ragstage.records.trace import Entry


def choose_metrics(
    settings: RunSettings,
    entries: Sequence[Entry],
    steps: Collection[str],
    criteria: Collection[str],
    own: Mapping[str, Metric] | None = None,
) -> dict[str, Metric]:
    """The run's metrics, by name.

    `steps` are the live pipeline's, and `criteria` the judge's; either may be empty. `own` holds the
    user's metrics, each under the words that `settings.metrics` has for it.
    """
    chosen: list[Metric | None] = []
    for typed in typed_names(settings):
        if own and typed in own:
            chosen.append(own[typed])
        elif typed == DEFAULT:
            others = [metric for metric in (*JUDGED, *PLAIN) if metric.criterion in (None, *criteria)]
            available = _available(entries, steps, any("citations" in metric.needs for metric in others))
            ranking = map(built_in, default_measures(settings.k or DEFAULT_K, "reranked" in available))
            chosen += [one for one in (*ranking, *others) if one and available.issuperset(one.needs)]
        elif metric := built_in(checked_name(typed)):
            _check_judge(metric, settings.judge.name, criteria)
            chosen.append(metric)
    if settings.gold:
        gold = [metric for metric in GOLD if metric.criterion in criteria]
        if not gold:
            raise InputError("--gold needs a judge for the generator's answers. Leave out --judge none.")
        chosen += gold
    return {metric.name: metric for metric in chosen if metric}


def typed_names(settings: RunSettings) -> list[str]:
    return [part.strip() for name in settings.metrics or (DEFAULT,) for part in name.split(",")]


def _check_judge(metric: Metric, judge: str, criteria: Collection[str]) -> None:
    name, is_rubric = metric.name, metric.name.startswith("rubric.")
    if metric.criterion in (None, *criteria):
        return
    if is_rubric and (rubrics := [known for known in criteria if known.startswith("rubric.")]):
        raise InputError(f"There is no {name}.{did_you_mean(name, rubrics)} There are {', '.join(rubrics)}.")
    needed = "an LLM judge, such as --judge openai:MODEL" if is_rubric else "--judge local or an LLM"
    raise InputError(f"The judge '{judge}' cannot score {name}. That needs {needed}.")


def _available(entries: Sequence[Entry], steps: Collection[str], reads_citations: bool) -> set[str]:
    """The needs that at least one case meets, or that a live pipeline with these steps may meet."""
    labels = {need for need, has in LABELS.items() if any(has(entry.case) for entry in entries)}
    outputs = {need for need in OUTPUTS if need != "citations" or reads_citations}  # slow to look for
    if not steps:
        unmet = outputs
        for trace in filter(None, (entry.trace for entry in entries)):
            unmet = {need for need in unmet if not OUTPUTS[need](trace)}
        return labels | (outputs - unmet)
    if "answer" not in steps:  # what that one function returns shows only when it has run
        outputs -= set() if "generate" in steps else {"answer", "citations", "tokens", "cost"}
        outputs -= set() if "rerank" in steps else {"reranked"}
        outputs -= {"searches"}
    return labels | outputs
