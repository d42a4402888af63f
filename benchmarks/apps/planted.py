"""Runs apps as their frameworks' tutorials write them on XQuAD, then plants each fault in them.

    python benchmarks/apps/planted.py DATA MODULE[:APP]... [--cases N] [--sample N]

A module here, such as langchain_apps, has APPS = {name: function}. The function takes a `World`, and
returns the app and a function that asks it a question with no ragstage around it.
"""

import argparse
import asyncio
import inspect
import os
import random
import tempfile
import time
from importlib import import_module
from pathlib import Path

from world import FAULTS, World

import ragstage
from ragstage.pipelines.apps.adapter import Keys, frameworks_in_use
from ragstage.pipelines.apps.patches import Patches
from ragstage.pipelines.apps.reading import trace_of
from ragstage.pipelines.apps.watch import Watch, WatchScope, inside

os.environ |= {"HAYSTACK_TELEMETRY_ENABLED": "False", "LANGSMITH_TRACING": "false"}


def evaluated(cases, app, **options):
    with tempfile.TemporaryDirectory() as store:
        return ragstage.evaluate(cases, app, judge="exact", store=store, **options)


def planted(world, app, cases):
    """For each fault, the results of those of the cases that it breaks."""
    broken = {}
    for world.fault in FAULTS:
        broken[world.fault] = [result for result in evaluated(cases, app).cases if result.outcome != "pass"]
    world.fault = None
    return broken


def added_milliseconds(app, ask, questions, clock=time.process_time):
    """The median time that watching a case and reading its trace add to the app run alone."""
    adapted = next(filter(None, (one.app_from(app, Keys()) for one in frameworks_in_use())), None)
    added, patches = [], Patches()
    for _ in range(3):
        alone = []
        for question in questions:
            started = clock()
            ask(question)
            alone.append(clock() - started)
        for question, seconds in zip(questions, alone, strict=True):
            started, watch = clock(), Watch()
            patches.follow_threads()
            for framework in frameworks_in_use():
                framework.watch(patches)
            with inside(WatchScope(watch)):
                answer = adapted.ask(question, [], {}) if adapted else app(question)
                answer = asyncio.run(answer) if inspect.iscoroutine(answer) else answer
            trace_of(watch, question, answer)
            added.append(clock() - started - seconds)
        patches.undo()
    return 1000 * sorted(added)[len(added) // 2]


def measure(name, build, world, count, sample):
    app, ask = build(world)
    cases = world.cases[:count]
    run = evaluated(cases, app, probes=False)
    same = sum(result.answer == ask(result.question) for result in run.cases)
    passed = [case for case, result in zip(cases, run.cases, strict=True) if result.outcome == "pass"]
    chosen = random.Random(0).sample(passed, min(sample, len(passed)))
    broken = planted(world, app, chosen)
    right = {fault: sum(result.stage == fault for result in results) for fault, results in broken.items()}
    results = [result for results in broken.values() for result in results]
    cells = [
        name,
        f"{len(passed):,} of {len(cases):,}",
        f"{same:,}",
        *(f"{right[fault]} of {len(broken[fault])}" for fault in FAULTS),
        f"{sum(right.values()) / len(results):.1%}",
        f"{added_milliseconds(app, ask, [case['question'] for case in chosen[:30]]):.1f}",
    ]
    print("|", " | ".join(cells), "|", flush=True)
    for fault in FAULTS if os.environ.get("SHOW_MISSES") else ():
        for result in (result for result in broken[fault] if result.stage != fault):
            print(f"  {fault}: {result.id} got {result.stage}. {result.reason}")


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("data")
    parser.add_argument("apps", nargs="+")
    parser.add_argument("--cases", type=int, help="Run only the first N cases.")
    parser.add_argument("--sample", type=int, default=50, help="Passing cases to plant each fault in.")
    options = parser.parse_args()
    world = World.of(Path(options.data, "xquad/en"))
    columns = ["App", "Pass", "Same answer as alone", *FAULTS, "Right stage", "CPU ms added"]
    print("|", " | ".join(columns), "|\n|" + "---|" * len(columns))
    for module, _, only in (spec.partition(":") for spec in options.apps):
        for name, build in import_module(module).APPS.items():
            if only in ("", name):
                measure(name, build, world, options.cases, options.sample)


if __name__ == "__main__":
    main()
