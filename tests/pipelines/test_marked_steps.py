"""An app with no framework, whose functions are marked as steps."""

import ragstage

NOTES = [f"Note {number} says that the code word for gate {number} is w{number}x." for number in range(30)]
CASES = [
    {"id": f"n{n}", "question": f"What opens gate {n}?", "reference": f"w{n}x", "evidence": [NOTES[n]]}
    for n in (0, 1, 2, 9, 29)
]


@ragstage.step("retrieve")
def search(query, k=3):
    return NOTES[:20][:k]


@ragstage.step("rerank")
def keep(notes):
    return [note for note in notes if "w1x" not in note]


@ragstage.step("generate")
def model(prompt):
    gate = prompt.rpartition(" ")[2].strip("?")
    return f"w{gate}x" if f"w{gate}x" in prompt else "I don't know."


def answer(question):
    return model("\n".join(keep(search(question)))[:80] + "\n" + question)


def test_each_fault_gets_its_stage_and_a_repair(tmp_path):
    run = ragstage.evaluate(CASES, answer, judge="exact", store=tmp_path, gold=True)
    assert [case.stage for case in run.cases] == [None, "rerank", "context", "ranking", "retrieval"]
    assert [case.repair.right for case in run.cases[1:]] == [True] * 4
    assert run.metrics["gold.correctness"].mean == 1
