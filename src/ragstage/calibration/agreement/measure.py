"""From labels and verdicts to the figures of a calibration."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from heapq import nlargest
from typing import Literal

import numpy as np

from ragstage.calibration.agreement.advice import advice_for
from ragstage.calibration.agreement.records import (
    Agreement,
    Calibration,
    Disagreement,
    Failures,
    Figure,
    JudgeAgreement,
    RaterAgreement,
)
from ragstage.calibration.labels.records import Rated, Scale, Verdict
from ragstage.calibration.labels.subjects import is_example
from ragstage.records.judgement import JudgeInfo
from ragstage.stats import Interval, mean_interval, paired_difference
from ragstage.stats.agreement import (
    MISSING,
    UndefinedError,
    cohen_kappa,
    confusion_matrix,
    consensus,
    fleiss_kappa,
    krippendorff_alpha,
    shares_agreeing,
)
from ragstage.stats.inputs import Ints

_WORST_SHOWN = 10
NO_CASES = Figure(None, undefined="there is no case to compare")


@dataclass(frozen=True)
class Judged:
    """One judge's verdicts, one for each rated answer."""

    name: str
    verdicts: Sequence[Verdict]
    info: JudgeInfo | None = None


def figure(statistic: Callable[[], Interval]) -> Figure:
    try:
        found = statistic()
    except UndefinedError as error:
        return Figure(None, undefined=str(error))
    return Figure(found.mean, found.low, found.high)


class Panel:
    """The labels on one criterion, as arrays of levels."""

    def __init__(self, scale: Scale, rated: Sequence[Rated]) -> None:
        self.scale, self.rated = scale, rated
        self.levels = len(scale.levels)
        self.raters = sorted({rater for item in rated for rater in item.ratings})
        column = {rater: at for at, rater in enumerate(self.raters)}
        level = {level.value: at for at, level in enumerate(scale.levels)}
        self.ratings: Ints = np.full((len(rated), len(column)), MISSING, dtype=np.intp)
        for row, item in enumerate(rated):
            for rater, value in item.ratings.items():
                self.ratings[row, column[rater]] = level[value]
        self.consensus = consensus(self.ratings, self.levels)
        self.means = np.array([sum(item.ratings.values()) / len(item.ratings) for item in rated])
        self.groups = np.array([item.group for item in rated], dtype=object)
        self.values = np.array([level.value for level in scale.levels], dtype=float)

    def levels_of(self, judged: Judged) -> tuple[Ints, Counter[str]]:
        """The level nearest to each verdict, and how many are MISSING for each cause."""
        low, high = self.scale.bounds
        scores, left_out = np.full(len(self.rated), np.nan), Counter[str]()
        for row, (item, verdict) in enumerate(zip(self.rated, judged.verdicts, strict=True)):
            if item.subject and is_example(item.subject, judged.info):
                left_out["shown to the judge as an example"] += 1
            elif verdict.value is None:
                left_out[f"the judge failed: {verdict.reason}" if verdict.failed else verdict.reason] += 1
            elif not low <= verdict.value <= high:
                left_out[f"the judge's score is off the scale of {low:g} to {high:g}"] += 1
            else:
                scores[row] = verdict.value
        nearest = np.searchsorted((self.values[1:] + self.values[:-1]) / 2, scores, side="right")
        return np.where(np.isnan(scores), MISSING, nearest), left_out

    def agreement(self, people: Ints, judge: Ints) -> Agreement:
        both = (people != MISSING) & (judge != MISSING)
        if not both.any():
            return Agreement(0, NO_CASES, NO_CASES, NO_CASES)
        people, judge, groups = people[both], judge[both], self.groups[both]

        def kappa(quadratic: bool) -> Figure:
            return figure(lambda: cohen_kappa(people, judge, self.levels, quadratic=quadratic, groups=groups))

        unweighted = kappa(False)
        rate = figure(lambda: mean_interval(people == judge, groups=groups))
        return Agreement(len(people), rate, kappa(True) if self.scale.is_ordinal else unweighted, unweighted)

    def among_raters(self) -> RaterAgreement:
        given = self.ratings != MISSING
        counts = dict(zip(self.raters, given.sum(axis=0).tolist(), strict=True))
        shared = given.sum(axis=1) > 1
        if not shared.any():
            cause = "there is only one rater" if len(counts) == 1 else "no case has labels from two raters"
            undefined = Figure(None, undefined=cause)
            return RaterAgreement(counts, 0, undefined, undefined, undefined)
        ratings, groups = self.ratings[shared], self.groups[shared]
        metric: Literal["ordinal", "nominal"] = "ordinal" if self.scale.is_ordinal else "nominal"
        return RaterAgreement(
            counts,
            len(ratings),
            figure(lambda: mean_interval(shares_agreeing(ratings, self.levels), groups=groups)),
            figure(lambda: fleiss_kappa(ratings, self.levels, groups=groups)),
            figure(lambda: krippendorff_alpha(ratings, self.levels, metric=metric, groups=groups)),
            self._disputed(),
        )

    def _disputed(self) -> tuple[str, ...]:
        split = (item for item in self.rated if len(set(item.ratings.values())) > 1)
        worst = nlargest(_WORST_SHOWN, split, key=lambda item: np.var(list(item.ratings.values())))
        return tuple(item.id for item in worst)


def measure(scale: Scale, rated: Sequence[Rated], judges: Sequence[Judged]) -> Calibration:
    panel = Panel(scale, rated)
    raters = panel.among_raters()
    agreements = sorted((_judge_agreement(panel, judged) for judged in judges), key=_from_best)
    advice = advice_for(scale, raters, agreements[0] if agreements else None)
    return Calibration(scale.criterion, scale, len(rated), raters, agreements, advice)


def _from_best(agreement: JudgeAgreement) -> tuple[bool, float]:
    kappa = agreement.consensus.kappa.value
    return kappa is None, -(kappa or 0)


def _judge_agreement(panel: Panel, judged: Judged) -> JudgeAgreement:
    judge, left_out = panel.levels_of(judged)
    scored = judge != MISSING
    overall = panel.agreement(panel.consensus, judge)
    by_rater = {
        rater: panel.agreement(panel.ratings[:, column], judge) if len(panel.raters) > 1 else overall
        for column, rater in enumerate(panel.raters)
    }
    gap = NO_CASES
    if scored.any():
        people, scores, groups = panel.means[scored], panel.values[judge[scored]], panel.groups[scored]
        gap = figure(lambda: paired_difference(people, scores, groups=groups, bounds=panel.scale.bounds))
    return JudgeAgreement(
        name=judged.name,
        identity=judged.info.identity if judged.info else None,
        consensus=overall,
        by_rater=by_rater,
        confusion=confusion_matrix(panel.consensus[scored], judge[scored], panel.levels).tolist(),
        gap=gap,
        leaning="lenient" if (gap.low or 0) > 0 else "harsh" if (gap.high or 0) < 0 else "neither",
        disagreements=_worst(panel, judged, judge, np.flatnonzero(scored & (judge != panel.consensus))),
        left_out=dict(left_out),
        failures=Failures.among([verdict.reason if verdict.failed else None for verdict in judged.verdicts]),
        reported_models=judged.info.reported_models if judged.info else (),
    )


def _worst(panel: Panel, judged: Judged, judge: Ints, rows: Ints) -> list[Disagreement]:
    """The farthest from the raters' mean first, and of those the ones that most raters saw."""
    distance = np.abs(panel.values[judge[rows]] - panel.means[rows])
    order = np.lexsort((-(panel.ratings[rows] != MISSING).sum(axis=1), -distance))
    return [
        Disagreement(
            item.id,
            float(panel.values[judge[row]]),
            item.ratings,
            judged.verdicts[row].reason,
            item.question,
            item.answer,
        )
        for row in rows[order[:_WORST_SHOWN]].tolist()
        for item in [panel.rated[row]]
    ]
