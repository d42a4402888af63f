import json
from fractions import Fraction

import numpy as np
import pytest

import ragstage
from ragstage.store.database import Database

CASES = [{"question": "q", "evidence": ["a fact"], "retrieved": ["a fact"], "tags": ["a", "b"]}]


def test_values_that_look_like_plain_ones_are_stored_as_those():
    judge = ragstage.JudgeSettings(
        "none", price=np.array([1, 2]), budget=np.float32(1), timeout=Fraction(1, 2)
    )
    run = ragstage.evaluate(
        CASES,
        judge=judge,
        k=np.int64(3),
        candidates=9.0,
        probes=np.False_,
        timeout=np.inf,
        tags=np.array(["a", "b"]),
        note=np.str_("tried"),
    )
    stored = ragstage.load_run().settings
    assert stored == run.settings and "ndcg@3" in run.metrics
    assert (stored.k, stored.candidates, stored.probes, stored.judge.price) == (3, 9, False, (1, 2))


@pytest.mark.parametrize(
    "bad", [{"k": 2.5}, {"k": True}, {"k": np.int8(0)}, {"timeout": np.nan}, {"gold": object()}, {"note": 5}]
)
def test_other_values_are_refused_before_anything_is_stored(bad):
    with pytest.raises(ragstage.InputError, match=f"^{next(iter(bad))} "):
        ragstage.evaluate(CASES, judge="none", **bad)
    with Database() as database:
        assert database.rows("SELECT * FROM runs") == []


def test_what_the_first_release_stored_for_such_values_opens():
    written = {
        "note": 5,
        "settings": {
            "k": "3",
            "judge": {"name": "exact", "concurrency": "2", "budget": "1.0", "price": "[1. 2.]"},
            "gold": "True",
            "probes": 0,
            "timeout": None,
        },
    }
    ragstage.evaluate(CASES, judge="none")
    with Database() as database:
        header = json.loads(database.rows("SELECT header FROM runs")[0][0]) | written
        database.rows("UPDATE runs SET header = ?", [json.dumps(header).encode()])
    run = ragstage.load_run()
    assert (run.note, run.settings.k, run.settings.gold, run.settings.probes) == ("5", 3, True, False)
    assert run.settings.judge == ragstage.JudgeSettings("exact", concurrency=2, budget=1, price=(1, 2))
