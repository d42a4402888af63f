"""The runs in the store, a line each."""

from ragstage.diagnosis.advice import main_recall
from ragstage.metrics import metrics_of
from ragstage.records.base import Record
from ragstage.records.params import Params, spell_params
from ragstage.records.run import MetricSummary, Run
from ragstage.store.database import Database
from ragstage.store.runs import RunStore

_LOOK_BACK = 20
"""Runs before the oldest listed, to find the judge that it is marked against."""


class HistoryLine(Record, frozen=True, omit_defaults=False):
    id: str
    started: str
    note: str | None
    commit: str | None
    cases: int
    metrics: dict[str, MetricSummary]
    """Recall at k, and the metrics that are shown in the history."""
    judge: str | None
    test_set_changed: bool
    judge_changed: bool
    subset: bool
    incomplete: bool
    redefined: list[str] = []
    """The user's own metrics that are defined otherwise than in the last run that had them."""
    params: Params = {}

    @property
    def remark(self) -> str:
        """The parameters, and then the note."""
        return " ".join([*spell_params(self.params), self.note or ""]).strip()


def history(database: Database, limit: int | None = None, offset: int = 0) -> list[HistoryLine]:
    """The newest `limit` runs after skipping `offset`, the oldest first."""
    runs = RunStore(database).headers(-1 if limit is None else limit + _LOOK_BACK, offset)[::-1]
    lines, test_set = [], None
    judged: Run | None = None
    last_with: dict[str, Run] = {}
    for run in runs:
        judge_changed = bool(run.judge and judged and not run.same_judge(judged))
        redefined = [name for name in run.metrics if not run.same_definition(last_with.get(name, run), name)]
        lines.append(_line(run, test_set not in (None, run.test_set), judge_changed, redefined))
        test_set, judged = run.test_set, run if run.judge else judged
        last_with |= dict.fromkeys(run.metrics, run)
    return lines[-limit:] if limit else lines


def _line(run: Run, test_set_changed: bool, judge_changed: bool, redefined: list[str]) -> HistoryLine:
    recall = [
        name
        for name in (main_recall(run), *run.metrics)
        if name in run.metrics and (name == main_recall(run) or name.partition("@")[0] == "recall")
    ]
    names = recall[:1] + [name for name, metric in metrics_of(run).items() if metric.shown_in == "history"]
    return HistoryLine(
        run.id,
        run.started,
        run.note,
        run.commit,
        run.total,
        {name: run.metrics[name] for name in names},
        run.judge.name if run.judge else None,
        test_set_changed,
        judge_changed,
        run.settings.smoke or bool(run.settings.tags),
        run.incomplete,
        redefined,
        run.settings.params,
    )
