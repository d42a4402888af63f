"""The local judge. Importing and constructing it is cheap: a model loads when a sample first needs it."""

import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from importlib.metadata import distributions
from pathlib import Path
from typing import TYPE_CHECKING

from ragstage.errors import InputError, RagstageError
from ragstage.judges.capabilities import LOCAL
from ragstage.judges.local.files import ENTAILMENT, RANKER
from ragstage.judges.local.loading import caller_cancelled
from ragstage.judges.protocol import Judge
from ragstage.judges.versions import identity_of
from ragstage.records.judgement import Assessment, Claim, JudgeInfo, Sample
from ragstage.text.language import is_foreign
from ragstage.text.refusals import is_refusal

if TYPE_CHECKING:
    from ragstage.judges.local.heads import Heads
    from ragstage.judges.local.models import Models

CRITERIA = ("faithfulness", "correctness", "answer_relevance", "retrieval")


class LocalJudge(Judge):
    """`exact` runs the models unquantized, which is how they run on a CUDA device."""

    capabilities = LOCAL
    criteria = CRITERIA

    def __init__(self, model_dir: str | None = None, *, exact: bool = False) -> None:
        self._model_dir = model_dir
        self._exact = exact or _has_cuda_runtime()
        self._workers = ThreadPoolExecutor(thread_name_prefix="ragstage-judge")
        self.info = JudgeInfo(name="local", identity=_identity(self._exact))

    async def assess(self, criterion: str, sample: Sample) -> Assessment:
        if criterion not in CRITERIA:
            raise InputError(f"The local judge cannot assess {criterion}. Use an LLM: --judge openai:MODEL")
        left = threading.Event()
        try:
            return await asyncio.wrap_future(self._workers.submit(self._assess, criterion, sample, left))
        except RagstageError:
            raise
        except Exception as error:  # one odd sample must not end the run
            return Assessment("failed", f"the local judge raised {type(error).__name__}: {error}")
        finally:
            left.set()

    def _assess(self, criterion: str, sample: Sample, left: threading.Event) -> Assessment:
        caller_cancelled.set(left)
        if evident := without_models(criterion, sample):
            return evident
        from ragstage.judges.local.heads import fitted_heads
        from ragstage.judges.local.models import shared_models

        return with_models(criterion, sample, shared_models(self._model_dir, self._exact), fitted_heads())


def with_models(criterion: str, sample: Sample, models: "Models", heads: "Heads") -> Assessment:
    from ragstage.judges.local import correctness, faithfulness, relevance

    assess = {
        "faithfulness": faithfulness.assess_faithfulness,
        "correctness": correctness.assess_correctness,
        "answer_relevance": relevance.assess_answer_relevance,
        "retrieval": relevance.assess_retrieval,
    }[criterion]
    return assess(sample, models, heads)


def without_models(criterion: str, sample: Sample) -> Assessment | None:
    """Returns the assessment if the text alone settles it, without a model."""
    equals_reference = _bare(sample.answer) in map(_bare, sample.reference) and bool(_bare(sample.answer))
    if criterion == "correctness" and equals_reference:
        claims = tuple(Claim(text=fact, verdict="supported", probability=1.0) for fact in sample.facts)
        return Assessment(reason="equals the reference", label="correct", probability=1.0, claims=claims)
    if criterion != "retrieval" and is_refusal(sample.answer):
        value = 0.0 if criterion == "answer_relevance" else None
        return Assessment(reason="the answer declines", label="refused", value=value)
    if part := _foreign_part(criterion, sample):
        return Assessment(
            status="skipped",
            reason=f"the {part} is not in English, the one language that the local judge reads; "
            "use --judge openai:MODEL or --judge anthropic:MODEL",
        )
    if criterion == "correctness" and not sample.reference and not sample.facts:
        return Assessment(reason="the answer does not decline", label="answered")
    return None


def _bare(answer: str) -> str:
    return " ".join(answer.casefold().split()).rstrip(".。")


def _foreign_part(criterion: str, sample: Sample) -> str | None:
    if criterion != "retrieval" and is_foreign(sample.answer):
        return "answer"
    # Two short texts can show between them what neither shows alone.
    if is_foreign(sample.question) or is_foreign(
        " ".join((sample.question, sample.answer, *sample.reference))
    ):
        return "question"
    if criterion in ("correctness", "retrieval"):
        if sample.reference and all(map(is_foreign, sample.reference)):
            return "reference"
        if is_foreign(" ".join(sample.facts)):
            return "list of facts"
    if criterion in ("faithfulness", "retrieval"):
        foreign = sum(len(chunk) for chunk in sample.context if is_foreign(chunk))
        if 3 * foreign > sum(map(len, sample.context)):
            return "context"
    return None


@cache
def _has_cuda_runtime() -> bool:
    return any(distributions(name="onnxruntime-gpu"))


@cache
def _identity(exact: bool) -> str:
    heads = json.loads(Path(__file__).with_name("heads.json").read_bytes())
    return identity_of("local", exact, heads, ENTAILMENT.checksums, RANKER.checksums)
