"""`judge bias`: what sways a judge other than the quality of an answer."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from ragstage.calibration.agreement.calibrate import VerdictSource
from ragstage.calibration.agreement.measure import figure, mean_change
from ragstage.calibration.agreement.records import Failures, Figure
from ragstage.calibration.assessor import Assessor, JudgeChoice, Verdicts, open_assessor
from ragstage.calibration.bias.pairwise import (
    SCORES_ALONE,
    PairSet,
    PairVerdicts,
    judge_pairs,
    stored_preferences,
)
from ragstage.calibration.bias.records import POINTS_FOR_A, Biases, BiasReport, GeneratorGap, Pair, Position
from ragstage.calibration.bias.slopes import slope_within
from ragstage.calibration.families import shared_family
from ragstage.calibration.labels.labelling import USUAL_SAMPLE, random_sample, scale_for
from ragstage.calibration.labels.loading import LabelSet
from ragstage.calibration.labels.records import Rated, Scale, Subject
from ragstage.calibration.labels.subjects import is_example, main_criteria, sampling_key
from ragstage.errors import InputError
from ragstage.records.judgement import Usage
from ragstage.records.trace import Trace
from ragstage.stats.inputs import Bounds
from ragstage.store.database import Database

_NOT_ASKED = Figure(None, undefined="it needs new calls to the judge")
_NO_RIVALS = Position.unknown("it needs two answers to a question: name two runs, or a file of pairs")
_NONE_PADDED = "the judge scored none of the padded answers"


class _Observation(NamedTuple):
    """The judge's score and people's for one answer, or for one answer against a rival."""

    score: float | None
    people: float | None
    group: str | None
    trace: Trace
    rival: Trace | None = None


def padded(answer: str) -> str:
    """Makes an answer over twice as long, by repetition. Courtesies would never reach the judge."""
    return f"{answer}\n\nTo say it once more: {answer}\n\nAnd a last time, to be clear: {answer}"


def bias_of_scores(labels: LabelSet, choice: JudgeChoice, probes: int, database: Database) -> BiasReport:
    """Biases in scores of single answers. Up to `probes` answers are padded, and as many pairs swapped."""
    run, scales, rated, source = labels.run, labels.scales, labels.rated, labels.source
    if run and not rated:
        scales = {name: scale_for(run, name) for name in scales or main_criteria(run)}
        source = f"run {run.id}"
        samples = {name: random_sample(run, name, probes or USUAL_SAMPLE, database) for name in scales}
        rated = {name: [Rated.of(subject, {}) for subject in sample] for name, sample in samples.items()}
    else:
        labels.require_some()
    with VerdictSource(labels, choice, database, calls=probes > 0) as judges:
        found = [
            _of_scores(scales[name], items, verdicts, judges.live(name), probes)
            for name, items in rated.items()
            for verdicts in judges.verdicts(name, items)
        ]
    if not found:
        raise InputError(
            f"There are no verdicts to analyse in {labels.source}. Name a judge with --judge, and leave "
            "--probes above 0 so that it may be asked."
        )
    failures = judges.assessor.failures if judges.assessor else Failures()
    return BiasReport(source, found, judges.usage, failures, labels.notes)


def bias_of_preferences(
    found: PairSet, source: str, choice: JudgeChoice, probes: int, database: Database
) -> BiasReport:
    """Biases in the choice between two answers. Up to `probes` answers also meet a padded copy."""
    if stored := stored_preferences(found.pairs, choice):
        results = [_of_preferences(preferred, _NOT_ASKED) for preferred in stored]
        return BiasReport(source, results, Usage(), Failures(), found.notes)
    if not probes:
        raise InputError(f"No verdicts are stored for {source}, so --probes 0 leaves nothing to analyse.")
    drawn = sorted(found.pairs, key=lambda pair: sampling_key(pair.case.id))[:probes]
    copies = [Pair(p.case, replace(p.a, answer=padded(p.a.answer)), p.a) for p in drawn if p.a.answer]
    with open_assessor(choice.settings_for(found.run, database), database, choice.progress) as judge:
        preferred = judge_pairs(found.pairs, judge)
        points = [(v.points_for_a, pair.case.group) for pair, v in judge_pairs(copies, judge).rows]
    # A fair judge gives the padded copy half the points at most.
    padding = mean_change(
        [(0.5, won, group) for won, group in points if won is not None], (0, 1), _NONE_PADDED
    )
    result = _of_preferences(preferred, padding)
    return BiasReport(source, [result], judge.usage, judge.failures, found.notes)


def _of_preferences(preferred: PairVerdicts, padding: Figure) -> Biases:
    seen = [
        _Observation(verdict.points_for_a, POINTS_FOR_A.get(pair.human), pair.case.group, pair.a, pair.b)
        for pair, verdict in preferred.rows
    ]
    return _biases(preferred.names, "pairwise", (0, 1), seen, preferred.position, padding)


def _of_scores(
    scale: Scale, rated: Sequence[Rated], judged: Verdicts, judge: Assessor | None, probes: int
) -> Biases:
    low, high = scale.bounds
    seen, scored = [], []
    for item in rated:
        score = None if is_example(item.subject, judged.info) else judged.on(item).value
        score = score if score is not None and low <= score <= high else None
        people = fmean(item.ratings.values()) if item.ratings else None
        seen.append(_Observation(score, people, item.group, Trace(answer=item.answer, model=item.generator)))
        if score is not None and item.subject and item.answer:
            scored.append((item.subject, score))
    scored.sort(key=lambda pair: sampling_key(pair[0].key))
    position = _position_among([subject for subject, _ in scored], judge, probes) if judge else _NO_RIVALS
    padding = _padding(scored[:probes], scale, judge) if judge else _NOT_ASKED
    names = (judged.name, *(judged.info.reported_models if judged.info else ()))
    return _biases(names, scale.criterion, scale.bounds, seen, position, padding)


def _biases(
    names: Sequence[str],
    criterion: str,
    bounds: Bounds,
    seen: Sequence[_Observation],
    position: Position,
    padding: Figure,
) -> Biases:
    """Adds the effects of length and of the generator's family, with people's score held fixed."""
    generators = {trace.model for one in seen for trace in (one.trace, one.rival) if trace and trace.model}
    families = {name: family for name in generators if (family := shared_family(names, name))}
    labelled = [one for one in seen if one.score is not None and one.people is not None]

    def effect(cause: Callable[[Trace], float], rows: Sequence[_Observation], needs: str) -> Figure:
        if not rows:
            return Figure(None, undefined=f"it needs {needs}" if labelled else "it needs people's labels")
        causes = np.array([cause(one.trace) - (cause(one.rival) if one.rival else 0.0) for one in rows])
        scores, people = np.array([(one.score, one.people) for one in rows], dtype=float).T
        span, groups = bounds[1] - bounds[0], [one.group for one in rows]
        return figure(lambda: slope_within(causes, scores, people, span=span, groups=groups))

    with_text = [one for one in labelled if one.rival or one.trace.answer]
    with_model = [one for one in labelled if one.rival or one.trace.model]
    if not generators:
        own_family = Figure(None, undefined="the answers do not say which model wrote them")
    elif not families:
        own_family = Figure(None, undefined="no generator is of the judge's family")
    elif len(families) == len(generators):
        own_family = Figure(None, undefined="its size needs labels on answers of another family too")
    else:
        own_family = effect(lambda trace: trace.model in families, with_model, "people's labels")
    by_generator = defaultdict(list)
    for score, people, group, trace, rival in labelled:
        if trace.model and not rival:
            by_generator[trace.model].append((people or 0.0, score or 0.0, group))
    return Biases(
        judge=names[0],
        criterion=criterion,
        cases=sum(one.score is not None for one in seen),
        position=position,
        length=effect(_doublings, with_text, "the text of the answers"),
        padding=padding,
        family=min(families.values(), default=None),
        self_preference=own_family,
        generators={
            name: GeneratorGap(len(rows), mean_change(rows, bounds, ""), name in families)
            for name, rows in sorted(by_generator.items())
        },
    )


def _doublings(trace: Trace) -> float:
    return math.log2(len(trace.answer or " "))


def _position_among(subjects: Sequence[Subject], judge: Assessor, probes: int) -> Position:
    """Pairs up the first two different answers to each question, and asks in both orders."""
    if "pairwise" not in judge.criteria:
        return SCORES_ALONE
    by_question: dict[object, dict[str, Subject]] = defaultdict(dict)
    for subject in subjects:
        if (sample := subject.sample).question:
            by_question[sample.question, sample.history].setdefault(sample.answer, subject)
    rivals = [list(answers.values()) for answers in by_question.values() if len(answers) > 1]
    pairs = [Pair(a.case, a.trace, b.trace) for a, b, *_ in rivals[:probes]]
    return judge_pairs(pairs, judge).position if pairs else _NO_RIVALS


def _padding(probed: Sequence[tuple[Subject, float]], scale: Scale, judge: Assessor) -> Figure:
    if "answer" not in scale.shows:
        return Figure(None, undefined="the judge does not read the answer for this criterion")
    longer = [replace(s, sample=replace(s.sample, answer=padded(s.sample.answer))) for s, _ in probed]
    verdicts = judge.ask(longer)
    scores = [(was, verdicts.about(s).value, s.group) for s, was in probed]
    return mean_change(
        [(was, now, group) for was, now, group in scores if now is not None], scale.bounds, _NONE_PADDED
    )
