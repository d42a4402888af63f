"""The screens of the commands that write a test set."""

from collections.abc import Mapping
from shlex import quote
from typing import TYPE_CHECKING

from ragstage.reports.screen import Screen
from ragstage.reports.summary import usage_sentence
from ragstage.reports.wording import count, percent, snippet

if TYPE_CHECKING:
    from ragstage.testset.convert import Conversion, Tightening
    from ragstage.testset.files import Addition
    from ragstage.testset.mine import Mining
    from ragstage.testset.synth import Synthesis

RULE_OPTIMISM = "up to 12 points"
"""How far recall@1 on a rule-based set lay above that on real questions, in benchmarks/testset_rules.py."""


def show_synthesis(made: "Synthesis", corpus: str) -> None:
    from ragstage.testset.screening import DROP_REASONS

    screen = Screen()
    how = f"by {made.model}" if made.model else "by rule"
    if made.cases:
        screen.line(f"Wrote {count(made.cases, 'synthetic case')} to {made.file}", style="bold")
        screen.line(
            f"Made {how} from {count(made.sources, 'source')}; the corpus has "
            f"{count(made.passages, 'passage')}."
        )
    else:
        screen.line(f"No case was made {how}, so {made.file} was not written.", style="bold")
    if made.cases < made.asked and not made.incomplete:
        screen.line(f"That is fewer than the {made.asked:,} asked for: the corpus gave no more that passed.")
    if made.model:
        screen.line(f"LLM: {usage_sentence(made.usage)}.")
        _counts(screen, "Kinds", made.kinds)
    _counts(screen, "Dropped", {DROP_REASONS[reason]: number for reason, number in made.dropped.items()})
    _counts(
        screen, "Requests that failed", {snippet(cause, 140): number for cause, number in made.failed.items()}
    )
    if made.overlap is not None:
        screen.heading("How optimistic it is")
        overlap = f"{percent(made.overlap)} of a question's keywords stand in its evidence."
        caution = (
            "Real users may share fewer, and ask what the corpus lacks. Keep real questions beside these."
            if made.model
            else "These are keyword queries with no synonyms, so they flatter keyword search: on XQuAD, "
            f"BM25's recall@1 was {RULE_OPTIMISM} higher than on real questions. Use them to notice "
            "when retrieval breaks, and not to choose between keyword and vector search."
        )
        screen.line(f"{overlap} {caution}", indent=2)
    if made.dropped and not made.cases and not made.failed:
        screen.next_step("try a stronger model, or another --seed.")
    elif made.incomplete:
        screen.next_step("mend the cause, and run the same command again. Good replies are kept.")
    else:
        judge = "" if made.model else " --judge none"
        command = f"ragstage run {quote(made.file)} --corpus {quote(corpus)}{judge}"
        screen.next_step("read a few, then run your pipeline on them.", command)


def show_conversion(done: "Conversion", file: str) -> None:
    screen = Screen()
    screen.line(f"Wrote {count(done.cases, 'case')} to {file}", style="bold")
    traces = f", with {count(done.traces, 'trace')}" if done.traces else ""
    screen.line(f"Read in the {done.layout} layout{traces}.")
    if done.ids_resolved:
        screen.line(f"Turned {count(done.ids_resolved, 'chunk id')} into passages.")
    _counts(screen, "Evidence, by form", done.evidence)
    if done.tightening:
        _show_tightening(screen, done.tightening)
    if done.tightening and done.tightening.incomplete:
        screen.next_step("mend the cause, and run the same command with --force. Good replies are kept.")
    elif done.evidence.get("chunk") and not done.ids_resolved:
        screen.next_step("chunk ids break when the chunker changes. Convert again with --corpus CHUNKS.")
    elif done.evidence.get("passage") and not done.tightening:
        screen.next_step(
            "passages favour the chunker that made them. Before you compare chunkers, cut them to quotes.",
            f"ragstage testset convert {quote(file)} --tighten --out tight.jsonl",
        )
    else:
        screen.next_step("check the set.", f"ragstage testset check {quote(file)}")


def _show_tightening(screen: Screen, tightening: "Tightening") -> None:
    outcomes = {
        "cut to the sentences that support the reference": tightening.cut,
        "kept whole: no sentence supports the reference": tightening.no_support,
        "kept whole: the case has no reference": tightening.no_reference,
        f"kept whole: the judge failed ({snippet(tightening.failure or '', 100)})": tightening.failed,
    }
    _counts(screen, "Passages", {outcome: number for outcome, number in outcomes.items() if number})
    if tightening.usage.calls or tightening.usage.cached:
        screen.line(f"LLM: {usage_sentence(tightening.usage)}.")


def show_mining(mined: "Mining") -> None:
    screen = Screen()
    screen.line(f"Wrote {count(mined.cases, 'real question')} to {mined.file}", style="bold")
    steps = {
        "traces read": mined.traces,
        "small talk": mined.small_talk,
        "already in a test set": mined.already_known,
        "repeats": mined.traces - mined.small_talk - mined.already_known - mined.distinct,
        "different questions": mined.distinct,
        "chosen, for variety and for how often they are asked": mined.cases,
        "of them with suggested evidence": mined.with_suggestions,
    }
    _counts(screen, "From the logs", {step: number for step, number in steps.items() if number})
    advice = (
        "in the file, rename each right 'suggested_evidence' to 'evidence'; until then no metric reads it. "
        if mined.with_suggestions
        else "give 'evidence' to each question that lacks it; --corpus would suggest some. "
    )
    screen.next_step(
        advice + "Add a 'reference', then check the set.", f"ragstage testset check {quote(mined.file)}"
    )


def show_addition(added: "Addition", run: str, case: str) -> None:
    screen = Screen()
    headlines = {
        "added": f"Added case {added.id} to {added.file}, pinned.",
        "updated": f"{added.file} already asks this, as case {added.id}. It is now updated and pinned.",
        "unchanged": f"{added.file} already has this as case {added.id}, pinned. Nothing changed.",
    }
    screen.line(headlines[added.change], style="bold")
    if added.labelled:
        screen.next_step(f"commit {added.file}. From now on 'ragstage gate' fails whenever this case does.")
    else:
        screen.next_step(
            "nothing says yet what a right answer is. Give one.",
            f"ragstage testset add {quote(run)} {quote(case)} --to {quote(added.file)} --reference TEXT",
        )


def _counts(screen: Screen, heading: str, counts: Mapping[str, int]) -> None:
    if counts:
        screen.heading(heading)
        screen.table((">", ""), ((f"{number:,}", name) for name, number in counts.items()))
