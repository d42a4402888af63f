"""`ragstage retrieval`."""

import gc
import os
from typing import Annotated

import typer

from ragstage.cli.options import Json, Metrics
from ragstage.cli.output import print_json
from ragstage.reports.progress import progress

app = typer.Typer()


@app.command()
def retrieval(
    qrels: Annotated[str, typer.Argument(metavar="QRELS", help="Judgements: TREC, BEIR, JSON or a table.")],
    runs: Annotated[
        list[str],
        typer.Argument(metavar="RUNFILE", help="Ranked results: TREC, MS MARCO, JSON or a table."),
    ],
    metric: Metrics = None,
    relevance_level: Annotated[
        int, typer.Option(metavar="N", min=1, help="The lowest grade that is relevant.")
    ] = 1,
    per_query: Annotated[bool, typer.Option("--per-query", "-q", help="Show each query's values.")] = False,
    json: Json = False,
) -> None:
    """Score TREC and BEIR runs as trec_eval does, and compare them."""
    # Start-up is half of this command's time. OpenBLAS's idle threads spin, and nothing here makes cycles.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.disable()
    from ragstage.workflows.retrieval import score_retrieval

    with progress("Megabytes read") as advance:
        scores = score_retrieval(qrels, runs, metric, relevance_level, progress=advance)
    gc.freeze()  # spares the collection at exit
    if json:
        print_json(scores if len(runs) > 1 else scores.runs[0])
        return

    from ragstage.reports.retrieval import show_retrieval

    show_retrieval(scores, qrels, per_query=per_query)
