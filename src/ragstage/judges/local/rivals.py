"""Answers that hold the reference's words and still do not give it: several guesses, or another name."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ragstage.judges.local.amounts import restated
from ragstage.judges.local.statements import asked
from ragstage.text.quantities import CURRENCIES, quantities
from ragstage.text.terms import terms

if TYPE_CHECKING:
    from ragstage.judges.local.models import Models

_MAYBE = r"(?i:maybe|perhaps|possibly|(?:it )?(?:could|might|may) (?:also )?be|alternatively,?)"
_OTHERS = r"(?:and |while )?(?:still |yet )?(?:others?|another)(?: \w+)??(?: (?:say|give|suggest|claim)s?)?"
_OR = (
    rf"(?:(?:[,.?]? [Oo]r(?: {_MAYBE})?|[,.;?] (?:but )?(?:{_MAYBE}|{_OTHERS})|\?| /)(?: (?:in|on|at|the))? )"
)
_NAME = rf"(?!{_MAYBE} )[A-Z][\w'’-]{{0,30}}+(?: [A-Z][\w'’-]{{0,30}}+){{0,4}}"
_AMOUNT = rf"(?:[A-Z][a-z]+ )?[{CURRENCIES}]?\d[\d.:]{{0,20}}(?<![.:])(?:st|nd|rd|th)?(?:%| [a-z]+)?"
_CHOICES = [
    re.compile(rf"(?<![\w.]){one}(?:, (?:the )?{one}){{0,9}}(?:{_OR}{one}){{1,9}}")
    for one in (_AMOUNT, _NAME, "[a-z]{3,20}+(?: [A-Z]\\w{0,3}\\b)?")
]
# After these words a plain list holds guesses, and so do names with slashes between them.
_CANDIDATES = re.compile(
    r"(?i:\b(?:possibilities|possible (?:answers|\w+s(?=:))|candidates|guesses"
    r"|one of (?:these|the following))(?: are| include)?:? )(?P<listed>[^.,]{1,80}(?:,| or) [^.]{1,200})"
    r"|^(?P<slashed>[A-Z][\w ]++(?:/[A-Z][\w ]++){2,})"
)
_DOUBT = re.compile(
    r"\b(?:either|maybe|perhaps|possibly|probably|could|might|may be|one of|not sure)\b", re.IGNORECASE
)
_ASKS_FOR_ONE = re.compile(
    r"how many|(?!.*\b(?:can|could|may|options?|are|were)\b)", re.IGNORECASE | re.DOTALL
)
_BEFORE_NAME = r"(?:New|(?:North|South|East|West)(?:ern)?|Equatorial|Upper|Lower|Vice|Deputy)"
_AFTER_NAME = r"(?:Pro|Max|Plus|Mini|Ultra|Lite|Air|Premium|Enterprise|Jr|Junior)"
_QUALIFIED = re.compile(rf"\b({_BEFORE_NAME}) ([A-Z][a-z]+)\.?$|(\w{{1,30}} \d{{1,4}}) ({_AFTER_NAME})\b")


def guesses(question: str, answer: str, targets: Sequence[str]) -> bool:
    """Whether the answer offers the target only as one of several candidates: "5%, 10% or 15%"."""
    if any(" or " in target for target in targets) or not _ASKS_FOR_ONE.match(question):
        return False
    named = set(terms(" ".join(targets)))
    for found in (found for pattern in (*_CHOICES, _CANDIDATES) for found in pattern.finditer(answer)):
        listed = found[found.lastgroup] if found.lastgroup else None
        options = re.split(r", | and | or |/", listed) if listed else re.split(rf"{_OR}|, ", found[0])
        # A word that all share, as in "vitamin D or vitamin B12", tells none from another.
        wanted = named - set.intersection(*(set(terms(option)) for option in options))
        right = [option for option in options if not wanted.isdisjoint(_key(option))]
        known = list(quantities(" ".join(right)))
        wrong = [option for option in options if wanted.isdisjoint(_key(restated(option, known)))]
        is_settled = wanted <= set(terms(answer[: found.start()] + answer[found.end() :]))
        # "10 km or 6 miles", and often "Mumbai, or Bombay", name one thing twice.
        if listed:
            is_choice = True
        elif known:
            is_choice = len({one.kind for one in quantities(found[0])} - {""}) < 2
        else:
            is_hedged = _DOUBT.search(answer, max(found.start() - 20, 0), found.end()) or "?" in found[0]
            is_choice = (
                bool(is_hedged) or len(answer.split()) < 8 or (len(options) > 2 and found[0][0].isupper())
            )
        if right and wrong and is_choice and not is_settled:
            return True
    return False


def _key(option: str) -> list[str]:
    return [one.number for one in quantities(option)] or terms(option)


def names_another(question: str, answer: str, target: str, models: "Models") -> bool:
    """Whether the answer has the target only inside another name, as "West Virginia" has "Virginia".

    Most longer names are the same thing in full. The model knows many, such as Thomas Alva Edison.
    """
    name = re.sub("^[Tt]he ", "", target.rstrip("."))
    if not re.fullmatch(r"\w?[A-Z][\w'’-]*(?: (?:of )?[A-Z\d][\w'’-]*){0,3}", name):
        return False
    # "Oxford University" is "University of Oxford".
    if " of " in name and name not in answer:
        name = " ".join(reversed(name.split(" of ")))
    first, _, rest = name.partition(" ")
    with_middle = rf"|{first}(?: [A-Z][a-z]+)+ {rest}" if rest else ""
    found = list(re.finditer(rf"\b(?:[A-Z][a-z]+ )?(?:{name}{with_middle})\b(?: [A-Z][a-z]+)?", answer))
    if not found or any(one[0] == name for one in found):
        return False
    longer = found[0][0]
    if all(re.search(rf"{_BEFORE_NAME} {name}|{name} {_AFTER_NAME}\b", one[0]) for one in found):
        return True
    pair = asked(question, longer), asked(question, name)
    forward, backward = models.read([pair, pair[::-1]])
    return forward.contradicted > 0.5 or (name not in longer and backward.entailed < 0.3)


def shortens_name(question: str, answer: str, target: str) -> bool:
    """Whether the answer has "Guinea" for "Papua New Guinea", or "iPhone 15" for "iPhone 15 Pro"."""
    if not (found := _QUALIFIED.search(target)):
        return False
    name, qualifier = found[2] or found[3], found[1] or found[4]
    return name in answer and qualifier[:4].lower() not in f"{question} {answer}".lower()
