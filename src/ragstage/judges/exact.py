"""A judge with no model: an answer is right if it holds the reference word for word."""

import re
import unicodedata
from functools import lru_cache

from ragstage.judges.capabilities import EXACT
from ragstage.judges.protocol import Judge
from ragstage.judges.versions import identity_of
from ragstage.records.judgement import Assessment, Claim, JudgeInfo, Point, Sample
from ragstage.text.folding import fold
from ragstage.text.markup import strip_inline
from ragstage.text.refusals import is_refusal
from ragstage.text.sentences import split_sentences

# Scripts that put no space between words, or none before a particle: each character stands alone.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
# \w leaves out the vowel signs of Indic scripts, which would cut their words apart.
_MARKS = "".join(chr(code) for code in range(0x300, 0xE00) if unicodedata.category(chr(code))[0] == "M")
_WORD = re.compile(
    rf"(?:(?<![^\W{_UNSPACED}])[-.])?\d+(?:[.,:]\d+)*"  # 10 is no part of 10.5, 10,000 or -10
    rf"|[{_UNSPACED}]|(?:[^\W\d_{_UNSPACED}]++|[{_MARKS}])++[+#]*|[%$€£¥₹<>=]"
)


class ExactJudge(Judge):
    capabilities = EXACT
    criteria = ("correctness",)
    info = JudgeInfo("exact", identity_of("exact", "exact"))

    async def assess(self, criterion: str, sample: Sample) -> Assessment:
        answer = _words(sample.answer)
        references = {_words(reference): reference for reference in sample.reference if reference.strip()}
        if answer in references:
            return Assessment(label="correct", reason="The answer equals the reference.")
        if is_refusal(sample.answer):
            return Assessment(label="refused", reason="The answer declines.")
        if not (references or sample.facts):
            return Assessment(label="answered", reason="The answer does not decline.")
        for words, reference in references.items():
            if words in answer:
                return Assessment(label="correct", reason=f'The answer holds "{reference}".')
        if not sample.facts:
            points = max((_points(reference, answer) for reference in references.values()), key=_share)
            reason = "The answer does not hold the reference word for word."
            return Assessment(label="wrong", reason=reason, points=points)
        claims = tuple(
            Claim(fact, "supported" if _words(fact) in answer else "unsupported") for fact in sample.facts
        )
        missing = [claim.text for claim in claims if claim.verdict != "supported"]
        if not missing:
            return Assessment(label="correct", reason="The answer holds every fact.", claims=claims)
        label = "wrong" if len(missing) == len(claims) else "incomplete"
        return Assessment(label=label, reason=f'The answer does not hold "{missing[0]}".', claims=claims)


def _points(reference: str, answer: str) -> tuple[Point, ...]:
    """Each sentence of the reference, and whether the answer's words hold it."""
    texts = (strip_inline(sentence.text) for sentence in split_sentences(reference))
    return tuple(Point(text, float(_words(text) in answer)) for text in texts if any(map(str.isalpha, text)))


def _share(points: tuple[Point, ...]) -> float:
    return sum(point.given for point in points) / max(len(points), 1)


@lru_cache(maxsize=16)
def _words(text: str) -> str:
    """Joins the words with spaces around each, so that a substring matches only whole words."""
    folded = fold(text)
    return f" {' '.join(_WORD.findall(folded) or folded.split())} "
