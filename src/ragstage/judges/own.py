"""A user's own judge: a function `(criterion, sample)`, or an object with such an `assess` method."""

import asyncio
import inspect
import json
import math
import sys
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any

import msgspec

from ragstage.errors import InputError, did_you_mean
from ragstage.formats.python import describe_exception
from ragstage.formats.rubrics import read_rubrics
from ragstage.formats.values import well_formed
from ragstage.judges.capabilities import CUSTOM
from ragstage.judges.protocol import CRITERIA, Judge
from ragstage.judges.versions import READING
from ragstage.records.base import digest
from ragstage.records.judgement import Assessment, Claim, JudgeInfo, Sample
from ragstage.records.settings import JudgeSettings
from ragstage.redaction import redact_message
from ragstage.text.refusals import is_refusal
from ragstage.user_thread import await_there

_LABELS = {
    "faithfulness": (None, "refused"),
    "correctness": ("correct", "incomplete", "wrong", "refused"),
    "answer_relevance": (None, "relevant", "partial", "off_topic", "refused"),
    "pairwise": ("first", "second", "tie"),
}


class OwnJudge(Judge):
    capabilities = CUSTOM

    def __init__(self, own: Any, settings: JudgeSettings, name: str | None = None) -> None:
        self._assess: Callable[[str, Sample], Any] = getattr(own, "assess", own)
        described = getattr(own, "info", own)
        name = name or str(getattr(described, "name", None) or getattr(own, "__name__", type(own).__name__))
        try:
            inspect.signature(self._assess).bind("criterion", "sample")
        except (TypeError, ValueError):
            raise InputError(
                f"{name} is not a judge. Give a function that takes (criterion, sample), or an object with "
                "such an `assess` method."
            ) from None
        criteria = getattr(own, "criteria", CRITERIA)
        self.criteria = (criteria,) if isinstance(criteria, str) else tuple(criteria)
        wanted = any(criterion.startswith("rubric.") for criterion in self.criteria)
        rubrics = read_rubrics(settings.rubrics) if wanted else {}
        known = [*CRITERIA, *(f"rubric.{rubric}" for rubric in rubrics)]
        for criterion in self.criteria:
            if criterion not in known:
                raise InputError(
                    f"{name} lists '{criterion}' in its criteria, which are {', '.join(known)}."
                    + did_you_mean(criterion, known)
                )
        used = {key: rubric.info for key, rubric in rubrics.items() if f"rubric.{key}" in self.criteria}
        declared = getattr(described, "identity", None)
        if callable(declared):
            raise InputError(f'The identity of {name} is a function. Give a value, such as identity = "1".')
        definition = _definition(own)
        version = _source(definition) if declared is None else declared
        identity = digest(_place(definition), getattr(described, "name", None), version, used, READING)
        self.info = JudgeInfo(name, identity, used, unversioned=declared is None)
        self._threads = ThreadPoolExecutor(settings.concurrency)
        self._slots = asyncio.Semaphore(settings.concurrency)

    async def assess(self, criterion: str, sample: Sample) -> Assessment:
        try:
            async with self._slots:
                if inspect.iscoroutinefunction(self._assess):
                    returned = self._assess(criterion, sample)
                else:
                    loop = asyncio.get_running_loop()
                    returned = await loop.run_in_executor(self._threads, self._assess, criterion, sample)
                if inspect.isawaitable(returned):
                    returned = await await_there(returned)
        except (Exception, SystemExit) as error:
            cause = redact_message(describe_exception(error))
            return Assessment("failed", f"{self.info.name} raised {cause}")
        try:
            assessment = _assessment_from(returned, criterion, sample)
            if assessment.status == "scored":
                self._check(assessment, criterion, sample)
        except (ValueError, TypeError, RecursionError) as error:
            return Assessment("failed", f"{self.info.name} returned no usable {criterion} verdict: {error}.")
        return assessment

    async def aclose(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    def _check(self, assessment: Assessment, criterion: str, sample: Sample) -> None:
        labels = _LABELS.get(criterion, (assessment.label,))
        if criterion == "correctness" and not (sample.reference or sample.facts):
            labels = ("answered", "refused")
        if assessment.label not in labels:
            raise ValueError(f"its label is {assessment.label!r}, not {' or '.join(filter(None, labels))}")
        has_verdict = assessment.claims or assessment.label or assessment.grades
        rubric = self.info.rubrics.get(criterion.removeprefix("rubric.")) if "." in criterion else None
        if rubric or criterion == "answer_relevance":
            low, high = (rubric.low, rubric.high) if rubric else (0, 1)
            if assessment.value is None or not low <= assessment.value <= high:
                raise ValueError(f"its value is {assessment.value}, not from {low:g} to {high:g}")
        elif assessment.value is not None and not has_verdict:
            raise ValueError("it has a value, which this criterion does not use, and nothing else")
        if criterion == "retrieval" and (
            len(assessment.grades) != len(sample.context) or not set(assessment.grades) <= {0, 1, 2, 3}
        ):
            raise ValueError(f"it needs a grade from 0 to 3 for each of the {len(sample.context)} chunks")
        if any(not 0 <= chunk < len(sample.context) for claim in assessment.claims for chunk in claim.chunks):
            raise ValueError("a claim names a chunk that is not in the context")
        probabilities = [assessment.probability, *(claim.probability for claim in assessment.claims)]
        probabilities += [point.given for point in assessment.points]
        if any(not 0 <= point.weight < math.inf for point in assessment.points):
            raise ValueError("a point's weight is not a number of 0 or more")
        if any(given is not None and not 0 <= given <= 1 for given in probabilities):
            raise ValueError("a probability is not from 0 to 1")


def _definition(own: Any) -> Any:
    """The function or class that the user wrote."""
    own = own.func if isinstance(own, partial) else own
    return own if inspect.isroutine(own) or inspect.isclass(own) else type(own)


def _place(definition: Any) -> tuple[str, str]:
    """Returns its file and name, which tell apart two judges that both declare version "1"."""
    file = getattr(sys.modules.get(definition.__module__), "__file__", None)
    return Path(file or "").name, definition.__qualname__


def _source(definition: Any) -> str | None:
    try:
        return inspect.getsource(definition)
    except (OSError, TypeError, SyntaxError):  # typed at a prompt, or its file has changed since
        return None


def _assessment_from(returned: Any, criterion: str, sample: Sample) -> Assessment:
    returned = msgspec.to_builtins(returned, enc_hook=_from_numpy)
    returned = json.loads(well_formed(json.dumps(returned, ensure_ascii=False)))
    match criterion, returned:
        case _, None:
            return Assessment("skipped", "the judge gave no verdict")
        case _, Mapping():
            if unknown := returned.keys() - Assessment.__struct_fields__:
                raise ValueError(f"an assessment has no field '{min(unknown)}'")
            for point in returned.get("points") or ():
                if isinstance(point, dict) and isinstance(point.get("given"), bool):
                    point["given"] = float(point["given"])
            return msgspec.convert(returned, Assessment)
        case "faithfulness", bool():
            claim = Claim(sample.answer, "supported" if returned else "unsupported")
            return Assessment(claims=(msgspec.structs.replace(claim, start=0, end=len(sample.answer)),))
        case "correctness", bool() | "correct" | "incomplete" | "wrong" if not (
            sample.reference or sample.facts
        ):
            return Assessment(label="refused" if is_refusal(sample.answer) else "answered")
        case "correctness", bool():
            return Assessment(label="correct" if returned else "wrong")
        case "retrieval", list():
            return msgspec.convert({"grades": returned}, Assessment)
        case _, str():
            return Assessment(label=returned)
        case _, Real():
            return Assessment(value=float(returned))
    raise ValueError(f"unsupported return type: {type(returned).__name__}")


def _from_numpy(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"unsupported return type: {type(value).__name__}")
