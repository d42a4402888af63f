"""Whether a claim states for everyone, or without limit, what its source says only of some."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ragstage.judges.local.lookups import Lookup
from ragstage.judges.local.passages import Context, ContextPassage
from ragstage.judges.local.statements import Statement
from ragstage.text.numbers import respell
from ragstage.text.quantities import CURRENCIES, quantities
from ragstage.text.terms import terms


def _patterns(*sources: str) -> list[re.Pattern[str]]:
    return [re.compile(source, re.IGNORECASE) for source in sources]


_REST = r"(?P<terms>[^,;:]+)"
_CONDITIONS = _patterns(
    r"\b(?:only (?:if|when|for|to(?! have| the| be)|with|on|in|at|by|under|during|after|before|once|while)"
    r"|provided(?! (?:by|at|to|for|with|in)\b)|(?<!or )(?:as|so) long as|on condition|unless|except|excluding"
    rf"|(?<!^)(?:other than|apart from)|(?<=, )(?:subject to|providing(?= that| you))) {_REST}",
    rf"\b(?:for|on) (?=\w+ (?:over|above|under|below|of at least) [{CURRENCIES}]?\d){_REST}",
    r"(?:\b(?:on|with|under|for) |^(?=\w+ \w+ ?[,:]))(?:the )?(?P<terms>\w+) (?:plan|tier)s?\b",
)
_IF = re.compile(rf"(?i)\b(?<!even )if (?!you (?:choose|want|wish|need|would|prefer) |that |this ){_REST}")
_BENEFIT = (
    r"(?:free|waived|entitled|eligible|allowed|permitted|covered|included|available|exempt|refund\w+"
    r"|reimbursed|accepted|safe|stable|valid|offered|awarded|granted|provided|paid|supported|renewed)"
)
_GRANT = (
    rf"(?:(?:is|are) (?:\S+ )??(?:\w+-)?{_BENEFIT}|(?:will )?(?:get|receive|earn|pay|cover|refund|waive)s?"
    r"(?! offer)|qualif(?:y|ies)|reimburses|free|no (?:\w+ ){0,3}(?:charge|fee|permit))\b"
)
_VERB = rf"(?:{_GRANT}|(?:may|can|will|(?:allow|let|provide|offer|grant|lend)s?)\b)"
_GROUP = (
    r"(?:(?:customer|member|user|employee|worker|subscriber|student|resident|guest|patient|adult|senior"
    r"|holder|passenger|tenant|admin|manager|account|order|plan|item|ticket)s|staff|children|people|those"
    r"|families)\b"
)
# A detail of an event may be left out. A sentence is a rule, whose details are conditions too, if it grants
# something, if the next one turns to the other cases, or if the asker wants a yes or a no.
_GRANTS = re.compile(
    rf"\b(?<!\ba )(?<!\bthe )(?<!\bto )(?:{_GRANT}|{_GROUP}.{{0,60}} (?:may|can)\b)", re.IGNORECASE
)
_OTHER_CASES = re.compile(
    r"(?:(?:^|; )(?:(?:for|on|in|at|all|any) ){0,2}(?:the )?|\b(?:for|on|in) )"
    r"(?:others?(?! hand)|otherwise|rest|\w+ else|(?:those|\w+s) (?:above|below)"
    r"|(?:larg|small|long|short|high|low|old|young|lat|earli|heavi|light)er(?! than))\b",
    re.IGNORECASE,
)
_WANTS_YES_OR_NO = re.compile(
    r"(?i)(?:^|[.?] )(?:can|may|am|is|are|do|does|will) (?!you (?:know|think|like))"
)
_PAST = re.compile(r"\b(?:was|were|had|came|said|went|has \w+ed that)\b")
_DETAILS = _patterns(
    r"\b(?:(?:when|where|once|during|after|outside) (?!which)|on (?=week|\w+ ?(?:holi)?days\b)"
    rf"|in (?=select|some|certain|participating)){_REST}",
    rf"^(?:for(?! example| instance)|on|in(?! addition| general| fact)|should|below|above) {_REST},",
    r"\b(?:(?:\w+er|more|less) than|over|under|below|above|at least|within(?= \d+ (?:mile|k)))"
    rf" (?P<terms>[{CURRENCIES}]?\d\S*(?: (?:day|week|month|year)s?)?)",
    r"\b(?:with|on) (?P<terms>(?:[\w'’-]+ ){0,4}(?:approval|permission|consent|receipt|proof|prescription"
    r"|referral|subscription|membership|permit|purchase)[^,;:]*)",
    rf"\b(?:for|to) (?P<terms>(?:[\w-]+ ){{1,2}}(?={_GROUP})|{_GROUP})",
    rf"\b(?:(?:for|to) {_GROUP} (?:in|on|with|at|of)|{_GROUP} \w+(?:ed|ing)|(?<=\w )who(?:se)?"
    rf"|(?<=[a-z]s )that) {_REST}",
    rf"^(?:[\w-]+ ){{1,3}}(?:who|whose|with|aged|on|(?:in|of)(?! (?-i:[A-Z]))|\w+ing)"
    rf" (?P<terms>[^,;:]+?) (?={_VERB})",
    rf"^(?:only )?(?P<terms>(?:[\w-]+ ){{1,2}})(?={_GROUP} {_VERB})",
)
# A sentence that takes some cases out of the one before it.
_EXCEPTIONS = _patterns(
    r"\b(?:does|do|is|are)(?: not|n['’]t) (?:apply|extend|available|valid|offered|made) (?:to|for|on|in) "
    + _REST,
    rf"^no \w+ is \w+ for {_REST}",
)
_CLAUSE_END = re.compile(
    r"; |\.(?=[A-Z])|, which |,? (?:and|but) (?=(?:is|are|can|may|it|they|your?|we|the)\b)"
)
_LONGEST_CLAUSE = 45
# With such a word, an answer may give the condition in its own words.
_HEDGED = re.compile(
    r"\b(?:if|when|unless|only|provid(?:ed|ing)|(?:as|so) long as|except|might|some\w*|certain|depend\w*"
    r"|eligible|qualif\w+|usually|generally|most|once|who|requir\w+|must|needs? to|ha(?:ve|s) to|condition"
    r"|subject to|appl(?:y|ies) to|catch|however|though|otherwise)\b",
    re.IGNORECASE,
)
# The asker's own case, as in "I arrive at 8 pm", may meet a condition in other words.
_OWN_CASE = re.compile(r"\d|\b(?:I|[Ww]e)(?:['’](?:m|ve|re)| am| are| have been| was| were)\b|\b[Ii]f\b")
_BOUND = re.compile(
    r"\b(?:(?<!for )up to|as (?:much|high|low|little) as|starting (?:at|from)|not exceeding) $", re.IGNORECASE
)
_BOUNDED = re.compile(
    r"\b(?:up to|as \w+ as|(?:max|min|limit|cap|start|reach|allow|exceed)\w*|most|least|top|\w+est|than|under"
    r"|within|from|can|could|may|might|ha(?:ve|s)|peak|until)\b",
    re.IGNORECASE,
)


class _Condition(NamedTuple):
    terms: set[str]
    """With those of the like conditions in its clause, which may be the cases that it tells apart."""
    governed: set[str]
    """The other terms of its clause."""
    is_loose: bool
    """Whether it is an "if" outside a rule, which binds only a claim that is nearly the clause itself."""

    def binds(self, claim: set[str]) -> bool:
        sizes = len(self.governed), len(claim)
        needed = 0.75 * max(sizes) if self.is_loose else min(sizes) / 2
        return len(self.governed & claim) >= max(needed, 2)


def drops_condition(lookup: Lookup, context: Context, told: set[str]) -> bool:
    """`told` holds the terms of the question and the whole answer."""
    statement, source = lookup.statement, lookup.cover[0]
    if _HEDGED.search(statement.words):
        return False
    claim, question = set(terms(statement.hypothesis)), respell(statement.topic)
    if not _HEDGED.search(lookup.beside) and any(
        condition.terms and told.isdisjoint(condition.terms) and condition.binds(claim)
        for index in lookup.cover
        for condition in _conditions(index, context, question)
    ):
        return True
    held = context.terms_of(context.with_lead(source))
    own = {*terms(statement.words), *(held & claim)}
    return len(own - held) <= max(len(own) / 4, 1) and (
        _omits_bound(context.passages[source], statement)
        or any(_omits_name(source, index, context, own, told) for index in lookup.around)
    )


def _conditions(index: int, context: Context, question: str) -> Iterator[_Condition]:
    sentence = context.passages[index].text
    is_last = context.chunk_of[index + 1 : index + 2] != [context.chunk_of[index]]
    following = "" if is_last else context.passages[index + 1].text
    decides = (
        _OTHER_CASES.search(sentence) or _OTHER_CASES.match(following) or _WANTS_YES_OR_NO.search(question)
    )
    for clause in (one for one in _CLAUSE_END.split(sentence) if len(one.split()) <= _LONGEST_CLAUSE):
        is_rule = (decides or _GRANTS.search(clause)) and not (
            _OWN_CASE.search(question) or _PAST.search(clause)
        )
        searches = [(pattern, clause) for pattern in (*_CONDITIONS, _IF, *(_DETAILS if is_rule else ()))]
        for pattern, text in [*searches, *((pattern, following) for pattern in _EXCEPTIONS if is_rule)]:
            if cases := [found["terms"] for found in pattern.finditer(text)]:
                governed = set(terms(re.sub("|".join(map(re.escape, cases)), " ", clause)))
                own = set(terms(" ".join(cases))) - governed - {"plan", "tier", "1"}
                yield _Condition(own, governed, pattern is _IF and not is_rule)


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
