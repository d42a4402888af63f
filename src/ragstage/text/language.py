"""Detects text that is not English, by its script and its commonest words.

General language identifiers take many short English answers, such as names, for another language, and the
local judge would skip those cases. docs/benchmarks.md has the comparison.
"""

import re
import unicodedata

from ragstage.text.terms import FUNCTION_WORDS

# The commonest words of the main languages that use the Latin script, less those that are English too.
_FOREIGN_WORDS = """
der das und ist nicht ein eine einer einen dem des mit von für auf wird werden sind wie wer wann wo welche
beträgt im zu zum zur sich auch oder nach bei es ich sie wir kann können gibt nein ja viele hoch wurde
welcher welches welchen welchem wen wem warum wofür wodurch haben hatte hatten wurden waren einem eines durch
worüber worum worauf woraus woran womit wovon wozu wogegen weshalb wieso woher wohin wessen jede jedem jedes
jeder manche einige meisten ihren seinen seiner gegen darf soll ohne unter
über aus als vom dass keine kein nur noch sein seine ihre diese dieser zwischen innerhalb muss müssen
le la les un une est et du dans que qui pas sont avec sur au aux ce cette il elle quel quelle quels combien
où été oui nous vous je ne de en el los las una por para con se qué cuál cuánto cuántos cuándo dónde quién
cómo fue está del al su más sí hay tiene y os um uma não são com em da na é qual quanto quando quem foi
di che della sono gli è quale nel alla più ha het een van niet zijn voor wat hoe wordt op te aan er ik
och är att det som på av inte vad hur og ikke af til hvad hva hvor jest nie się w z jak ile czy że oraz
jsou kolik jaký ve bir bu için ile nedir kaç değil olarak yang dan adalah dengan untuk tidak ini itu dari
berapa apa ei että mikä kuinka ovat az egy hogy nem mennyi și în este cu pentru sunt là của và không có
được các những ang ng mga sa ya wa kwa ni
"""
_FOREIGN = frozenset(_FOREIGN_WORDS.split())
# These are common in other languages as well, so they are no sign of English.
_SHARED_WORDS = "a also am an as at be by do for had her i in is me no of on per s so to was we will"
_ENGLISH = FUNCTION_WORDS - frozenset(_SHARED_WORDS.split())
# These also turn up in English names and abbreviations, so one alone shows nothing.
_DOUBTFUL_WORDS = "los las les des del della van von con hay dan yang aux una das para ang est wen com qui"
_DOUBTFUL = frozenset(_DOUBTFUL_WORDS.split())
_PARTICLES = frozenset(("de", "del", "della", "der", "di", "da", "du", "el", "la", "le", "van", "von", "y"))
_NOT_PROSE = re.compile(
    r"```.*?```|`[^`\n]*`|</?\w[^<>]*>|(?<=\w )\([^()]*\)|(?<![!-~])[!-~]*(?:\w[/@_=.\\]\w|://)[!-~]*",
    re.DOTALL | re.ASCII,
)
_WORD = re.compile(r"[^\W\d_]+")
_SAMPLE = 4000


def is_foreign(text: str) -> bool:
    """Whether there is good evidence that the text is not English. Names, numbers and code give none."""
    prose = _NOT_PROSE.sub(" ", text[:_SAMPLE])
    found = _WORD.findall(prose)
    english = sum(word.lower() in _ENGLISH for word in found)
    letters = "".join(found)
    other_script = 0 if letters.isascii() else sum(not _is_latin(letter) for letter in letters)
    if other_script > max(1, len(letters) * (0.5 if english else 0.1)):
        return True
    plain = _without_names(found)
    foreign = [word for word in plain if word in _FOREIGN]
    accented = sum(not word.isascii() and word not in _FOREIGN for word in plain)
    signs = sum(1 if len(word) < 3 or word in _DOUBTFUL else 1.5 for word in set(foreign)) + (accented > 1)
    shared = sum(word in FUNCTION_WORDS and word not in _ENGLISH for word in plain)
    if signs >= 1.5 and len(foreign) + accented > max(2 * english + 0.9 * shared, len(found) / 14):
        return signs >= 4 or any(len(word) > 2 and word.islower() for word in found)
    # Any other language: running prose in which no English function word turns up.
    is_prose = len(plain) >= 12 and len(re.findall(r"[,:|\n]", prose)) < len(plain) / 5
    return is_prose and not english and shared < len(plain) / 15


def _without_names(found: list[str]) -> list[str]:
    """Drops capitalised words, which are mostly names, and particles between them: Rio de Janeiro."""
    return [
        word.lower()
        for before, word, after in zip(["", *found], found, [*found[1:], ""], strict=False)
        if (word.islower() or not before)
        and not (word in _PARTICLES and before.istitle() and after.istitle())
    ]


def _is_latin(letter: str) -> bool:
    return letter.isascii() or "LATIN" in unicodedata.name(letter, "")
