"""Whether an answer speaks to its question, and whether a chunk helps to answer it."""

import math
import re
from bisect import bisect
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ragstage.judges.local.faithfulness import check
from ragstage.judges.local.heads import Heads
from ragstage.judges.local.matching import plain_text
from ragstage.judges.local.passages import Context
from ragstage.judges.local.statements import ASKS_YES_OR_NO, is_fragment, polarity, statements_of
from ragstage.records.judgement import Assessment, Claim, Sample
from ragstage.text.markup import document_lines
from ragstage.text.numbers import MONTHS, respell
from ragstage.text.terms import terms

if TYPE_CHECKING:
    from ragstage.judges.local.models import Models

_WANTS_NUMBER = re.compile(
    r"^\W*when\b|\bhow (?:many|much|long|old|far|often|tall|big|heavy|high|fast)\b"
    r"|\b(?:what|which) (?:year|time|date|day|month|percent\w*|share|port|version|number|age)\b"
    r"|(?m:^)(?>.*?\b(?:what|how)\b).*"
    r"\b(?:fee|cost|price|rate|limit|deadline|period|population|length|revenue|dose)\b",
    re.IGNORECASE,
)
_WANTS_NUMBER_WORDS = re.compile(r"\bhow \w+", re.IGNORECASE)
_HAS_NUMBER = re.compile(
    rf"\d|\b(?:{'|'.join(MONTHS)}|one|once|twice|never|none|free|every|\w*day|\w+ly|after|before|during|until)s?\b",
    re.IGNORECASE,
)
_WANTS_NAME = re.compile(r"\W*(?:who|whom|where)\b", re.IGNORECASE)
_POINTS_BACK = re.compile(r"(?:it|its|they|he|she|that|because|you)\b", re.IGNORECASE)
_SHORT_QUESTION = 2
_LEVELS = (
    (0.5, "relevant", "speaks to the question"),
    (0.25, "partial", "touches the question's topic, and may not answer it"),
    (0.0, "off_topic", "does not speak to the question"),
)
_ANSWERING_BOUNDS = (0.5, 0.6)


def assess_answer_relevance(sample: Sample, models: "Models", heads: Heads) -> Assessment:
    features = answer_features(full_question(sample), sample.answer, models)
    value = round(heads.answer_relevance.probability(features), 4)
    label, reason = next(level[1:] for level in _LEVELS if value >= level[0])
    return Assessment(reason=reason, label=label, value=value, probability=value)


def assess_retrieval(sample: Sample, models: "Models", heads: Heads) -> Assessment:
    """Grades each chunk by the question. One that supports the reference is useful whatever its words."""
    question = full_question(sample)
    claims = _reference_claims(sample, models, heads)
    supporting = {chunk for claim in claims for chunk in claim.chunks}
    others = {
        index: chunk
        for index, chunk in enumerate(sample.context)
        if chunk.strip() and index not in supporting
    }
    grades = [3 * (index in supporting) for index in range(len(sample.context))]
    for index, features in zip(others, chunk_features(question, list(others.values()), models), strict=True):
        if heads.chunk_on_topic.probability(features) >= 0.5:
            grades[index] = 1 + bisect(_ANSWERING_BOUNDS, heads.chunk_answers.probability(features))
    reason = f"{sum(grade >= 2 for grade in grades)} of {len(grades)} chunks useful"
    return Assessment(reason=reason, grades=tuple(grades), claims=claims)


def _reference_claims(sample: Sample, models: "Models", heads: Heads) -> tuple[Claim, ...]:
    """The required facts, or else the claims of the reference that the context supports best."""
    alternatives = [sample.facts] if sample.facts else [(reference,) for reference in sample.reference]
    best: tuple[Claim, ...] = ()
    for texts in alternatives:
        # A reference is known to be right, so a short one needs less proof than a short answer does.
        statements = [
            one._replace(is_reply=False) for text in texts for one in statements_of(text, sample.question)
        ]
        claims = check(statements, sample, models, heads)
        if not best or _share_supported(claims) > _share_supported(best):
            best = claims
        if _share_supported(best) == 1:
            break
    return tuple(replace(claim, start=None, end=None) for claim in best)


def _share_supported(claims: tuple[Claim, ...]) -> float:
    return sum(claim.verdict == "supported" for claim in claims) / max(len(claims), 1)


def full_question(sample: Sample) -> str:
    """The question, after the user's last turn if it is too short or too vague to stand alone."""
    earlier = [turn.content for turn in sample.history if turn.role == "user"]
    leans = re.search(r"\b(?:it|its|they|them|their|that|those|he|she|about|and)\b", sample.question.lower())
    if earlier and (leans or len(terms(sample.question)) < _SHORT_QUESTION):
        return f"{earlier[-1]} {sample.question}"
    return sample.question


def answer_features(question: str, answer: str, models: "Models") -> dict[str, float]:
    plain = plain_text(answer)
    (score,) = models.rank([(question, plain)])
    wanted, said = set(terms(respell(question))), set(terms(plain))
    fits = _is_of_the_kind_asked(question, plain)
    is_short = is_fragment(plain) or (len(plain.split()) < 15 and bool(_POINTS_BACK.match(plain)))
    return {
        "score": score,
        "score_if_short": score * is_short,
        "shared": len(wanted & said) / max(len(wanted), 1),
        "any_shared": float(bool(wanted & said)),
        "adds_nothing": float(
            said <= wanted and not ASKS_YES_OR_NO.search(question) and " or " not in question
        ),
        "length": math.log1p(len(said)),
        "short": float(is_short),
        "right_kind": float(fits is True),
        "short_right_kind": float(is_short and fits is True),
        "wrong_kind": float(fits is False),
    }


def chunk_features(question: str, chunks: list[str], models: "Models") -> list[dict[str, float]]:
    """The ranker reads each chunk whole, and its likeliest sentence alone, which the rest could drown."""
    wanted = terms(respell(question))
    wholes = [" ".join(line.plain for line in document_lines(chunk)) for chunk in chunks]
    sentences = [_likeliest_sentence(chunk, wanted) for chunk in chunks]
    texts = list(dict.fromkeys(wholes + sentences))
    scores = dict(zip(texts, models.rank([(question, text) for text in texts]), strict=True))
    return [
        {
            "score": max(scores[whole], scores[sentence]),
            "gives_number": float(_gives_number(question, sentence)),
        }
        for whole, sentence in zip(wholes, sentences, strict=True)
    ]


def _likeliest_sentence(chunk: str, wanted: list[str]) -> str:
    context = Context([chunk])
    return context.premise(list(context.ranked(wanted))[:1])


def _gives_number(question: str, sentence: str) -> bool:
    """Whether the question asks for a number, and the sentence has all its words and a new number."""
    wanted = set(terms(respell(_WANTS_NUMBER_WORDS.sub("", question))))
    held = set(terms(sentence))
    return (
        bool(_WANTS_NUMBER.search(question))
        and wanted <= held
        and any(term[-1].isdigit() for term in held - wanted)
    )


def _is_of_the_kind_asked(question: str, answer: str) -> bool | None:
    """A number for "how many", a name for "who", a yes or no. None where the question does not tell."""
    if polarity(answer) is not None:
        return bool(ASKS_YES_OR_NO.search(question)) or (None if len(answer.split()) > 2 else False)
    if _WANTS_NUMBER.search(question):
        return bool(_HAS_NUMBER.search(answer))
    if _WANTS_NAME.match(question):
        return (answer.istitle() or None) if re.search(r"[^\W\d]{3}", answer) else False
    return None
