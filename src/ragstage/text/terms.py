"""Extracts and stems the content words of English text."""

import re
import unicodedata
from functools import lru_cache

from ragstage.text.quantities import quantities

_FUNCTION_WORDS = """
a about above additionally after again against all also although am among an and another any are around as at
be because been before being below between both but by can could did do does doing done down during each
either else etc even ever finally for from further furthermore had has have having he her here hers herself
him himself his how however i if in include included includes including into is it its itself just let like
may me meanwhile might more moreover most much must my neither never no none nor not now of off on once one
only onto or other others our out over overall own per rather s same shall she should since so some still
such than that the their them themselves then there therefore these they this those though through thus to
too under until up upon us very via was we well were what when where whereas whether which while who whom
whose why will with within without would yes yet you your yourself
"""
FUNCTION_WORDS = frozenset(_FUNCTION_WORDS.split())
NEGATION = re.compile(
    r"\b(?:not(?! only)|no|never|cannot|none|neither|nor|without|nobody|nothing)\b|n['’]t\b", re.IGNORECASE
)
_IRREGULAR_FORMS = """
began:begin begun:begin bought:buy brought:bring built:build came:come caught:catch children:child
chose:choose chosen:choose died:die death:die drew:draw drove:drive fell:fall fallen:fall feet:foot felt:feel
flew:fly fought:fight found:find gave:give given:give got:get grew:grow grown:grow held:hold kept:keep
knew:know known:know led:lead left:leave lost:lose made:make men:man met:meet paid:pay ran:run rose:rise
risen:rise said:say sang:sing sung:sing saw:see seen:see sent:send shown:show sold:sell spent:spend
spoke:speak stole:steal taken:take taught:teach thought:think told:tell took:take went:go women:woman won:win
wrote:write written:write first:1 third:3 fourth:4 fifth:5 sixth:6 seventh:7 eighth:8 ninth:9 tenth:10
"""
_IRREGULAR = dict(pair.split(":") for pair in _IRREGULAR_FORMS.split())
_ENDING = re.compile(r"(?<=\w{3})(?:ations?|ments?|ingly|ings?|ions?|ally|ly|ers?|ed|es|(?<![su])s)$")
_WORD = re.compile(r"[cf](?:\+\+|#)|[^\W\d_]\w*|\d\w*(?:[.:]\d+)*")
_ORDINAL_ENDINGS = frozenset(("st", "nd", "rd", "th"))
_STEM_LENGTH = 7


def words(text: str) -> list[str]:
    """Returns every word, in lower case and without accents."""
    if not text.isascii():
        decomposed = unicodedata.normalize("NFKD", text.replace("’", "'"))
        text = "".join(letter for letter in decomposed if not unicodedata.combining(letter))
    return _WORD.findall(text.casefold().replace("cannot", "can not").replace("n't", " not"))


@lru_cache(maxsize=50_000)
def stem(word: str) -> str:
    if not word.isalpha():
        return re.sub(r"(?<=\d)(?:st|nd|rd|th)$", "", word)
    word = _ENDING.sub("", _IRREGULAR.get(word, word))
    return re.sub(r"(?<=\w{2})(?:e|y|i|at|ate)$|(?<=([b-z]))\1$", "", word)[:_STEM_LENGTH]


def terms(respelled: str) -> list[str]:
    """Returns the stems of the content words and the values of the numbers, in order."""
    found: list[str] = []
    position = 0
    for quantity in quantities(respelled):
        found += [*_stems(respelled[position : quantity.start]), quantity.number]
        position = quantity.end
    return found + _stems(respelled[position:])


def _stems(text: str) -> list[str]:
    return [stem(word) for word in words(text) if word not in FUNCTION_WORDS and word not in _ORDINAL_ENDINGS]
