"""What each `ragstage testset` command prints."""

from collections import Counter
from collections.abc import Iterator, Mapping
from shlex import quote
from typing import TYPE_CHECKING

from ragstage.reports.blocks import Block, NextStep, Notes, Paragraph, Table
from ragstage.reports.summary import usage_sentence
from ragstage.reports.wording import count, percent, snippet
from ragstage.testset.screening import DROP_REASONS

if TYPE_CHECKING:
    from ragstage.testset.convert import Conversion
    from ragstage.testset.files import Addition
    from ragstage.testset.label import Labelling
    from ragstage.testset.mine import Mining
    from ragstage.testset.synth import Synthesis

_RULE_OPTIMISM = "up to 12 points"
"""How much higher recall@1 was on a rule-based set than on real questions, in benchmarks/testset_rules.py."""
_MODEL_CAUTION = (
    "Real users may share fewer, and ask what the corpus lacks. Keep real questions beside these."
)
_RULE_CAUTION = (
    "These are keyword queries with no synonyms, so they flatter keyword search: on XQuAD, BM25's recall@1 "
    f"was {_RULE_OPTIMISM} higher than on real questions. Use them to notice when retrieval breaks, and not "
    "to choose between keyword and vector search."
)


def labelling_blocks(done: "Labelling", corpus: str) -> Iterator[Block]:
    yield Paragraph(f"Wrote {count(done.cases, 'case')} to {done.file}", "strong")
    causes = Counter(case.status for case in done.unlabelled)
    outcomes = {
        f"got evidence, found by machine: {count(done.items, 'item')}": done.labelled,
        "had evidence already": done.had_evidence,
        "have no answer to look for": done.no_answer,
        "not labelled: nothing in the corpus supports the reference": causes["unsupported"],
        "not labelled: not sure": causes["unsure"],
        "not labelled: the judge failed": causes["failed"],
    }
    yield _counts("Cases", outcomes)
    rows = [(snippet(case.id, 24), case.reason) for case in done.unlabelled[:5]]
    yield Table(("case", "why"), rows, "Not labelled")
    if len(done.unlabelled) > len(rows):
        yield Paragraph("The file has the reason for each of the others, as 'why_unlabelled'.")
    if done.usage.calls or done.usage.cached:
        yield Paragraph(f"LLM: {usage_sentence(done.usage)}.")
    if done.incomplete:
        yield NextStep("fix the cause, and run the same command again. What was found is cached.")
    else:
        command = f"ragstage serve --cases {quote(done.file)} --corpus {quote(corpus)}"
        yield NextStep(
            "run your pipeline on the file, or first confirm the labels on the Evidence page.", command
        )


def synthesis_blocks(made: "Synthesis", corpus: str) -> Iterator[Block]:
    how = f"by {made.model}" if made.model else "by rule"
    if made.cases:
        yield Paragraph(f"Wrote {count(made.cases, 'synthetic case')} to {made.file}", "strong")
        sources, passages = count(made.sources, "source"), count(made.passages, "passage")
        yield Paragraph(f"Made {how} from {sources}; the corpus has {passages}.")
    else:
        yield Paragraph(f"No case was made {how}, so {made.file} was not written.", "strong")
    if made.cases < made.asked and not made.incomplete:
        yield Paragraph(f"That is fewer than the {made.asked:,} asked for, since no more passed the checks.")
    if made.model:
        yield Paragraph(f"LLM: {usage_sentence(made.usage)}.")
        yield _counts("Kinds", made.kinds)
    yield _counts("Dropped", {DROP_REASONS[reason]: number for reason, number in made.dropped.items()})
    yield _counts("Requests that failed", {snippet(cause, 140): n for cause, n in made.failed.items()})
    if made.overlap is not None:
        overlap = f"{percent(made.overlap)} of a question's keywords are in its evidence."
        yield Notes([f"How optimistic it is: {overlap} {_MODEL_CAUTION if made.model else _RULE_CAUTION}"])
    if made.dropped and not made.cases and not made.failed:
        yield NextStep("try a stronger model, or another --seed.")
    elif made.incomplete:
        yield NextStep("fix the cause, and run the same command again. Good replies are cached.")
    else:
        judge = "" if made.model else " --judge none"
        command = f"ragstage run {quote(made.file)} --corpus {quote(corpus)}{judge}"
        yield NextStep("read a few, then run your pipeline on them.", command)


def conversion_blocks(done: "Conversion", file: str) -> Iterator[Block]:
    yield Paragraph(f"Wrote {count(done.cases, 'case')} to {file}", "strong")
    traces = f", with {count(done.traces, 'trace')}" if done.traces else ""
    yield Paragraph(f"Read in the {done.layout} layout{traces}.")
    if done.ids_resolved:
        yield Paragraph(f"Turned {count(done.ids_resolved, 'chunk id')} into passages.")
    yield _counts("Evidence, by form", done.evidence)
    if tightening := done.tightening:
        outcomes = {
            "cut to the sentences that support the reference": tightening.cut,
            "kept whole: no sentence supports the reference": tightening.no_support,
            "kept whole: the case has no reference": tightening.no_reference,
            f"kept whole: the judge failed ({snippet(tightening.failure or '', 100)})": tightening.failed,
        }
        yield _counts("Passages", outcomes)
        if tightening.usage.calls or tightening.usage.cached:
            yield Paragraph(f"LLM: {usage_sentence(tightening.usage)}.")
    if tightening and tightening.incomplete:
        yield NextStep("fix the cause, and run the same command with --force. Good replies are cached.")
    elif done.evidence.get("chunk") and not done.ids_resolved:
        yield NextStep("chunk ids break when the chunker changes. Convert again with --corpus CHUNKS.")
    elif done.evidence.get("passage") and not tightening:
        yield NextStep(
            "passages favour the chunker that made them. Before you compare chunkers, cut them to quotes.",
            f"ragstage testset convert {quote(file)} --tighten --out tight.jsonl",
        )
    else:
        yield NextStep("check the set.", f"ragstage testset check {quote(file)}")


def mining_blocks(mined: "Mining") -> Iterator[Block]:
    yield Paragraph(f"Wrote {count(mined.cases, 'real question')} to {mined.file}", "strong")
    steps = {
        "traces read": mined.traces,
        "small talk": mined.small_talk,
        "already in a test set": mined.already_known,
        "repeats": mined.traces - mined.small_talk - mined.already_known - mined.distinct,
        "different questions": mined.distinct,
        "chosen, for variety and for how often they are asked": mined.cases,
        "of them with suggested evidence": mined.with_suggestions,
    }
    yield _counts("From the logs", steps)
    advice = (
        "in the file, rename each right 'suggested_evidence' to 'evidence'; until then no metric reads it."
        if mined.with_suggestions
        else "give 'evidence' to each question that lacks it; --corpus would suggest some."
    )
    command = f"ragstage testset check {quote(mined.file)}"
    yield NextStep(f"{advice} Add a 'reference', then check the set.", command)


def addition_blocks(added: "Addition", run: str, case: str) -> Iterator[Block]:
    headlines = {
        "added": f"Added case {added.id} to {added.file}, pinned.",
        "updated": f"{added.file} already asks this, as case {added.id}. It is now updated and pinned.",
        "unchanged": f"{added.file} already has this as case {added.id}, pinned. Nothing changed.",
    }
    yield Paragraph(headlines[added.change], "strong")
    if added.labelled:
        yield NextStep(f"commit {added.file}. From now on 'ragstage gate' fails whenever this case does.")
    else:
        command = f"ragstage testset add {quote(run)} {quote(case)} --to {quote(added.file)} --reference TEXT"
        yield NextStep("the case has no right answer yet. Give one.", command)


def _counts(title: str, counts: Mapping[str, int]) -> Table:
    return Table((">", ""), [(f"{number:,}", name) for name, number in counts.items() if number], title)
