"""`ragstage testset`: synth, mine, add, check and convert."""

import math
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from ragstage.cli import options
from ragstage.cli.output import print_json, reading_store
from ragstage.errors import IncompleteError, InputError
from ragstage.reports.progress import notice, progress

app = typer.Typer()
testset = typer.Typer(help="Make, convert and check test sets.", no_args_is_help=True)
app.add_typer(testset, name="testset")

NewFile = Annotated[Path, typer.Option("--out", metavar="FILE", help="The test set to write, as JSON Lines.")]
Size = Annotated[int, typer.Option("--size", "-n", metavar="N", min=1, max=1_000_000, help="How many cases.")]
Seed = Annotated[int, typer.Option(metavar="N", min=0, help="Another seed draws another sample.")]
Force = Annotated[bool, typer.Option("--force", help="Replace the file even if cases in it would be lost.")]


@testset.command()
@options.judging(without=("model_dir", "rubrics"))
def synth(
    context: typer.Context,
    corpus: Annotated[
        str,
        typer.Argument(metavar="CORPUS", help="A folder of documents, one document, or a table of chunks."),
    ],
    out: NewFile = Path("synthetic.jsonl"),
    size: Size = 100,
    kinds: Annotated[
        list[str] | None,
        typer.Option(
            "--kind",
            metavar="KIND",
            help="Only specific, broad, terse, multi_hop, ambiguous, unanswerable, injection, contradiction "
            "or empty_retrieval; repeatable.",
        ),
    ] = None,
    seed: Seed = 0,
    force: Force = False,
    judge: Annotated[
        str,
        typer.Option(
            "--judge",
            metavar="LLM",
            help="Who writes the questions: openai:MODEL, anthropic:MODEL, or none for queries made by rule.",
        ),
    ] = "none",
    json: options.Json = False,
) -> None:
    """Write questions, with references and evidence, from a corpus."""
    from ragstage.reports.testset import show_synthesis
    from ragstage.workflows.testset.synth import synthesize

    settings = options.judge_settings(context)
    with progress("Writing questions", first="Reading the corpus") as report:
        made = synthesize(
            corpus, out, size=size, judge=settings, seed=seed, kinds=kinds or (), force=force, progress=report
        )
    _tell(made.notices)
    if json:
        print_json(made)
    else:
        show_synthesis(made, corpus)
    if made.incomplete:
        raise IncompleteError(made.incomplete)


@testset.command()
def mine(
    logs: Annotated[list[str], typer.Argument(metavar="LOGS", help="Traces, each with its question.")],
    out: NewFile = Path("mined.jsonl"),
    size: Size = 50,
    corpus: options.Corpus = None,
    exclude: Annotated[
        list[str] | None,
        typer.Option(metavar="CASES", help="Leave out this test set's questions; repeatable."),
    ] = None,
    columns: options.Columns = None,
    seed: Seed = 0,
    force: Force = False,
    json: options.Json = False,
) -> None:
    """Sample real questions from logs, with evidence to confirm."""
    from ragstage.reports.testset import show_mining
    from ragstage.workflows.testset import mine as mining

    with progress("Reading questions") as report:
        mined = mining.mine(
            logs,
            out,
            size=size,
            seed=seed,
            columns=options.pairs(columns, "--map"),
            corpus=corpus,
            exclude=exclude or (),
            force=force,
            progress=report,
        )
    _tell(mined.notices)
    if json:
        print_json(mined)
    else:
        show_mining(mined)


@testset.command()
def add(
    run: options.RunName,
    case: Annotated[str, typer.Argument(metavar="CASE", help="The id of one of its cases.")],
    to: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The test set: the run's own unless given.")
    ] = None,
    reference: Annotated[
        list[str] | None, typer.Option(metavar="TEXT", help="A right answer; repeatable.")
    ] = None,
    evidence: Annotated[
        list[str] | None, typer.Option(metavar="QUOTE", help="A needed fact; repeatable.")
    ] = None,
    json: options.Json = False,
) -> None:
    """Put a case of a run into a test set for good, pinned."""
    from ragstage.reports.testset import show_addition
    from ragstage.workflows.testset.add import add_from_run

    with reading_store() as database:
        added = add_from_run(run, case, database, to=to, reference=reference or (), evidence=evidence or ())
    if json:
        print_json(added)
    else:
        show_addition(added, run, case)


@testset.command()
def check(
    context: typer.Context,
    cases: Annotated[
        str | None, typer.Argument(metavar="CASES", help="A test set: that of ragstage.toml unless given.")
    ] = None,
    corpus: options.Corpus = None,
    columns: options.Columns = None,
    strict: Annotated[bool, typer.Option("--strict", help="Exit with status 1 if there is a fault.")] = False,
    json: options.Json = False,
) -> None:
    """Find duplicates and stale labels. Also says how small a change the set can detect."""
    from ragstage.reports.testset_check import EXAMPLES, show_health
    from ragstage.workflows.testset.check import check_test_set

    of_run = (context.find_root().default_map or {}).get("run", {})
    if cases is None and "cases" not in of_run:
        raise InputError("Name the test set: ragstage testset check CASES.")
    if cases is None or cases == of_run.get("cases"):  # read it as `run` does
        cases = str(of_run["cases"])
        columns = columns or [str(pair) for pair in of_run.get("columns", ())]
        corpus = corpus or (str(of_run["corpus"]) if "corpus" in of_run else None)
    with progress("Looking evidence up", first="Reading the test set") as report:
        health = check_test_set(
            cases,
            columns=options.pairs(columns, "--map"),
            corpus=corpus,
            nearest_for=math.inf if json else EXAMPLES,
            progress=report,
        )
    _tell(health.notices)
    if json:
        print_json(health)
    else:
        show_health(health, cases)
    if strict and health.faults:
        raise typer.Exit(1)


@testset.command()
@options.judging(without=("rubrics",))
def convert(
    context: typer.Context,
    cases: Annotated[str, typer.Argument(metavar="CASES", help="A test set, in any format and layout.")],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The test set to write: standard output unless given.")
    ] = None,
    traces: Annotated[
        str | None, typer.Option(metavar="FILE", help="Traces to put on their cases' lines.")
    ] = None,
    columns: options.Columns = None,
    corpus: Annotated[
        str | None,
        typer.Option(metavar="CHUNKS", help="The chunks that the labels name; ids become passages."),
    ] = None,
    tighten: Annotated[
        bool, typer.Option("--tighten", help="Cut each passage to the sentences that support the reference.")
    ] = False,
    force: Force = False,
    judge: options.JudgeName = "local",
    json: options.Json = False,
) -> None:
    """Write any test set in ragstage's layout."""
    import msgspec

    from ragstage.formats.cases import entry_to_row
    from ragstage.reports.testset import show_conversion
    from ragstage.workflows.testset import convert as converting
    from ragstage.workflows.testset.files import as_lines, require_json_lines, write_test_set

    if out:
        require_json_lines(out)
    with progress("Tightening", first="Converting") as report:
        entries, done = converting.convert(
            cases,
            traces=traces,
            columns=options.pairs(columns, "--map"),
            corpus=corpus,
            tighten_with=options.judge_settings(context) if tighten else None,
            progress=report,
        )
    _tell(done.notices)
    rows = map(entry_to_row, entries)
    if out:
        with progress("Writing the test set"):
            write_test_set(out, rows, force=force)
    if json:
        print_json(msgspec.structs.asdict(done) | ({"file": out} if out else {"rows": list(rows)}))
    elif out:
        show_conversion(done, str(out))
    else:
        sys.stdout.buffer.writelines(as_lines(rows))
    if done.tightening and done.tightening.incomplete:
        raise IncompleteError(
            f"The judge failed, so some passages are still whole: {done.tightening.failure}"
        )


def _tell(notices: Iterable[str]) -> None:
    for message in notices:
        notice(message)
