"""Recognizes answers that decline to answer."""

import re
from collections.abc import Iterator

from ragstage.text.courtesies import is_courtesy, spelled_out
from ragstage.text.foreign_refusals import declines_in_another_language
from ragstage.text.reading import read_answer
from ragstage.text.sentences import LIST_MARKER, split_sentences

SOURCE_NOUN = (
    r"(?:contexts?|passages?|documents?|documentation|docs|texts?|sources?|articles?|excerpts?|snippets?"
    r"|chunks?|materials?|information|search results?|knowledge base)"
)
_GIVEN = r"(?:provided|given|retrieved|available|supplied|above|attached|shared)"
_SOURCE = (
    rf"(?:(?:the|these|those|this|my|our|your|any of the|{_GIVEN}) (?:{_GIVEN} )?{SOURCE_NOUN}"
    r"|the (?:handbook|manual|guide|files|notes|transcript|pages?|faq)"
    rf"|(?:the )?{_GIVEN} (?:data|content|files?)|contexts?|passages?(?: \d+)?)"
    rf"(?: (?:(?:that )?(?:you|i) (?:have )?)?(?:{_GIVEN}|have)(?: to me)?)?"
)
_ADVERB = r"(?:(?:\w+ly|also|just|still|seem to|appear to) )?"
_NOT = rf"{_ADVERB}(?:do|does|did|can|could|will|am|is|are|was|were|have|has) {_ADVERB}not {_ADVERB}"
_UNABLE = rf"(?:{_NOT}(?:(?:be |been )?able to )?|(?:am |is |are |was |were )?{_ADVERB}unable to ){_ADVERB}"
_KNOWLEDGE = (
    r"(?:information|info|context|details?|data|answers?|idea|knowledge|evidence|mention|clue|indication"
    r"|record|reference)\b"
)
_TOLD = r"(?:mentioned|specified|stated|provided|given|found|available|covered|addressed|included|described)"
_DECLINES = re.compile(
    "|".join(
        (
            r"^(?:(?:unable to|not able to|can not|could not) (?:answer|say|tell|determine|find)"
            r"|do not know|not sure|not certain)\b",
            rf"\bi {_UNABLE}(?:know|answer|say|tell|determine|find|locate|see|help|assist|provide|give|share"
            r"|confirm|verify|access|aware|sure|certain|comment|discuss|disclose|identify|offer|recall)\b",
            rf"\bwe {_UNABLE}(?:know|answer|say|tell|determine|find)\b",
            rf"\b(?:i|we) (?:{_NOT}(?:have|found)|have no|found no|lack|see no) (?:\S+ ){{0,4}}?{_KNOWLEDGE}",
            rf"\bi (?:{_NOT}have|have no) (?:access|that|enough|a way|way|the ability)\b",
            rf"\b{_SOURCE} (?:{_NOT}(?:mention|say|specify|state|contain|provide|include|address|discuss|give"
            r"|answer|describe|explain|indicate|list|detail|offer|have|tell|cover|go into|enough"
            r"|sufficient)\b"
            rf"|(?:contains?|provides?|gives?|makes?|has|have|offers?) no (?:\w+ ){{0,2}}{_KNOWLEDGE}"
            r"|says? nothing|(?:is|are) (?:silent|insufficient)|lacks?\b)",
            r"^(?:i )?(?:\w+ )?(?:found|see|have) nothing (?:on|about|in|regarding|relevant)\b",
            r"^(?:that|this|it) is not something (?:i|we) (?:have|know|can (?:answer|help|find))\b",
            rf"\b(?:none of|nothing in|neither of) {_SOURCE} ",
            rf"\bnot {_ADVERB}(?:be )?(?:{_TOLD} |present |contained |discussed |clear |listed )?"
            rf"(?:anywhere )?(?:in|by|from|within) {_SOURCE}(?: |$)",
            r"(?:^|, )there (?:is|was|are) (?:no|not enough|not any|insufficient) "
            rf"(?:\w+ ){{0,2}}{_KNOWLEDGE}"
            r"(?:$| (?:about|on|regarding|of|to|in|available|provided|given|found|that)\b)",
            rf"^(?:no|not enough|insufficient) (?:\w+ )?(?:{_KNOWLEDGE}|{SOURCE_NOUN}|results?)"
            rf"(?:$| (?:about|on|regarding|to|in)\b| (?:(?:is|was|are|were|can be|could be) )?{_TOLD})",
            rf"\b(?:unclear|missing|absent) (?:from|in) {_SOURCE}$|^{_SOURCE} (?:is|are) (?:not "
            rf"|ir)relevant\b",
            r"\b(?:not possible|impossible) to (?:answer|determine|say|tell|know)\b",
            r"\bcan not be (?:answered|determined)\b",
            rf"^(?:that|this|it|the answer|(?:that|this|the) information) is "
            rf"(?:not {_TOLD}|unknown|unclear)$",
            r"^(?:that|this|it|(?:that|this|your|the) question) (?:is|falls|lies) (?:outside|beyond|out of) "
            r"(?:\w+ ){0,3}(?:scope|knowledge|information|what i)\b",
            rf"^(?:unknown|unanswerable|n/a|no answer|(?:answer )?not (?:{_TOLD}|known)|empty response)$",
        )
    )
)
# After a refusal these say where else to look, or what the sources hold instead. Alone they are answers.
_ASIDE = re.compile(
    r"^(?:for (?:\w+ ){1,5})?(?:please |you (?:\w+ ){1,4}?|(?:i|we) (?:would )?(?:recommend|suggest) "
    r"(?:you )?|it (?:is|would be|may be) \w+ to )?(?:contact|consult|check|ask|refer|reach|visit|rephras"
    r"|clarify|provid|search|try (?:ask|rephras|search|contact|check|again))"
    rf"|^(?:it|they|{_SOURCE}) (?:(?:only|mainly|mostly) (?:mention|cover|contain|provide|describe|list)"
    r"|(?:\w+ly )?(?:discuss|talk|focus|(?:is|are) about))"
    r"|^(?:if you (?:can |could )?(?:provide|give|share|tell)|i (?:wish i could|can) (?:only )?(?:help|try"
    r"|answer"
    r"|provide inf))"
    rf"|^i (?:have )?(?:looked|searched|checked|reviewed|read|went) (?:through |in )?{_SOURCE}$"
    rf"|^(?:based on|according to|from|given|with|using) {_SOURCE}(?: alone)?$"
    r"|^(?:more|additional|further) (?:information|context|details) (?:\w+ ){1,2}(?:needed|required)"
    r"|^(?:for (?:more|further|accurate)|without (?:more|further|additional)) (?:\w++ ?){1,3}$"
)
_GUESS = r"(?:maybe|perhaps|probably|possibly|likely|i (?:think|guess|believe|would)|my (?:best )?guess)"
# Tried only at the start of a gap, of which the turn before may have taken one space.
_GAP = r"(?<!\s\s)\s++"
_TURN = re.compile(
    rf"[,;]?{_GAP}(?:but|however|although|though)\b,?\s*|(?:{_GAP})?[;，—]\s*|\s[-–]+\s"
    rf"|(?:[,:(]|\sand|\sso)\s*(?={_GUESS}\b"
    r"|(?:it|they|that)(?:['’]s| is| was| are| were| might| may| could)\b)"
    r"|,\s*(?=(?:so|please|therefore|which)\b)|(?<=\bknow)[,:]\s|(?<=\bsure)[,:]\s"
    r"|,\s(?=(?:only|just|except)\sthat\b)"
    r"|,?\sand\s(?=I\b)|\s\((?=[^)]{0,400}?\b(?:not|no)\b)",
    re.IGNORECASE,
)
_CONCESSION = re.compile(r"(?:although|though|while|even though)\b[^,]+(,\s*)", re.IGNORECASE)
_LINK = re.compile(r"^(?:(?:but|however|so|therefore|thus|and|also|note|answer|additionally)\b[,:]? )+")
_QUOTED = re.compile(r'["“][^"”]++(["”](?=,? \w))?')


def is_refusal(answer: str) -> bool:
    """Whether the answer is empty or only declines. A refusal that is followed by a guess is an answer."""
    answer = read_answer(answer).text
    declined = False
    for sentence in split_sentences(answer):
        for _, _, clause in _clauses(sentence.text):
            if _DECLINES.search(clause):
                declined = True
            elif not _is_aside(clause):
                return declines_in_another_language(answer)
    return declined or not re.search(r"[^\s.…-]", answer)


def asserted_part(sentence: str) -> str:
    """Strips refusals and courtesies from both ends of a sentence, which may leave nothing."""
    if is_courtesy(sentence):
        return ""
    declined = False
    spans = []
    for start, end, clause in _clauses(sentence):
        if _DECLINES.search(clause):
            declined = True
        elif not (_is_aside if declined else is_courtesy)(clause):
            spans.append((start, end))
    return sentence[spans[0][0] : spans[-1][1]] if spans else ""


def _clauses(sentence: str) -> Iterator[tuple[int, int, str]]:
    """Yields each clause's start, end, and words in the normalized form that the patterns expect."""
    marker = LIST_MARKER.match(sentence)
    start = marker.end() if marker else 0
    concession = _CONCESSION.match(sentence, start)
    turns = [concession.span(1)] if concession else []
    turns += [turn.span() for turn in _TURN.finditer(sentence, concession.end() if concession else start)]
    for end, following in [*turns, (len(sentence), 0)]:
        # A title in quotation marks declines nothing, whatever it says.
        clause = _QUOTED.sub(lambda quoted: "that" if quoted[1] else quoted[0], sentence[start:end])
        if clause := _LINK.sub("", spelled_out(clause).strip(" .!?。！…,:\"'`()[]<>")):
            yield start, end, clause
        start = following


def _is_aside(clause: str) -> bool:
    """Whether the clause is courtesy or advice, from its first part to one that runs to its end."""
    if is_courtesy(clause):
        return True
    for part in clause.split(", "):
        found = _ASIDE.match(part)
        if found and found.end() < len(part):
            return True
        if not (found or is_courtesy(part)):
            return False
    return True
