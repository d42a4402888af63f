"""Which metrics a run reports: those asked for, or whatever its inputs allow."""

from collections.abc import Collection, Sequence

from ragstage.errors import InputError, did_you_mean
from ragstage.metrics.judged import cited_chunks
from ragstage.metrics.names import GOLD, checked_name, criterion_of
from ragstage.records.settings import DEFAULT_K, RunSettings
from ragstage.records.trace import Entry

CUTOFFS = (1, 3, 5, 10)
DEFAULT = "default"


def choose_metrics(
    settings: RunSettings, entries: Sequence[Entry], steps: Collection[str], criteria: Collection[str]
) -> list[str]:
    """`steps` are the live pipeline's, and `criteria` the judge's; either may be empty."""
    chosen: list[str] = []
    for typed in (part for name in settings.metrics or (DEFAULT,) for part in name.split(",")):
        if typed == DEFAULT:
            allowed = _allowed(settings.k or DEFAULT_K, _labels(entries), _outputs(entries, steps))
            chosen += [name for name in allowed if criterion_of(name) in (None, *criteria)]
        else:
            chosen.append(_assessable(checked_name(typed), settings.judge.name, criteria))
    if settings.gold:
        gold = [name for name in GOLD if criterion_of(name) in criteria]
        if not gold:
            raise InputError("--gold needs a judge for the generator's answers. Leave out --judge none.")
        chosen += gold
    return list(dict.fromkeys(chosen))


def _assessable(name: str, judge: str, criteria: Collection[str]) -> str:
    criterion = criterion_of(name)
    if criterion is None or criterion in criteria:
        return name
    rubrics = [known for known in criteria if known.startswith("rubric.")]
    if name.startswith("rubric.") and rubrics:
        raise InputError(f"There is no {name}.{did_you_mean(name, rubrics)} There are {', '.join(rubrics)}.")
    needed = (
        "an LLM judge, such as --judge openai:MODEL"
        if name.startswith("rubric.")
        else "--judge local or an LLM"
    )
    raise InputError(f"The judge '{judge}' cannot score {name}. That needs {needed}.")


def _labels(entries: Sequence[Entry]) -> set[str]:
    cases = [entry.case for entry in entries]
    present = {
        "evidence": any(case.evidence for case in cases),
        "reference": any(case.reference or case.facts for case in cases),
        "answerable": any(case.answerable is not None for case in cases),
        "keywords": any(case.keywords for case in cases),
    }
    return {label for label, found in present.items() if found}


def _outputs(entries: Sequence[Entry], steps: Collection[str]) -> set[str]:
    if steps:  # what one opaque function returns shows only when it has run
        opaque, answers = "answer" in steps, "answer" in steps or "generate" in steps
        present = {"context": True, "latency": True, "answer": answers, "citations": answers}
        present["reranked"] = opaque or "rerank" in steps
    else:
        traces = [entry.trace for entry in entries if entry.trace]
        present = {
            "context": any(trace.context is not None or trace.all_searches for trace in traces),
            "latency": any(trace.latency is not None for trace in traces),
            "answer": any(trace.answer is not None for trace in traces),
            "citations": any(map(cited_chunks, traces)),
            "reranked": any(
                s.reranked is not None and s.retrieved is not None for t in traces for s in t.all_searches
            ),
        }
    return {output for output, found in present.items() if found}


def _allowed(k: int, labels: set[str], outputs: set[str]) -> list[str]:
    recall = [f"recall@{cutoff}" for cutoff in sorted({*CUTOFFS, k})]
    at_k = [f"{measure}@{k}" for measure in ("precision", "hit", "coverage", "ndcg")]
    needs = [
        ({"evidence", "context"}, [*recall, *at_k, "ndcg@10", "mrr", "map"]),
        ({"evidence", "reranked"}, [f"retrieved.recall@{k}", "retrieved.recall"]),
        ({"evidence", "context"}, ["context.recall"]),
        ({"answer", "reference"}, ["correctness", "refusal_accuracy"]),
        ({"answer", "answerable"}, ["correctness", "refusal_accuracy"]),
        ({"answer", "evidence"}, ["refusal_accuracy"]),
        ({"answer", "context"}, ["faithfulness", "hallucination_rate"]),
        ({"answer"}, ["answer_relevance"]),
        ({"citations", "context"}, ["citation_precision"]),
        ({"context"}, ["context_precision"]),
        ({"context", "reference"}, ["context_recall"]),
        ({"answer", "keywords"}, ["keywords"]),
        ({"latency"}, ["latency"]),
    ]
    return [name for needed, names in needs if needed <= labels | outputs for name in names]
