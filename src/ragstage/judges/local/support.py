"""What the model and the words say about whether a context supports a statement."""

import math
import re
from collections.abc import Sequence
from itertools import combinations, groupby, pairwise
from typing import TYPE_CHECKING, NamedTuple

from ragstage.judges.local.amounts import has_other_unit, is_unknown, restated
from ragstage.judges.local.conditions import drops_condition
from ragstage.judges.local.passages import Context, ContextPassage
from ragstage.judges.local.statements import Statement
from ragstage.text.quantities import Quantity, quantities
from ragstage.text.terms import NEGATION, terms

if TYPE_CHECKING:
    from ragstage.judges.local.models import Entailment, Models

_PERIOD = re.compile(
    r"(?:\b(?:a|an|per|each|every) |/)(second|minute|hour|day|week|month|year)\b"
    r"|\b(hour|dai|week|month|year|annual)ly\b",
    re.IGNORECASE,
)


class Lookup(NamedTuple):
    """A statement and the passages to check it against."""

    statement: Statement
    hypothesis: str
    cover: list[int]
    """The fewest passages that hold its words, the best first."""
    around: list[int]
    """Those and their likeliest neighbours, which make up the premise."""
    premise: str
    narrow: str
    """The one passage that says most nearly the same, or the two that do so between them."""
    is_stitched: bool
    """Whether one passage holds most of its words, and the others come from elsewhere."""


def look_up(statement: Statement, context: Context) -> Lookup:
    hypothesis = restated(statement.hypothesis, context.quantities, statement.topic)
    wanted = terms(hypothesis)
    ranked = context.ranked(wanted, terms(statement.topic))
    cover = context.cover(wanted, ranked)
    wide = context.widened(cover, ranked)
    premise = context.premise(wide)
    narrow, is_stitched = cover[:2], False
    # Numbers are left out: a wrong one would lead to the passage that it was wrongly taken from.
    named = [term for term in wanted if not term[-1].isdigit()]
    nearest = list(context.ranked(named))[:1] if len(cover) > 1 else []
    if mention := _mention(statement, context):
        narrow, is_stitched = mention, True
    elif nearest and _share(named, context.terms_of(context.with_lead(*nearest))) >= 0.6:
        narrow, is_stitched = nearest, True
    elif _share(wanted, context.terms_of(context.with_lead(*narrow))) < 0.6:
        narrow = wide
    return Lookup(
        statement, hypothesis, cover or wide[:1], wide, premise, context.premise(narrow), is_stitched
    )


def _mention(statement: Statement, context: Context) -> list[int]:
    """The passage that holds a short reply, if no such passage has a word of the question."""
    question, mark, _ = statement.hypothesis.rpartition("? ")
    holding = list(context.ranked(terms(statement.words))) if mark else []
    return holding[:1] if context.terms_of(context.with_lead(*holding)).isdisjoint(terms(question)) else []


def read_all(lookups: Sequence[Lookup], models: "Models") -> list[tuple["Entailment", "Entailment"]]:
    """The model's readings of each statement beside its premise and its narrow one, the more telling first.

    Similar sentences in a premise can make the model miss a match, or see one that none of them gives.
    The second reading is made only where one of those may have happened.
    """
    wide = models.read([(lookup.premise, lookup.hypothesis) for lookup in lookups])
    again = [
        index
        for index, lookup in enumerate(lookups)
        if lookup.narrow != lookup.premise and (lookup.is_stitched or wide[index].entailed < 0.5)
    ]
    second = models.read([(lookups[index].narrow, lookups[index].hypothesis) for index in again])
    narrow = dict(zip(again, second, strict=True))
    both = [(reading, narrow.get(index, reading)) for index, reading in enumerate(wide)]
    return [
        (second, first) if second.entailed > max(first.entailed, 0.5) else (first, second)
        for first, second in both
    ]


def claim_features(
    lookup: Lookup,
    readings: tuple["Entailment", "Entailment"],
    context: Context,
    question: str,
    told: set[str],
) -> dict[str, float]:
    features = _model_features(*readings) | _word_features(lookup, context, question)
    # The model is most to be believed on a short claim, and on one whose words are all in one passage.
    shortness = math.exp(-math.expm1(features["length"]) / 8)
    closeness = features["in_nearest"] ** 2
    doubt, denial = 1 - features["entailed"], features["contradicted"]
    return features | {
        "veto_other_number": float(features["replaced"] > 0.7 or features["new_unit"]),
        "veto_mostly_new": float(doubt > 0.95 and features["new_share"] >= 0.5 and features["new_count"] > 1),
        "veto_mention": float(readings[1].entailed < 0.35 and bool(_mention(lookup.statement, context))),
        "veto_condition": float(
            drops_condition(lookup.hypothesis, lookup.cover[:1] + lookup.around, context, told)
        ),
        "answer_new": 1 - _share(sorted(told), set(context.holding) | set(terms(question))),
        "mixed_doubt_short": doubt * shortness,
        "mixed_doubt_close": doubt * closeness,
        "mixed_denial_short": denial * shortness,
        "mixed_denial_close": denial * closeness,
        "mixed_denial_twice": min(denial, features["other_contradicted"]) * features["in_nearest"],
    }


def _model_features(first: "Entailment", second: "Entailment") -> dict[str, float]:
    entailed, neutral, contradicted = (max(float(value), -8.0) for value in first.log_probabilities)
    return {
        "entailed": first.entailed,
        "contradicted": first.contradicted,
        "log_entailed": entailed,
        "log_neutral": neutral,
        "log_contradicted": contradicted,
        "other_contradicted": second.contradicted,
        "other_doubt": max(first.entailed - second.entailed, 0),
    }


def _word_features(lookup: Lookup, context: Context, question: str) -> dict[str, float]:
    words = restated(lookup.statement.words, context.quantities, question)
    own = terms(words)
    given = set(terms(question))
    is_new = [term not in context.holding and term not in given for term in own]
    nearest = context.with_lead(lookup.cover[0])
    nearest_terms = [term for index in nearest for term in context.passages[index].terms]
    closeness = _share(terms(lookup.hypothesis), set(nearest_terms))
    names = terms(" ".join(re.findall(r"(?<=[\w,] )[A-Z][\w-]+", words)))
    denies = bool(NEGATION.search(words)) != bool(NEGATION.search(context.passages[lookup.cover[0]].text))
    stated = list(quantities(words))
    amounts = set(terms(" ".join(quantity.text for quantity in stated)))
    about = [term for term in terms(lookup.hypothesis) if term not in amounts]
    return {
        "new_share": sum(is_new) / max(len(own), 1),
        "new_count": math.log1p(sum(is_new)),
        "new_run": math.log1p(max((len(list(run)) for new, run in groupby(is_new) if new), default=0)),
        "new_name": float(any(name not in context.holding and name not in given for name in names)),
        "new_number": float(any(is_unknown(quantity, context.quantities, words) for quantity in stated)),
        "new_unit": float(any(has_other_unit(quantity, context.quantities) for quantity in stated)),
        "replaced": _replacement(stated, [context.passages[index] for index in nearest], context, words)
        * (_share(about, set(nearest_terms)) if about else 0),
        "ruled_out": float(not NEGATION.search(words) and not _ruled_out(lookup.premise).isdisjoint(own)),
        "new_period": float(_has_other_period(words, lookup.premise)),
        "in_premise": _share(own, set(terms(lookup.premise))),
        "in_nearest": closeness,
        "phrases": _share(list(pairwise(own)), context.bigrams),
        "pieces": math.log(len(lookup.cover)),
        "length": math.log1p(len(own)),
        "denies": denies * closeness**2,
        "reordered": reordering(own, nearest_terms) * closeness**2,
    }


def rival_number(lookup: Lookup, context: Context) -> int | None:
    """A passage on the statement's subject that has another number of the same kind, if there is one."""
    stated, wanted = list(quantities(lookup.hypothesis)), set(terms(lookup.hypothesis))
    for index in lookup.around:
        passage = context.passages[index]
        if not wanted.isdisjoint(passage.terms) and _replacement(
            stated, [passage], context, lookup.hypothesis
        ):
            return index
    return None


def _replacement(
    stated: list[Quantity], nearest: list[ContextPassage], context: Context, words: str
) -> float:
    """Whether a number from nowhere stands where the nearest passage has another of its kind."""
    unused = {
        other.kind for passage in nearest for other in passage.quantities if is_unknown(other, stated, "")
    }
    return float(any(one.kind in unused and is_unknown(one, context.quantities, words) for one in stated))


def _ruled_out(premise: str) -> set[str]:
    """The terms that stand only right after a negation, as "valet" does in "no valet"."""
    first, *negated = map(terms, NEGATION.split(premise))
    return {part[0] for part in negated if part}.difference(first, *(part[1:] for part in negated))


def _has_other_period(first: str, second: str) -> bool:
    """As between "$9 a month" and "$9 a year"."""
    ours, theirs = (
        {(found[1] or found[2]).lower()[:2].replace("an", "ye") for found in _PERIOD.finditer(text)}
        for text in (first, second)
    )
    return bool(ours and theirs) and ours.isdisjoint(theirs)


def reordering(first: Sequence[str], second: Sequence[str]) -> float:
    """The share of pairs of shared terms that stand in the opposite order, as when roles are swapped."""
    places = [second.index(term) for term in dict.fromkeys(first) if term in second]
    pairs = list(combinations(places, 2))
    return sum(left > right for left, right in pairs) / len(pairs) if pairs else 0.0


def _share(wanted: Sequence[object], held: set[str] | set[tuple[str, str]]) -> float:
    return sum(item in held for item in wanted) / len(wanted) if wanted else 1.0
