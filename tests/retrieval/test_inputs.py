import gzip
import json
import math
import os
import random
import threading
from pathlib import Path

import pandas as pd
import polars as pl
import pytest

from ragstage.errors import InputError
from ragstage.formats.trec import rankings
from ragstage.formats.trec.blocks import FieldLayout
from ragstage.formats.trec.listings import RUN as RUN_KIND
from ragstage.formats.trec.qrels import relevance_by_query
from ragstage.trec.scoring import score_retrieval

QRELS = {"1": {"007": 2, "é": 1, "7": 0}, "2": {"x": 1, "y": -1}}
RUN = {"1": {"7": 3.5, "é": 2.25, "007": 1.0}, "2": {"y": 0.5, "x": -0.5}}
QRELS_ROWS = [(query, doc, grade) for query in QRELS for doc, grade in QRELS[query].items()]
RUN_ROWS = [(q, doc, rank, RUN[q][doc]) for q in RUN for rank, doc in enumerate(RUN[q], 1)]


def lines(template, rows):
    return "".join(template.format(*row) + "\n" for row in rows)


TREC_QRELS, TREC_RUN = lines("{} 0 {} {}", QRELS_ROWS), lines("{} Q0 {} {} {} tag", RUN_ROWS)


def write(name, content):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def assert_usual(qrels, run):
    cases = score_retrieval(qrels, run, ["ndcg", "map"]).cases
    third = 1 / math.log2(3)
    assert [case.id for case in cases] == ["1", "2"]
    assert [case.value("map") for case in cases] == pytest.approx([(1 / 2 + 2 / 3) / 2, 1 / 2])
    assert [case.value("ndcg") for case in cases] == pytest.approx([(third + 1) / (2 + third), third])


SPELLINGS = {
    "plain": lambda text: text,
    "tabs": lambda text: text.replace(" ", "\t"),
    "runs of spaces": lambda text: text.replace(" ", "   ").replace("\n", " \n  "),
    "tabs and spaces": lambda text: text.replace(" ", "\t", 5).replace(" ", " \t", 4),
    "one double space": lambda text: text.replace(" x", "  x"),
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "no last line end": lambda text: text.rstrip(),
    "empty lines": lambda text: "\n" + text.replace("\n", "\n \n"),
    "comments": lambda text: "# made today\n" + text + "  # the end\n",
    "a line commented out": lambda text: text + "#" + text.splitlines()[0],
    "gzip": lambda text: gzip.compress(text.encode()),
    "byte order mark": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "UTF-32": lambda text: text.encode("utf-32"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_trec_files_however_saved(spelling):
    assert_usual(write("qrels", SPELLINGS[spelling](TREC_QRELS)), RUN)
    assert_usual(QRELS, write("run", SPELLINGS[spelling](TREC_RUN)))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("test.tsv", "query-id\tcorpus-id\tscore\n" + lines("{}\t{}\t{}", QRELS_ROWS)),
        ("test.tsv", lines("{}\t{}\t{}.0", QRELS_ROWS)),
        ("test.tsv", "Rel\tDoc ID\tQuery ID\n" + lines("{2}\t{1}\t{0}", QRELS_ROWS)),
        ("test.tsv", "My labels 2027\n\nqid\tdocno\tlabel\n" + lines("{}\t{}\t{}", QRELS_ROWS)),
        ("test.tsv", "qid\tdocno\tlabel\n" + lines('"{}"\t"{}"\t{}', QRELS_ROWS)),
        ("qrels.csv", "query_id;doc_id;relevance\n" + lines("{};{};{}", QRELS_ROWS)),
        ("qrels.json", json.dumps(QRELS, indent=2)),
        ("qrels.jsonl", lines('{{"query-id": {}, "corpus-id": "{}", "score": {}}}', QRELS_ROWS)),
    ],
)
def test_other_qrels_files(name, text):
    assert_usual(write(name, text), RUN)
    assert relevance_by_query(name) == QRELS


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("run.tsv", lines("{}\t{}\t{}", RUN_ROWS)),
        ("run.tsv", lines("{}\t{}\t{}", RUN_ROWS[::-1])),
        ("run.tsv", lines("{0}\t{1}\t{3}", RUN_ROWS)),
        ("run.tsv", "query doc rank\n" + lines("{} {} {}.0", RUN_ROWS)),
        ("run.txt", lines("{0} Q0 {1} 1 {3} tag and a remark", RUN_ROWS)),
        ("run.csv", "qid,docno,rank,score\n" + lines("{0},{1},1,{3}", RUN_ROWS)),
        ("run.csv", "qid,docno,rank\n" + lines("{},{},{}", RUN_ROWS)),
        ("run.json", json.dumps(RUN)),
        ("excel.csv", "qid;doc;score\n" + lines("{0};{1};{3}", RUN_ROWS).replace(".", ",")),
        ("colbert.tsv", lines("{}\t{}\t{}\t{}", RUN_ROWS)),
        ("run.csv", "qid, doc, score\n" + lines("{0}, {1}, {3}", RUN_ROWS)),
        ("pandas.tsv", "\tqid\tdoc\tscore\n" + lines("{2}\t{0}\t{1}\t{3}", RUN_ROWS)),
        ("run.json", json.dumps({query: list(docs) for query, docs in RUN.items()})),
    ],
)
def test_other_run_files(name, text):
    assert_usual(QRELS, write(name, text))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pl.LazyFrame])
def test_data_frames(frame):
    qrels = frame([{"query_id": int(q), "doc_id": doc, "relevance": grade} for q, doc, grade in QRELS_ROWS])
    assert_usual(
        qrels, frame([{"qid": float(q), "docno": doc, "score": score} for q, doc, _, score in RUN_ROWS])
    )
    assert_usual(qrels, frame([{"qid": q, "docno": doc, "rank": rank} for q, doc, rank, _ in RUN_ROWS]))


def test_tabs_let_ids_hold_spaces():
    qrels = write("qrels.tsv", "late fee\tterms of use.md\t1\nlate fee\t2 b\t0\n")
    run = write("run", "late fee\tQ0\t2 b\t1\t2.5\tmy run\nlate fee\tQ0\tterms of use.md\t2\t1.5\tmy run\n")
    assert score_retrieval(qrels, run, "mrr").metrics["mrr"].mean == 0.5


def test_a_pipe_is_read_once(monkeypatch):
    monkeypatch.setattr(rankings, "BLOCK_BYTES", 2000)
    text = "".join(
        f"{q} Q0 d{shard}{n} 1 {shard}{n} t\n" for shard in (1, 2) for q in range(20) for n in range(9)
    )
    os.mkfifo("pipe")
    threading.Thread(target=write, args=("pipe", text), daemon=True).start()
    assert score_retrieval({q: ["d18"] for q in range(20)}, "pipe", "mrr").metrics["mrr"].mean == 0.1


def test_runs_by_name_are_compared_with_the_first():
    scores = score_retrieval(QRELS, {"old": RUN, "new": {"1": ["007"], "2": ["x"]}}, "mrr")
    assert [run.name for run in scores.runs] == ["old", "new"]
    assert scores.runs[1].differences["mrr"].mean == 0.5


def test_fingerprints_follow_the_labels_but_not_their_order():
    def fingerprints(qrels):
        return {case.id: case.fingerprint for case in score_retrieval(qrels, RUN).cases}

    usual = fingerprints(QRELS)
    assert fingerprints(write("qrels", lines("{} 0 {} {}", QRELS_ROWS[::-1]))) == usual
    edited = fingerprints(QRELS | {"2": {"x": 2}})
    assert (edited["1"] == usual["1"], edited["2"] == usual["2"]) == (True, False)


@pytest.mark.parametrize("block", [300, 3000])
@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("q9 Q0 d0 1 0.5 tag", r"document 'd0' is repeated for query 'q9' \(first at line 92\)"),
        ("q1 Q0 d0 1 0.5 tag", r"document 'd0' is repeated for query 'q1' \(first at line 12\)"),
        ("q9 Q0 new 1 NaN tag", "the score 'NaN' is not a number"),
        ("q9 Q0 new 1 0,5 tag", "the score '0,5' is not a number"),
        ("q9 Q0 new 1 0.5", "found 5 fields"),
        ("q9 Q0  new 1 0.5", "found 5 fields"),
        ("q9 Q0 new 1 0.5 ", "found 5 fields"),
        ("q9", "found 1 field"),
        ("q9 Q0 my doc 1 0.5 tag", "found 7 fields.*put tabs"),
    ],
)
def test_a_bad_line_is_named(line, message, block, monkeypatch):
    monkeypatch.setattr(rankings, "BLOCK_BYTES", block)
    good = [f"q{query} Q0 d{doc} 1 0.5 tag" for query in range(20) for doc in range(10)]
    write("run", "\n".join(["# a comment", *good[:95], line, *good[95:]]))
    with pytest.raises(InputError, match=f"run, line 97: {message}"):
        score_retrieval({"q0": ["d0"]}, "run")


def test_the_quick_reading_of_a_block_equals_the_careful_one():
    layout, draw, quick = FieldLayout("run", RUN_KIND, RUN_KIND.fields, (0, 2, 4)), random.Random(0), 0
    for _ in range(600):
        gap = draw.choice(" \t")
        text = list("".join(gap.join(f"1 Q0 {n} {n} {n} 7\n".split(" ")) for n in range(4)))
        for _ in range(draw.randrange(3)):  # moves a separator, or puts another in its place
            moved = text.pop(draw.choice([at for at, sign in enumerate(text[:-1]) if sign.isspace()]))
            text.insert(draw.randrange(len(text)), draw.choice([moved, moved, *" \t\r\n"]))
        block = "".join(text).encode()
        if (rows := layout._read_regular(block)) is not None:
            quick += 1
            assert rows.rows() == layout._read_each_line(block, 1).drop("line").rows(), block
    assert 200 < quick < 400


def test_a_long_line_does_not_hide_a_short_one():
    write("run", "1 Q0 a 1 0.5 tag\n1 Q0 b 1 0.5 tag remark\n1 Q0 c 1 0.5\n")
    with pytest.raises(InputError, match="line 3: found 5 fields"):
        score_retrieval(QRELS, "run")


@pytest.mark.parametrize(
    ("qrels", "run", "message"),
    [
        (TREC_QRELS + "1 0 007 2\n", TREC_RUN, "qrels, line 6: document '007' is repeated"),
        (TREC_QRELS + "1 0 z 0.5\n", TREC_RUN, "qrels, line 6: the grade '0.5' is not a whole number"),
        (TREC_QRELS + "1 0 z\n", TREC_RUN, "qrels, line 6: found 3 fields"),
        ("1 0 7\n" + TREC_QRELS, TREC_RUN, "qrels, line 1: found 3 fields"),
        (TREC_QRELS, "1 Q0 7\n" + TREC_RUN, "run, line 1: found 3 fields"),
        (TREC_QRELS, "1 Q0 7 1\n" + TREC_RUN, "run, line 1: found 4 fields"),
        (TREC_QRELS, "1 Q0 z 1 high tag\n" + TREC_RUN, "run, line 1: the score 'high'"),
        (TREC_RUN, TREC_QRELS, "The qrels come first"),
        ("", TREC_RUN, "qrels holds no judgements"),
        (TREC_QRELS, "# nothing\n", "run holds no results"),
        (TREC_QRELS, "q1 Q0 7 1 1 tag\n", "shares no query with the qrels: it has ids such as 'q1'"),
        (TREC_QRELS, "1 7 30\n1 x 20\n", "ranks or scores"),
        (TREC_QRELS, "1 7 1.0\n1 x 2.0\n", "ranks or scores"),
        (TREC_QRELS, "a,b\n1,2\n", "columns query_id, doc_id and score. Found: a, b"),
        (TREC_QRELS, "qid;doc;score\n1;7;1,500\n1;x;900\n", "line 2: the score .1,500. is not"),
        (TREC_QRELS, "qid,doc,score\n1,,2\n", "run, line 2: the document id is empty"),
        (TREC_QRELS, '{"1": {"7": 1, "7": 2}}', "document '7' is repeated"),
        (TREC_QRELS, '{"1": {"7": NaN}}', "query '1', document '7': the score nan"),
        (TREC_QRELS, '{"1": {"7": 1},\n"2": 5}', "query '2': expected"),
        (TREC_QRELS, '{"1": {"7": 1},\n"2" {}}', "run, line 2: not valid JSON"),
        (TREC_QRELS, '{"1": {"\\ud83d": 1}}', "half of a character"),
        (TREC_QRELS, '{"1": ' + "[" * 5000, "nested"),
        (TREC_QRELS, gzip.compress(TREC_RUN.encode())[:-12], "damaged or cut short"),
    ],
    ids=lambda value: repr(value)[-24:],
)
def test_a_bad_file_is_explained(qrels, run, message):
    with pytest.raises(InputError, match=message):
        score_retrieval(write("qrels", qrels), write("run", run))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((QRELS, "absent"), "absent: no such file"),
        ((QRELS, []), "No run was given"),
        ((QRELS, 5), "expected a path"),
        ((QRELS, {"1": {7: 1, "7": 2}}), "document '7' is repeated"),
        (
            (QRELS, pl.DataFrame({"qid": [1, 1], "doc": ["a", "b"], "score": [1, None]})),
            "row 2: the score None",
        ),
        (
            (QRELS, pd.DataFrame({"qid": [1, None], "doc": ["a", "b"], "score": 1})),
            "row 2: the query id is empty",
        ),
        ((QRELS, RUN, ["faithfulness"]), "cannot be computed from qrels"),
        ((QRELS, RUN, ["ndgc@10"]), "Did you mean 'ndcg@10'"),
        ((QRELS, RUN, None, 0), "relevance level"),
    ],
)
def test_bad_arguments_are_explained(arguments, message):
    with pytest.raises(InputError, match=message):
        score_retrieval(*arguments)
