"""The settings that `monitor` and `serve` share, each with the option that sets it."""

from typing import Annotated

from ragstage.records.base import Record
from ragstage.records.options import Option, Pairs
from ragstage.records.settings import RUN_OPTIONS, JudgeSettings


class MonitorSettings(Record, frozen=True):
    judge: JudgeSettings = JudgeSettings()
    """Its budget is for one day."""
    sample: Annotated[float, Option("The share of traces to keep and score.", "SHARE", above=0)] = 1
    retention: Annotated[
        float | None, Option("How long traces are kept, 30 at first. It is remembered.", "DAYS", above=0)
    ] = None
    k: Annotated[
        int | None, Option("Chunks that enter the prompt: all unless given.", "N", "-k", least=1)
    ] = None
    webhook: Annotated[str | None, Option("Where to POST each alert.", "URL", envvar="RAGSTAGE_WEBHOOK")] = (
        None
    )
    silence: Annotated[
        float | None, Option("Alert after so long with no trace. It is remembered.", "HOURS", above=0)
    ] = None
    catch_up: Annotated[bool, Option("Also judge kept traces that this judge has not scored.")] = False
    scheduler: Annotated[str | None, RUN_OPTIONS["scheduler"]] = None
    columns: Annotated[Pairs, RUN_OPTIONS["columns"]] = {}
    backlog: Annotated[int, Option("Turn exporters away while so many traces wait.", "N", least=1)] = 10_000
