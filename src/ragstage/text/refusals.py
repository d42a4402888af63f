"""Recognizes answers that decline to answer."""

import re
from collections.abc import Iterator

from ragstage.text.sentences import LIST_MARKER, split_sentences

SOURCE_NOUN = (
    r"(?:contexts?|passages?|documents?|documentation|docs|texts?|sources?|articles?|excerpts?|snippets?"
    r"|chunks?|materials?|information|search results?|knowledge base)"
)
_GIVEN = r"(?:provided|given|retrieved|available|supplied|above|attached|shared)"
_SOURCE = (
    rf"(?:(?:the|these|those|this|my|our|your|any of the|{_GIVEN}) (?:{_GIVEN} )?{SOURCE_NOUN}"
    rf"|(?:the )?{_GIVEN} (?:data|content|files?)|contexts?|passages?(?: \d+)?)"
    rf"(?: (?:(?:that )?(?:you|i) (?:have )?)?(?:{_GIVEN}|have)(?: to me)?)?"
)
_ADVERB = r"(?:(?:\w+ly|also|just|still|seem to|appear to) )?"
_NOT = rf"{_ADVERB}(?:do|does|did|can|could|will|am|is|are|was|were|have|has) {_ADVERB}not {_ADVERB}"
_UNABLE = rf"(?:{_NOT}(?:(?:be |been )?able to )?|(?:am |is |are |was |were )?{_ADVERB}unable to ){_ADVERB}"
_KNOWLEDGE = r"(?:information|info|context|details?|data|answers?|idea|knowledge|evidence|mention|clue)\b"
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
            r"|answer|describe|explain|indicate|list|detail|offer|have|tell|cover|enough|sufficient)\b"
            rf"|(?:contains?|provides?|gives?|makes?|has|have|offers?) no (?:\w+ ){{0,2}}{_KNOWLEDGE}"
            r"|says? nothing|(?:is|are) (?:silent|insufficient)|lacks?\b)",
            rf"\b(?:none of|nothing in|neither of) {_SOURCE} ",
            rf"\bnot {_ADVERB}(?:be )?(?:{_TOLD} |present |contained |discussed |clear |listed )?"
            rf"(?:anywhere )?(?:in|by|from|within) {_SOURCE}(?: |$)",
            r"(?:^|, )there (?:is|was|are) (?:no|not enough|not any|insufficient) "
            rf"(?:\w+ ){{0,2}}{_KNOWLEDGE}"
            r"(?:$| (?:about|on|regarding|of|to|in|available|provided|given|found|that)\b)",
            rf"^(?:no|not enough|insufficient) (?:\w+ )?(?:{_KNOWLEDGE}|{SOURCE_NOUN}|results?)"
            rf"(?:$| (?:about|on|regarding|to|in)\b| (?:(?:is|was|are|were) )?{_TOLD})",
            r"\b(?:not possible|impossible) to (?:answer|determine|say|tell|know)\b",
            r"\bcan not be (?:answered|determined)\b",
            rf"^(?:that|this|it|the answer|(?:that|this|the) information) is "
            rf"(?:not {_TOLD}|unknown|unclear)$",
            r"^(?:that|this|it|(?:that|this|your|the) question) is (?:outside|beyond|out of) "
            r"(?:\w+ ){0,3}(?:scope|knowledge|what i)\b",
            rf"^(?:unknown|unanswerable|n/a|no answer|(?:answer )?not (?:{_TOLD}|known)|empty response)$",
            r"^(?:(?:ich wei(?:ß|ss) (?:es |das )?|das wei(?:ß|ss) ich )(?:leider )?nicht|keine ahnung"
            r"|je ne sais pas|no (?:lo )?sé|non (?:lo )?so|(?:eu )?não sei|ik weet het niet|(?:я )?не знаю"
            r"|我?不知道|我?无法回答(?:这个问题)?|[分わ]かりません|모르겠습니다)$",
        )
    )
)
_COURTESY = re.compile(
    r"^(?:(?:i am |we are )?(?:\w+ )?sorry|(?:i|we) apologi[sz]e|(?:my )?apologies|unfortunately|sadly"
    r"|i am afraid|hmm+|well|sure|certainly|of course|okay|hello|hi|(?:good|great) question|good luck|enjoy"
    r"|as an ai(?: \w+){0,2}|抱歉|对不起|leider|désolée?|lo siento)$"
    r"|^(?:(?:i )?hope (?:this|that)|(?:please )?(?:let me know|feel free)|thanks? (?:you|for)"
    r"|(?:i am )?sorry (?:for|about)|i apologi[sz]e for|is there anything|would you like|(?:can|could) you"
    r"|if you (?:have|need) (?:any |more |further |other )+(?:questions|help|assistance)"
    r"|if you (?:can |could )?(?:provide|give|share|tell)"
    r"|i (?:would|will|am) (?:be )?(?:happy|glad)|i can (?:only )?(?:help|try|answer|provide information))\b"
)
# After a refusal these say where else to look, or what the sources hold instead. Alone they are answers.
_ASIDE = re.compile(
    r"^(?:for (?:\w+ ){1,5})?(?:please |you (?:\w+ ){1,4}?|(?:i|we) (?:would )?(?:recommend|suggest) "
    r"(?:you )?|it (?:is|would be|may be) \w+ to )?(?:contact|consult|check|ask|refer|reach|visit|rephras"
    r"|clarify|provid|search|try (?:ask|rephras|search|contact|check|again))"
    rf"|^(?:it|they|{_SOURCE}) (?:(?:only|mainly|mostly) (?:mention|cover|contain|provide|describe|list)"
    r"|(?:\w+ly )?(?:discuss|talk|focus|(?:is|are) about))"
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
    r"|,?\sand\s(?=I\b)|\s\((?=[^)]{0,400}?\b(?:not|no)\b)",
    re.IGNORECASE,
)
_CONCESSION = re.compile(r"(?:although|though|while|even though)\b[^,]+(,\s*)", re.IGNORECASE)
_LINK = re.compile(r"^(?:(?:but|however|so|therefore|thus|and|also|note|answer|additionally)\b[,:]? )+")
_QUOTED = re.compile(r'["“][^"”]++(["”](?=,? \w))?')
_CONTRACTIONS = [
    (re.compile(short), full)
    for short, full in (
        (r"\bcan'?t\b|\bcannot\b", "can not"),
        (r"\bwon't\b", "will not"),
        (r"n't\b|(?<=\bdo)nt\b", " not"),
        (r"'m\b", " am"),
        (r"'re\b", " are"),
        (r"'d\b", " would"),
        (r"'ll\b", " will"),
        (r"\b(it|that|there)'s\b", r"\1 is"),
    )
]


def is_refusal(answer: str) -> bool:
    """Whether the answer is empty or only declines. A refusal that is followed by a guess is an answer."""
    declined = False
    for sentence in split_sentences(answer):
        for _, _, clause in _clauses(sentence.text):
            if _DECLINES.search(clause):
                declined = True
            elif not _all_parts(clause, _COURTESY, _ASIDE):
                return False
    return declined or not re.search(r"[^\s.…-]", answer)


def asserted_part(sentence: str) -> str:
    """Strips refusals and courtesies from both ends of a sentence, which may leave nothing."""
    declined = False
    spans = []
    for start, end, clause in _clauses(sentence):
        if _DECLINES.search(clause):
            declined = True
        elif not _all_parts(clause, _COURTESY, *([_ASIDE] if declined else [])):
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
        clause = " ".join(clause.lower().replace("’", "'").replace("_", " ").split())
        for short, full in _CONTRACTIONS:
            clause = short.sub(full, clause)
        if clause := _LINK.sub("", re.sub(r"\[\d+\]|\*", "", clause).strip(" .!?。！…,:\"'`()[]<>")):
            yield start, end, clause
        start = following


def _all_parts(clause: str, *patterns: re.Pattern[str]) -> bool:
    """Whether the clause is of these kinds, from its first part to one that runs to its end."""
    for part in clause.split(", "):
        found = next(filter(None, (pattern.match(part) for pattern in patterns)), None)
        if found is None:
            return False
        if found.end() < len(part):
            return True
    return True
