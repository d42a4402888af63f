"""The criteria that read the context: faithfulness and retrieval."""

from collections.abc import Sequence
from typing import Literal, TypeVar, get_args

from msgspec import Struct

from ragstage.judges.llm.plan import CriterionPlan, Numbered, asked, check_one_each, numbered
from ragstage.judges.llm.prompt import Prompt
from ragstage.records.judgement import Assessment, Claim, Sample
from ragstage.text.folding import squeeze
from ragstage.text.sentences import Sentence, split_sentences

FAITHFULNESS = """\
Check each numbered sentence of an answer against the numbered chunks, not your own knowledge. Look for \
invented or altered facts that would mislead a reader. Give exactly one verdict per sentence:
supported: its facts are in the chunks, or are a fair paraphrase, summary, rounding, calculation or inference
loose: it rests on the chunks, and strays only in ways that change nothing that matters to a reader: a \
characterisation, generalisation or conclusion that fits them, imprecise wording, one reading of an unclear \
chunk, an aside that is obvious or common knowledge. Never a new name, number or date
contradicted: it clearly changes a fact (who, what, when, how many, whether), or says that the chunks lack \
what they hold
unsupported: it adds a specific fact (a name, number, event, cause, step or feature) that no chunk gives, \
even a true one; null in data means unknown, not no
declines: only says that it cannot answer, or rightly that the chunks do not mention something
filler: has no fact to check (greeting, heading, lead-in, question, remark on the sources, general advice \
or caveat)
In unsupported_words, quote the words that lack support, else "". In chunks, list every chunk that supports \
the sentence. Explain in one short sentence."""

RETRIEVAL = """\
Grade each numbered chunk, exactly once, for answering the question:
full: holds the answer
partial: holds a fact that the answer needs
related: on the subject, but of no use
unrelated: on another subject
For each numbered part of the reference answer, if any, exactly once: it is supported only if all of it is \
stated in the chunks or follows directly; list those chunks. Explain in one short sentence."""

Grade = Literal["unrelated", "related", "partial", "full"]
_STRONGEST_FIRST = ("supported", "contradicted", "unsupported", "declines", "filler")


class _SentenceVerdict(Struct):
    n: int
    unsupported_words: str
    chunks: list[int]
    verdict: Literal["supported", "loose", "contradicted", "unsupported", "declines", "filler"]

    def __post_init__(self) -> None:
        # A verdict of its own lets the model note harmless wording without failing the sentence.
        if self.verdict == "loose":
            self.verdict, self.unsupported_words = "supported" if self.chunks else "filler", ""


class FaithfulnessReply(Struct):
    sentences: list[_SentenceVerdict]
    explanation: str


class _ChunkGrade(Struct):
    n: int
    grade: Grade


class _PartVerdict(Struct):
    n: int
    chunks: list[int]
    verdict: Literal["supported", "unsupported"]


class RetrievalReply(Struct):
    chunks: list[_ChunkGrade]
    parts: list[_PartVerdict]
    explanation: str


Verdict = TypeVar("Verdict", _SentenceVerdict, _PartVerdict)


def faithfulness(sample: Sample) -> CriterionPlan[FaithfulnessReply] | Assessment:
    sentences = split_sentences(sample.answer)
    if not sentences:
        return Assessment(label="refused", reason="The answer is empty.")
    texts = numbered(sentence.text for sentence in sentences)
    has_context = any(map(str.strip, sample.context))

    def prompt_for(chunks: Numbered) -> Prompt[FaithfulnessReply]:
        def check(reply: FaithfulnessReply) -> None:
            check_one_each([verdict.n for verdict in reply.sentences], texts, "sentence")
            for verdict in reply.sentences if has_context else ():
                _check_sources(verdict, chunks, "sentence")
                if verdict.verdict == "supported" and _quotes(verdict.unsupported_words, texts[verdict.n]):
                    raise ValueError(f"sentence {verdict.n} is supported, yet has unsupported words")

        data = {**asked(sample), "chunks": chunks, "sentences": texts}
        return Prompt(FAITHFULNESS, data, FaithfulnessReply, check, 40 + 40 * len(texts))

    def conclude(replies: Sequence[FaithfulnessReply]) -> Assessment:
        verdicts = _by_number([verdict for reply in replies for verdict in reply.sentences])
        claims = tuple(
            claim
            for number, sentence in enumerate(sentences, 1)
            if (claim := _claim(sentence, verdicts[number], has_context))
        )
        declines = any(verdict.verdict == "declines" for given in verdicts.values() for verdict in given)
        reason = _reason(replies) if has_context or not claims else "There is no context to support a claim."
        return Assessment(label="refused" if declines and not claims else None, claims=claims, reason=reason)

    return CriterionPlan(prompt_for, conclude, numbered(sample.context))


def retrieval(sample: Sample) -> CriterionPlan[RetrievalReply] | Assessment:
    # Any one reference is a right answer, so recall is that of the one that the context covers best.
    alternatives = [list(sample.facts)] if sample.facts else [_sentences(text) for text in sample.reference]
    parts = numbered(dict.fromkeys(part for alternative in alternatives for part in alternative))

    def prompt_for(chunks: Numbered) -> Prompt[RetrievalReply]:
        def check(reply: RetrievalReply) -> None:
            check_one_each([grade.n for grade in reply.chunks], chunks, "chunk")
            if parts:
                check_one_each([verdict.n for verdict in reply.parts], parts, "part")
                for verdict in reply.parts:
                    _check_sources(verdict, chunks, "part")

        data = {**asked(sample), "chunks": chunks, "parts": parts}
        return Prompt(RETRIEVAL, data, RetrievalReply, check, 40 + 12 * len(chunks) + 20 * len(parts))

    def conclude(replies: Sequence[RetrievalReply]) -> Assessment:
        grades = [0] * len(sample.context)
        for given in (grade for reply in replies for grade in reply.chunks):
            grades[given.n - 1] = max(grades[given.n - 1], get_args(Grade).index(given.grade))
        verdicts = _by_number([verdict for reply in replies for verdict in reply.parts])
        sources = {text: _sources(verdicts.get(number, [])) for number, text in parts.items()}
        best = max(
            filter(None, alternatives),
            key=lambda texts: sum(bool(sources[text]) for text in texts) / len(texts),
            default=[],
        )
        claims = tuple(
            Claim(text, "supported" if sources[text] else "unsupported", chunks=sources[text])
            for text in best
        )
        return Assessment(reason=_reason(replies), claims=claims, grades=tuple(grades))

    return CriterionPlan(prompt_for, conclude, numbered(sample.context)) if sample.context else conclude([])


def _sentences(text: str) -> list[str]:
    return [sentence.text for sentence in split_sentences(text)]


def _check_sources(verdict: Verdict, chunks: Numbered, what: str) -> None:
    if verdict.verdict != "supported":
        return
    if not verdict.chunks:
        raise ValueError(f"{what} {verdict.n} is supported, yet names no chunk")
    if unknown := set(verdict.chunks) - chunks.keys():
        raise ValueError(f"{what} {verdict.n} names chunk {min(unknown)}, which was not given")


def _quotes(words: str, sentence: str) -> bool:
    """Whether the words quote the sentence. Models also write "none" or "-" for no words."""
    quoted = squeeze(words).strip("'.")
    return quoted not in ("", "none", "n/a") and quoted in squeeze(sentence)


def _by_number(verdicts: list[Verdict]) -> dict[int, list[Verdict]]:
    grouped: dict[int, list[Verdict]] = {}
    for verdict in verdicts:
        grouped.setdefault(verdict.n, []).append(verdict)
    return grouped


def _sources(verdicts: list[Verdict]) -> tuple[int, ...]:
    supported = (verdict for verdict in verdicts if verdict.verdict == "supported")
    return tuple(sorted({number - 1 for verdict in supported for number in verdict.chunks}))


def _claim(sentence: Sentence, verdicts: list[_SentenceVerdict], has_context: bool) -> Claim | None:
    strongest = min(verdicts, key=lambda given: _STRONGEST_FIRST.index(given.verdict))
    if strongest.verdict not in ("supported", "contradicted", "unsupported"):
        return None
    verdict = strongest.verdict if has_context else "unsupported"
    return Claim(
        sentence.text,
        verdict,
        start=sentence.start,
        end=sentence.end,
        chunks=_sources(verdicts) if has_context else (),
        unsupported_words=None if verdict == "supported" else strongest.unsupported_words.strip() or None,
    )


def _reason(replies: Sequence[FaithfulnessReply | RetrievalReply]) -> str:
    if len(replies) == 1:
        return replies[0].explanation
    if not replies:
        return "The context is empty."
    return (
        f"The context was too long for the judge, and was judged in {len(replies)} parts. A statement that "
        "needs two parts together counts as unsupported."
    )
