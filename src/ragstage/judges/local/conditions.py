"""Whether a claim states for everyone what its source says only of some."""

import re

from ragstage.judges.local.passages import Context
from ragstage.text.terms import terms

_CONDITION = re.compile(
    r"(?:\b(?:only (?:if|when|for|to|with|on)|provided that|(?<!or )as long as|unless|(?<!even )if) "
    r"|\b(?:for|on) (?=\w+ (?:over|above|under|below) [$€£]?\d)"
    r"|^For (?!example|instance)(?=[^,\d]{1,40},)"
    r"|(?:\b(?:on|with|under|for) |^)(?=(?:the )?\w+ (?:plan|tier)s?[ ]?[,:.]))([^,;:]+)",
    re.IGNORECASE,
)
_HEDGED = re.compile(
    r"\b(?:if|when|unless|only|provided|as long as|may|might|some\w*|certain|depend\w*)\b",
    re.IGNORECASE,
)


def drops_condition(claim: str, source: int, nearby: list[int], context: Context, told: set[str]) -> bool:
    """`source` is the claim's passage, and `told` holds the terms of the question and the whole answer."""
    best, own = context.passages[source], set(terms(claim))
    held = context.terms_of(context.with_lead(source))
    if _HEDGED.search(claim) or len(own - held) > max(len(own) / 4, 1):
        return False
    if found := _CONDITION.search(best.text):
        condition = set(terms(found[1])) - {"plan", "tier"}
        rest = set(terms(best.text.replace(found[0], " ")))
        if condition and told.isdisjoint(condition) and len(rest & own) >= 0.75 * len(rest | own):
            return True
    # A sentence that is the same but for a name and a number shows that the name is a condition.
    for index in nearby:
        other = context.terms_of(context.with_lead(index))
        names = {term for term in held - other if not term[-1].isdigit()}
        differ = {one.kind for one in best.quantities if one.number in own - other}
        is_rival = any(
            one.kind in differ and one.number not in held for one in context.passages[index].quantities
        )
        if (
            is_rival
            and 0 < len(names) <= 2
            and told.isdisjoint(names)
            and len(own & held - other) == 1 <= len(own & other)
        ):
            return True
    return False
