"""Results that are read from the store in pages, with what is equal held once."""

import msgspec

import ragstage
from ragstage.store import database


def test_a_run_of_several_pages_loads_as_it_was_saved(tmp_path, monkeypatch):
    monkeypatch.setattr(database, "_ROWS_PER_PAGE", 3)
    cases = [
        {
            "id": f"q{n}",
            "question": f"What is fee {n}?",
            "evidence": [f"Fee {n} is {n} euros."],
            "retrieved": ["All fees are due in May.", f"Fee {n} is {n} euros.", f"Note {n}."],
            **({"context": [f"Note {n}."]} if n % 2 else {}),
        }
        for n in range(10)
    ]
    run = ragstage.evaluate(cases, judge="none", store=tmp_path)
    loaded = ragstage.load_run(store=tmp_path).cases
    assert msgspec.json.encode(loaded) == msgspec.json.encode(run.cases)
    assert [[chunk.text for chunk in r.trace.retrieved] for r in loaded] == [c["retrieved"] for c in cases]
    assert loaded[0].scores["mrr"] is loaded[2].scores["mrr"]
    assert loaded[0].trace.context[1] is loaded[0].trace.retrieved[1]
    assert loaded[0].trace.retrieved[0].text is loaded[2].trace.retrieved[0].text
