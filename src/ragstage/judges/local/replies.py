"""Turns a question and its short reply into one statement.

Given "Who approved it? Nina", the model mostly checks that Nina is mentioned. Given "Nina approved it", it
checks her part too, and it does not mind where the grammar comes out rough.
"""

import re

_QUESTION_WORD = re.compile(
    r"\b(?:(?P<place>when|where|(?:what|which) (?:year|month|date|day|time))"
    r"|how (?!(?:do|does|did|to|is|are|was|were|can|could|should|would|will|has|have|about|come)\b)\w+"
    r"|whom?|what|which)\b",
    re.IGNORECASE,
)
_PREPOSITION = r"(?:in|on|at|for|to|by|from|with|within|after|before|until|during|under)"
_PARTICIPLE = r"(?:[a-z]{2,}ed|born|built|made|held|sold|paid|kept|sent|due|known|given|written|taken|found)"
# A verb before its subject, as in "(which gas) does the cell make".
_INVERTED = re.compile(
    r"(?P<noun>(?: [\w'’-]+){0,4}?)(?: (?P<be>is|are|was|were)|['’]s"
    r"| do(?:es)?| did| can| will| must| should)"
    rf" (?!(?:{_PARTICIPLE}|{_PREPOSITION}|\w+ing|be|not)\b)(?P<rest>.+)"
)
# The context could not support the asker's own words around the question.
_LEAD_IN = re.compile(
    rf"^(?:(?!{_PREPOSITION}\b).*[,:;] |.*\b(?:tell (?:me|us)|know|wonder\w*|ask\w*|explain|confirm|check) )?"
    r"(?:(?:and|but|so) )?",
    re.IGNORECASE,
)
_RIDER = re.compile(r"[,;] | and (?=wh|how)| please$")
_UNSUITED = re.compile(r"\bwhat (?:about|if|happens?)\b|, [^,]{1,80} or ", re.IGNORECASE)
_ASKER = re.compile(r"(?<![\w'’-])(?:I|i|we)(?= [a-z])")
_VERB = re.compile(rf"(?<= )(?:{_PARTICIPLE}\b|{_PREPOSITION}$)|$")


def declarative(question: str, reply: str) -> str | None:
    """The reply in the place of the question word, or None if that would make no sound statement."""
    asking = _QUESTION_WORD.search(question)
    if not asking or _UNSUITED.search(question):
        return None
    before, after = _LEAD_IN.sub("", question[: asking.start()]), _RIDER.split(question[asking.end() :])[0]
    if re.search(r"(?i)\b(?:my|our)\b", before + after):  # no document knows of "my invoice from March"
        return None
    reply = reply.rstrip(".!")
    is_led = re.search(rf"(?i)\b{_PREPOSITION} $", before)
    is_span = asking[0].lower() == "how long" and not re.search(
        r"\b(?:takes?|need|have)\b|^ (?:is|was) ", after
    )
    if (asking["place"] or is_span) and not is_led and not re.match(rf"(?i){_PREPOSITION}\b", reply):
        reply = f"{'for' if is_span else 'in'} {reply}"
    if inverted := _INVERTED.fullmatch(after):
        noun, rest = inverted["noun"], inverted["rest"]
        if asking[0].lower() in ("how many", "how much") and noun.split()[-1:] != reply.split()[-1:]:
            reply += noun
        if inverted["be"] or after.startswith(("'s", "’s")):
            rest = _VERB.sub(rf" {inverted['be'] or 'is'} \g<0>", rest, count=1)
        lead = is_led[0].lower() if is_led else ""
        before, after = f"{before[: len(before) - len(lead)]}{rest} {lead}", ""
    elif before and len(after.split()) == 1 and asking[0].lower() in ("what", "which"):
        after = ""  # the noun of "built by which firm"
    # Documents call the one who asks "you".
    before, after = (_ASKER.sub("you", part) for part in (before, after))
    text = " ".join(f"{before}{reply}{after}.".split())
    return text[0].upper() + text[1:]
