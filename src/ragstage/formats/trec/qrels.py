"""Reads relevance judgements from any source that `rankings` reads."""

import polars as pl

from ragstage.errors import InputError
from ragstage.formats.trec.listings import QRELS, ROWS
from ragstage.formats.trec.rankings import Source, open_listing


def read_qrels(source: Source) -> pl.DataFrame:
    """Returns a frame of ROWS in the order given. A repeated query and document is an error."""
    listing = open_listing(source, QRELS, "qrels")
    rows = pl.concat([ROWS.to_frame(), *(part() for part in listing.parts)])
    if rows.is_empty():
        raise InputError(f"{listing.name} holds no judgements. Each line needs: {', '.join(QRELS.fields)}.")
    hashes = rows["query"].hash(1).to_numpy() ^ rows["doc"].hash(2).to_numpy()
    hashes.sort()
    if (hashes[1:] == hashes[:-1]).any():
        twice = (
            rows.group_by("query", "doc", maintain_order=True)
            .agg("line")
            .filter(pl.col("line").list.len() > 1)
        )
        for query, doc, lines in twice.iter_rows():
            raise listing.repeated(query, doc, lines[:2])
    return rows


def relevance_by_query(source: Source) -> dict[str, dict[str, int]]:
    """Returns each query's grades by document, in the order given, including zero and negative ones."""
    grades: dict[str, dict[str, int]] = {}
    for _, query, doc, grade in read_qrels(source).iter_rows():
        grades.setdefault(query, {})[doc] = int(grade)
    return grades
