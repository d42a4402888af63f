"""The settings of a run, each with the option that sets it. They are stored with the run."""

import math
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated

from msgspec.structs import replace

from ragstage.records.base import Record
from ragstage.records.options import Names, Option, Pairs, Price, option_values, options_of, settings_from
from ragstage.records.params import OWN_PARAMS, Params
from ragstage.records.trace import Trace

DEFAULT_K = 5
DEFAULT_CONCURRENCY = 8
_JUDGES = (
    "local, exact, none, openai:MODEL, anthropic:MODEL, local+openai:MODEL, or your own as FILE.py:NAME."
)


class JudgeSettings(Record, frozen=True):
    """A judge and its limits. A field left at its default is read from the environment or ragstage.toml."""

    name: Annotated[str, Option(_JUDGES, "JUDGE", name="judge", shared=True)] = "local"
    base_url: Annotated[str | None, Option("An LLM judge's server.", "URL", shared=True)] = None
    model_dir: Annotated[
        str | None,
        Option(
            "The local judge's model files, with no download.",
            "FOLDER",
            envvar="RAGSTAGE_MODEL_DIR",
            shared=True,
        ),
    ] = None
    rubrics: Annotated[str | None, Option("Rubric files.", "FOLDER", shared=True)] = None
    concurrency: Annotated[int, Option("Calls at once.", "N", least=1, shared=True)] = DEFAULT_CONCURRENCY
    rpm: Annotated[float | None, Option("Most LLM requests a minute.", "N", above=0, shared=True)] = None
    timeout: Annotated[
        float, Option("For one LLM request.", "SECONDS", name="judge_timeout", above=0, shared=True)
    ] = 60
    budget: Annotated[float | None, Option("Stop before spending more.", "USD", least=0, shared=True)] = None
    price: Annotated[
        Price | None, Option("USD per million tokens, for an unlisted model.", "IN,OUT", least=0, shared=True)
    ] = None
    key_variable: Annotated[
        str | None, Option("The environment variable with an LLM judge's key.", "NAME", shared=True)
    ] = None
    options: Annotated[
        Pairs,
        Option("A model's own option.", "NAME=VALUE", "--judge-option", "judge_options", shared=True),
    ] = {}

    @property
    def flags(self) -> list[str]:
        """What a suggested command needs, beside the judge's name, to reach this very judge."""
        words = ["--base-url", self.base_url] if self.base_url else []
        words += ["--key-variable", self.key_variable] if self.key_variable else []
        return words + [f"--judge-option={name}={value}" for name, value in self.options.items()]


class RunSettings(Record, frozen=True):
    """How a run was made."""

    cases: Annotated[str | None, Option("The test set.")] = None
    pipeline: Annotated[str | None, Option("app.py, app.py:name or module:name.", "NAME")] = None
    input_key: Annotated[str | None, Option("Which of an app's inputs takes the question.", "KEY")] = None
    answer_key: Annotated[str | None, Option("Which of an app's outputs holds the answer.", "KEY")] = None
    url: Annotated[str | None, Option("A service, called over HTTP.", "URL")] = None
    command: Annotated[str | None, Option("A program, called over stdio.", "COMMAND")] = None
    traces: Annotated[str | None, Option("Recorded traces, by case id.", "FILE")] = None
    corpus: Annotated[
        str | None, Option("A folder of documents, or JSON Lines with id and text.", "PATH", shared=True)
    ] = None
    columns: Annotated[
        Pairs, Option("Read one of our fields from another column.", "OURS=THEIRS", "--map")
    ] = {}
    k: Annotated[int | None, Option("Chunks that enter the prompt: 5 unless given.", "N", "-k", least=1)] = (
        None
    )
    candidates: Annotated[int, Option("Chunks to retrieve for a reranker.", "N", least=1)] = 50
    metrics: Annotated[Names, Option("A metric to report; repeatable.", "METRIC", "--metric -m")] = ()
    judge: JudgeSettings = JudgeSettings()
    gold: Annotated[bool, Option("Also score the generator on the evidence alone.")] = False
    probes: Annotated[bool, Option("Ask more about failed cases, to confirm verdicts.")] = True
    concurrency: int | None = None
    """The judge's, if the user gave it. More than 1 lets sync Python steps run on threads."""
    timeout: Annotated[float, Option("For one step.", "SECONDS", above=0)] = 120
    tags: Annotated[Names, Option("Only these cases; repeatable.", "TAG", "--tag")] = ()
    smoke: Annotated[bool, Option("Only cases tagged smoke, or else a fixed 20.")] = False
    repeat: Annotated[int, Option("Answers to average for each case.", "N", least=1)] = 1
    scheduler: Annotated[str | None, Option("Spread the work over a Dask cluster.", "ADDRESS")] = None
    encoding: Annotated[
        str | None, Option("For files that are not Unicode, such as windows-1250.", "NAME", shared=True)
    ] = None
    params: Annotated[
        Params, Option("A parameter of the pipeline's build function; repeatable.", "NAME=VALUE", "--set")
    ] = {}
    build_defaults: dict[str, int] = {}
    """The whole numbers among the build function's defaults, from which advice takes values to try."""
    sweep: str | None = None
    """The id of the sweep that this run is a trial of."""

    @property
    def cases_at_once(self) -> int:
        return self.concurrency or DEFAULT_CONCURRENCY

    def effective_k(self, trace: Trace, steps: Collection[str]) -> int:
        """The k of this trace. Without -k, a long context that ragstage did not cut shows a larger one."""
        if trace.watched:
            return self.k or max([DEFAULT_K, *(len(search.final or ()) for search in trace.all_searches)])
        per_search = math.ceil(len(trace.context or ()) / max(len(trace.all_searches), 1))
        return self.k or max(DEFAULT_K, 0 if "retrieve" in steps else per_search)

    def without_pipeline(self) -> "RunSettings":
        return replace(self, pipeline=None, url=None, command=None)


class JobOptions(Record, frozen=True):
    """The options of a run that are not stored among its settings."""

    resume: Annotated[bool, Option("Go on with a stopped run, or retry a run's errors.")] = False
    note: Annotated[str | None, Option("What changed, for the history.", "TEXT")] = None
    dry_run: Annotated[bool, Option("Estimate calls, tokens and price; call nothing.")] = False
    json: Annotated[bool, Option("Print JSON.")] = False
    out: Annotated[Path | None, Option("Write to this file.", "FILE")] = None
    full: Annotated[bool, Option("With --json or --out: include labels, chunks and claims.")] = False


RUN_OPTIONS = options_of(RunSettings, JobOptions, JudgeSettings)
JUDGE_OPTIONS = options_of(JudgeSettings)


def run_settings(values: Mapping[str, object]) -> RunSettings:
    """Checked settings, from options by name. `judge` may be a name or a `JudgeSettings`."""
    judge, given = values.get("judge"), values.get("concurrency")
    of_judge = option_values(judge) | {"judge": judge.name} if isinstance(judge, JudgeSettings) else {}
    concurrency = None if given is None else RUN_OPTIONS["concurrency"].parse(given)
    judge = settings_from(JudgeSettings, {**values, **of_judge})
    params = RUN_OPTIONS["params"].parse(values.get("params") or {})
    values = {**values, **{name: params[name] for name in OWN_PARAMS if name in params}}
    return settings_from(RunSettings, values, judge=judge, concurrency=concurrency)
