"""What the model and the words say about whether a context supports a statement."""

import math
from typing import TYPE_CHECKING

from ragstage.judges.local.amounts import has_other_scale, has_other_unit, is_firm, is_unknown, restated
from ragstage.judges.local.conditions import drops_condition
from ragstage.judges.local.lookups import Lookup, share
from ragstage.judges.local.passages import Context
from ragstage.judges.local.periods import is_misdated, is_reversed
from ragstage.judges.local.signs import is_loss_in_words, is_profit_called_loss
from ragstage.judges.local.tables import YEAR
from ragstage.text.quantities import Quantity, quantities
from ragstage.text.terms import terms

if TYPE_CHECKING:
    from ragstage.judges.local.models import Entailment

# At 0.9, more right claims than wrong ones in the fitting data would be rejected.
_SURE = 0.98


def claim_features(
    lookup: Lookup, reading: "Entailment", context: Context, question: str, told: set[str]
) -> dict[str, float]:
    """`told` holds the terms of the question and of the whole answer."""
    words = restated(lookup.statement.words, context.quantities, question)
    given = {*terms(question), *(one.number for one in lookup.calculation.amounts)}
    stated = [one for one in quantities(words) if one.number not in given or one.number in context.holding]
    stated = [one for one in stated if is_unknown(one, lookup.calculation.amounts, "")]
    stated = [one for one in stated if not is_loss_in_words(one, lookup.premise)]
    new = [term for term in terms(words) if term not in context.holding and term not in given]
    new_numbers = [one for one in stated if one.number in new and is_unknown(one, context.quantities, words)]
    amounts = terms(" ".join(one.text for one in stated))
    about = [term for term in terms(lookup.hypothesis) if term not in amounts]
    nearest = context.with_lead(lookup.cover[0])
    is_replaced = (
        bool(new_numbers and about)
        # The model takes any negative amount for the loss that a passage speaks of.
        and (share(about, context.terms_of(nearest)) > 0.7 or any(one.size < 0 for one in new_numbers))
        and any(_has_rival_number(words, index, context) for index in nearest)
    )
    covered, nearby = context.quantities_of(lookup.cover), context.quantities_of(lookup.around)
    firm = [one for one in new_numbers if is_firm(one, nearby, words)]
    everywhere = [*context.quantities, *quantities(question)]
    is_rescaled = any(
        has_other_scale(one, other) and is_unknown(other, stated, "")
        for one in new_numbers
        for other in covered
    )
    is_misplaced = reading.contradicted > 0.5 and _is_misplaced(stated, about, lookup.around, context)
    # A row holds every column's amount, so only the model can tell that the claim took the wrong one.
    unused = {one.kind for one in context.passages[lookup.cover[0]].quantities if is_unknown(one, stated, "")}
    is_misplaced |= reading.contradicted > _SURE and any(one.kind and one.kind in unused for one in stated)
    around = [context.passages[index].text for index in lookup.around]
    is_misplaced |= is_misdated(words, around) or is_reversed(words, lookup.calculation.amounts, around)
    return {
        "log_entailed": max(float(reading.log_probabilities[0]), -8),
        "log_contradicted": max(float(reading.log_probabilities[2]), -8),
        "new_words": math.log1p(len(new)),
        "new_number": float(bool(new_numbers)),
        "veto_other_number": float(
            is_replaced
            or any(_stands_in_for_another(one, words, lookup, context) for one in firm)
            or lookup.calculation.is_wrong
            or is_rescaled
            or any(one.size == -other.size for one in new_numbers for other in quantities(lookup.premise))
            or any(_calls_profit_loss(one, words, context) for one in stated)
            or any(has_other_unit(one, covered) and has_other_unit(one, everywhere) for one in stated)
        ),
        "veto_stray_amount": float(
            lookup.calculation.has_stray_amount
            # In an answer of one claim, such an amount is the answer, and no aside.
            or (not lookup.beside and not all(YEAR.fullmatch(one.text) for one in firm))
        ),
        "veto_misplaced_number": float(is_misplaced),
        "veto_mention": float(
            lookup.statement.is_reply and not lookup.calculation.amounts and reading.entailed < 0.5
        ),
        "veto_condition": float(drops_condition(lookup, context, told)),
    }


def _stands_in_for_another(amount: Quantity, words: str, lookup: Lookup, context: Context) -> bool:
    """Whether the claim leaves out an amount that is nearly this one, or that stands beside the same word."""
    stated, beside = list(quantities(words)), _neighbours(amount, words)
    return any(
        abs(other.size - amount.size) * 10 <= abs(other.size)
        or beside & _neighbours(other, context.passages[index].text)
        or (index in lookup.cover and lookup.closeness >= 0.5)
        for index in lookup.around
        for other in context.passages[index].quantities
        if other.kind == amount.kind
        and is_unknown(other, stated, "")
        and bool(YEAR.fullmatch(other.text)) == bool(YEAR.fullmatch(amount.text))
    )


def _neighbours(amount: Quantity, text: str) -> set[tuple[int, str]]:
    sides = terms(text[: amount.start])[-1:], terms(text[amount.end :])[:1]
    return {(side, term) for side, found in enumerate(sides) for term in found}


def _calls_profit_loss(amount: Quantity, words: str, context: Context) -> bool:
    holding = context.holding.get(amount.number, []) if amount.kind else []
    return bool(holding) and all(
        is_profit_called_loss(amount, words, context.premise([at])) for at in holding
    )


def _is_misplaced(stated: list[Quantity], about: list[str], around: list[int], context: Context) -> bool:
    """Whether the passages most on the claim's subject have other amounts: its own is from another row."""
    # A year names a row, as a word does.
    about = [*about, *(one.number for one in stated if YEAR.fullmatch(one.text))]
    shares = {index: share(about, context.terms_of(context.with_lead(index))) for index in around}
    best = max(shares.values())
    held = context.quantities_of(index for index in around if shares[index] == best)
    unused = {one.kind for one in held if is_unknown(one, stated, "")}
    return best >= 0.6 and any(one.kind in unused and is_unknown(one, held, "") for one in stated)


def rival_number(lookup: Lookup, context: Context) -> int | None:
    """A passage on the statement's subject that has another number of the same kind, if there is one."""
    wanted = set(terms(lookup.hypothesis))
    related = (index for index in lookup.around if not wanted.isdisjoint(context.passages[index].terms))
    return next((index for index in related if _has_rival_number(lookup.hypothesis, index, context)), None)


def _has_rival_number(words: str, index: int, context: Context) -> bool:
    """Whether a number from nowhere stands where the passage has another of its kind."""
    stated = list(quantities(words))
    unused = {other.kind for other in context.passages[index].quantities if is_unknown(other, stated, "")}
    return any(one.kind in unused and is_unknown(one, context.quantities, words) for one in stated)
