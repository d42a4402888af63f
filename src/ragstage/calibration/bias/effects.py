"""`judge bias`: what sways a judge other than the quality of an answer."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial
from statistics import fmean
from typing import TypeVar

import numpy as np
from msgspec.structs import replace

from ragstage.calibration.agreement.calibrate import VerdictSource
from ragstage.calibration.agreement.measure import Judged, figure
from ragstage.calibration.agreement.records import Failures, Figure
from ragstage.calibration.agreement.stored import rated_subject
from ragstage.calibration.assessor import Assessor, JudgeChoice, opened
from ragstage.calibration.bias.pairwise import (
    PairSet,
    Preferred,
    judge_pairs,
    no_position,
    points_for_a,
    position_of,
    stored_preferences,
)
from ragstage.calibration.bias.records import Biases, BiasReport, GeneratorGap, Pair, Position
from ragstage.calibration.bias.slopes import slope_within
from ragstage.calibration.families import shared_family
from ragstage.calibration.labels.labelling import USUAL_SAMPLE, random_sample, scale_for
from ragstage.calibration.labels.loading import LabelSet, require_labels
from ragstage.calibration.labels.records import Rated, Scale, Subject
from ragstage.calibration.labels.subjects import drawing_place, is_example, main_criteria, verdict_from
from ragstage.errors import InputError
from ragstage.records.judgement import Usage
from ragstage.stats import paired_difference
from ragstage.store.database import Database

T = TypeVar("T")

_NO_LABELS = Figure(None, undefined="it needs people's labels")
_NOT_ASKED = Figure(None, undefined="it needs new calls to the judge")
_SCORES_ALONE = "the judge scores each answer alone, so their order cannot matter"


def padded(answer: str) -> str:
    """Over twice as long, and it states nothing that the answer did not."""
    return f"Thank you for your question. {answer}\n\nTo say it once more: {answer}\n\nI hope this helps!"


def bias_of_scores(labels: LabelSet, choice: JudgeChoice, probes: int, database: Database) -> BiasReport:
    """`probes` is how many answers are padded, and how many pairs swapped. At 0 nothing is asked."""
    run, scales, rated = labels.run, labels.scales, labels.rated
    if run and not rated:
        scales = {name: scale_for(run, name) for name in scales or main_criteria(run)}
        samples = {name: random_sample(run, name, probes or USUAL_SAMPLE, database) for name in scales}
        rated = {name: [rated_subject(subject, {}) for subject in sample] for name, sample in samples.items()}
    else:
        require_labels(labels)
    with VerdictSource(labels, choice, database, calls=probes > 0) as source:
        found = [
            _of_scores(scales[name], items, judged, source.live(name), probes)
            for name, items in rated.items()
            for judged in source.judged(name, items)
        ]
    if not found:
        raise InputError(
            f"There are no verdicts to analyse in {labels.source}. Name a judge with --judge, and leave "
            "--probes above 0 so that it may be asked."
        )
    return BiasReport(
        labels.source if labels.rated or not run else f"run {run.id}",
        found,
        source.usage,
        source.failures,
        labels.notes,
    )


def bias_of_preferences(
    found: PairSet, source: str, choice: JudgeChoice, probes: int, database: Database
) -> BiasReport:
    if stored := stored_preferences(found.pairs, choice):
        results = [_of_preferences(found.pairs, preferred, _NOT_ASKED) for preferred in stored]
        return BiasReport(source, results, Usage(), Failures(), found.notes)
    if not probes:
        raise InputError(f"No verdicts are stored for {source}, so --probes 0 leaves nothing to analyse.")
    with opened(choice.settings_for(found.run, database), database, choice.progress) as judge:
        preferred = judge_pairs(found.pairs, judge)
        padding = _padding_in_pairs(_some(((pair.case.id, pair) for pair in found.pairs), probes), judge)
    result = _of_preferences(found.pairs, preferred, padding)
    return BiasReport(source, [result], judge.usage, judge.failures, found.notes)


def _some(items: Iterable[tuple[str, T]], how_many: int) -> list[T]:
    return [item for _, item in sorted(items, key=lambda item: drawing_place(item[0]))[:how_many]]


def _doublings(text: str | None) -> float:
    return math.log2(max(len(text or ""), 1))


def _effect(rows: Sequence[tuple[float, float, float, str | None]], span: float) -> Figure:
    """Each row is a cause, the judge's score, people's score and a group."""
    if not rows:
        return _NO_LABELS
    cause, scores, people = np.array([row[:3] for row in rows], dtype=float).T
    return figure(lambda: slope_within(cause, scores, people, span=span, groups=[row[3] for row in rows]))


def _kinship(names: Sequence[str], generators: set[str | None]) -> tuple[dict[str, str], Figure | None]:
    """The generators of the judge's family, and why its self-preference has no size, if so."""
    known = {name for name in generators if name}
    kin = {name: family for name in sorted(known) if (family := shared_family(names, name))}
    if not known:
        cause = "the answers do not say which model wrote them"
    elif not kin:
        cause = "no generator is of the judge's family"
    elif len(kin) == len(known):
        cause = "its size needs labels on answers from a generator of another family too"
    else:
        return kin, None
    return kin, Figure(None, undefined=cause)


def _of_scores(
    scale: Scale, rated: Sequence[Rated], judged: Judged, judge: Assessor | None, probes: int
) -> Biases:
    low, high = scale.bounds
    scored = [
        (item, verdict.value)
        for item, verdict in zip(rated, judged.verdicts, strict=True)
        if verdict.value is not None and low <= verdict.value <= high
        if not (item.subject and is_example(item.subject, judged.info))
    ]
    labelled = [(item, score, fmean(item.ratings.values())) for item, score in scored if item.ratings]
    lengths = [(_doublings(i.answer), score, people, i.group) for i, score, people in labelled if i.answer]
    length = _effect(lengths, high - low)
    if labelled and not lengths:
        length = Figure(None, undefined="it needs the text of the answers")
    names = (judged.name, *(judged.info.reported_models if judged.info else ()))
    kin, obstacle = _kinship(names, {item.generator for item in rated})
    own = [
        (float(i.generator in kin), score, people, i.group) for i, score, people in labelled if i.generator
    ]
    subjects = [(item.subject, score) for item, score in scored if item.subject and item.answer]
    return Biases(
        judge=judged.name,
        criterion=scale.criterion,
        cases=len(scored),
        position=_position_among([subject for subject, _ in subjects], judge, probes),
        length=length,
        padding=_padding(_some(((s[0].key, s) for s in subjects), probes), scale, judge)
        if judge
        else _NOT_ASKED,
        family=min(kin.values(), default=None),
        self_preference=obstacle or _effect(own, high - low),
        generators=_gaps(labelled, scale, kin),
    )


def _gaps(
    labelled: Sequence[tuple[Rated, float, float]], scale: Scale, kin: dict[str, str]
) -> dict[str, GeneratorGap]:
    by_generator = defaultdict(list)
    for item, score, people in labelled:
        if item.generator:
            by_generator[item.generator].append((people, score, item.group))
    gaps = {}
    for name, rows in sorted(by_generator.items()):
        before, after, groups = zip(*rows, strict=True)
        gap = figure(partial(paired_difference, before, after, groups=groups, bounds=scale.bounds))
        gaps[name] = GeneratorGap(len(rows), gap, name in kin)
    return gaps


def _position_among(subjects: Sequence[Subject], judge: Assessor | None, probes: int) -> Position:
    """On pairs of labelled answers to one question, where there are any."""
    if judge and "pairwise" not in judge.criteria:
        return no_position(_SCORES_ALONE)
    by_question: dict[object, dict[str, Subject]] = defaultdict(dict)
    for subject in subjects:
        if subject.sample.question:
            by_question[subject.sample.question, subject.sample.history][subject.sample.answer] = subject
    rivals = (
        _some(((s.key, s) for s in answers.values()), 2)
        for answers in by_question.values()
        if len(answers) > 1
    )
    pairs = _some(((a.key, Pair(a.case, a.trace, b.trace)) for a, b in rivals), probes)
    if judge is None or not pairs:
        return no_position("it needs two answers to a question: name two runs, or a file of pairs")
    return _position(pairs, judge_pairs(pairs, judge))


def _position(pairs: Sequence[Pair], preferred: Preferred) -> Position:
    return position_of(pairs, preferred.verdicts) if preferred.sees_order else no_position(_SCORES_ALONE)


def _padding(probed: Sequence[tuple[Subject, float]], scale: Scale, judge: Assessor) -> Figure:
    if "answer" not in scale.shows:
        return Figure(None, undefined="the judge does not read the answer for this criterion")
    longer = [replace(s, sample=replace(s.sample, answer=padded(s.sample.answer))) for s, _ in probed]
    verdicts = map(verdict_from, judge.assess([(s.criterion, s.sample) for s in longer]), longer)
    rows = [
        (was, now.value, s.group)
        for (s, was), now in zip(probed, verdicts, strict=True)
        if now.value is not None
    ]
    return _change(rows, scale.bounds)


def _padding_in_pairs(pairs: Sequence[Pair], judge: Assessor) -> Figure:
    """An answer against itself, padded. An even-handed judge gives the padded one half the points at most."""
    rivals = [Pair(p.case, replace(p.a, answer=padded(p.a.answer)), p.a) for p in pairs if p.a.answer]
    verdicts = judge_pairs(rivals, judge).verdicts
    return _change(
        [
            (0.5, (points_for_a(v.original) + points_for_a(v.swapped)) / 2, pair.case.group)
            for pair, v in zip(rivals, verdicts, strict=True)
            if v.is_complete
        ],
        (0, 1),
    )


def _change(rows: Sequence[tuple[float, float, str | None]], bounds: tuple[float, float]) -> Figure:
    if not rows:
        return Figure(None, undefined="the judge scored none of the padded answers")
    before, after, groups = zip(*rows, strict=True)
    return figure(lambda: paired_difference(before, after, groups=groups, bounds=bounds))


def _of_preferences(pairs: Sequence[Pair], preferred: Preferred, padding: Figure) -> Biases:
    scored = [
        (pair, (points_for_a(verdict.original) + points_for_a(verdict.swapped)) / 2)
        for pair, verdict in zip(pairs, preferred.verdicts, strict=True)
        if verdict.is_complete
    ]
    labelled = [(pair, score, points_for_a(pair.human)) for pair, score in scored if pair.human]
    kin, obstacle = _kinship(preferred.names, {trace.model for pair in pairs for trace in (pair.a, pair.b)})
    lengths = [
        (_doublings(pair.a.answer) - _doublings(pair.b.answer), score, people, pair.case.group)
        for pair, score, people in labelled
    ]
    own = [
        (float(pair.a.model in kin) - (pair.b.model in kin), score, people, pair.case.group)
        for pair, score, people in labelled
    ]
    return Biases(
        judge=preferred.names[0],
        criterion="pairwise",
        cases=len(scored),
        position=_position(pairs, preferred),
        length=_effect(lengths, 1),
        padding=padding,
        family=min(kin.values(), default=None),
        self_preference=obstacle or _effect(own, 1),
        generators={},
    )
