"""The search itself: retrieval first, then rounds that drop settings, and last the held-out cases."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from ragstage.records.params import spell_value
from ragstage.records.run import CaseResult
from ragstage.run.plan import Plan
from ragstage.stats import mean_interval, paired_difference
from ragstage.stats.inputs import Floats
from ragstage.sweep import choice
from ragstage.sweep.builds import Builds
from ragstage.sweep.goal import RECALL, TOKENS, Goal
from ragstage.sweep.scores import ScoreBoard, Setting, mean_of
from ragstage.sweep.settings import Limit
from ragstage.sweep.trials import Trials

_MOST_SEARCHED, _SEARCHED_FOR_SIZE = 150, 20
_CLEAR_RECALL_GAP = 0.03
_WORST_ESTIMATE = 2
"""How many times too high an estimate of tokens may be."""


class Race:
    def __init__(
        self, plan: Plan, goal: Goal, builds: Builds, trials: Trials, settings: list[Setting], full_grid: bool
    ) -> None:
        self.settings, self.baseline, self.goal = settings, settings[0], goal
        self.best: Setting | None = None
        self._plan, self._builds, self._trials, self._full_grid = plan, builds, trials, full_grid
        cases = [entry.case for entry in plan.entries]
        self.split = choice.split_cases(cases)
        self._groups = [case.group if self.split.by_group else None for case in cases]
        self.calls_generator = "answer" in plan.steps or (goal.generates and "generate" in plan.steps)
        self._saves_calls = (self.calls_generator or bool(goal.criteria)) and not full_grid
        whole = len(settings) * (len(cases) if full_grid else len(self.split.choosing))
        self.allowed = whole + 2 * len(self.split.held_out) * (not full_grid)
        """How many cases may be run over all settings."""
        if self._saves_calls:
            self.allowed = choice.case_runs_allowed(len(settings), self.split)

    @property
    def case_runs(self) -> int:
        return sum(len(setting.results) for setting in self.settings)

    def board(self, limit: Limit | None = None) -> ScoreBoard:
        metric = self.goal.metric
        if limit:
            metric = replace(self._plan.metrics[limit.metric], higher_is_better=limit.direction > 0)
        return ScoreBoard(metric, self.settings, self._groups)

    async def run(self) -> None:
        choosing, held_out = self.split.choosing, self.split.held_out
        if self._saves_calls:
            await self._screen()
        sizes = [len(choosing)]
        if not self._full_grid:
            sizes = choice.round_sizes(
                len(self._rivals), len(choosing), self._left(len(self.baseline.results))
            )
        for number, size in enumerate(sizes):
            # Back and forth, so that a round starts with the build that the last one ended with.
            for setting in self._running[:: 1 if number % 2 else -1]:
                await self._trials.run(setting, choosing[:size] + held_out * self._full_grid)
                self._check_crashes(setting, [one.result for one in setting.results.values()])
            if size < len(choosing):
                self._drop(choosing[:size], sizes[number:])
        self.best = self._choose()
        for setting in filter(None, (self.best, self.baseline)):
            if self.best and setting.status != "failed":
                await self._trials.run(setting, held_out)

    def breach(self, setting: Setting, positions: Sequence[int], boards: Sequence[ScoreBoard]) -> str | None:
        """Says which limit the setting does not keep on these cases. `boards` has one for each limit."""
        for limit, board in zip(self.goal.limits, boards, strict=True):
            if not (cases := board.counted(positions, setting)) or not board.scored(cases, setting):
                return f"{limit.metric} could not be measured"
            if (merit := board.merit(setting, cases)) < limit.bound * limit.direction:
                return f"{limit.metric} is {merit * limit.direction:,.4g}, against {limit}"
        return None

    @property
    def _running(self) -> list[Setting]:
        """The baseline runs to the end in any case, since the gain is measured against it."""
        return [s for s in self.settings if s.is_in or (s is self.baseline and s.status != "failed")]

    @property
    def _rivals(self) -> list[Setting]:
        return [setting for setting in self.settings[1:] if setting.is_in]

    def _left(self, done: int) -> int:
        """The case runs that are left for the rivals, once the baseline has run `done` cases."""
        reserved = 2 * len(self.split.held_out) + len(self.split.choosing) - done
        return self.allowed - self.case_runs - reserved

    async def _screen(self) -> None:
        """Rules settings out by their retrieval alone, which costs no generator or judge call."""
        choosing, entries, limits = self.split.choosing, self._plan.entries, self.goal.limits
        labelled = [at for at in choosing if entries[at].case.evidence]
        positions = labelled[:_MOST_SEARCHED] or choosing[:_SEARCHED_FOR_SIZE]
        await self._trials.run(self.baseline, choosing[:3])  # shows whether the pipeline reports its tokens
        for setting in self._running:
            await self._trials.search(setting, positions)
            self._check_crashes(setting, [one.result for one in setting.searches.values()])
        known = [one.tokens_estimated for one in self.baseline.results.values() if one.tokens]
        doubt = 1 if known and all(known) else _WORST_ESTIMATE
        for limit in (limit for limit in limits if limit.metric == TOKENS and limit.direction < 0):
            for setting in self._rivals:
                if (size := setting.context_tokens or 0) > doubt * limit.bound:
                    setting.end(
                        "over_limit", f"its context alone is about {size:,.0f} tokens, against {limit}"
                    )
        if self._recall_leads and all(limit.metric == TOKENS and limit.direction < 0 for limit in limits):
            self._drop_by_recall(positions)
        self._trials.end_searches()

    @cached_property
    def _recall_leads(self) -> bool:
        """Whether more evidence in the prompt must help, and the labels are fair to every setting."""
        cases = [entry.case for entry in self._plan.entries]
        items = [plain for case in cases for item in case.evidence for plain in item.alternatives]
        is_fair = bool(items) and not any(item.form == "chunk" for item in items)
        is_fair = is_fair and not any(case.finding and case.finding.source == "retrieval" for case in cases)
        metric = self.goal.metric
        return is_fair and metric.higher_is_better and metric.name in ("correctness", "completeness")

    def _drop_by_recall(self, positions: Sequence[int]) -> None:
        """Drops a setting if another brings clearly more evidence in a context that is no larger."""
        searched = [s for s in self.settings if s.is_in and s.context_tokens is not None and s.searches]
        sizes = {s: mean_of(one.context_tokens for one in s.searches.values()) or 0 for s in searched}
        hits = {s: np.array([s.searches[at].value(RECALL) or 0 for at in positions]) for s in searched}
        groups = [self._groups[at] for at in positions]
        for setting in (setting for setting in searched if setting is not self.baseline):
            other = max((s for s in searched if sizes[s] <= sizes[setting]), key=lambda s: hits[s].sum())
            if paired_difference(hits[setting], hits[other], groups=groups).low > _CLEAR_RECALL_GAP:
                found, more = hits[setting].mean(), hits[other].mean()
                setting.end("screened", f"its recall is {found:.0%}, and a context no larger gets {more:.0%}")

    def _check_crashes(self, setting: Setting, results: Sequence[CaseResult]) -> None:
        crashed = [result for result in results if result.outcome == "error"]
        if setting.is_in and crashed and 2 * len(crashed) > len(results):
            setting.end("failed", f"{len(crashed):,} of {len(results):,} cases crashed: {crashed[0].reason}")

    def _drop(self, seen: Sequence[int], sizes: Sequence[int]) -> None:
        """Ends the settings that are clearly out, and then the weakest until the rest can be paid for."""
        board, boards = self.board(), [self.board(limit) for limit in self.goal.limits]
        running, cases = [setting for setting in self.settings if setting.is_in], board.counted(seen)
        breaches = {setting: self.breach(setting, seen, boards) for setting in running}
        expected = dict(zip(running, self._expected(board, running, cases), strict=True))
        order = sorted(running, key=lambda s: (bool(breaches[s]), -round(expected[s], 9), s.price(seen)))
        for setting in (setting for setting in order if setting is not self.baseline):
            if (breach := breaches[setting]) and self._is_clearly_over(setting, seen, boards):
                setting.end("over_limit", breach)
            elif cases and not breaches[order[0]] and board.gain(setting, order[0], cases).low > 0:
                setting.end("behind", f"clearly behind after {len(seen):,} cases")
        rivals = [setting for setting in order if setting.is_in and setting is not self.baseline]
        for setting in rivals[choice.places_left(len(rivals), sizes, self._left(len(seen))) :]:
            reason = breaches[setting] or f"not among the leaders after {len(seen):,} cases"
            setting.end("over_limit" if breaches[setting] else "dropped", reason)
        for setting in self.settings:
            if setting not in self._running:
                self._trials.close(setting)
        self._builds.keep_only([setting.params for setting in self._running])

    def _is_clearly_over(self, setting: Setting, seen: Sequence[int], boards: Sequence[ScoreBoard]) -> bool:
        for limit, board in zip(self.goal.limits, boards, strict=True):
            if cases := board.counted(seen, setting):
                found = mean_interval(board.values(setting, cases), bounds=board.metric.bounds)
                if found.high < limit.bound if limit.direction > 0 else found.low > limit.bound:
                    return True
        return False

    def _expected(self, board: ScoreBoard, settings: Sequence[Setting], cases: Sequence[int]) -> Floats:
        """Each setting's likely merit on all cases, from the few that it has run and from its retrieval."""
        if not (cases and settings):
            return np.zeros(len(settings))
        scores = np.array([board.values(setting, cases) for setting in settings]) * board.metric.direction
        recalls = np.array([setting.recall or 0 for setting in settings])
        explained = np.zeros(len(settings))
        if self._recall_leads:  # recall is known on more cases than the score is
            hits = np.array([[s.results[at].value(RECALL) or 0 for at in cases] for s in settings])
            worth = min(scores.sum() / max(hits.sum(), 1), 1)
            scores, explained = scores - worth * hits, worth * recalls
        values = [[spell_value(s.params.get(name)) for s in settings] for name in self.settings[-1].params]
        sizes = np.log1p([setting.context_tokens or 0 for setting in settings])
        return explained + choice.smoothed_means(scores, values, [sizes, recalls])

    def _choose(self) -> Setting | None:
        """The best on the choosing cases. Of equals, the one that lost fewest wins, then the baseline."""
        board, boards = self.board(), [self.board(limit) for limit in self.goal.limits]
        cases = board.counted(self.split.choosing)
        for setting in self.settings:
            if setting.is_in and (breach := self.breach(setting, self.split.choosing, boards)):
                setting.end("over_limit", breach)
        finalists = [setting for setting in self.settings if setting.is_in and cases]

        def place(setting: Setting) -> tuple[object, ...]:
            scored = len(board.scored(cases, setting))
            return -board.merit(setting, cases), -scored, setting is not self.baseline, setting.price(cases)

        return min(finalists, key=place, default=None)
