"""Checking statements against a context."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from ragstage.judges.local.heads import Heads
from ragstage.judges.local.passages import Context
from ragstage.judges.local.statements import Statement, pieces, statements_of
from ragstage.judges.local.support import (
    Lookup,
    look_up,
    model_features,
    probe_features,
    read_all,
    word_features,
    word_risks,
)
from ragstage.records.judgement import Assessment, Claim, Sample
from ragstage.text.numbers import respell
from ragstage.text.terms import terms

if TYPE_CHECKING:
    from ragstage.judges.local.models import Models, Reading

# A chunk is asked whether it supports a claim alone if it holds this share of what the best one holds.
_CITABLE = 0.7


class _Finding(NamedTuple):
    probability: float
    cover: list[int]
    is_contradicted: bool = False
    doubtful_words: str | None = None


def assess_faithfulness(sample: Sample, models: "Models", heads: Heads) -> Assessment:
    claims = check(statements_of(sample.answer, sample.question), sample, models, heads)
    if not claims:
        return Assessment(reason="the answer asserts nothing")
    weakest = min(claims, key=lambda claim: claim.probability or 0)
    supported = sum(claim.verdict == "supported" for claim in claims)
    reason = f"{supported} of {len(claims)} claims supported"
    if supported < len(claims):
        reason += f'; {weakest.verdict}: "{weakest.text}"'
    return Assessment(reason=reason, probability=weakest.probability, claims=claims)


def check(
    statements: Sequence[Statement], sample: Sample, models: "Models", heads: Heads
) -> tuple[Claim, ...]:
    """A verdict on each statement, against the sample's context."""
    context = Context(sample.context)
    if not context.passages:
        return tuple(_claim(statement, _Finding(0.0, []), (), context) for statement in statements)
    lookups = [
        [] if context.copies_of(statement.words) else [look_up(piece, context) for piece in pieces(statement)]
        for statement in statements
    ]
    readings = iter(read_all([lookup for parts in lookups for lookup in parts], models))
    question = respell(sample.question)
    claims = []
    for statement, parts in zip(statements, lookups, strict=True):
        findings = [_weigh(lookup, *next(readings), context, question, heads) for lookup in parts]
        finding = min(findings) if findings else _Finding(1.0, context.copies_of(statement.words)[:1])
        chunks = _supporting_chunks(statement, finding, context, models) if finding.probability >= 0.5 else ()
        claims.append(_claim(statement, finding, chunks, context))
    return tuple(claims)


def _weigh(
    lookup: Lookup, first: "Reading", second: "Reading", context: Context, question: str, heads: Heads
) -> _Finding:
    risks = word_risks(lookup, first, np.array(heads.probe))
    features = (
        model_features(first, second) | word_features(lookup, context, question) | probe_features(risks)
    )
    # The model also calls unrelated sentences contradictions, so the two must be about the same thing.
    is_denied = max(first.contradicted, second.contradicted) > 0.5 and features["in_nearest"] >= 0.4
    words = lookup.hypothesis.split()[-len(risks) :]
    return _Finding(
        heads.support.probability(features),
        lookup.cover,
        is_denied or bool(features["new_unit"]),
        _riskiest_stretch(words, risks.tolist()),
    )


def _riskiest_stretch(words: list[str], risks: list[float]) -> str:
    start = end = risks.index(max(risks))
    floor = risks[start] - 0.4 * abs(risks[start])
    while start > 0 and risks[start - 1] > floor:
        start -= 1
    while end + 1 < len(risks) and risks[end + 1] > floor:
        end += 1
    return " ".join(words[start : end + 1]).strip(".,;:")


def _supporting_chunks(
    statement: Statement, finding: _Finding, context: Context, models: "Models"
) -> tuple[int, ...]:
    """Every chunk that supports the statement alone, or else those that do so together."""
    wanted = terms(statement.hypothesis)
    covers = context.covers_by_chunk(wanted)
    held = {
        chunk: sum(
            context.weight(term) for term in sorted(context.terms_of(context.with_lead(*cover)) & set(wanted))
        )
        for chunk, cover in covers.items()
    }
    most = max(held.values(), default=0)
    used = {context.chunk_of[index] for index in finding.cover}
    alone = {context.chunk_of[index] for index in context.copies_of(statement.words)}
    candidates = [chunk for chunk in covers if held[chunk] >= _CITABLE * most and chunk not in alone]
    if len(used) == 1:
        alone |= used
        candidates = [chunk for chunk in candidates if chunk not in used]
    elif len(candidates) == 1:
        # No other chunk comes near, so the question is only which of the others add a real part.
        return _contributing(wanted, finding.cover, context)
    readings = models.read([(context.premise(covers[chunk]), statement.hypothesis) for chunk in candidates])
    alone |= {chunk for chunk, reading in zip(candidates, readings, strict=True) if reading.entailed > 0.5}
    return tuple(sorted(alone)) or _contributing(wanted, finding.cover, context)


def _contributing(wanted: list[str], cover: list[int], context: Context) -> tuple[int, ...]:
    missing, chunks = set(wanted), {context.chunk_of[cover[0]]}
    for index in cover:
        added = missing.intersection(context.passages[index].terms)
        missing -= added
        if len(added) >= min(2, len(wanted) / 4):
            chunks.add(context.chunk_of[index])
    return tuple(sorted(chunks))


def _claim(statement: Statement, finding: _Finding, chunks: tuple[int, ...], context: Context) -> Claim:
    verdict: Literal["supported", "unsupported", "contradicted"] = "supported"
    if finding.probability < 0.5:
        verdict = "contradicted" if finding.is_contradicted else "unsupported"
    shown = sorted(finding.cover[: 3 if verdict == "supported" else 1])
    return Claim(
        text=statement.source.text,
        verdict=verdict,
        probability=round(finding.probability, 4),
        start=statement.source.start,
        end=statement.source.end,
        chunks=chunks,
        passage=" ".join(context.passages[index].source for index in shown) or None,
        unsupported_words=None if verdict == "supported" else finding.doubtful_words,
    )
