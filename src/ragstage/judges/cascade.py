"""The cascade: the local judge reads everything, and an LLM gets only what that leaves open.

The two make different mistakes, so an answer is unfaithful only if the local judge flags it and the LLM
finds the fault.
"""

import re
from collections import Counter

from msgspec.structs import replace

from ragstage.judges.caching import CachingJudge
from ragstage.judges.protocol import Judge
from ragstage.judges.versions import identity_of
from ragstage.records.judgement import Assessment, Claim, JudgeInfo, Sample, Usage
from ragstage.text.excerpts import Excerpt
from ragstage.text.language import is_foreign
from ragstage.text.sentences import split_sentences

DOUBTFUL = {"faithfulness": (0, 0.5), "correctness": (0.05, 0.9), "answer_relevance": (0.02, 0.7)}
"""The LLM decides where the local judge's probability lies between these. That of an answer's
faithfulness is its weakest claim's, and is never too low to ask: a right calculation can score near 0."""
SURE_CLAIM = 0.9
"""In a doubtful answer, the LLM checks each claim below this: the most doubt is often on the wrong claim."""
_REFERS_BACK = re.compile(r"\b(?:it|its|they|their|them|he|his|she|her|this|these|those)\b", re.IGNORECASE)
_LEAD_IN = re.compile(r"\A#|:[*_]{0,3}\Z")
_WORST_FIRST = ("contradicted", "unsupported", "supported")


class CascadeJudge(Judge):
    def __init__(self, local: CachingJudge, llm: Judge) -> None:
        self._local, self._llm = local, llm
        self.criteria, self.capabilities, self.spending = llm.criteria, llm.capabilities, llm.spending
        self.estimate_assumptions = (
            "Where the local judge has not yet seen an English answer, it is taken to hand every other one "
            "to the LLM. If it hands over all of them, that part of the cost doubles.",
            *llm.estimate_assumptions,
        )
        self._identity = identity_of("cascade", local.info.identity, llm.info.identity, DOUBTFUL, SURE_CLAIM)
        self._unseen: Counter[str] = Counter()

    @property
    def info(self) -> JudgeInfo:  # type: ignore[override]  # the LLM's grows as the server reports models
        info = self._llm.info
        return replace(info, name=f"{self._local.info.name}+{info.name}", identity=self._identity)

    async def assess(self, criterion: str, sample: Sample) -> Assessment:
        first = await self._local.assess(criterion, sample) if criterion in self._local.criteria else None
        asked = _left_open(criterion, sample, first)
        if asked is None:
            assert first
            result = replace(first, decided_by=self._local.info.name)
        else:
            result = await self._llm.assess(criterion, asked)
            if criterion == "faithfulness" and first and first.status == result.status == "scored":
                result = _with_second_opinion(first, result, _excerpt(sample.answer, first))
            name = self._llm.info.name
            reason = f"{result.reason} (decided by {name})" if result.status == "scored" else result.reason
            result = replace(result, reason=reason, decided_by=name)
        saved = self._saved(criterion, sample, asked)
        return replace(result, usage=replace(result.usage or Usage(), saved=saved))

    def estimate(self, criterion: str, sample: Sample, counted: set[str] | None) -> Usage:
        asked: Sample | None = sample
        if criterion in self._local.criteria:
            if first := self._local.cached(criterion, sample):
                asked = _left_open(criterion, sample, first)
            elif not is_foreign(" ".join((sample.question, sample.answer, *sample.context[:1]))):
                self._unseen[criterion] += 1
                asked = sample if criterion != "retrieval" and self._unseen[criterion] % 2 else None
        return self._llm.estimate(criterion, asked, counted) if asked else Usage()

    async def aclose(self) -> None:
        await self._local.aclose()
        await self._llm.aclose()

    def _saved(self, criterion: str, sample: Sample, asked: Sample | None) -> Usage | None:
        """Estimates how much more the LLM alone would have been sent, with an empty cache."""
        if asked == sample:
            return None
        alone = self._llm.estimate(criterion, sample, None)
        sent = self._llm.estimate(criterion, asked, None) if asked else Usage()
        return Usage(
            alone.calls - sent.calls,
            alone.input_tokens - sent.input_tokens,
            alone.output_tokens - sent.output_tokens,
            cost=None if alone.cost is None else alone.cost - (sent.cost or 0),
        )


def _left_open(criterion: str, sample: Sample, first: Assessment | None) -> Sample | None:
    """What the LLM is asked, or None if the local judge's verdict stands."""
    if first is None or first.status != "scored":
        return sample
    low, high = DOUBTFUL.get(criterion, (0, 0))
    if first.probability is None or not low <= first.probability < high:
        return None
    return (
        replace(sample, answer=_excerpt(sample.answer, first).text) if criterion == "faithfulness" else sample
    )


def _is_open(claim: Claim) -> bool:
    return claim.verdict != "supported" or (claim.probability or 1) < SURE_CLAIM


def _overlap(claim: Claim, start: int, end: int) -> bool:
    return claim.start is None or claim.end is None or (claim.start < end and start < claim.end)


def _excerpt(answer: str, first: Assessment) -> Excerpt:
    """The open claims' sentences, each with the heading or earlier sentence that it refers to."""
    claims = list(filter(_is_open, first.claims))
    sentences = split_sentences(answer)
    shown: set[int] = set()
    lead_in: list[int] = []
    for place, sentence in enumerate(sentences):
        if any(_overlap(claim, sentence.start, sentence.end) for claim in claims):
            earliest = place
            while earliest and earliest - 1 not in shown and _REFERS_BACK.search(sentences[earliest].text):
                earliest -= 1
            shown |= {*range(earliest, place + 1), *lead_in}
        is_header = sentence.text.startswith("|") and not (
            place and sentences[place - 1].text.startswith("|")
        )
        if is_header or _LEAD_IN.search(sentence.text):
            lead_in = [place]
    whole, parts = Excerpt.whole(answer), []
    for sentence in (sentences[place] for place in sorted(shown)):
        parts += [whole.part(sentence.start, sentence.end), Excerpt.added("\n\n", sentence.end)]
    return Excerpt.joined(parts[:-1])


def _with_second_opinion(first: Assessment, second: Assessment, excerpt: Excerpt) -> Assessment:
    """Gives each open claim the LLM's verdict. One in which the LLM finds no fact is dropped."""
    spans = [(other, excerpt.original_span(other.start or 0, other.end or 0)) for other in second.claims]
    claims = []
    for claim in first.claims:
        if not (_is_open(claim) and excerpt.text):
            claims.append(claim)
        elif opinions := [other for other, span in spans if span is None or _overlap(claim, *span)]:
            worst = min(opinions, key=lambda other: _WORST_FIRST.index(other.verdict))
            passage = claim.passage if worst.verdict != "supported" else None
            claims.append(replace(worst, text=claim.text, start=claim.start, end=claim.end, passage=passage))
    agreed = any(claim.verdict != "supported" for claim in claims)
    reason = second.reason if agreed or not claims else "no doubtful claim is unsupported"
    return replace(second, reason=reason, label=None if claims else second.label, claims=tuple(claims))
