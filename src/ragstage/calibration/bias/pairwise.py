"""`judge pairwise`: which of two answers is better, asked in both orders."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from ragstage.calibration.agreement.measure import figure, mean_change
from ragstage.calibration.agreement.records import Failures, Figure
from ragstage.calibration.assessor import Assessor, JudgeChoice, opened
from ragstage.calibration.bias.reader import holds_pairs, read_pairs
from ragstage.calibration.bias.records import (
    POINTS_FOR_A,
    BothOrders,
    Choice,
    Pair,
    PairwiseReport,
    Position,
    Preference,
    Win,
)
from ragstage.calibration.labels.labelling import without_details
from ragstage.calibration.labels.loading import is_table
from ragstage.calibration.labels.records import JudgeVerdict, Rated
from ragstage.calibration.labels.scales import scale_of
from ragstage.calibration.labels.subjects import subject_of
from ragstage.calibration.loading import load_run
from ragstage.errors import InputError
from ragstage.judges.protocol import CRITERIA
from ragstage.records.judgement import Assessment, Sample, Usage
from ragstage.records.run import Run
from ragstage.run.loading import paired_cases
from ragstage.stats import mean_interval
from ragstage.store.database import Database

_OWN_SCORES = ("correctness", "faithfulness", "answer_relevance")
"""For a judge that cannot compare answers. The first criterion on which they differ decides."""
_DECLINING = ("The question cannot be answered from the documents, so the right answer declines.",)
_IDENTICAL = BothOrders("tie", "tie", "The answers are the same.")
_NO_VERDICT = BothOrders(None, None, "no verdict is stored")
_NO_ORDERS = "no pair of different answers has a verdict in both orders"
_AS_SHOWN: dict[str | None, Choice] = {"first": "a", "second": "b", "tie": "tie"}
_AS_SWAPPED: dict[str | None, Choice] = {"first": "b", "second": "a", "tie": "tie"}


@dataclass(frozen=True)
class PairSet:
    a: str
    b: str
    pairs: list[Pair]
    run: Run | None
    """Run B, whose judge is used unless another is named."""
    notes: list[str]


@dataclass(frozen=True)
class PairVerdicts:
    """One judge's verdicts, one for each pair."""

    names: tuple[str, ...]
    """As it was named, and as its server reports it."""
    verdicts: list[BothOrders]
    sees_order: bool = True


def are_pairs(sources: Sequence[str], columns: Mapping[str, str]) -> bool:
    """Whether these are two runs, or a file of pairs."""
    if len(sources) == 1:
        return is_table(sources[0]) and ("answer_a" in columns or holds_pairs(sources[0]))
    return not any(map(is_table, sources))


def pair_set(sources: Sequence[str], columns: Mapping[str, str], database: Database) -> PairSet:
    if len(sources) == 1 and is_table(sources[0]):
        return PairSet("answer_a", "answer_b", read_pairs(sources[0], columns), None, [])
    if len(sources) != 2:
        raise InputError("Name two runs, as in 'ragstage judge pairwise previous latest', or one file.")
    a, b = (load_run(source, database, details=True) for source in sources)
    for run in (a, b):
        if not all(result.case for result in run.cases):
            raise without_details(run)
    pairs = [
        Pair(new.case, old.trace, new.trace)
        for old, new in paired_cases(a, b)
        if new.case and old.trace and new.trace and None not in (old.trace.answer, new.trace.answer)
    ]
    if not pairs:
        raise InputError(
            f"Runs {a.id} and {b.id} have no unchanged case that both answered. Run both versions of the "
            "pipeline on one test set."
        )
    unpaired = len({result.id for run in (a, b) for result in run.cases}) - len(pairs)
    notes = [f"Cases left out, as they were edited or one run has no answer: {unpaired:,}."] * bool(unpaired)
    return PairSet(a.id, b.id, pairs, b, notes)


def stored_preferences(pairs: Sequence[Pair], choice: JudgeChoice) -> list[PairVerdicts]:
    names = choice.among_stored(list(dict.fromkeys(name for pair in pairs for name in pair.stored)))
    return [PairVerdicts((name,), [pair.stored.get(name, _NO_VERDICT) for pair in pairs]) for name in names]


def judge_pairs(pairs: Sequence[Pair], judge: Assessor) -> PairVerdicts:
    verdicts = _in_both_orders(pairs, judge) if "pairwise" in judge.criteria else []
    asked = [verdict for verdict in verdicts if verdict is not _IDENTICAL]
    # A user's function claims every criterion unless it lists them, and may know nothing of pairs.
    if judge.criteria == CRITERIA and asked and not any(verdict.is_complete for verdict in asked):
        judge.criteria = tuple(name for name in CRITERIA if name != "pairwise")
    sees_order = "pairwise" in judge.criteria
    verdicts = verdicts if sees_order else _by_own_scores(pairs, judge)
    return PairVerdicts((judge.info.name, *judge.info.reported_models), verdicts, sees_order)


def compare_pairs(found: PairSet, choice: JudgeChoice, database: Database) -> PairwiseReport:
    """Counts each side's wins, by the verdicts in the file or else by asking the judge."""
    usage, notes = Usage(), list(found.notes)
    if not (judges := stored_preferences(found.pairs, choice)):
        with opened(choice.settings_for(found.run, database), database, choice.progress) as judge:
            judges = [judge_pairs(found.pairs, judge)]
        usage = judge.usage
        if not judges[0].sees_order:
            order = ", then ".join(name for name in _OWN_SCORES if name in judge.criteria)
            notes.append(
                f"The judge {judge.info.name} cannot compare two answers. It scored each alone, and the "
                f"better score wins: {order}."
            )
    results = [_preference(found.pairs, preferred) for preferred in judges]
    results.sort(key=lambda result: -(result.human_agreement.value or 0))
    return PairwiseReport(found.a, found.b, len(found.pairs), results, usage, notes)


def position_of(pairs: Sequence[Pair], verdicts: Sequence[BothOrders], if_none: str = _NO_ORDERS) -> Position:
    """How often the order of two answers changes the verdict, and in which direction."""
    # A loses points by being shown second if the judge favours the first place.
    drops = [
        (POINTS_FOR_A[v.original] - POINTS_FOR_A[v.swapped], pair.case.group)
        for pair, v in zip(pairs, verdicts, strict=True)
        if v.is_complete and v is not _IDENTICAL
    ]
    same = _share([(drop == 0, group) for drop, group in drops], if_none)
    return Position(len(drops), same, sum(drop > 0 for drop, _ in drops), sum(drop < 0 for drop, _ in drops))


def _share(rows: Sequence[tuple[bool, str | None]], if_empty: str) -> Figure:
    """The share of rows that are true. Each comes with its case's group."""
    if not rows:
        return Figure(None, undefined=if_empty)
    return figure(lambda: mean_interval([hit for hit, _ in rows], groups=[group for _, group in rows]))


def _in_both_orders(pairs: Sequence[Pair], judge: Assessor) -> list[BothOrders]:
    differing = [at for at, pair in enumerate(pairs) if pair.a.answer != pair.b.answer]
    samples = [_sample(pairs[at]) for at in differing]
    swapped = [replace(sample, answer=sample.rival or "", rival=sample.answer) for sample in samples]
    assessments = judge.assess([("pairwise", sample) for sample in (*samples, *swapped)])
    verdicts = dict(zip(differing, map(_both, assessments, assessments[len(samples) :]), strict=True))
    return [verdicts.get(at, _IDENTICAL) for at in range(len(pairs))]


def _sample(pair: Pair) -> Sample:
    """Without a reference the judge needs the chunks: those of both sides, in a neutral order."""
    case = pair.case
    reference, facts = (_DECLINING, ()) if case.answerable is False else (case.reference, case.facts)
    chunks = {chunk.text for trace in (pair.a, pair.b) for chunk in trace.context or () if chunk.text}
    context = () if reference or facts else tuple(sorted(chunks))
    return Sample(
        case.question, pair.a.answer or "", context, reference, facts, case.history, pair.b.answer or ""
    )


def _both(original: Assessment, swapped: Assessment) -> BothOrders:
    unscored = next((one for one in (original, swapped) if one.status != "scored"), None)
    return BothOrders(
        _AS_SHOWN.get(original.label),
        _AS_SWAPPED.get(swapped.label),
        (unscored or original).reason,
        "failed" in (original.status, swapped.status),
    )


def _by_own_scores(pairs: Sequence[Pair], judge: Assessor) -> list[BothOrders]:
    nothing = BothOrders(None, None, "the case has nothing that this judge can score both answers against")
    verdicts = [_IDENTICAL if pair.a.answer == pair.b.answer else nothing for pair in pairs]
    undecided = [at for at, verdict in enumerate(verdicts) if verdict is nothing]
    for criterion in (name for name in _OWN_SCORES if name in judge.criteria):
        sides = {
            at: (a, b)
            for at in undecided
            if (a := subject_of(criterion, pairs[at].case, pairs[at].a, None))
            and (b := subject_of(criterion, pairs[at].case, pairs[at].b, None))
        }
        scores = judge.ask(subject for both in sides.values() for subject in both)
        for at, both in sides.items():
            verdict = _by_score(criterion, *(scores.on(Rated.of(subject, {})) for subject in both))
            if verdict.is_complete or verdict.failed or not verdicts[at].is_complete:
                verdicts[at] = verdict
        undecided = [at for at in undecided if verdicts[at].winner == "tie" and not verdicts[at].failed]
    return verdicts


def _by_score(criterion: str, a: JudgeVerdict, b: JudgeVerdict) -> BothOrders:
    if a.value is None or b.value is None:
        return BothOrders(None, None, (a if a.value is None else b).reason, a.failed or b.failed)
    # Scores that are of one level are a tie: the digits beyond it are noise.
    steps = len(scale_of(criterion, {}).levels) - 1
    lead = round(a.value * steps) - round(b.value * steps)
    choice: Choice = "a" if lead > 0 else "b" if lead < 0 else "tie"
    return BothOrders(choice, choice, f"{criterion}: A {a.value:.2g}, B {b.value:.2g}")


def _preference(pairs: Sequence[Pair], preferred: PairVerdicts) -> Preference:
    judged = [(pair, v) for pair, v in zip(pairs, preferred.verdicts, strict=True) if v.is_complete]
    wins = Counter(v.winner if v.original == v.swapped else "flipped" for _, v in judged)
    causes = Counter(v.reason for v in preferred.verdicts if not v.is_complete and v.reason)
    winners = [(v.winner == "a", v.winner == "b", pair.case.group) for pair, v in judged]
    as_people = [(v.original == v.swapped == pair.human, pair.case.group) for pair, v in judged if pair.human]
    return Preference(
        judge=preferred.names[0],
        a_wins=wins["a"],
        b_wins=wins["b"],
        ties=wins["tie"],
        flipped=wins["flipped"],
        unjudged=len(pairs) - len(judged),
        failures=Failures.among([v.reason if v.failed else None for v in preferred.verdicts]),
        lead=mean_change(winners, (0, 1), "no pair has a verdict"),
        position=position_of(pairs, preferred.verdicts) if preferred.sees_order else None,
        human_agreement=_share(as_people, "no pair has a person's choice"),
        decided=[Win(p.case.id, p.case.question, v.winner, v.reason) for p, v in judged if v.winner != "tie"],
        cause=causes.most_common(1)[0][0] if causes else None,
    )
