"""The equations that an answer writes out, such as "6 × $85 = $510", and whether each holds."""

import ast
import operator
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import pairwise, product
from typing import NamedTuple

from ragstage.text.quantities import DIGITS, Quantity, quantities

# Patterns for text in which each amount has become "#". Up to three words may name what it counts.
_AMOUNT = r"[(\[|]{0,3}#[)\]|]{0,3}"
_LABEL = r"(?:[ /](?!x |of )[A-Za-z]{1,20}){0,3}?[)\]|]{0,3}"
_SIDE = rf"{_AMOUNT}(?:{_LABEL}(?: ?[-+–×*÷/] ?| x | of ){_AMOUNT}){{0,20}}"
# Nothing before or after it may carry the calculation on, as in "x + 5 - 3 = 7" or "90 ÷ 60 = 1 h 30 min".
_CHAIN = re.compile(
    rf"(?<![-+–×*÷/^√(\[|#\w])(?<![-+–×*÷/^#)] )(?<!\b[xX] ){_SIDE}"
    rf"(?:{_LABEL} ?[=≈] ?~?{_SIDE}){{1,6}}+(?! ?[+×*÷^#]|[/\w])"
)
_AS_PYTHON = str.maketrans({"×": "*", "÷": "/", "–": "-", "[": "(", "]": ")", "#": "n"})
_OPERATIONS: dict[type, Callable[[Decimal, Decimal], Decimal]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}
# A calculation that rounds its steps ends a little off.
_SLACK = Decimal("0.002")

_Reading = Callable[[Quantity], Decimal]


class Equation(NamedTuple):
    text: str
    inputs: Sequence[Quantity]
    outputs: Sequence[Quantity]
    """The amounts after its first equals sign. The last is its result."""
    holds: bool


class _Side(NamedTuple):
    outline: str
    amounts: list[Quantity]

    def value(self, read: _Reading) -> Decimal:
        source = re.sub(r"/?[A-Za-z]+|[~ ]", "", re.sub(" x | of ", "*", self.outline))
        source = re.sub(r"\|([^|]*)\|", r"(\1)", source).translate(_AS_PYTHON)
        unclosed = source.count("(") - source.count(")")
        source = "(" * -unclosed + source + ")" * unclosed

        def evaluate(node: ast.expr) -> tuple[Decimal, bool]:
            """Its value, and whether that is a percentage."""
            if not isinstance(node, ast.BinOp):
                amount = self.amounts[source.count("n", 0, node.col_offset)]
                return _plain(amount, read), amount.kind == "share"
            (left, is_share), (right, is_rate) = evaluate(node.left), evaluate(node.right)
            if isinstance(node.op, ast.Add | ast.Sub) and is_rate and not is_share:
                right *= left  # "$80 + 10%" adds a tenth of $80
            return _OPERATIONS[type(node.op)](left, right), is_share and is_rate

        return evaluate(ast.parse(source, mode="eval").body)[0]


def equations(respelled: str) -> Iterator[Equation]:
    if not re.search("[=≈]", respelled) or "#" in respelled:
        return
    amounts = list(quantities(respelled))
    edges = [0, *(edge for one in amounts for edge in (one.start, one.end)), len(respelled)]
    outline = "#".join(respelled[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))
    for chain in _CHAIN.finditer(outline):
        rest = iter(amounts[outline.count("#", 0, chain.start()) :])
        sides = [
            _Side(side, [next(rest) for _ in range(side.count("#"))]) for side in re.split("[=≈]", chain[0])
        ]
        inputs, outputs = sides[0].amounts, [one for side in sides[1:] for one in side.amounts]
        if len(inputs) < 2 or any(":" in one.number for one in (*inputs, *outputs)):
            continue
        with suppress(SyntaxError, KeyError, ArithmeticError):
            holds = all(_are_equal(*both, is_rough="≈" in chain[0]) for both in pairwise(sides))
            if holds or _is_calculation(sides[0], outputs[-1]):
                yield Equation(respelled[inputs[0].start : outputs[-1].end], inputs, outputs, holds)


def _is_calculation(side: _Side, result: Quantity) -> bool:
    """In "Ages 18-24 = 35%" or "8 x 10 print = $15" nothing is calculated, and so the two are far apart."""
    if len(side.amounts) > 2 or re.search("[+×*÷]| / | of ", side.outline):
        return True
    return any(
        read(result) / 2 <= side.value(read) * factor <= read(result) * 2
        for read, factor in product(_READINGS, _factors([*side.amounts, result]))
    )


def _factors(amounts: list[Quantity]) -> list[Decimal]:
    is_share = any(one.kind == "share" or one.size == 100 for one in amounts)
    return [Decimal(1), Decimal(100), Decimal("0.01")][: 3 if is_share else 1]


def _are_equal(left: _Side, right: _Side, is_rough: bool) -> bool:
    """In any reading, since writers leave out the "× 100" of a percentage, a scale, or a sign."""
    if len(left.amounts) == 1:  # "= $5 = €4.60" converts, at a rate that we do not have
        return True
    factors = _factors([*left.amounts, *right.amounts])
    # "2 + 3 = 5 × 4 = 20" carries on from its result.
    for side, read, factor in product((right, _Side("#", right.amounts[:1])), _READINGS, factors):
        ours, theirs, last = abs(left.value(read) * factor), abs(side.value(read)), side.amounts[-1]
        digits = _as_written(last).normalize() if is_rough else _as_written(last)
        unit = _plain(last, read) / digits if digits else 1
        step = unit * Decimal(10) ** int(digits.as_tuple().exponent)
        is_rounded = len(side.amounts) > 1 or re.search("[/÷]", left.outline) or ours % step
        gap = abs(ours - theirs)
        if not gap or (
            is_rounded and (gap < min(abs(step), max(unit, theirs / 20)) or gap <= theirs * _SLACK)
        ):
            return True
    return False


def _as_written(amount: Quantity) -> Decimal:
    return Decimal(re.findall(rf"-?{DIGITS}", amount.text)[0].replace(",", ""))


def _plain(amount: Quantity, read: _Reading) -> Decimal:
    return read(amount) / (100 if amount.kind == "share" else 1)


# "$2 million" as 2 or in full, and "2 kg" as 2 or in the unit in which grams can be added to it.
_READINGS: tuple[_Reading, ...] = (_as_written, lambda one: Decimal(one.number), lambda one: one.size)
