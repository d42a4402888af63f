"""Notices a retriever that returns a fixed number of chunks, whatever it is asked for.

One short list does not show that. A small corpus gives lists of one length too, but no further chunks for
other questions, and a score cut-off gives lists of many lengths. So this is decided over a whole run.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from ragstage.metrics.names import ranking_metric
from ragstage.metrics.ranking import NO_CUT
from ragstage.records.run import DEEPEST_RANK, CaseResult, Run, Score
from ragstage.records.trace import Trace

_MOST_COUNTED = 2000


class ListDepths:
    """The lengths of a run's lists, and what follows where they stop at one length."""

    def __init__(self, asked_for: int | None, corpus_size: int, rescored: Run | None = None) -> None:
        """`asked_for` is the k that `retrieve` is called with; None where it is not called."""
        self._asked_for = asked_for
        self._corpus_size = corpus_size
        self._rescored = rescored
        self._app_k = 0
        self._chunks: set[int] = set()
        self._lengths: dict[str, Counter[int]] = defaultdict(Counter)
        self._missed_in: dict[str, int] = {}
        """By case: the length of the longest list that lacks its evidence."""

    def observe(self, result: CaseResult, trace: Trace) -> None:
        finding = result.case.finding if result.case and not result.case.evidence else None
        searched = finding.depth if finding else 0
        if trace.error or not (result.trails or searched):
            return
        if len(self._chunks) < _MOST_COUNTED:
            lists = [search.retrieved or search.reranked for search in trace.all_searches] or [trace.context]
            self._chunks.update(
                hash((c.text, c.doc_id) if c.text else c.id) for cs in lists for c in cs or ()
            )
        missed = [ranks for ranks in result.trails if ranks.stage == "retrieval" and ranks.depth]
        lengths = _list_lengths(trace)
        deepest = lengths.get("retrieved", lengths.get("final", 0))
        if missed or searched:
            deepest = self._missed_in[result.id] = searched or missed[0].depth or 0
        # A list of the length that was asked for says nothing about how long it could be.
        if trace.watched:
            self._app_k = max(self._app_k, lengths.get("final", 0) if trace.all_searches else 0)
        is_as_asked = trace.watched or deepest == self._asked_for
        if searched or not is_as_asked or (missed and (missed[0].probed or trace.watched)):
            lengths["deepest"] = deepest
        for name, length in lengths.items():
            self._lengths[name][length] += length > 0

    def fixed_length(self, name: str) -> int | None:
        """The length that most of these lists have and none exceeds, though there are more chunks."""
        lengths = +self._lengths[name]
        longest = max(lengths, default=0)
        has_more = max(len(self._chunks), self._corpus_size) > longest
        return longest if has_more and 2 * lengths[longest] > lengths.total() else None

    def applied(self, run: Run, results: Iterable[CaseResult]) -> tuple[Run, list[CaseResult]]:
        """Skips the cut-offs that the lists do not reach, and marks the verdicts that they cannot settle."""
        beyond = {}
        for name in run.metrics:
            metric = ranking_metric(name)
            length = metric and self.fixed_length(metric.list)
            # Up to k, a short list is what the prompt really gets.
            if metric and length and max(length, run.k) < metric.k < NO_CUT:
                beyond[name] = f"only the top {length} chunks were returned"
        depth = self.fixed_length("deepest")
        if self._rescored and "retrieve" in run.steps:  # only that run knew what it asked for
            depth = self._rescored.fixed_depth
        depth = depth if depth and depth < DEEPEST_RANK else None
        run = replace(run, fixed_depth=depth, app_k=self._app_k or None)
        return run, [self._marked(_skipping(result, beyond), run) for result in results]

    def _marked(self, result: CaseResult, run: Run) -> CaseResult:
        is_plain_miss = (result.stage, result.detail) == ("retrieval", None)
        if not (is_plain_miss and 0 < self._missed_in.get(result.id, 0) <= (run.fixed_depth or 0)):
            return result
        reason = f"{result.reason} To see whether it ranks lower, {how_to_see_deeper(run)}."
        return replace(result, detail="not_in_top", inferred=True, reason=reason)


def _list_lengths(trace: Trace) -> dict[str, int]:
    """The length of each list that was recorded; the longest, over an agent's searches."""
    lengths: dict[str, int] = {}
    for search in trace.all_searches:
        for name in ("retrieved", "reranked", "final"):
            if (chunks := getattr(search, name)) is not None:
                lengths[name] = max(len(chunks), lengths.get(name, 0))
    return lengths or ({} if trace.context is None else {"final": len(trace.context)})


def how_to_see_deeper(run: Run) -> str:
    if run.app_k and run.steps:
        return "give the function that searches an argument k"
    if "retrieve" in run.steps:
        return "have retrieve(query, k) return k chunks"
    return f"{'return' if run.steps else 'record'} more chunks in 'retrieved' than the prompt gets"


def _skipping(result: CaseResult, beyond: dict[str, str]) -> CaseResult:
    skipped = {
        name: Score("skipped", reason=reason, as_returned=value)
        for name, reason in beyond.items()
        if (value := result.value(name)) is not None
    }
    return replace(result, scores=result.scores | skipped) if skipped else result
