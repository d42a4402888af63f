"""Which models are of one family. A judge tends to favour the answers of its own family."""

import re
from collections.abc import Iterable

from ragstage.judges.registry import capabilities_of
from ragstage.records.run import Run

_FAMILIES = {
    family: re.compile(rf"(?<![a-z])(?:{names})(?![a-z])")
    for family, names in {
        "GPT": r"(?:chat|web|instruct)?gpt(?!-?(?:j|neox?|4all)\b)|o[1-9](?!\d)|davinci|codex",
        "Claude": "claude|sonnet|opus|haiku",
        "Gemini": r"gemini|(?:code|pali|med)?gemma|palm|bard",
        "Llama": r"(?:code|tiny)?llama(?![._-]?cpp)|alpaca|vicuna",
        "Mistral": r"mi[sx]tral|(?:mini|code|magi|dev)stral|pixtral",
        "Qwen": "qwen|qwq",
        "DeepSeek": "deepseek",
        "Command": "command",
        "Grok": "grok",
        "Phi": "phi",
        "Nova": "nova",
        "Falcon": "falcon",
        "GLM": "(?:chat)?glm",
        "Kimi": "kimi",
    }.items()
}
# "openai:" names a protocol, which serves anyone's models.
_PROTOCOL = re.compile(r"^(?:local\+)?(?:openai|anthropic|bedrock|vertex):")


def shared_family(judge_names: Iterable[str], generator: str) -> str | None:
    """The name of a family that the generator and the judge, by any of its names, are both of."""
    writers = [name for name in judge_names if capabilities_of(name).may_use_llm]
    judges = {family for name in writers for family in _families(name)}
    return min(judges & _families(generator), default=None)


def same_family_generators(run: Run) -> dict[str, str]:
    """The run's generators that are of its judge's family, each with the family's name."""
    names = (run.judge.name, *run.judge.reported_models) if run.judge else ()
    return {model: family for model in run.generators if (family := shared_family(names, model))}


def _families(name: str) -> set[str]:
    """An unknown model is its own family."""
    model = _PROTOCOL.sub("", name.strip().lower())
    known = {family for family, pattern in _FAMILIES.items() if pattern.search(model)}
    return known or {model.rpartition("/")[2]}
