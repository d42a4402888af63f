"""The scores of ranked lists against qrels."""

from collections.abc import Sequence

from ragstage.records.base import Record
from ragstage.records.run import CaseResult, Estimate, MetricSummary, Run

DEFAULT_METRICS = ("recall@10", "precision@10", "mrr", "ndcg@10", "map")


class ListCounts(Record, frozen=True):
    """Counts that explain a run's scores, such as missing queries and ties."""

    missing: int
    """Queries of the qrels that the run lacks. They score 0."""
    unjudged: int
    """Queries of the run that the qrels lack. They are ignored."""
    without_relevant: int
    """Queries with no document at the relevance level. They count, with 0 in all but nDCG."""
    documents: int
    """Documents returned for the queries of the qrels."""
    tied: int
    """Of those, the ones that share their score with another of the same query."""


class ScoredRun(Run, frozen=True, kw_only=True):
    """The scores of one run. It is also a run file, with one case for each query of the qrels."""

    name: str
    relevance_level: int
    counts: ListCounts
    by_rank: bool = False
    """The run gave ranks, not scores."""
    differences: dict[str, Estimate] = {}
    """By metric: this run minus the first, paired by query."""

    def _repr_html_(self) -> str:
        return RetrievalScores(self.format, [self])._repr_html_()


class RetrievalScores(Record, frozen=True):
    """The scores of one or more runs against the same qrels."""

    format: int
    runs: list[ScoredRun]

    @property
    def metrics(self) -> dict[str, MetricSummary]:
        """The metrics of the first run."""
        return self.runs[0].metrics

    @property
    def cases(self) -> Sequence[CaseResult]:
        """The cases of the first run."""
        return self.runs[0].cases

    def _repr_html_(self) -> str:
        from ragstage.reports.notebook import notebook_html
        from ragstage.trec.report import retrieval_sections

        return notebook_html(retrieval_sections(self.runs, "the qrels"))
