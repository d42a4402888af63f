"""The LLM judge: one call for each criterion, and more only where the context does not fit."""

from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from ragstage.formats.rubrics import read_rubrics
from ragstage.judges.capabilities import LLMS
from ragstage.judges.llm import answers, grounding, rubric
from ragstage.judges.llm.client import Client
from ragstage.judges.llm.plan import CriterionPlan, Numbered, halves
from ragstage.judges.llm.prices import Tokens
from ragstage.judges.llm.prompt import CHARACTERS_PER_TOKEN, Prompt, PromptResult, system_message
from ragstage.judges.protocol import Cache, Judge
from ragstage.judges.versions import identity_of
from ragstage.records.base import digest
from ragstage.records.judgement import Assessment, JudgeInfo, Sample, Usage
from ragstage.records.settings import JudgeSettings

_PROMPTS = (
    system_message(grounding.FAITHFULNESS, grounding.FaithfulnessReply),
    system_message(grounding.RETRIEVAL, grounding.RetrievalReply),
    system_message(answers.CORRECTNESS, answers.CorrectnessReply),
    system_message(answers.POINTS, answers.PointsReply),
    system_message(answers.FACTS, answers.FactsReply),
    system_message(answers.REFUSAL, answers.RefusalReply),
    system_message(answers.RELEVANCE, answers.RelevanceReply),
    system_message(answers.PAIRWISE, answers.PairwiseReply),
    system_message(rubric.RUBRIC, rubric.LevelReply),
    system_message(rubric.RUBRIC, rubric.PassFailReply),
)
_LONGEST_REASON = 500


class LlmJudge(Judge):
    estimate_assumptions = (
        "Before a run uses the cache, one short call asks the server which model it serves now.",
        f"A token is taken to be {CHARACTERS_PER_TOKEN} bytes of text. Retries and a reasoning model's "
        "hidden tokens come on top.",
    )

    def __init__(self, settings: JudgeSettings, cache: Cache) -> None:
        self.client = Client(settings, cache, confirms_model=True)
        self.capabilities, self.spending = LLMS[self.client.endpoint.protocol], self.client.limits
        self._cache = cache
        rubrics = read_rubrics(settings.rubrics)
        self._planners: dict[str, Callable[[Sample], CriterionPlan[Any] | Assessment]] = {
            "faithfulness": grounding.faithfulness,
            "correctness": answers.correctness,
            "answer_relevance": answers.answer_relevance,
            "retrieval": grounding.retrieval,
            "pairwise": answers.pairwise,
            **{f"rubric.{name}": rubric.RubricCriterion(read) for name, read in rubrics.items()},
        }
        self.criteria = tuple(self._planners)
        described = {name: read.info for name, read in rubrics.items()}
        model = f"{self.client.endpoint.protocol}:{self.client.endpoint.model}"
        digests = {name: info.digest for name, info in described.items()}
        identity = identity_of("llm", model, _PROMPTS, digests, self.client.options.values)
        self._info = JudgeInfo(model, identity, described)

    @property
    def info(self) -> JudgeInfo:  # type: ignore[override]  # it grows as the server reports models
        models = tuple(sorted(self.client.reported_models))
        return msgspec.structs.replace(self._info, reported_models=models, offline=self.client.offline)

    async def assess(self, criterion: str, sample: Sample) -> Assessment:
        plan = self._planners[criterion](sample)
        if isinstance(plan, Assessment):
            return plan
        outcomes: list[PromptResult[Any]] = []
        if await self._ask(plan, plan.chunks, outcomes):
            outcomes_used = [outcome for outcome in outcomes if outcome.reply is not None]
            assessment = plan.conclude([outcome.reply for outcome in outcomes_used])
        else:
            outcomes_used = outcomes[-1:]
            cause = outcomes[-1].failure
            if outcomes[-1].too_long:
                cause = f"too long for the judge; use a model with a larger window ({cause})"
            assessment = Assessment("failed", cause)
        return msgspec.structs.replace(
            assessment,
            reason=assessment.reason.strip()[:_LONGEST_REASON],
            raw="\n".join(outcome.raw for outcome in outcomes_used if outcome.raw) or None,
            model=outcomes[-1].model,
            usage=sum((outcome.usage for outcome in outcomes), Usage()),
        )

    def estimate(self, criterion: str, sample: Sample, counted: set[str] | None) -> Usage:
        plan, usage = self._planners[criterion](sample), Usage()
        for prompt in () if isinstance(plan, Assessment) else self._prompts(plan, plan.chunks):
            if counted is not None:
                key = self.client.key(prompt)
                if key in counted or self.client.cached(prompt):
                    usage += Usage(cached=1)
                    continue
                counted.add(key)
            tokens = Tokens(prompt.estimated_tokens, prompt.expected_tokens)
            usage += Usage(1, tokens.input, tokens.output, cost=self.client.price.of(tokens))
        return usage

    async def aclose(self) -> None:
        await self.client.aclose()

    def _prompts(self, plan: CriterionPlan[Any], chunks: Numbered) -> Iterator[Prompt[Any]]:
        prompt = plan.prompt_for(chunks)
        if self._was_split(prompt, chunks):
            for half in halves(chunks):
                yield from self._prompts(plan, half)
        else:
            yield prompt

    async def _ask(
        self, plan: CriterionPlan[Any], chunks: Numbered, outcomes: list[PromptResult[Any]]
    ) -> bool:
        """Appends the result of each prompt to `outcomes`. Returns False as soon as a part fails."""
        prompt = plan.prompt_for(chunks)
        if self._was_split(prompt, chunks):  # another model may have a larger window
            outcomes.append(PromptResult(await self.client.confirm_model()))
        if not self._was_split(prompt, chunks):
            outcomes.append(await self.client.ask(prompt))
            if not outcomes[-1].too_long or not halves(chunks):
                return outcomes[-1].reply is not None
        for half in halves(chunks):
            if not await self._ask(plan, half, outcomes):
                return False
        # Remember the split, so that the whole context is not sent to this model again.
        self._cache.put(self._split_key(prompt), (outcomes[-1].model or "").encode())
        return True

    def _was_split(self, prompt: Prompt[Any], chunks: Numbered) -> bool:
        model = self._cache.get(self._split_key(prompt)) if chunks else None
        if model is None or not halves(chunks):
            return False
        return self.client.may_serve(model.decode(errors="replace") or None)

    def _split_key(self, prompt: Prompt[Any]) -> str:
        return digest("split", self.client.key(prompt))
