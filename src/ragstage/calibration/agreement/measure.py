"""Agreement between a judge and people, and among the people."""

from collections import Counter
from collections.abc import Callable, Sequence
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
from ragstage.calibration.assessor import Verdicts
from ragstage.calibration.labels.records import JudgeVerdict, Rated, Scale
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
from ragstage.stats.inputs import Bounds, Ints

_WORST_SHOWN = 10
_NO_CASES = "there is no case to compare"


def figure(statistic: Callable[[], Interval]) -> Figure:
    """Computes a statistic, or gives the reason why it is undefined."""
    try:
        found = statistic()
    except UndefinedError as error:
        return Figure(None, undefined=str(error))
    return Figure(found.mean, found.low, found.high)


def mean_change(rows: Sequence[tuple[float, float, str | None]], bounds: Bounds, if_empty: str) -> Figure:
    """The mean of after less before. Each row is a value before, the value after, and the case's group."""
    if not rows:
        return Figure(None, undefined=if_empty)
    before, after, groups = zip(*rows, strict=True)
    return figure(lambda: paired_difference(before, after, groups=groups, bounds=bounds))


class LabelMatrix:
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
        self.ids = np.array([item.id for item in rated], dtype=object)
        self.groups = np.array([item.group for item in rated], dtype=object)
        self.values = np.array([level.value for level in scale.levels], dtype=float)

    def levels_of(
        self, verdicts: Sequence[JudgeVerdict], judge: JudgeInfo | None
    ) -> tuple[Ints, Counter[str]]:
        """The level nearest to each verdict, and how many are MISSING for each cause."""
        low, high = self.scale.bounds
        scores, left_out = np.full(len(self.rated), np.nan), Counter[str]()
        for row, (item, verdict) in enumerate(zip(self.rated, verdicts, strict=True)):
            if is_example(item.subject, judge):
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
            undefined = Figure(None, undefined=_NO_CASES)
            return Agreement(0, undefined, undefined, undefined)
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
        split = (item for item in self.rated if len(set(item.ratings.values())) > 1)
        disputed = nlargest(_WORST_SHOWN, split, key=lambda item: np.var(list(item.ratings.values())))
        metric: Literal["ordinal", "nominal"] = "ordinal" if self.scale.is_ordinal else "nominal"
        return RaterAgreement(
            counts,
            len(ratings),
            figure(lambda: mean_interval(shares_agreeing(ratings, self.levels), groups=groups)),
            figure(lambda: fleiss_kappa(ratings, self.levels, groups=groups)),
            figure(lambda: krippendorff_alpha(ratings, self.levels, metric=metric, groups=groups)),
            tuple(item.id for item in disputed),
        )


def measure(scale: Scale, rated: Sequence[Rated], judges: Sequence[Verdicts]) -> Calibration:
    """Measures each judge against the labels on one criterion."""
    labels = LabelMatrix(scale, rated)
    raters = labels.among_raters()
    agreements = [_judge_agreement(labels, judged) for judged in judges]
    agreements.sort(key=lambda one: (one.consensus.kappa.value is None, -(one.consensus.kappa.value or 0)))
    advice = advice_for(scale, raters, agreements[0] if agreements else None)
    return Calibration(scale.criterion, scale, len(rated), raters, agreements, advice)


def _judge_agreement(labels: LabelMatrix, judged: Verdicts) -> JudgeAgreement:
    verdicts = [judged.on(item) for item in labels.rated]
    judge, left_out = labels.levels_of(verdicts, judged.info)
    scored, scores = judge != MISSING, labels.values[judge]
    overall = labels.agreement(labels.consensus, judge)
    by_rater = {
        rater: labels.agreement(labels.ratings[:, column], judge) if len(labels.raters) > 1 else overall
        for column, rater in enumerate(labels.raters)
    }
    rows = list(zip(labels.means[scored], scores[scored], labels.groups[scored], strict=True))
    gap = mean_change(rows, labels.scale.bounds, _NO_CASES)
    # The farthest from the raters' mean come first, and of those the ones that most raters saw.
    order = np.lexsort((-(labels.ratings != MISSING).sum(axis=1), -np.abs(scores - labels.means)))
    worst = order[(scored & (judge != labels.consensus))[order]][:_WORST_SHOWN]
    return JudgeAgreement(
        name=judged.name,
        identity=judged.info.identity if judged.info else None,
        consensus=overall,
        by_rater=by_rater,
        confusion=confusion_matrix(labels.consensus[scored], judge[scored], labels.levels).tolist(),
        gap=gap,
        leaning="lenient" if (gap.low or 0) > 0 else "harsh" if (gap.high or 0) < 0 else "neither",
        disagreements=[
            Disagreement(it.id, float(scores[at]), it.ratings, verdicts[at].reason, it.question, it.answer)
            for at, it in ((at, labels.rated[at]) for at in worst)
        ],
        left_out=dict(left_out),
        failures=Failures.among([verdict.reason if verdict.failed else None for verdict in verdicts]),
        reported_models=judged.info.reported_models if judged.info else (),
    )
