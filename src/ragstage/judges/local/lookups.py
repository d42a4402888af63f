"""Pairs each statement with the passages that the model checks it against."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from ragstage.judges.local.amounts import restated
from ragstage.judges.local.passages import Context
from ragstage.judges.local.statements import Statement, pieces
from ragstage.judges.local.workings import Calculation, Workings
from ragstage.text.terms import terms

if TYPE_CHECKING:
    from ragstage.judges.local.models import Entailment, Models


class Lookup(NamedTuple):
    """A statement and the passages to check it against."""

    statement: Statement
    hypothesis: str
    cover: list[int]
    """The fewest passages that hold its words, the best first."""
    around: list[int]
    """Those and their likeliest neighbours, which make up the premise."""
    premise: str
    closeness: float
    """The share of its terms that the best passage holds."""
    calculation: Calculation = Calculation()
    beside: str = ""
    """The statements just before and after it."""


def look_up(statement: Statement, context: Context) -> Lookup:
    hypothesis = restated(statement.hypothesis, context.quantities, statement.topic)
    wanted = terms(hypothesis)
    ranked = context.ranked(wanted, terms(statement.topic))
    cover = context.cover(wanted, ranked)
    around = context.widened(cover, ranked)
    cover = cover or around[:1]
    closeness = share(wanted, context.terms_of(context.with_lead(cover[0])))
    return Lookup(statement, hypothesis, cover, around, context.premise(around), closeness)


def lookups_of(statements: Sequence[Statement], context: Context, question: str) -> list[list[Lookup]]:
    """A lookup for each piece of each of an answer's statements, or none if the context has its words."""
    workings, found = Workings(context, question), []
    for index, statement in enumerate(statements):
        is_copy = context.copies_of(statement.words) and not statement.is_denial
        beside = " ".join(
            one.words for one in statements[max(index - 1, 0) : index + 2] if one is not statement
        )
        parts = [] if is_copy else pieces(statement)
        found.append([_worked(part, context, workings)._replace(beside=beside) for part in parts])
        workings.note(statement)
    return found


def _worked(statement: Statement, context: Context, workings: Workings) -> Lookup:
    lookup = look_up(statement, context)
    calculation = workings.follow(statement, lookup.cover[0], lookup.around, lookup.premise)
    if calculation.is_bare:
        return lookup._replace(premise=calculation.steps, hypothesis=statement.words, calculation=calculation)
    return lookup._replace(premise=f"{lookup.premise} {calculation.steps}".rstrip(), calculation=calculation)


def read_all(lookups: Sequence[Lookup], models: "Models") -> list["Entailment"]:
    return models.read([(lookup.premise, lookup.hypothesis) for lookup in lookups])


def share(wanted: Sequence[str], held: set[str]) -> float:
    return sum(term in held for term in wanted) / len(wanted) if wanted else 1.0
