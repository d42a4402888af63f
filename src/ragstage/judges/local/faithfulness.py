"""Checking statements against a context."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

from ragstage.judges.local.heads import Heads
from ragstage.judges.local.lookups import Lookup, lookups_of, read_all
from ragstage.judges.local.passages import Context
from ragstage.judges.local.probes import own_words
from ragstage.judges.local.statements import Statement, statements_of
from ragstage.judges.local.support import claim_features, rival_number
from ragstage.records.judgement import Assessment, Claim, Sample
from ragstage.text.numbers import respell
from ragstage.text.terms import terms

if TYPE_CHECKING:
    from ragstage.judges.local.models import Entailment, Models

# A chunk is asked whether it supports a claim alone if it holds this share of what the best one holds.
_CITABLE = 0.7


class SupportFinding(NamedTuple):
    probability: float
    cover: list[int]
    is_contradicted: bool = False
    doubtful_words: str | None = None
    rival: int | None = None

    @property
    def is_supported(self) -> bool:
        return self.probability >= 0.5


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
    findings = weigh_all(statements, context, sample.question, models, heads)
    return tuple(
        _claim(statement, finding, context, models)
        for statement, finding in zip(statements, findings, strict=True)
    )


def weigh_all(
    statements: Sequence[Statement], context: Context, question: str, models: "Models", heads: Heads
) -> list[SupportFinding]:
    if not context.passages:
        return [SupportFinding(0.0, []) for _ in statements]
    question = respell(question)
    lookups = lookups_of(statements, context, question)
    told = set(terms(" ".join([question, *(one.words for one in statements)])))
    readings = iter(read_all([lookup for parts in lookups for lookup in parts], models))
    return [
        min(
            (_weigh(lookup, next(readings), context, question, told, heads) for lookup in parts),
            key=lambda finding: finding.probability,
        )
        if parts
        else SupportFinding(1.0, context.copies_of(statement.words)[:1])
        for statement, parts in zip(statements, lookups, strict=True)
    ]


def _weigh(
    lookup: Lookup, reading: "Entailment", context: Context, question: str, told: set[str], heads: Heads
) -> SupportFinding:
    words = own_words(lookup, reading)
    features = claim_features(lookup, reading, context, question, told)
    features |= words.features(heads.word_probe, heads.claim_probe)
    # The model also calls unrelated sentences contradictions, so the two must be about the same thing.
    rival = rival_number(lookup, context)
    denial = reading.contradicted if lookup.closeness >= 0.4 or rival is not None else 0.0
    if lookup.statement.is_denial:
        return SupportFinding(denial, lookup.cover, reading.entailed > 0.5, None, rival)
    return SupportFinding(
        heads.support.probability(features),
        lookup.cover,
        denial > 0.5 or bool(features["veto_other_number"] or features["veto_misplaced_number"]),
        words.riskiest_words(heads.word_probe),
        rival,
    )


def _supporting_chunks(
    statement: Statement, finding: SupportFinding, context: Context, models: "Models"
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
    used = {context.chunk_of[index] for index in _contributing(wanted, finding.cover, context)}
    alone = {context.chunk_of[index] for index in context.copies_of(statement.words)}
    candidates = [chunk for chunk in covers if held[chunk] >= _CITABLE * most and chunk not in alone]
    if len(used) == 1:
        alone |= used
        candidates = [chunk for chunk in candidates if chunk not in used]
    elif len(candidates) == 1:
        return tuple(sorted(used))
    readings = models.read([(context.premise(covers[chunk]), statement.hypothesis) for chunk in candidates])
    alone |= {chunk for chunk, reading in zip(candidates, readings, strict=True) if reading.entailed > 0.5}
    return tuple(sorted(alone or used))


def _contributing(wanted: list[str], cover: list[int], context: Context) -> list[int]:
    """The passages of a cover that add more than a stray word."""
    missing, kept = set(wanted), []
    for index in cover:
        added = missing.intersection(context.passages[index].terms)
        missing -= added
        if index == cover[0] or len(added) > 1 or any(term[0].isdigit() for term in added):
            kept.append(index)
    return kept


def _claim(statement: Statement, finding: SupportFinding, context: Context, models: "Models") -> Claim:
    verdict: Literal["supported", "unsupported", "contradicted"]
    if finding.is_supported:
        verdict, chunks = "supported", _supporting_chunks(statement, finding, context, models)
        shown = sorted(_contributing(terms(statement.hypothesis), finding.cover, context))
    else:
        verdict, chunks = "contradicted" if finding.is_contradicted else "unsupported", ()
        shown = finding.cover[:1] if finding.rival is None else [finding.rival]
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
