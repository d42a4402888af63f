"""`ragstage retrieval`."""

import gc
import os

import click

from ragstage.commands import options
from ragstage.commands.output import print_json
from ragstage.reports.progress import progress


@click.command()
@click.argument("qrels", help="Judgements: TREC, BEIR, JSON or a table.")
@click.argument(
    "runs",
    nargs=-1,
    required=True,
    metavar="RUNFILE...",
    help="Ranked results: TREC, MS MARCO, JSON or a table.",
)
@options.metrics
@click.option(
    "--relevance-level",
    metavar="N",
    type=click.IntRange(1),
    default=1,
    help="The lowest grade that is relevant.",
)
@click.option("--per-query", "-q", is_flag=True, help="Show each query's values.")
@options.encoding
@options.json
def retrieval(
    qrels: str,
    runs: tuple[str, ...],
    metrics: tuple[str, ...],
    relevance_level: int,
    per_query: bool,
    json: bool,
    **_: object,
) -> None:
    """Score TREC and BEIR runs as trec_eval does, and compare them."""
    # Start-up is half of this command's time. OpenBLAS's idle threads spin, and nothing here makes cycles.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.disable()
    from ragstage.trec.scoring import score_retrieval

    with progress("Megabytes read") as advance:
        scores = score_retrieval(qrels, runs, metrics, relevance_level, progress=advance)
    gc.freeze()  # spares the collection at exit
    if json:
        print_json(scores if len(runs) > 1 else scores.runs[0])
        return

    from ragstage.reports.terminal import print_sections
    from ragstage.trec.report import next_step, retrieval_sections

    sections = retrieval_sections(scores.runs, qrels, per_query=per_query)
    print_sections([*sections, next_step(scores.runs, qrels, per_query=per_query)])
