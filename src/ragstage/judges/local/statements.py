"""The claims of an answer, each reworded to stand on its own."""

import re
from itertools import groupby
from typing import NamedTuple

from ragstage.judges.local.filler import FILLER
from ragstage.judges.local.replies import declarative
from ragstage.text.markup import PlainLine, markdown_lines
from ragstage.text.numbers import respell
from ragstage.text.quantities import CURRENCIES
from ragstage.text.refusals import SOURCE_NOUN, asserted_part
from ragstage.text.sentences import Sentence, split_sentences
from ragstage.text.terms import NEGATION, terms
from ragstage.text.wrappers import unwrap

_NUMBERS = r"(?:ID )?#?\d+(?:(?:,| and| &|, and|-) ?\d+)*"
_SOURCE = (
    r"(?:(?:(?:all|both|the|these|this|your|given|provided|retrieved|available|above|first|second|third"
    rf"|news) ){{1,4}}{SOURCE_NOUN}(?! of)(?: {_NUMBERS})?"
    rf"|(?:passage|document|source|doc|chunk|context)s? ?{_NUMBERS}|context)"
    r"(?: (?:provided|given|above|available|you provided))?"
    rf"(?: in (?:the )?(?:given |provided )?{SOURCE_NOUN}(?: {_NUMBERS})?)?"
)
_PASSAGE = rf"(?:passages? {_NUMBERS}|(?:the|this) (?:\w+ )?passage(?! of)|(?:the|these) (?:\w+ )?passages)"
_SAYS = (
    r"(?:(?:also|further|briefly) )?(?:(?:state|say|mention|note|suggest|indicate|explain|show|report"
    r"|highlight|describe|add|confirm|emphasi[sz]e|conclude)s?|discuss(?:es)?|specif(?:y|ies))\b"
)
_FRAMING = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        # Citation marks: [1], (Source 2), [terms.md], [doc-7].
        rf" ?(?:\[\^?{_NUMBERS}\]|【[^【】]*】|(?<=[a-z]{{3}})[⁰¹²³⁴-⁹]+)",
        r" ?[\[(](?:(?:see|from|in|per) )?(?:(?:passage|doc|document|source|chunk|context|ref)s?"
        r"(?: ?[#:_-]? ?\d|: )[^()\[\]]*|[\w/-]+\.(?:md|pdf|txt|html|docx)[^()\[\]]*)[\])]",
        r" ?\[[a-z][\w-]{0,40}[\d#][\w#-]{0,40}\](?=[.,\[]|$)",
        # Attributions: according to the documents, passage 2 states that.
        r",? ?\b(?:based (?:solely )?(?:up)?on|according to|as per|as (?:\w+ )(?:in|by))"
        rf" {_SOURCE}(?=[,.:;]|$| (?:the|a|an|it|there|you|here|is|are)\b)[,:]?",
        rf"^[ ,:]*(?:(?:from|in|per) {_SOURCE},|{_SOURCE}(?::| {_SAYS}(?: that|:)?))",
        rf",? ?\b(?:(?:as )?\w+(?:ed|n) )?(?:in|from|according to|based on) {_PASSAGE}\b",
        rf"\b{_PASSAGE} (?:also |\w+ly )?(?:\w+ that|{_SAYS}|recommends?|advises?|defines?|lists?) ",
        # Openings that link a sentence to the last one, or hedge it.
        r"^[ ,:]*(?:however|additionally|also|therefore|thus|so|furthermore|moreover|overall|finally|lastly"
        r"|first|second|in (?:summary|conclusion|short|addition)|to summari[sz]e|on the other hand"
        r"|fun fact|(?:the )?good news|(?:lucki|interesting|(?:un)?fortunate)ly|in other words|that said"
        r"|for example|yes|no|sure|note|answer|summary|step \d+)(?:[,:!]| [-–—]) ",
        r"^[ ,:]*(?:(?:it (?:can be (?:concluded|inferred|said)|appears|seems|is (?:important to note"
        r"|worth noting|stated|mentioned|suggested))|we can (?:say|conclude)|(?:please )?note|i found"
        r"|keep in mind|remember) that "
        r"|i (?:think|believe) (?:that )?|the answer(?: to (?:the|your) question)? is:? )",
    )
]
_IN_DOUBT = r"(?:if you(?:['’]re| are) (?:unsure|not sure)|(?:if|when) in doubt)"
_REFERRAL = r"(?:please )?(?:ask|check with|consult|(?:talk|speak) (?:to|with)) (?:an?|your)(?: [a-z]+){1,4}"
_ANNOUNCEMENT = re.compile(
    r"(?:here(?: is| are|['’]s)|below (?:is|are)) (?:\S+ ){0,3}"
    r"(?:answer|summary|overview|steps|how|what|some)[^:]*:?$"
    rf"|{_SOURCE} (?:\w+ )?(?:provide|give|offer|contain)s? (?:\S+ ){{0,3}}"
    r"(?:instructions|information|details|overview|insight)\D*$|this (?:\w+ )?(?:is|can be)(?: found)?\.$"
    rf"|{_SOURCE} (?:is|are) (?:not )?(?:\w+ly )?(?:un|ir)?(?:related|relevant)\b\D*$"
    r"|(?:(?:to|if) [^,]*, )?(?:you (?:can|may|should) |please )?(?:follow|refer to|consult) "
    rf"(?:(?:the|these) (?:following )?steps|{_SOURCE})(?: above| below)?(?: for \w+ \w+)?\.?$"
    rf"|{_IN_DOUBT}[^,]*, {_REFERRAL}\.?$|{_REFERRAL} {_IN_DOUBT}\.?$"
    r"|(?:sources?|references?|citations?|word count):.*|\(?\d+ words\)?\.?$",
    re.IGNORECASE,
)
# A remark on what the sources leave out, which no passage could support.
_ABSENCE = re.compile(
    r"(?:[\w'’-]+ ){1,6}(?:is|are)(?: not|n['’]t) (?:stated|specified|mentioned|listed)\.?$"
    r"|(?:they|it|(?:the|this) (?:\w+ )?\w+) (?:does|do)(?: not|n['’]t) "
    r"(?:say|mention|specify|state|(?:provide|give|include|contain) (?:any )?(?:information|details))"
    r"\b[^,;]*$",
    re.IGNORECASE,
)
_AUXILIARY = r"(?:is|are|was|were|has|have|had|can|cannot|could|will|would|must|should|may|does|do|did)"
_HAS_VERB = re.compile(rf"\b{_AUXILIARY}(?:n['’]t)?\b", re.IGNORECASE)
# The "it" of "it is wise to" and "it seems" stands for nothing.
_PRONOUN = re.compile(
    r"(it|they|he|she)\b(?!['’]| (?:would )?(?:seem|appear)"
    r"| (?:is|was|would be|can be|may be|takes) (?:\w+ ){1,3}(?:to|that|if|whether)\b)",
    re.IGNORECASE,
)
_SUBJECT = re.compile(
    r"(?!(?:In|On|At|If|To|For|When|While|After|Before|There|This|These|That|You|We|I|As|By|With|Some)\b)"
    rf"((?:[\w'’-]+ ){{1,4}}?(?={_AUXILIARY}\b)|(?:The )?(?:[A-Z][\w'’-]+ ){{1,4}}(?=[a-z]+ed\b|[a-z]+s\b)"
    r"|The [a-z]+ (?=[a-z]+(?:ed|s)\b)|[A-Z][a-z]+s (?=[a-z]))"
)
_PHRASE = re.compile(
    r"(?:at|in|on|by|for|from|within|about|after|before|up to|until|because)\b[^,]*$", re.IGNORECASE
)
_SHORT_SENTENCE = re.compile(r"(?>.*? [a-z]{2,}?(?:ed|[^su]s) (?!and|or|of|per|a )\S).*\.")
ASKS_YES_OR_NO = re.compile(rf"(?:^|[,.?] )(?:{_AUXILIARY}|am)(?:n['’]t)?\b", re.IGNORECASE)
_YES_OR_NO = re.compile(
    r"\W*(?:(?:(?:final|short) )?(?:answer|verdict)(?: is)?\W+"
    r"|(?:th(?:at|is|e)(?: statement| claim| answer)?|it)(?: is|['’]s) \**)?"
    r"(yes|no|yep|nope|(?:not )?true|false|(?:in)?correct)\**\s*(?:[,.!;:–—\n]|- |$)",
    re.IGNORECASE,
)
_TRUE_OR_FALSE = re.compile(
    r"(?:is (?:it|this|the following)(?: statement)? )?\b(?:true(?: or | ?/ ?)false|t ?/ ?f|right or wrong)\b"
    r"(?: that)?\W*"
    r"|^is it true that ",
    re.IGNORECASE,
)
_FIELD = re.compile(r"([a-z][A-Za-z ]{0,40}): (.+)")
_TICK, _CROSS = (re.compile(rf" is [{signs}]\ufe0f?(?=[,.])") for signs in ("✅✓✔", "❌✗✘"))
_ROW_NUMBER = re.compile(r"^For (?:#|no\.?) \d+, ")
_LONGEST_CLAIM = 90


class Statement(NamedTuple):
    source: Sentence
    words: str
    """What it asserts, without markup, citations or framing."""
    hypothesis: str
    """The same with what it needs to be understood: the question, its list's opening, a pronoun's noun."""
    topic: str = ""
    """Words nearby that help to find its evidence."""
    is_denial: bool = False
    """Whether the answer says that the hypothesis is false."""
    is_reply: bool = False
    """Whether it is a reply of a few words, which the context must give and not only mention."""


def polarity(text: str) -> bool | None:
    """Whether the text opens with a yes or with a no, if with either."""
    found = _YES_OR_NO.match(text)
    return found[1].lower() in ("yes", "yep", "true", "correct") if found else None


def unframed(text: str) -> str:
    """The text without citation marks, and without such words as "According to the passages"."""
    for _ in range(2):
        for pattern in _FRAMING:
            text = pattern.sub("", text).strip()
    return text


def has_verb(words: str) -> bool:
    return bool(_HAS_VERB.search(words) or re.search(r"(?i)\b(?:it|that|there)['’]s\b", words))


def is_fragment(words: str) -> bool:
    """Whether the words need the question to mean anything."""
    count = len(words.split())
    if _HAS_VERB.search(words):
        return count <= 2
    if count > 3 and _SHORT_SENTENCE.fullmatch(words):
        return bool(_PHRASE.match(words))
    return count <= 6 or (count <= 12 and bool(_PHRASE.match(words)))


def asked(question: str, words: str) -> str:
    """The question followed by its answer, which the model reads as one statement."""
    sentences = [sentence.text for sentence in split_sentences(question)]
    last = next((text for text in reversed(sentences) if text.endswith("?")), "".join(sentences[-1:]))
    question = " ".join(respell(last).split()[-40:]).rstrip("?.: ")
    return f"{question[0].upper()}{question[1:]}? {words}" if question else words


def statements_of(answer: str, question: str = "") -> list[Statement]:
    lines = _with_code_joined(markdown_lines(answer), answer)
    said = [_as_prose(respell(unframed(asserted_part(line.plain)))) for line in lines]
    kept = [index for index, line in enumerate(lines) if _asserts(line, said[index], question)]
    if said and polarity(said[0]) is not None and 0 not in kept and ASKS_YES_OR_NO.match(question):
        kept.insert(0, 0)
    # What would only frame a longer answer is the answer where it stands alone: "**Paris**", "Yes."
    kept = kept or [
        index
        for index, words in enumerate(said)
        if re.search(r"\w", words) and not _ANNOUNCEMENT.match(words)
    ]
    statements: list[Statement] = []
    proposition = respell(max(_TRUE_OR_FALSE.split(question), key=len).strip(" ?:,("))
    verdict = polarity(answer)
    if verdict is not None and proposition and _TRUE_OR_FALSE.search(question):
        hypothesis = proposition[0].upper() + proposition[1:]
        statements.append(Statement(lines[0].source, proposition, hypothesis, is_denial=not verdict))
        kept = [index for index in kept if index or not _YES_OR_NO.fullmatch(said[0])]
    subject = ""
    for index in kept:
        line, words = lines[index], said[index]
        lead = "" if line.lead is None or _ANNOUNCEMENT.match(said[line.lead]) else said[line.lead]
        pronoun = _PRONOUN.match(words)
        if index and lines[index - 1].plain.endswith(":") and index - 1 not in kept:
            subject = ""  # a new list is about something else
        is_entry = line.kind == "item" and _completes(lead, words)
        if pronoun and _agrees(pronoun[1].lower(), subject):
            hypothesis = subject + words[pronoun.end() :]
        elif is_entry and (terms(lead) or NEGATION.search(lead)):
            hypothesis = f"{lead.rstrip(':')}: {words}"
        elif ": " not in words and (is_entry or (not statements and (pronoun or is_fragment(words)))):
            hypothesis = asked(question, words)
        else:
            hypothesis = words
        if not pronoun:
            found = _SUBJECT.match(words)
            subject = found[1].strip() if found else ""
        topic = f"{question} {lead} {statements[-1].words if statements and pronoun else ''}"
        statements.append(Statement(line.source, words, hypothesis[0].upper() + hypothesis[1:], topic))
    return [_with_question(statements[0])] if len(statements) == 1 else statements


def _with_question(statement: Statement) -> Statement:
    """A reply of a few words, as the statement that it makes with its question."""
    question, _, reply = statement.hypothesis.rpartition("? ")
    is_sentence = has_verb(reply) or NEGATION.search(reply) or re.search(r" (?:it|them)\b", reply)
    is_short = len(reply.split()) < 5 and not is_sentence
    # One that repeats the question's words, as "Refunds take 14 days" does, is a statement already.
    is_bare = len(set(terms(reply)).intersection(terms(question))) < 2 and polarity(reply) is None
    if is_short and is_bare and (whole := declarative(question, reply)):
        return statement._replace(words=whole, hypothesis=whole, is_reply=True)
    return statement


def pieces(statement: Statement) -> list[Statement]:
    """The statement itself, or its parts: the fields of JSON, or what the model can read at once."""
    fields = unwrap(statement.words).answer.text.split("\n\n") if statement.words[:1] in "{[" else []
    if fields and fields != [statement.words]:
        parts = (_as_prose(field) for field in fields if field.strip())
        return [statement._replace(words=part, hypothesis=part) for part in parts] or [statement]
    words = statement.words.split()
    if len(words) <= _LONGEST_CLAIM:
        return [statement]
    size = -(-len(words) // -(-len(words) // _LONGEST_CLAIM))
    parts = (" ".join(words[start : start + size]) for start in range(0, len(words), size))
    return [statement._replace(words=part, hypothesis=part) for part in parts]


def _as_prose(words: str) -> str:
    """The model cannot read ticks, and takes "inStock: false" to say that something is in stock."""
    words = _CROSS.sub(" is no", _TICK.sub(" is yes", _ROW_NUMBER.sub("", words)))
    if not (field := _FIELD.fullmatch(words)):
        return words
    name = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", field[1])
    flag = {"true": "it is", "false": "it is not"}.get(field[2].lower())
    return f"{flag} {name.lower()}" if flag else f"{name}: {field[2]}"


def _asserts(line: PlainLine, words: str, question: str) -> bool:
    if line.kind == "heading" or words.endswith("?") or _ANNOUNCEMENT.match(words) or _ABSENCE.match(words):
        return False
    found = terms(words)
    if words.endswith(":"):
        return len(found) > 12 or bool(re.search(rf"\d\d|\d%|[{CURRENCIES}]\d", words))
    is_comment = line.kind == "prose" and FILLER.issuperset(found) and set(found).isdisjoint(terms(question))
    return bool(found) and not (is_comment and not NEGATION.search(words))


def _completes(lead: str, item: str) -> bool:
    """Whether a list item finishes the sentence that opened its list, and is not one of its own."""
    is_labelled = 0 < len(lead.split()) <= 3 and not item.endswith(".")
    if (
        is_labelled
        or (NEGATION.search(lead) and not _HAS_VERB.search(item))
        or (lead and _HAS_VERB.match(item))
    ):
        return True
    return is_fragment(item) and (len(item.split()) < 4 or not item.endswith("."))


def _agrees(pronoun: str, subject: str) -> bool:
    is_plural = bool(re.search(r"[^su]s$| and ", subject))
    if pronoun in ("he", "she"):
        return subject.istitle() and subject.split()[0] not in ("The", "A", "An") and " and " not in subject
    return bool(terms(subject)) and is_plural == (pronoun == "they")


def _with_code_joined(lines: list[PlainLine], answer: str) -> list[PlainLine]:
    """A block of code is one claim. Its later lines are left empty, so that the indexes of leads hold."""
    joined: list[PlainLine] = []
    for kind, group in groupby(lines, lambda line: line.kind):
        block = list(group)
        if kind == "code":
            start, end = block[0].source.start, block[-1].source.end
            plain, source = " ".join(line.plain for line in block), Sentence(answer[start:end], start, end)
            block = [
                block[0]._replace(plain=plain, source=source),
                *(line._replace(plain="") for line in block[1:]),
            ]
        joined += block
    return joined
