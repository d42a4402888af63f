"""`judge pairwise`: which of two answers is better, asked in both orders."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import permutations

from ragstage.calibration.agreement.measure import figure, mean_change
from ragstage.calibration.agreement.records import Failures, Figure
from ragstage.calibration.assessor import Assessor, JudgeChoice, open_assessor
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
from ragstage.calibration.labels.labelling import missing_details_error
from ragstage.calibration.labels.loading import is_table
from ragstage.calibration.labels.scales import scale_of
from ragstage.calibration.labels.subjects import subject_of
from ragstage.errors import InputError
from ragstage.judges.protocol import CRITERIA
from ragstage.records.case import Case
from ragstage.records.judgement import Sample, Usage
from ragstage.records.run import Run
from ragstage.records.trace import Trace
from ragstage.run.loading import load_saved_run, paired_cases
from ragstage.stats import mean_interval
from ragstage.store.database import Database

_OWN_SCORES = ("correctness", "faithfulness", "answer_relevance")
"""For a judge that cannot compare answers. The first criterion on which they differ decides."""
_DECLINING = ("The question cannot be answered from the documents, so the right answer declines.",)
_IDENTICAL = BothOrders("tie", "tie", "The answers are the same.")
_NO_VERDICT = BothOrders(None, None, "no verdict is stored")
SCORES_ALONE = Position.unknown("the judge scores each answer alone, so their order cannot matter")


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
    """One judge's verdict on each pair."""

    names: tuple[str, ...]
    """As the user named it, and as its server reports it."""
    rows: list[tuple[Pair, BothOrders]]
    sees_order: bool = True

    @property
    def position(self) -> Position:
        """How often the order of two answers changes the verdict, and in which direction."""
        # A loses points by being shown second if the judge favours the first place.
        drops = [
            (POINTS_FOR_A[v.original] - POINTS_FOR_A[v.swapped], pair.case.group)
            for pair, v in self.rows
            if v.is_complete and v is not _IDENTICAL
        ]
        same = _share(
            [(d == 0, group) for d, group in drops], "no differing pair has a verdict in both orders"
        )
        found = Position(len(drops), same, sum(d > 0 for d, _ in drops), sum(d < 0 for d, _ in drops))
        return found if self.sees_order else SCORES_ALONE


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
    a, b = (load_saved_run(source, database, details=True) for source in sources)
    for run in (a, b):
        if not all(result.case for result in run.cases):
            raise missing_details_error(run)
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
    return [PairVerdicts((name,), [(p, p.stored.get(name, _NO_VERDICT)) for p in pairs]) for name in names]


def judge_pairs(pairs: Sequence[Pair], judge: Assessor) -> PairVerdicts:
    """Asks the judge about each pair of different answers, in both orders if it can compare two."""
    differing = [pair for pair in pairs if pair.a.answer != pair.b.answer]
    verdicts = _in_both_orders(differing, judge) if "pairwise" in judge.criteria else []
    # A user's function claims every criterion unless it lists them, and may know nothing of pairs.
    if judge.criteria == CRITERIA and verdicts and not any(verdict.is_complete for verdict in verdicts):
        judge.criteria = tuple(name for name in CRITERIA if name != "pairwise")
    sees_order = "pairwise" in judge.criteria
    given = iter(verdicts if sees_order else _by_own_scores(differing, judge))
    rows = [(pair, _IDENTICAL if pair.a.answer == pair.b.answer else next(given)) for pair in pairs]
    return PairVerdicts((judge.info.name, *judge.info.reported_models), rows, sees_order)


def compare_pairs(found: PairSet, choice: JudgeChoice, database: Database) -> PairwiseReport:
    """Counts each side's wins, by the verdicts in the file or else by asking the judge."""
    usage, notes = Usage(), list(found.notes)
    if not (judges := stored_preferences(found.pairs, choice)):
        with open_assessor(choice.settings_for(found.run, database), database, choice.progress) as judge:
            judges = [judge_pairs(found.pairs, judge)]
        usage = judge.usage
        if not judges[0].sees_order:
            order = ", then ".join(name for name in _OWN_SCORES if name in judge.criteria)
            notes.append(
                f"The judge {judge.info.name} cannot compare two answers. It scored each alone, and the "
                f"better score wins: {order}."
            )
    results = sorted(map(_preference, judges), key=lambda result: -(result.human_agreement.value or 0))
    return PairwiseReport(found.a, found.b, len(found.pairs), results, usage, notes)


def _share(rows: Sequence[tuple[bool, str | None]], if_empty: str) -> Figure:
    """The share of rows that are true. Each comes with its case's group."""
    if not rows:
        return Figure(None, undefined=if_empty)
    return figure(lambda: mean_interval([hit for hit, _ in rows], groups=[group for _, group in rows]))


def _in_both_orders(pairs: Sequence[Pair], judge: Assessor) -> list[BothOrders]:
    as_shown: dict[str | None, Choice] = {"first": "a", "second": "b", "tie": "tie"}
    as_swapped: dict[str | None, Choice] = {"first": "b", "second": "a", "tie": "tie"}
    found = judge.assess(
        [("pairwise", _sample(p.case, *order)) for p in pairs for order in permutations((p.a, p.b))]
    )
    verdicts = []
    for one, other in zip(found[::2], found[1::2], strict=True):
        reason = (other if one.status == "scored" != other.status else one).reason
        failed = "failed" in (one.status, other.status)
        verdicts.append(BothOrders(as_shown.get(one.label), as_swapped.get(other.label), reason, failed))
    return verdicts


def _sample(case: Case, first: Trace, second: Trace) -> Sample:
    """What the judge is shown. Without a reference, it gets the chunks of both sides in a neutral order."""
    reference, facts = (_DECLINING, ()) if case.answerable is False else (case.reference, case.facts)
    chunks = {chunk.text for trace in (first, second) for chunk in trace.context or () if chunk.text}
    context = () if reference or facts else tuple(sorted(chunks))
    answer, rival = first.answer or "", second.answer or ""
    return Sample(case.question, answer, context, reference, facts, case.history, rival)


def _by_own_scores(pairs: Sequence[Pair], judge: Assessor) -> list[BothOrders]:
    nothing = BothOrders(None, None, "the case has nothing that this judge can score both answers against")
    verdicts = [nothing] * len(pairs)
    for criterion in (name for name in _OWN_SCORES if name in judge.criteria):
        undecided = {
            at: (a, b)
            for at, pair in enumerate(pairs)
            if verdicts[at].winner == "tie" and not verdicts[at].failed
            if (a := subject_of(criterion, pair.case, pair.a, None))
            if (b := subject_of(criterion, pair.case, pair.b, None))
        }
        scores = judge.ask(subject for both in undecided.values() for subject in both)
        steps = len(scale_of(criterion, {}).levels) - 1
        for at, both in undecided.items():
            one, other = map(scores.about, both)
            if one.value is not None and other.value is not None:
                # Scores that are of one level are a tie: the digits beyond it are noise.
                lead = round(one.value * steps) - round(other.value * steps)
                choice: Choice = "a" if lead > 0 else "b" if lead < 0 else "tie"
                verdicts[at] = BothOrders(
                    choice, choice, f"{criterion}: A {one.value:.2g}, B {other.value:.2g}"
                )
            elif (failed := one.failed or other.failed) or not verdicts[at].is_complete:
                verdicts[at] = BothOrders(None, None, (one if one.value is None else other).reason, failed)
    return verdicts


def _preference(preferred: PairVerdicts) -> Preference:
    judged = [(pair, v) for pair, v in preferred.rows if v.is_complete]
    wins = Counter(v.winner if v.original == v.swapped else "flipped" for _, v in judged)
    causes = Counter(v.reason for _, v in preferred.rows if not v.is_complete and v.reason)
    winners = [(v.winner == "a", v.winner == "b", pair.case.group) for pair, v in judged]
    as_people = [(v.original == v.swapped == pair.human, pair.case.group) for pair, v in judged if pair.human]
    return Preference(
        judge=preferred.names[0],
        a_wins=wins["a"],
        b_wins=wins["b"],
        ties=wins["tie"],
        flipped=wins["flipped"],
        unjudged=len(preferred.rows) - len(judged),
        failures=Failures.among([v.reason if v.failed else None for _, v in preferred.rows]),
        lead=mean_change(winners, (0, 1), "no pair has a verdict"),
        position=preferred.position if preferred.sees_order else None,
        human_agreement=_share(as_people, "no pair has a person's choice"),
        decided=[Win(p.case.id, p.case.question, v.winner, v.reason) for p, v in judged if v.winner != "tie"],
        cause=causes.most_common(1)[0][0] if causes else None,
    )
