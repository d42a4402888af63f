"""Turns a rubric into a prompt."""

from typing import Any, Literal

from msgspec import Struct

from ragstage.formats.rubrics import Rubric
from ragstage.judges.llm.plan import CriterionPlan, asked, expected, numbered, single_prompt
from ragstage.judges.llm.prompt import Prompt
from ragstage.judges.llm.shapes import fence
from ragstage.records.judgement import Assessment, Sample

RUBRIC = "Explain in one short sentence, then give the one level that fits best:"


class LevelReply(Struct):
    explanation: str
    level: int


class PassFailReply(Struct):
    explanation: str
    level: Literal["pass", "fail"]


class RubricCriterion:
    def __init__(self, rubric: Rubric) -> None:
        self._rubric = rubric
        lines = [rubric.instructions, RUBRIC, *(f"{level}: {text}" for level, text in rubric.levels.items())]
        if rubric.examples:
            lines.append("Examples:")
        for example in rubric.examples:
            shown = self._shown(Sample(example.question, example.answer, example.context, example.reference))
            level = example.level if rubric.is_pass_fail else int(example.level)
            lines.append(f"{fence(shown)} -> {fence({'explanation': example.explanation, 'level': level})}")
        self._instructions = "\n".join(lines).strip()

    def __call__(self, sample: Sample) -> CriterionPlan[Any] | Assessment:
        if "reference" in self._rubric.inputs and not (sample.reference or sample.facts):
            return Assessment("skipped", "the rubric reads a reference, and the case has none")
        shape, check = (PassFailReply, None) if self._rubric.is_pass_fail else (LevelReply, _check)
        prompt: Prompt[Any] = Prompt(self._instructions, self._shown(sample), shape, check, 40)
        return single_prompt(prompt, _rated)

    def _shown(self, sample: Sample) -> dict[str, Any]:
        fields = {
            "question": asked(sample),
            "context": {"context": numbered(sample.context)},
            "reference": expected(sample),
            "answer": {"answer": sample.answer},
        }
        shown = (part for name, part in fields.items() if name in self._rubric.inputs)
        return {name: value for part in shown for name, value in part.items()}


def _check(reply: LevelReply) -> None:
    if not 1 <= reply.level <= 5:
        raise ValueError(f"the level is {reply.level}, not from 1 to 5")


def _rated(reply: LevelReply | PassFailReply) -> Assessment:
    value = reply.level if isinstance(reply.level, int) else reply.level == "pass"
    return Assessment(value=float(value), reason=reply.explanation)
