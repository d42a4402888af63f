"""Follows an answer's calculations from claim to claim, so that a conclusion can rest on its workings."""

from collections import deque
from decimal import Decimal
from typing import NamedTuple

from ragstage.judges.local.amounts import fraction_for, is_count, is_unknown, restated
from ragstage.judges.local.arithmetic import cues_in, worked_out
from ragstage.judges.local.equations import equations
from ragstage.judges.local.passages import Context
from ragstage.judges.local.statements import Statement, asked
from ragstage.judges.local.tables import YEAR
from ragstage.text.quantities import Quantity, quantities
from ragstage.text.terms import terms

# Counts, fractions, and what turns one unit into another. No source need give them.
_CONSTANTS = frozenset(
    map(Decimal, (*range(13), 0.25, 0.5, 0.75, 24, 26, 30, 52, 60, 100, 360, 365, 1000, 1024, 3600))
)
_LONGEST_LABEL = 5
_LONGEST_LIST = 8
_REMEMBERED = 40


class Calculation(NamedTuple):
    steps: str = ""
    """What the model is told, after the passages."""
    amounts: tuple[Quantity, ...] = ()
    """The claim's amounts that the steps account for."""
    is_bare: bool = False
    """Whether the claim is a sound equation and at most its label, so that no passage bears on it."""
    is_wrong: bool = False
    has_stray_amount: bool = False
    """Whether it calculates with, or arrives at, an amount that comes from nowhere."""


class Workings:
    def __init__(self, context: Context, question: str) -> None:
        self._context, self._question = context, question
        self._asked = list(quantities(question))
        self._given = [*self._asked, *context.quantities]
        self._named: deque[Quantity] = deque(maxlen=_REMEMBERED)
        self._results: deque[tuple[Quantity, str]] = deque(maxlen=_REMEMBERED)
        self._has_equation = False

    def note(self, statement: Statement) -> None:
        """Later steps may start from its amounts. If one is wrong, only this claim is blamed."""
        self._named += quantities(statement.words)

    def follow(self, statement: Statement, best: int, around: list[int], premise: str) -> Calculation:
        """What arithmetic says of the answer's next claim, for which these passages were found."""
        words = restated(statement.words, self._given, self._question)
        if not (stated := list(quantities(words))):
            return Calculation()
        known = self._amounts_near(best, around)
        own = [*self._asked, *(one for one in stated if not is_unknown(one, self._given, ""))]
        shown = self._shown(statement.words, own, known, premise)
        steps, amounts, has_stray = [shown.steps], list(shown.amounts), shown.has_stray_amount
        cues = cues_in(f"{self._question} {words}")
        is_exact = self._has_equation or (len(stated) == 1 and bool(cues & {"total", "average"}))
        for one in (one for one in stated if is_unknown(one, shown.amounts, "")):
            step = self._step_to(one, words)
            if not step and is_unknown(one, self._given, "") and (cues or not is_count(one)):
                step = fraction_for(one, premise) or self._worked_out(one, [*own, *amounts], known, cues)
                if step:
                    self._results.append((one, step))
                elif is_exact and is_unknown(one, self._given, words) and not YEAR.fullmatch(one.text):
                    has_stray |= not _is_input(one, [*self._given, *self._named])
            if step:
                steps.append(step)
                amounts.append(one)
        # A comparison needs more than its figure to be right.
        if steps[1:] and " than " not in words:
            steps.append(asked(self._question, f"{self._results[-1][0].text}."))
        told = " ".join(dict.fromkeys(steps)).strip()
        return shown._replace(steps=told, amounts=tuple(amounts), has_stray_amount=has_stray)

    def _shown(self, words: str, own: list[Quantity], known: list[Quantity], premise: str) -> Calculation:
        """The claim's own equations. One that it quotes is the source's, right or wrong."""
        found = [equation for equation in equations(words) if equation.text not in premise]
        self._has_equation |= bool(found)
        is_wrong = not all(equation.holds for equation in found)
        is_bare = bool(found) and not is_wrong and _is_labelled(words, found[0].text)
        steps, amounts, has_stray = dict[str, None](), list[Quantity](), False
        for equation in found:
            sources = [*self._given, *self._named, *amounts]
            is_from_nothing = all(
                is_unknown(one, sources, "") and _is_input(one, []) for one in equation.inputs
            )
            has_stray |= is_from_nothing or not all(
                _is_input(one, sources) or self._worked_out(one, [*own, *amounts], known, set())
                for one in equation.inputs
            )
            if equation.holds:
                steps[step := f"{words if is_bare else equation.text}."] = None
                amounts += [*equation.inputs, *equation.outputs]
                self._results += [(one, step) for one in equation.outputs]
        return Calculation(" ".join(steps), tuple(amounts), is_bare, is_wrong, has_stray)

    def _worked_out(
        self, result: Quantity, own: list[Quantity], known: list[Quantity], cues: set[str]
    ) -> str | None:
        """From the claim's `own` amounts first, since the whole answer may have too many to try."""
        step = worked_out(result, own, known, cues)
        if step or not self._named:
            return step
        return worked_out(result, [*self._named, *own], known, cues)

    def _amounts_near(self, best: int, around: list[int]) -> list[Quantity]:
        """With those just after the best passage, which may open the list that the claim adds up."""
        context = self._context
        chunks = enumerate(context.chunk_of[best : best + _LONGEST_LIST], best)
        following = (index for index, chunk in chunks if chunk == context.chunk_of[best])
        return context.quantities_of(sorted({*context.with_lead(*around), *following}))

    def _step_to(self, amount: Quantity, words: str) -> str | None:
        """The latest step whose result this is, perhaps rounded."""
        for result, step in reversed(self._results):
            rounded = quantities(restated(amount.text, [result], self._question))
            if not (is_unknown(amount, [result], words) and is_unknown(result, list(rounded), "")):
                return step
        return None


def _is_labelled(words: str, equation: str) -> bool:
    """Whether the words are the equation and at most a short label, as in "Total: ", and no sentence."""
    label = words.partition(equation)[0].rstrip("(|[ ")
    return label[-1:] in ":=" and sum(map(str.isalpha, terms(words))) <= _LONGEST_LABEL


def _is_input(amount: Quantity, sources: list[Quantity]) -> bool:
    """Whether a source has it, at any scale, or as the percentage that 0.08 or 1.08 stands for."""
    value = _magnitude(amount)
    if {"": value, "share": value / 100}.get(amount.kind) in _CONSTANTS:
        return True
    scaled = {value * Decimal(1000) ** power for power in range(-3, 4)}
    return any(
        _magnitude(one) in scaled
        or (one.kind, one.size) == (amount.kind, amount.size)
        or (one.kind == "share" and one.size in (100 * value, 100 * abs(1 - value)))
        for one in sources
    )


def _magnitude(amount: Quantity) -> Decimal:
    return abs(Decimal(amount.number.partition(":")[0]))
