"""Scores ranked lists against qrels, as trec_eval does."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from hashlib import blake2s
from typing import Any

import msgspec
import numpy as np
import polars as pl

from ragstage.errors import InputError
from ragstage.formats.encoding import reading_as
from ragstage.formats.reading import is_path, name_of
from ragstage.formats.trec.listings import Progress
from ragstage.formats.trec.qrels import read_qrels
from ragstage.formats.trec.rankings import Source, is_frame
from ragstage.metrics.metric import RankingMetric
from ragstage.metrics.names import checked_name, ranking_metric
from ragstage.metrics.ranking import MEASURES, Floats
from ragstage.records.base import digest
from ragstage.records.judgement import Usage
from ragstage.records.run import RUN_FORMAT, CaseResult, Estimate, MetricSummary, Score, StageSummary
from ragstage.stats import mean_interval, paired_difference
from ragstage.trec.list_scoring import QueryScores, RunScorer
from ragstage.trec.records import DEFAULT_METRICS, ListCounts, RetrievalScores, ScoredRun


def score_retrieval(
    qrels: Source,
    runs: Source | Sequence[Source] | Mapping[str, Source],
    metrics: Sequence[str] | None = None,
    relevance_level: int = 1,
    *,
    encoding: str | None = None,
    progress: Progress | None = None,
) -> RetrievalScores:
    """Scores one run, a list of runs, or runs by name. Later runs are compared with the first.

    Args:
        qrels: The judgements: a file's path, `{query: {document: grade}}`, or a data frame.
        runs: A run in any of those forms, with scores in place of grades, or several runs.
        metrics: Ranking metrics. The default is recall@10, precision@10, mrr, ndcg@10 and map.
        relevance_level: The lowest grade that counts as relevant.
        encoding: The encoding of the files that are not Unicode.
        progress: Called with the megabytes of a file that have been read, and their total.
    """
    wanted = _ranking_metrics(metrics)
    if not isinstance(relevance_level, int | np.integer) or relevance_level < 1:
        raise InputError(
            f"The relevance level is the lowest relevant grade, 1 or more, not {relevance_level!r}."
        )
    named = _named(runs)
    with reading_as(encoding):
        labels = read_qrels(qrels)
    scorer = RunScorer(labels, list(wanted.values()), relevance_level)
    with ThreadPoolExecutor(1) as meanwhile, reading_as(encoding):
        fingerprints = meanwhile.submit(_fingerprints, labels, relevance_level)
        results = [scorer.score(source, name, progress) for name, source in named]
    scored: list[ScoredRun] = []
    for (name, _), result in zip(named, results, strict=True):
        values = dict(zip(wanted, result.values, strict=True))
        run = _scored_run(name, scorer, result, values, fingerprints.result())
        if scored:
            differences = dict(zip(wanted, map(_difference, results[0].values, result.values), strict=True))
            run = msgspec.structs.replace(run, differences=differences)
        scored.append(run)
    return RetrievalScores(RUN_FORMAT, scored)


def _ranking_metrics(metrics: Sequence[str] | None) -> dict[str, RankingMetric]:
    wanted = {}
    for name in map(checked_name, [metrics] if isinstance(metrics, str) else metrics or DEFAULT_METRICS):
        metric = ranking_metric(name)
        if metric is None or metric.list != "final":
            raise InputError(
                f"'{name}' cannot be computed from qrels and a run. Choose from {', '.join(MEASURES)}, each "
                "with an optional @k, or score test cases with: ragstage run"
            )
        wanted[name] = metric
    return wanted


def _named(runs: Any) -> list[tuple[str, Source]]:
    if isinstance(runs, Mapping) and runs and all(map(_is_whole_run, runs.values())):
        return [(str(name), run) for name, run in runs.items()]
    listed = runs if isinstance(runs, list | tuple) else [runs]
    if not listed:
        raise InputError("No run was given. Pass a file, {query: {document: score}} or a data frame.")
    return [(name_of(run, f"run {number}"), run) for number, run in enumerate(listed, 1)]


def _is_whole_run(value: object) -> bool:
    """Whether the value is a run, and not one query's documents."""
    if isinstance(value, Mapping):
        return isinstance(next(iter(value.values()), None), Mapping | list | tuple)
    return is_path(value) or is_frame(value)


def _fingerprints(labels: pl.DataFrame, level: int) -> dict[str, str]:
    """Hashes each query's positive grades, so that a comparison of run files notices edited qrels."""
    by_query = (
        labels.lazy()
        .filter(pl.col("value") > 0)
        .group_by("query")
        .agg(pl.concat_str("doc", pl.col("value").cast(pl.Int32), separator="\t").sort().str.join("\n"))
        .collect()
    )
    return {
        query: blake2s(f"{level} {judged}".encode(), digest_size=12).hexdigest()
        for query, judged in by_query.iter_rows()
    }


def _difference(before: Floats, after: Floats) -> Estimate:
    found = paired_difference(before, after)
    return Estimate(found.mean, found.low, found.high)


def _summary(values: Floats) -> MetricSummary:
    found = mean_interval(values)
    return MetricSummary(found.mean, found.low, found.high, len(values), 0, 0)


def _scores(values: Floats, present: list[bool]) -> list[Score]:
    numbers, absent = values.tolist(), Score("scored", 0.0, "The query is missing from the run.")
    shared = {number: Score("scored", number) for number in set(numbers)}
    return [shared[number] if there else absent for number, there in zip(numbers, present, strict=True)]


def _scored_run(
    name: str, scorer: RunScorer, result: QueryScores, values: dict[str, Floats], fingerprints: dict[str, str]
) -> ScoredRun:
    present = (result.returned > 0).tolist()
    by_query = zip(*(_scores(column, present) for column in values.values()), strict=True)
    # As for recorded traces without answers: a case fails when some of its evidence is not in the list.
    failed = (result.found < scorer.relevant).tolist()
    cases = [
        CaseResult(
            query,
            "fail" if fails else "pass",
            "retrieval" if fails else None,
            None,
            dict(zip(values, scores, strict=True)),
            "evidence",
            fingerprint=fingerprints.get(query, ""),
        )
        for query, fails, scores in zip(scorer.queries, failed, by_query, strict=True)
    ]
    test_set = digest(fingerprints, sorted(scorer.queries))
    return ScoredRun(
        RUN_FORMAT,
        digest(test_set, list(values), result.values.data)[:12],
        {metric: _summary(column) for metric, column in values.items()},
        {"retrieval": StageSummary(sum(failed), None)} if any(failed) else {},
        Usage(0, 0, 0),
        cases,
        test_set=test_set,
        planned=len(cases),
        outcomes={"pass": failed.count(False), "fail": sum(failed)},
        name=name,
        relevance_level=int(scorer.level),
        counts=ListCounts(
            missing=present.count(False),
            unjudged=result.unjudged,
            without_relevant=int((scorer.relevant == 0).sum()),
            documents=int(result.returned.sum()),
            tied=int(result.tied.sum()),
        ),
        by_rank=result.by_rank,
    )
