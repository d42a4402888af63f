"""Reads an answer as a judge should see it: what it says, without what only surrounds that."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

from ragstage.text.citations import find_citations
from ragstage.text.courtesies import courtesy_spans
from ragstage.text.excerpts import Excerpt, Span
from ragstage.text.sentences import split_sentences
from ragstage.text.wrappers import CODE, unwrap

_ASKS_YES_OR_NO = re.compile(
    r"(?:^|[,.?!] )(?:is|are|was|were|am|do|does|did|has|have|should|may|must|(?:can|could|will"
    r"|would)(?! you))"
    r"(?:n['’]t)?\b",
    re.IGNORECASE,
)


@lru_cache(maxsize=64)
def read_answer(answer: str, question: str = "", *, keep_names: bool = False) -> Excerpt:
    """The answer without reasoning, JSON, citations and courtesies. It is empty only if all was reasoning.

    `keep_names` keeps marks such as "(terms.md)", which may be what the question asks for.
    """
    read = unwrap(answer).answer
    read = _unless_empty(read, _citation_spans(read.text, keep_names))
    return _unless_empty(read, _courtesies(read.text, not _ASKS_YES_OR_NO.search(question)))


def _unless_empty(read: Excerpt, spans: Iterable[Span]) -> Excerpt:
    rest = read.without(spans)
    return rest if re.search(r"\w", rest.text) else read


def _citation_spans(text: str, keep_names: bool) -> Iterator[Span]:
    found = find_citations(text)
    yield from found.list_spans
    last = -9
    for mark in found.marks:
        if mark.kind == "number" or (mark.kind == "name" and not keep_names):
            start, end = mark.start, mark.end
            if text[start - 1 : start] == "(" and text.startswith(")", end):
                start, end = start - 1, end + 1
            is_next = start - last <= 2 and not text[last:start].strip(", ")
            is_spaced = text[start - 1 : start] == " " and not text[end : end + 1].isalnum()
            yield last if is_next else start - is_spaced, end
            last = end


@lru_cache(maxsize=64)
def _courtesies(text: str, assent: bool) -> tuple[Span, ...]:
    spans = []
    code = {at for found in CODE.finditer(text) for at in range(*found.span())}
    for sentence in split_sentences(text):
        # List items, table rows and quotations are content, whatever they say.
        if sentence.start in code or re.match(r"""[-•|>"“\d]|\* """, sentence.text):
            continue
        for start, end in courtesy_spans(sentence.text, assent=assent):
            is_whole = end - start == len(sentence.text)
            takes_space = is_whole and text.startswith(" ", sentence.end)
            spans.append((sentence.start + start, sentence.start + end + takes_space))
    return tuple(spans)
