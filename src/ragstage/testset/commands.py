"""`ragstage testset`: label, synth, mine, add, check and convert."""

import math
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ragstage.commands import options
from ragstage.commands.output import print_json, reading_store
from ragstage.errors import IncompleteError, InputError
from ragstage.records.settings import JUDGE_OPTIONS
from ragstage.reports.progress import notice, progress

if TYPE_CHECKING:
    from ragstage.reports.blocks import Block

testset = click.Group("testset", help="Make, convert and check test sets.")

seed_option = click.option(
    "--seed", metavar="N", type=click.IntRange(0), default=0, help="Another seed draws another sample."
)
force_option = click.option(
    "--force", is_flag=True, help="Replace the file even if cases in it would be lost."
)


judge_and_output = options.named(
    "judge", "encoding", "json", *(n for n in JUDGE_OPTIONS if n not in ("judge", "rubrics"))
)


def out_option(default: str) -> Callable[[options.Command], options.Command]:
    text = "The test set to write, as JSON Lines."
    return click.option("--out", metavar="FILE", type=Path, default=Path(default), help=text)


def size_option(default: int) -> Callable[[options.Command], options.Command]:
    sizes = click.IntRange(1, 1_000_000)
    return click.option("--size", "-n", metavar="N", type=sizes, default=default, help="How many cases.")


@testset.command()
@click.argument("cases", help="A test set with references, in any format and layout.")
@options.corpus
@out_option("labelled.jsonl")
@options.columns
@force_option
@judge_and_output
def label(
    cases: str, corpus: str | None, out: Path, columns: tuple[str, ...], force: bool, json: bool, **_: object
) -> None:
    """Find the sentences of a corpus that support each reference."""
    from ragstage.testset import label as labelling
    from ragstage.testset.report import labelling_blocks

    if corpus is None:
        raise InputError(f"Name the documents to search: ragstage testset label {cases} --corpus PATH.")
    judge, mapped = options.judge_settings(click.get_current_context()), options.pairs(columns)
    with progress("Finding evidence", first="Reading the corpus") as report:
        done = labelling.label(cases, corpus, out, judge=judge, columns=mapped, force=force, progress=report)
    _print(done, labelling_blocks(done, corpus), json, done.incomplete)


@testset.command()
@click.argument("corpus", help="A folder of documents, one document, or a table of chunks.")
@out_option("synthetic.jsonl")
@size_option(100)
@click.option(
    "--kind",
    "kinds",
    metavar="KIND",
    multiple=True,
    help="Only specific, broad, terse, multi_hop, ambiguous, unanswerable, injection, contradiction or "
    "empty_retrieval; repeatable.",
)
@seed_option
@force_option
@click.option(
    "--judge",
    metavar="LLM",
    default="none",
    help="Who writes the questions: openai:MODEL, anthropic:MODEL, or none for queries made by rule.",
)
@options.encoding
@options.json
@options.judging(without=("model_dir", "rubrics"))
def synth(
    corpus: str, out: Path, size: int, kinds: tuple[str, ...], seed: int, force: bool, json: bool, **_: object
) -> None:
    """Write questions, with references and evidence, from a corpus."""
    from ragstage.testset.report import synthesis_blocks
    from ragstage.testset.synth import synthesize

    settings = options.judge_settings(click.get_current_context())
    with progress("Writing questions", first="Reading the corpus") as report:
        made = synthesize(
            corpus, out, size=size, judge=settings, seed=seed, kinds=kinds, force=force, progress=report
        )
    _print(made, synthesis_blocks(made, corpus), json, made.incomplete)


@testset.command()
@click.argument("logs", nargs=-1, required=True, help="Traces, each with its question.")
@out_option("mined.jsonl")
@size_option(50)
@options.corpus
@click.option(
    "--exclude", metavar="CASES", multiple=True, help="Leave out this test set's questions; repeatable."
)
@options.columns
@seed_option
@force_option
@judge_and_output
def mine(logs: tuple[str, ...], out: Path, columns: tuple[str, ...], json: bool, **given: Any) -> None:
    """Sample real questions from logs, with evidence to confirm."""
    from ragstage.testset import mine as mining
    from ragstage.testset.report import mining_blocks

    judge, mapped = options.judge_settings(click.get_current_context()), options.pairs(columns)
    settings = {name: given[name] for name in ("size", "seed", "corpus", "exclude", "force")}
    with progress("Mining questions") as report:
        mined = mining.mine(logs, out, **settings, columns=mapped, judge=judge, progress=report)
    _print(mined, mining_blocks(mined), json)


@testset.command()
@click.argument("run", help="A run id, 'latest' or a run file.")
@click.argument("case", help="The id of one of its cases.")
@click.option("--to", metavar="FILE", type=Path, help="The test set: the run's own unless given.")
@click.option("--reference", metavar="TEXT", multiple=True, help="A right answer; repeatable.")
@click.option("--evidence", metavar="QUOTE", multiple=True, help="A needed fact; repeatable.")
@options.encoding
@options.json
def add(run: str, case: str, json: bool, encoding: str | None, **settings: Any) -> None:
    """Add a case of a run to a test set, and pin it."""
    from ragstage.testset.add import add_from_run
    from ragstage.testset.report import addition_blocks

    with reading_store() as database:
        added = add_from_run(run, case, database, **settings)
    _print(added, addition_blocks(added, run, case), json)


@testset.command()
@click.argument("cases", required=False, help="A test set: that of ragstage.toml unless given.")
@options.corpus
@options.columns
@click.option("--strict", is_flag=True, help="Exit with status 1 if there is a fault.")
@options.encoding
@options.json
def check(
    cases: str | None, corpus: str | None, columns: tuple[str, ...], strict: bool, json: bool, **_: object
) -> None:
    """Find duplicates and stale labels. Also says how small a change the set can detect."""
    from ragstage.formats.encoding import reading_as
    from ragstage.testset.check import check_test_set
    from ragstage.testset.check_report import EXAMPLES, health_blocks

    context = click.get_current_context()
    of_run = (context.find_root().default_map or {}).get("run", {})
    if cases is None and "cases" not in of_run:
        raise InputError("Name the test set: ragstage testset check CASES.")
    if cases is None or cases == of_run.get("cases"):  # read it as `run` does
        cases = of_run["cases"]
        columns = columns or tuple(of_run.get("columns", ()))
        corpus = corpus or of_run.get("corpus")
        context.with_resource(reading_as(context.params["encoding"] or of_run.get("encoding")))
    with progress("Looking evidence up", first="Reading the test set") as report:
        mapped, nearest = options.pairs(columns), math.inf if json else EXAMPLES
        health = check_test_set(cases, columns=mapped, corpus=corpus, nearest_for=nearest, progress=report)
    _print(health, health_blocks(health, cases), json)
    if strict and health.faults:
        sys.exit(1)


@testset.command()
@click.argument("cases", help="A test set, in any format and layout.")
@click.option("--out", metavar="FILE", type=Path, help="The test set to write: standard output unless given.")
@click.option("--traces", metavar="FILE", help="Traces to put on their cases' lines.")
@options.columns
@click.option("--corpus", metavar="CHUNKS", help="The chunks that the labels name; ids become passages.")
@click.option("--tighten", is_flag=True, help="Cut each passage to the sentences that support the reference.")
@force_option
@judge_and_output
def convert(cases: str, out: Path | None, force: bool, json: bool, **given: Any) -> None:
    """Write any test set in ragstage's layout."""
    import msgspec

    from ragstage.formats.cases import entry_to_row
    from ragstage.testset import convert as converting
    from ragstage.testset.files import as_lines, check_test_set_output, write_test_set
    from ragstage.testset.report import conversion_blocks

    if out:
        check_test_set_output(out, [cases, given["traces"], given["corpus"]])
    with progress("Tightening", first="Converting") as report:
        entries, done = converting.convert(
            cases,
            traces=given["traces"],
            columns=options.pairs(given["columns"]),
            corpus=given["corpus"],
            tighten_with=options.judge_settings(click.get_current_context()) if given["tighten"] else None,
            replacing=None if force else out,
            progress=report,
        )
    for message in done.notices:
        notice(message)
    rows = map(entry_to_row, entries)
    if out:
        with progress("Writing the test set"):
            write_test_set(out, rows, force=force)
    if json:
        print_json(msgspec.structs.asdict(done) | ({"file": out} if out else {"rows": list(rows)}))
    elif out:
        _print_blocks(conversion_blocks(done, str(out)))
    else:
        sys.stdout.buffer.writelines(as_lines(rows))
    if done.tightening and done.tightening.incomplete:
        raise IncompleteError(f"The judge failed, so some passages are uncut: {done.tightening.failure}")


def _print(result: object, blocks: Iterable["Block"], json: bool, incomplete: str | None = None) -> None:
    for message in getattr(result, "notices", ()):
        notice(message)
    if json:
        print_json(result)
    else:
        _print_blocks(blocks)
    if incomplete:
        raise IncompleteError(incomplete)


def _print_blocks(blocks: Iterable["Block"]) -> None:
    from ragstage.reports.blocks import Section
    from ragstage.reports.terminal import print_sections

    print_sections([Section("", list(blocks))])
