"""Prints one peer's means of recall@10, precision@10, mrr, ndcg@10 and map, read as its own docs show.

Usage: python benchmarks/retrieval_peers.py PEER QRELS RUN. It runs in the peers' environment.
"""

import sys
from pathlib import Path


def with_pytrec_eval(qrels_path, run_path):
    import pytrec_eval

    with Path(qrels_path).open() as qrels_file, Path(run_path).open() as run_file:
        qrels, run = pytrec_eval.parse_qrel(qrels_file), pytrec_eval.parse_run(run_file)
    measures = ["recall.10", "P.10", "recip_rank", "ndcg_cut.10", "map"]
    rows = pytrec_eval.RelevanceEvaluator(qrels, measures).evaluate(run).values()
    return [sum(row[measure.replace(".", "_")] for row in rows) / len(qrels) for measure in measures]


def with_ir_measures(qrels_path, run_path):
    from ir_measures import AP, RR, P, R, calc_aggregate, nDCG, read_trec_qrels, read_trec_run

    measures = [R @ 10, P @ 10, RR, nDCG @ 10, AP]
    means = calc_aggregate(measures, read_trec_qrels(qrels_path), read_trec_run(run_path))
    return [means[measure] for measure in measures]


def with_ranx(qrels_path, run_path):
    from ranx import Qrels, Run, evaluate

    qrels, run = Qrels.from_file(qrels_path, kind="trec"), Run.from_file(run_path, kind="trec")
    return evaluate(qrels, run, ["recall@10", "precision@10", "mrr", "ndcg@10", "map"]).values()


PEERS = {"pytrec_eval": with_pytrec_eval, "ir_measures": with_ir_measures, "ranx": with_ranx}

if __name__ == "__main__":
    print(*PEERS[sys.argv[1]](*sys.argv[2:]))
