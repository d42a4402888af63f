"""Test sets that carry their corpus: BEIR folders, and LlamaIndex's retrieval sets."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ragstage.errors import InputError
from ragstage.formats.evidence import gold_evidence
from ragstage.formats.loaded import TestSet
from ragstage.formats.tables import Row, read_rows
from ragstage.formats.values import as_list, as_mapping, as_text, errors_at
from ragstage.records.case import Case, Evidence
from ragstage.records.trace import Chunk, Entry

_USUAL_SPLITS = ("test", "dev", "validation", "train")


def beir_file(folder: Path, stem: str) -> Path | None:
    names = (f"{stem}.jsonl", f"{stem}.jsonl.gz", f"{stem}.parquet")
    return next((folder / name for name in names if (folder / name).is_file()), None)


def is_beir(path: Path) -> bool:
    """Whether the path is a BEIR folder, or one split's file in its `qrels` folder."""
    folder = path.parent.parent if path.parent.name == "qrels" and path.is_file() else path
    return (folder / "qrels").is_dir() and beir_file(folder, "queries") is not None


def read_beir(path: Path) -> TestSet:
    from ragstage.formats.trec.qrels import relevance_by_query

    folder, split = (path, _usual_split(path)) if path.is_dir() else (path.parent.parent, path)
    relevance = relevance_by_query(split)
    entries = []
    for row in read_rows(queries := beir_file(folder, "queries") or folder):
        with errors_at(row.place):
            key, question = as_text(row.values.get("_id"), "_id"), as_text(row.values.get("text"), "text")
        if (grades := relevance.pop(key, None)) is not None:
            evidence = tuple(
                Evidence(doc_id=name, grade=grade) for name, grade in grades.items() if grade > 0
            )
            entries.append(Entry(Case(key, question, evidence=evidence)))
    if relevance:
        raise InputError(
            f"{split}: query {next(iter(relevance))} is not in {queries}. Use files of the same data set."
        )
    notice = (
        f"{folder}: BEIR layout; read the {len(entries):,} queries that qrels/{split.name} has labels for."
    )
    return TestSet(entries, [notice], beir_file(folder, "corpus"), "BEIR")


def _usual_split(folder: Path) -> Path:
    files = {file.name.partition(".")[0]: file for file in sorted((folder / "qrels").glob("[!.]*"))}
    name = next((split for split in _USUAL_SPLITS if split in files), None)
    if name is None and len(files) != 1:
        raise InputError(
            f"{folder / 'qrels'}: has no test.tsv. Name the split's file in place of the folder."
        )
    return files[name or next(iter(files))]


def is_llamaindex_set(values: Mapping[str, Any]) -> bool:
    return values.keys() >= {"queries", "corpus", "relevant_docs"}


def read_llamaindex_set(rows: Iterator[Row], name: str) -> TestSet:
    """Reads a retrieval set. Labels keep each node's text, since node ids change with every index."""
    document = next(rows).values
    with errors_at(name):
        queries, texts, relevant = (
            as_mapping(document[key], key) for key in ("queries", "corpus", "relevant_docs")
        )
        corpus = {key: Chunk(as_text(text, f"corpus: {key}"), key) for key, text in texts.items()}
        entries = []
        for key, question in queries.items():
            ids = [as_text(item, "relevant_docs") for item in as_list(relevant.get(key, []), "relevant_docs")]
            gold = (corpus.get(item, Chunk(id=item)) for item in dict.fromkeys(ids))
            evidence = tuple(filter(None, map(gold_evidence, gold)))
            entries.append(Entry(Case(key, as_text(question, f"queries: {key}"), evidence=evidence)))
    notice = f"{name}: LlamaIndex retrieval layout; read relevant_docs as gold passages."
    return TestSet(entries, [notice], list(corpus.values()), "LlamaIndex retrieval")
