"""The points of a long reference: how much each bears on the question, and whether an answer gives it."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from ragstage.judges.local.amounts import is_unknown, restated
from ragstage.judges.local.arithmetic import worked_out
from ragstage.judges.local.filler import FILLER
from ragstage.judges.local.heads import Heads
from ragstage.judges.local.lookups import Lookup, look_up, read_all, share
from ragstage.judges.local.passages import Context
from ragstage.judges.local.probes import own_words
from ragstage.judges.local.statements import ASKS_YES_OR_NO, Statement, is_fragment, pieces, statements_of
from ragstage.judges.local.support import rival_number
from ragstage.records.judgement import Point
from ragstage.text.numbers import respell
from ragstage.text.quantities import Quantity, quantities
from ragstage.text.terms import terms

if TYPE_CHECKING:
    from ragstage.judges.local.models import Entailment, Models

_MARKER = re.compile(r"(?:(?:^|(?<=[.:;!] ))\(?\d\d?[.)] |(?<=\n)-)(?=[A-Z])")
_ASKS_FOR_A_FACT = re.compile(
    r"\b(?:who|where|which (?!are)|how (?:many|much|long|old|far|often)|what(?: is| was|['’]s) the"
    r"|what (?:year|time|date|day))\b|^when\b",
    re.IGNORECASE,
)
_ASKS_FOR_ALL = re.compile(
    r"\b(?:how (?:do|does|can|to|should)|why|what are|list|explain|describe|steps|difference|process)\b",
    re.IGNORECASE,
)
# A longer reference shows that its question wants more than a fact, however it is worded.
_MOST_POINTS_OF_A_FACT = 4
_ASIDE_WEIGHT = 0.15
_RISKY = 0.4
# Under 1% of the right answers in the fitting data reach these log odds.
_SURE_DENIAL = 3.5


class Coverage(NamedTuple):
    points: list[Point]
    contradicted: list[str]
    """The points that the answer denies."""

    @property
    def surplus(self) -> float:
        """How much more the answer gives than it must. The longer a reference, the more of it is detail."""
        weighed = [point for point in self.points if point.weight]
        given = sum(point.weight * point.given for point in weighed) / sum(point.weight for point in weighed)
        return given - min(0.45 + 1 / len(weighed), 0.7)


def points_of(reference: str) -> list[Statement]:
    return [piece for statement in statements_of(_MARKER.sub("", reference)) for piece in pieces(statement)]


def asked_for(points: Sequence[Statement], question: str) -> list[int]:
    """Where a question asks for a fact, the points that hold it. The others only explain."""
    has_conditions = any(re.search(r"\b(?:if|unless|must)\b", point.words) for point in points)
    wants_fact = _ASKS_FOR_A_FACT.search(question) or (ASKS_YES_OR_NO.match(question) and not has_conditions)
    if not wants_fact or _ASKS_FOR_ALL.search(question) or len(points) > _MOST_POINTS_OF_A_FACT:
        return []
    open_terms = set(terms(respell(question)))
    shared = [open_terms.intersection(terms(point.hypothesis)) for point in points]
    chosen: list[int] = []
    for index in sorted(range(len(points)), key=lambda index: -len(shared[index])):
        if not chosen or (shared[index] & open_terms and re.search(r"\band\b|,", question)):
            chosen.append(index)
            open_terms -= shared[index]
    # A second question whose point cannot be told makes every point count.
    return (
        [] if len(chosen) == 1 and re.search(r"\band (?:wh|how)|\?.*\?", question, re.IGNORECASE) else chosen
    )


def coverage(
    points: Sequence[Statement], question: str, answer: str, models: "Models", heads: Heads
) -> Coverage:
    context = Context([answer])
    if not context.passages:
        return Coverage([Point(point.source.text, 0.0) for point in points], [])
    lookups = [look_up(point, context) for point in points]
    known = list(quantities(" ".join([respell(question), *(point.words for point in points)])))
    found = Coverage([], [])
    for lookup, reading, weight in zip(
        lookups, read_all(lookups, models), weights_of(points, question), strict=True
    ):
        probability = heads.point.probability(point_features(lookup, reading, context, question, heads))
        # A point that is surely given, or surely not, counts as a whole one or as none.
        given = min(max((probability - 0.1) / 0.8, 0.0), 1.0)
        if weight and (
            _has_other_amount(lookup, reading, context, known) or _is_denied(lookup, reading, context, models)
        ):
            given = 0
            found.contradicted.append(lookup.statement.source.text)
        found.points.append(Point(lookup.statement.source.text, round(given, 3), round(weight, 3)))
    return found


def weights_of(points: Sequence[Statement], question: str) -> list[float]:
    """How much each point adds to the question, from 0 for filler to 1."""
    asked, main = set(terms(respell(question))), asked_for(points, question)
    news = [set(terms(point.words)) - asked for point in points]
    weights = [min(len(new - FILLER), 3) / 3 * len(new - FILLER) / max(len(new), 1) for new in news]
    if any(weights) and not main:
        return weights
    return [
        1.0 if index in main or not main else weight * _ASIDE_WEIGHT for index, weight in enumerate(weights)
    ]


def point_features(
    lookup: Lookup, reading: "Entailment", context: Context, question: str, heads: Heads
) -> dict[str, float]:
    """The model misses a point that is spread over sentences, and words miss a paraphrase."""
    own = set(terms(lookup.hypothesis))
    telling = own - set(terms(respell(question))) - FILLER or own
    return {
        "words_found": share(sorted(telling), set(context.holding)),
        "words_unsupported": float((own_words(lookup, reading).risks(heads.word_probe) > _RISKY).mean()),
        "entailed": reading.entailed,
    }


def _has_other_amount(lookup: Lookup, reading: "Entailment", context: Context, known: list[Quantity]) -> bool:
    """Whether the answer has, in place of the point's amount, one that the reference cannot explain."""
    if reading.contradicted < 0.9:
        return False
    point, said = lookup.hypothesis, restated(context.passages[lookup.cover[0]].text, known)
    missing = {one.kind for one in quantities(point) if is_unknown(one, context.quantities, point)}
    others = (one for one in quantities(said) if one.kind in missing and is_unknown(one, known, said))
    return any(not worked_out(one, list(quantities(point)), known, set()) for one in others)


def _is_denied(lookup: Lookup, reading: "Entailment", context: Context, models: "Models") -> bool:
    """The model takes other points for denials, so it also reads the one nearest sentence, both ways."""
    if reading.contradicted < 0.3 or lookup.closeness < 0.3:
        return False
    if is_fragment(lookup.statement.words) and rival_number(lookup, context) is None:
        return False
    nearest = context.premise(lookup.cover[:1])
    readings = [reading, *models.read([(nearest, lookup.hypothesis), (lookup.hypothesis, nearest)])]
    log_odds = [float(one.log_probabilities[2] - one.log_probabilities[:2].max()) for one in readings]
    return sum(log_odds) / len(log_odds) > _SURE_DENIAL
