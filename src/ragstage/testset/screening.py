"""The checks that a generated question and its quote must pass to become a case."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from difflib import SequenceMatcher

from ragstage.metrics.passage_search import words_of
from ragstage.text.folding import squeeze
from ragstage.text.language import is_foreign
from ragstage.text.sentences import split_sentences
from ragstage.text.terms import FUNCTION_WORDS

DROP_REASONS = {
    "copies_passage": "copied the passage",
    "leans_on_passage": 'referred to the passage ("this document")',
    "repeats": "repeated another question",
    "wrong_language": "not in the corpus's language",
    "quote_not_found": "quote is not in the passage, word for word",
    "quote_too_long": "quote is too long to be one fact",
    "incomplete": "lacked a question, an answer or a quote",
    "answerable": "meant to be unanswerable, but the corpus answers it",
}

# Lengths are in UTF-8 bytes without white space, so that a Chinese character weighs as three letters.
_LONGEST_FACT = 400
_SHORTEST_QUOTE = 20
_LONGEST_COPIED = 60
_SHORTEST_COPIED = 28
_MOST_COPIED_SHARE = 0.8

_SOURCE = "passage|excerpt|snippet|text|context|document|article|paragraph|section"
_REFERS_TO_PASSAGE = re.compile(
    rf"""\b(?:this|these|that|above|given|provided|following|preceding)\ (?:{_SOURCE}|page|table|chunk)s?\b
    |\bthe\ (?:passage|excerpt|snippet)s?\b(?!\ of\b)
    |\b(?:according\ to|based\ on|in|from|does|did|per)\ the\ (?:{_SOURCE}|author)s?\b
        (?=\s*[,?.]|\s+(?:say|state|mention|describe|suggest|provided|above|wh|how))
    |\b(?:mentioned|described|listed|stated|discussed|shown)
        \ (?:above|below|here|earlier|in\ the\ (?:{_SOURCE}))\b
    |\b(?:diese[mnrs]?|obigen?|laut(?:\ de[mr])?)\ (?:text|dokument|abschnitt|absatz|artikel|passage)e?s?\b
    |\b(?:ce|cet|cette|selon\ le|d['’]après\ le)\ (?:texte|document|passage|extrait|paragraphe)\b
    |\b(?:n?est[ea]|según\ el|segundo\ o|questo|secondo\ il)
        \ (?:texto|testo|documento|pasaje|fragmento|trecho)\b
    |(?:этом|этого|данном|согласно)\ (?:текст|документ|отрывк)
    |本文(?!件)|文中(?:提|所)|上文|上述|这段|该段|根据(?:文章|文档|文本|段落)|(?:这篇|这份|该|此|本)(?:文章|文档)
    |この(?:文書|文章|記事)""",
    re.IGNORECASE | re.VERBOSE,
)


class DroppedError(Exception):
    """Its one argument is a key of `DROP_REASONS`."""


def byte_length(text: str) -> int:
    return len(squeeze(text).encode())


def is_too_long(quote: str) -> bool:
    """Whether the quote is too long to be one fact. A single sentence may be twice as long as several."""
    size = byte_length(quote)
    return size > _LONGEST_FACT and (size > 2 * _LONGEST_FACT or len(split_sentences(quote)) > 1)


def screened_question(question: str, passages: Sequence[str]) -> str:
    question = " ".join(question.split())
    if not words_of(question):
        raise DroppedError("incomplete")
    if _REFERS_TO_PASSAGE.search(question):
        raise DroppedError("leans_on_passage")
    if any(_copies(question, passage) for passage in passages):
        raise DroppedError("copies_passage")
    if all(_is_in_another_language(question, passage) for passage in passages):
        raise DroppedError("wrong_language")
    return question


def screened_quote(quote: str, passage: str) -> str:
    """Returns the quote as the passage spells it. A very short quote grows to its whole sentence."""
    if not words_of(quote):
        raise DroppedError("incomplete")
    start, end = _locate(quote.strip(), passage)
    if byte_length(passage[start:end]) < _SHORTEST_QUOTE:
        touched = [found for found in split_sentences(passage) if found.start < end and found.end > start]
        start, end = touched[0].start, touched[-1].end
    if is_too_long(passage[start:end]):
        raise DroppedError("quote_too_long")
    return passage[start:end]


def _locate(quote: str, passage: str) -> tuple[int, int]:
    """Finds the quote's offsets, allowing for straightened quotation marks and joined lines."""
    owners = [at for at, letter in enumerate(passage) for _ in squeeze(letter)]
    key = "".join(map(squeeze, quote))
    haystack = "".join(map(squeeze, passage))
    for wanted in filter(None, (key, key.strip(".'"))):
        for found in re.finditer(re.escape(wanted), haystack):
            start, end = owners[found.start()], owners[found.end() - 1] + 1
            if not _splits_a_word(passage, start) and not _splits_a_word(passage, end):
                return start, end
    raise DroppedError("quote_not_found")


def _splits_a_word(text: str, at: int) -> bool:
    pair = text[max(0, at - 1) : at + 1]
    return len(pair) == 2 and pair.isascii() and pair.isalnum()


def _copies(question: str, passage: str) -> bool:
    asked = squeeze(question)
    blocks = SequenceMatcher(None, squeeze(passage), asked, autojunk=False).get_matching_blocks()
    runs = sorted(len(asked[block.b : block.b + block.size].encode()) for block in blocks)
    # Two runs, since a question word in the place of the answer cuts a copied sentence in two.
    copied = sum(runs[-2:])
    is_mostly_copied = copied >= max(_SHORTEST_COPIED, _MOST_COPIED_SHARE * len(asked.encode()))
    return is_mostly_copied or runs[-1] >= _LONGEST_COPIED


def _is_in_another_language(question: str, passage: str) -> bool:
    scripts = _scripts(passage)
    if scripts and scripts.most_common(1)[0][0] not in _scripts(question):
        return True
    if not is_foreign(passage):
        return len(words_of(question)) > 4 and is_foreign(question) and not _english_words(question)
    return len(_english_words(question) - _english_words(passage)) >= 3 and not is_foreign(question)


def _english_words(text: str) -> set[str]:
    return set(words_of(text.casefold())) & FUNCTION_WORDS


def _scripts(text: str) -> Counter[str]:
    names = (unicodedata.name(letter, "").partition(" ")[0] for letter in text if letter.isalpha())
    return Counter("CJK" if name in ("HIRAGANA", "KATAKANA") else name for name in names)
