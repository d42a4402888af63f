"""Whether a claim states for everyone, or without limit, what its source says only of some."""

import re

from ragstage.judges.local.passages import Context, ContextPassage
from ragstage.judges.local.statements import Statement
from ragstage.text.quantities import CURRENCIES, quantities
from ragstage.text.terms import terms

_CONDITION = re.compile(
    r"(?:\b(?:only (?:if|when|for|to|with|on|in|at|during|after|before|once|while)|provided|providing"
    r"|(?<!or )(?:as|so) long as|on condition|unless|except|excluding|other than|apart from"
    r"|(?<=, )subject to|(?<!even )if(?! you (?:choose|want|wish|need|would like) to| that | this )) "
    rf"|\b(?:for|on) (?=\w+ (?:over|above|under|below|of at least) [{CURRENCIES}]?\d)"
    r"|^For (?!example|instance)(?=[^,\d]{1,40},)"
    r"|(?:\b(?:on|with|under|for) |^)(?=(?:the )?\w+ (?:plan|tier)s?[ ]?[,:.]))(?P<terms>[^,;:]+)",
    re.IGNORECASE,
)
# A detail of an event may be left out. Where a sentence grants something, or the next one turns to the
# other cases, these details are conditions too.
_GRANT = (
    r"(?:may|can|must|should|gets?|receives?|earns?|qualif(?:y|ies)|free|(?:is|are) (?:\w+ )?(?:free|waived"
    r"|entitled|eligible|allowed|permitted|covered|included|available|exempt|refund\w+|reimbursed|accepted"
    r"|safe|stable|valid|offered))\b"
)
_GRANTS = re.compile(rf"\b(?!must|should){_GRANT}", re.IGNORECASE)
_OTHER_CASES = re.compile(
    r"(?:(?:^|; )(?:(?:for|on|in|at|all) )?(?:the )?|\b(?:for|on|in) )"
    r"(?:others?(?! hand)|otherwise|rest|\w+ else"
    r"|(?:larg|small|long|short|high|low|old|young|lat|earli|heavi|light)er(?! than))\b",
    re.IGNORECASE,
)
_GROUP = (
    r"(?:(?:customer|member|user|employee|worker|subscriber|student|resident|guest|patient|adult|senior"
    r"|holder|passenger|tenant|admin|manager|account|order|plan|item|ticket)s|staff|children|people)\b"
)
_DETAILS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"\b(?:when|during|after|on (?=week|\w+ ?(?:holi)?days\b)|in (?=select|some|certain|participating))"
        r"(?P<terms>[^,;:]+)",
        r"^(?:for|on|in|where|should|below|above)\b(?P<terms>[^,;:]+),",
        rf"\b(?:\w+er than|more than|less than|over|under|below|above) (?P<terms>[{CURRENCIES}]?\d\S*)",
        r"\bwith (?P<terms>(?:[\w'’-]+ ){0,4}(?:approval|permission|consent|receipt|proof|prescription"
        r"|subscription|membership|permit|purchase)[^,;:]*)",
        rf"\b(?:for|to) (?P<terms>(?:[\w-]+ ){{0,2}}{_GROUP}[^,;:]*)",
        rf"^(?:[\w-]+ ){{1,3}}(?:who|whose|with|aged|on|in|of) (?P<terms>[^,;:]+?) (?={_GRANT})",
        rf"^(?:only )?(?P<terms>(?:[\w-]+ ){{1,2}})(?={_GROUP} {_GRANT})",
    )
]
_HEDGED = re.compile(
    r"\b(?:if|when|unless|only|provided|as long as|except|might|some\w*|certain|depend\w*|eligible"
    r"|qualifying|usually|generally|most)\b",
    re.IGNORECASE,
)
# The asker's own case, as in "I arrive at 8 pm", may meet a condition in other words.
_OWN_CASE = re.compile(r"\d|\b(?:I|[Ww]e)(?:['’](?:m|ve|re)| am| are| have been)\b|\b[Ii]f\b")
_UNIVERSAL = re.compile(
    r"\b(?:all|any(?:one|body|thing| \w+)?|every(?:one|body|thing| day)?|always|regardless.*|no matter.*)\b",
    re.IGNORECASE,
)
_BOUND = re.compile(
    r"\b(?:(?<!for )up to|as (?:much|high|low|little) as|starting (?:at|from)|not exceeding) $", re.IGNORECASE
)
_BOUNDED = re.compile(
    r"\b(?:up to|as \w+ as|(?:max|min|limit|cap|start|reach|allow|exceed)\w*|most|least|top|\w+est|than|under"
    r"|within|from|can|could|may|might|ha(?:ve|s)|peak|until)\b",
    re.IGNORECASE,
)


def drops_condition(
    statement: Statement, source: int, nearby: list[int], context: Context, told: set[str]
) -> bool:
    """`source` is the claim's passage, and `told` holds the terms of the question and the whole answer."""
    held = context.terms_of(context.with_lead(source))
    own = {*terms(_UNIVERSAL.sub(" ", statement.words)), *held.intersection(terms(statement.hypothesis))}
    if _HEDGED.search(statement.words) or len(own - held) > max(len(own) / 4, 1):
        return False
    best, *following = context.passages[source : source + 2]
    conditions = list(_CONDITION.finditer(best.text))
    if not _OWN_CASE.search(statement.topic):
        conditions += _limiting_details(best.text, " ".join(one.text for one in following))
    return (
        any(_is_omitted(found, best.text, own, told) for found in conditions)
        or _omits_bound(best, statement)
        or any(_omits_name(source, index, context, own, told) for index in nearby)
    )


def _limiting_details(source: str, following: str) -> list[re.Match[str]]:
    has_other_cases = _OTHER_CASES.search(source) or _OTHER_CASES.match(following)
    clauses = (clause for clause in source.split("; ") if has_other_cases or _GRANTS.search(clause))
    return [found for clause in clauses for pattern in _DETAILS for found in pattern.finditer(clause)]


def _is_omitted(found: re.Match[str], source: str, own: set[str], told: set[str]) -> bool:
    """Whether the claim is its source's sentence, less the words of this condition."""
    rest = set(terms(source.replace(found["terms"], " ")))
    condition = set(terms(found["terms"])) - rest - {"plan", "tier"}
    rest -= set(terms(found[0])) - own
    return bool(condition) and told.isdisjoint(condition) and len(rest & own) >= 0.75 * len(rest)


def _omits_bound(source: ContextPassage, statement: Statement) -> bool:
    """Whether "up to 50%" has become "50%"."""
    exact = {one.number for one in source.quantities if not _BOUND.search(source.text[: one.start])}
    bounds = {one.number for one in source.quantities} - exact
    stated = {one.number for one in quantities(statement.words)}
    return bool(bounds & stated) and not _BOUNDED.search(f"{statement.topic} {statement.words}")


def _omits_name(source: int, index: int, context: Context, own: set[str], told: set[str]) -> bool:
    """A sentence that is the same but for a name and a number shows that the name is a condition."""
    held, other = (context.terms_of(context.with_lead(one)) for one in (source, index))
    names = {term for term in held - other if not term[-1].isdigit()}
    differ = {one.kind for one in context.passages[source].quantities if one.number in own - other}
    is_rival = any(
        one.kind in differ and one.number not in held for one in context.passages[index].quantities
    )
    return (
        is_rival
        and 0 < len(names) <= 2
        and told.isdisjoint(names)
        and len(own & held - other) == 1 <= len(own & held & other)
    )
