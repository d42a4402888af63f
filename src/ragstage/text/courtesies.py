"""Recognizes English greetings, thanks, sympathy and offers of more help, which assert nothing."""

import re
from collections.abc import Iterator

from ragstage.text.excerpts import Span

# A clause is a courtesy if it has one of these cues, and all its other words are small talk.
_CUE = re.compile(
    r"\b(?:happy (?:\w+ing|travels)|thanks?|sorry|apolog\w+|hello|hi|hey|greetings"
    r"|keep me posted|to hear from you|(?:good|great) (?:morning|afternoon|evening|luck)"
    r"|welcome|hope|hopefully|glad|happy|delighted|pleasure|appreciate|cheers|regards|wishes|wishing|enjoy"
    r"|take care|all the best|best of luck|no (?:problem|worries)|worry|unfortunately|sadly|afraid|hmm+"
    r"|(?:good|great|excellent|fair|interesting|common|thoughtful) (?:question|point|catch|choice)"
    r"|have an? \w+ (?:day|evening|weekend|week|one|trip|time|rest)|i (?:\w+ ){0,2}(?:understand|see"
    r"|imagine|hear)"
    r"|frustrat\w+|annoying|stressful|upsetting|confusing|disappointing|understandable|worrying|ugh|oh no"
    r"|oh dear|oops|rest assured|i get it|fingers crossed|safe travels|hoping"
    r"|need (?:more|further|any|a hand)|(?:other|more|further) questions|inconvenien\w+"
    r"|let (?:me|us)|feel free|hesitate|ask away|just (?:ask|shout|holler)|say (?:the word|so)|a shout"
    r"|(?:i am|we are) (?:\w+ )?here|anything else|(?:i|we) (?:can|will|could) (?:\w+ )?(?:help|assist)"
    r"|of service|you know where|bear with|does (?:this|that)|got it|understood|okay|alright"
    r"|as an ai)\b"
)
_CUE_OR_WORD = re.compile(rf"{_CUE.pattern}|(\w+)")
_SMALL_TALK = frozenset(
    """a about above additional again ahead all along alright also always am an and answer answered answers
    any anything anytime anywhere appreciated are around as ask asked asking assist assistance at away awful
    back bad be bear been being best better between bit both break brings by call can care caused certainly
    chat clarification clarifies clarify clear cleared clearer clears come comes completely concern concerns
    confusion contact contacting could course crop day deal dealing definitely detail details difficult dig
    do does down drop each either else enough entirely especially evening ever experience experiencing
    explain explanation extremely far feel feeling feels find finding follow for friend from further get
    gets getting give gives go goes going good got great had hand happened hard has hassle have having hear
    heard help helped helpful helping helps here how i if in incredibly info information inquiry into is
    issue it journey just keep kept kind know language learn let like line look looking lot lovely make
    makes many matter may me meet message might mind mix model more morning most much must my need needed
    needs news next nice not now of oh on ones or other our out overview patience patient ping please
    pleased pop pops problem queries query question questions quick quite reach reaching read ready really
    regarding request rest right said say see sense share sharing should shout sincere sincerely situation
    smoothly so some something soon sort sorted sound sounds stay still stuck such sure take talk terrible
    than that the them there these thing things think this those through time to today together too topic
    totally touch tough travels trouble truly try unclear understanding up ups us useful very wait waiting
    walk want wanted warm warmest was way we well were what when whenever where which while why will wishing
    with wonderful work works would writing you your
    """.split()  # noqa: SIM905
)
_ASSENT = re.compile(r"(?:sure(?: thing)?|certainly|absolutely|definitely|of course)")
_WANTS = r"(?:would like|like|want|need|wish|prefer|require|have|are (?:\w+ )?(?:interested|curious|unsure))"
_HELPS = (
    r"(?:help|assist|explain|walk|go (?:over|into|through)|look|elaborate|narrow|compare|summari[sz]e|dig"
    r"|break|show|try|check|clarify|answer|outline|list|draft|expand|put (?:this|that|it) in"
    r"|pull up|find|fetch|suggest|recommend|write|rewrite|prepare|calculate|work out|convert|translate"
    r"|(?:share|give|provide)(?: you)? (?:more|further))"
)
# These go on to name a topic in any words.
_ABOUT_A_TOPIC = re.compile(
    r"(?:(?:please|just|do(?! you)|feel free to|do not hesitate to) )*+"
    r"(?:(?:let (?:me|us) know|tell me|ask(?: me)?|reach out|get in touch) "
    r"(?:if|whether|which|what|how|when|should|about|with any)"
    r"|(?:would|do) you (?:also )?(?:like|want|need|prefer|have any)|(?:want|need) me to"
    r"|(?:shall|should|can|may) i"
    r"|is there (?:any|some)thing|(?:how|what else) (?:else )?(?:can|may) i|(?:can|could) you"
    rf"|(?:i (?:am|would be|will be) )?(?:\w+ |more than )?(?:happy|glad) to {_HELPS}"
    rf"|(?:i (?:can|could|will)|let (?:me|us)) (?:also |\w+ly )?{_HELPS}|would it (?:help|be \w+ful)"
    r"|(?:accept )?(?:my|our) (?:\w+ )?(?:condolences|sympath(?:y|ies))"
    r"|that is an? (?:\w+ )?(?:stressful|frustrating|upsetting|annoying) (?:way|situation|experience|start)"
    r"|that (?:must (?:be|have been|feel)|sounds(?! like))|i hear you|(?:give|drop|send) me a \w+ if"
    r"|(?:many )?thanks?(?: you)?(?: so much| very much| again)? for|(?:i|we) appreciate your?"
    r"|(?:i am |we are )?(?:\w+ )?sorry (?:for|about|to hear|(?:that )?you)|(?:i|we) apologi[sz]e for"
    r"|(?:i |we )?hope (?:this|that|it|you|your|the)|(?:good|best of) luck (?:with|on)|(?:good"
    r"|great) question about"
    r"|i (?:\w+ ){0,2}(?:understand|know|see|imagine|reali[sz]e) (?:your|why you|how \w+(?:ing|ful|ant"
    r"|ent)))\b"
)
_OFFER = re.compile(rf"(?:i (?:can|could|will)|shall i|(?:.* )?me to) (?:also )?{_HELPS}")
_CONDITION = re.compile(
    rf"(?:if|should|whenever|in case) (?:you (?:\w+ )?(?:{_WANTS}|run into|get stuck)|there is|anything|any"
    r"|(?:that|this|it) (?:would|is|does|helps)|(?:needed|helpful|useful)$)"
)
_CHECKABLE = re.compile(
    r"[\d@$€£%/]|\w\.\w|\b(?:because|since|given that|as (?:it|they|we|the)|now that|within|free|costs?"
    r"|only|(?:the|our) \w+est(?<!rest)|most \w+|(?<!know )(?<!me )which|who|that (?:the|y?our|we|all)"
    r"|will be|(?:has|have) been|two|three|ten|\w+days?(?<!today)|caused by|due to|but not|except)\b"
)
_INNER_WORDS = re.compile(r"\w(?:.*\w)?")
_SMILES = re.compile("[\U0001f600-\U0001f64f ]+")
_BREAK = re.compile(r"[,;:!?(—–]| - | (?:and|but|so|or)(?= (?:i|we|you|the|our|your|it|please|let|have)\b)")
_CONTRACTIONS = [
    (re.compile(short), full)
    for short, full in (
        (r"\bcan'?t\b|\bcannot\b", "can not"),
        (r"\bwon't\b", "will not"),
        (r"n't\b|(?<=\bdo)nt\b", " not"),
        (r"'m\b", " am"),
        (r"'re\b", " are"),
        (r"'ve\b", " have"),
        (r"'d\b", " would"),
        (r"'ll\b", " will"),
        (r"\blet's\b", "let us"),
        (r"\b(it|that|there|here)'s\b", r"\1 is"),
    )
]


def spelled_out(text: str) -> str:
    """The text in lower case, with single spaces and without contractions."""
    text = " ".join(text.lower().replace("’", "'").replace("_", " ").replace("*", "").split())
    for short, full in _CONTRACTIONS if "'" in text or "cannot" in text or re.search(r"nt\b", text) else ():
        text = short.sub(full, text)
    return text


def is_courtesy(text: str, *, assent: bool = True) -> bool:
    """Whether all of a sentence is courtesy. `assent` is False where "Of course" answers the question."""
    kinds = set()
    for clause in filter(None, map(_INNER_WORDS.search, _BREAK.split(spelled_out(text)))):
        kinds.add(_kind(clause[0], assent))
        if "assertion" in kinds:
            return False
    return "courtesy" in kinds


def courtesy_spans(sentence: str, *, assent: bool) -> list[Span]:
    """The whole sentence if it is a courtesy, or else a courtesy that opens it or follows a dash."""
    if is_courtesy(sentence, assent=assent) or _SMILES.fullmatch(sentence):
        return [(0, len(sentence))]
    spans = []
    opening = re.match(r"([^,:—–]{1,80})(?:[,:] (?!wh|be|as |and |but )(?=[a-z])|[—–] ?)", sentence)
    if opening and is_courtesy(opening[1], assent=assent):
        spans.append(opening.span())
    closing = re.search(r"(?: ?[—–;]| -)([^—–;]{1,120})$", sentence)
    if closing and len(closing[1].split()) > 2 and is_courtesy(closing[1], assent=False):
        spans.append((closing.start(), len(sentence) - sentence.endswith((".", "!"))))
    return spans


def _kind(clause: str, assent: bool) -> str:
    if _ASSENT.fullmatch(clause):
        return "courtesy" if assent else "assertion"
    is_small_talk = not any(_other_words(clause))
    if is_small_talk and _CUE.search(clause):
        return "courtesy"
    opening, is_condition = _ABOUT_A_TOPIC.match(clause), _CONDITION.match(clause)
    may_be_polite = is_small_talk or opening or is_condition or " if " in clause
    # "I can look up the Saturday hours" says nothing of Saturday.
    said = re.sub(r"\bthe \w+day\b", "the", clause) if _OFFER.match(clause) else clause
    if not may_be_polite or _CHECKABLE.search(said.replace("feel free", "")):
        return "assertion"
    if opening:
        # A long topic says something of its own: "I hope you enjoy the heated rooftop pool".
        most = 3 if re.search(r"thank|sorry|apolog|hope|apprec|must|sounds", opening[0]) else 5
        return "courtesy" if len(set(_other_words(clause)) - set(opening[0].split())) <= most else "assertion"
    offer, _, condition = clause.partition(" if ")
    if _CONDITION.match(f"if {condition}") and " if " not in condition and _kind(offer, assent) == "courtesy":
        return "courtesy"
    # With no comma after it, a condition ends in its offer: "if you want the prices just ask".
    if is_condition:
        return "courtesy" if clause.endswith(("let me know", "just ask")) else "condition"
    is_aside = is_small_talk and re.match(r"(?:just|please|ask|reach|get|either|there$|again|well$)", clause)
    return "aside" if is_aside else "assertion"


def _other_words(clause: str) -> Iterator[str]:
    """The words that are neither part of a cue nor small talk."""
    return (found[1] for found in _CUE_OR_WORD.finditer(clause) if found[1] and found[1] not in _SMALL_TALK)
