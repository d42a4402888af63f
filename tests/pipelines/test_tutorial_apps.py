"""The benchmark's apps, on a real vector store and real embeddings, with faults planted in a few cases."""

import os
from importlib import import_module
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
MODULES = sorted(path.stem for path in ROOT.glob("benchmarks/apps/*_apps.py"))


@pytest.fixture(scope="module")
def world():
    """XQuAD where the public data is at hand, and else the examples."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT / "benchmarks/apps")
        from world import World, read_lines

        if data := os.environ.get("RAGSTAGE_DATA"):
            documents, cases = (read_lines(f"{data}/xquad/en/{name}.jsonl") for name in ("corpus", "cases"))
            yield World(documents[:24], cases[:240:80])
        else:
            files = sorted(ROOT.glob("examples/corpus/*.md"))
            documents = [{"id": path.name, "text": path.read_text("utf-8")} for path in files]
            yield World(documents, read_lines(ROOT / "examples/cases.jsonl")[:2])


@pytest.mark.parametrize("module", MODULES)
def test_apps_answer_as_they_do_alone_and_each_fault_gets_its_stage(world, module):
    from planted import evaluated, planted

    for name, build in import_module(module).APPS.items():
        app, ask = build(world)
        results = evaluated(world.cases, app).cases
        assert [(one.outcome, one.answer) for one in results] == [
            ("pass", ask(one.question)) for one in results
        ]
        broken = planted(world, app, world.cases)
        if len(world.chunks) <= 100:  # a deeper search finds all of them
            del broken["retrieval"]
        stages = {fault: {result.stage for result in results} for fault, results in broken.items() if results}
        assert len(stages) >= 3 and stages == {fault: {fault} for fault in stages}, name
