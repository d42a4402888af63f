"""Opens the judge that a name stands for. No other module interprets a judge's name."""

import re

from ragstage.errors import InputError, did_you_mean
from ragstage.judges.caching import CachingJudge
from ragstage.judges.capabilities import CUSTOM, EXACT, LLMS, LOCAL, Capabilities
from ragstage.judges.protocol import Cache, Judge
from ragstage.records.settings import JudgeSettings

BUILT_IN = {"local": LOCAL, "exact": EXACT, "none": Capabilities(may_use_llm=False)}
_CASCADE = re.compile(r"\A\s*local\s*\+", re.IGNORECASE)
_OPENAI_COMPATIBLE = ("azure", "gemini", "google", "ollama", "vllm", "llamacpp", "openrouter")


def capabilities_of(name: str) -> Capabilities:
    """What the named judge can do, for callers that have only settings or a stored run."""
    name = name.strip().lower()
    return BUILT_IN.get(name) or LLMS.get(_CASCADE.sub("", name).partition(":")[0].strip(), CUSTOM)


def turns_judging_off(name: str) -> bool:
    return name.strip().lower() == "none"


def can_be_opened(name: str) -> bool:
    """Whether the name has the form of a judge's, as opposed to a run's."""
    return name.strip().lower() in BUILT_IN or ":" in name or name.endswith(".py")


def open_judge(settings: JudgeSettings, cache: Cache, own: object | None = None) -> Judge | None:
    """Returns None for "none". `own` is a user's judge object, which takes the place of `settings.name`."""
    capabilities = CUSTOM if own is not None else capabilities_of(settings.name)
    if capabilities.protocol:
        from ragstage.judges.cascade import CascadeJudge
        from ragstage.judges.llm.judge import LlmJudge

        llm = LlmJudge(settings, cache)
        return CascadeJudge(_open_local(settings, cache), llm) if _CASCADE.match(settings.name) else llm
    if capabilities is EXACT:
        from ragstage.judges.exact import ExactJudge

        return ExactJudge()
    if capabilities is LOCAL:
        return _open_local(settings, cache)
    if capabilities is CUSTOM:
        judge = _open_custom(settings, own)
        return judge if judge.info.unversioned else CachingJudge(judge, cache)
    return None


def _open_local(settings: JudgeSettings, cache: Cache) -> CachingJudge:
    from ragstage.judges.local.judge import LocalJudge

    return CachingJudge(LocalJudge(settings.model_dir), cache)


def _open_custom(settings: JudgeSettings, own: object | None) -> Judge:
    from ragstage.formats.python import load_object
    from ragstage.judges.own import OwnJudge

    if own is not None:
        return OwnJudge(own, settings)
    if not can_be_opened(settings.name):
        raise InputError(
            f"There is no judge '{settings.name}'.{did_you_mean(settings.name, BUILT_IN)} Give "
            "local, exact, none, openai:MODEL, anthropic:MODEL, local+openai:MODEL, or your own as "
            "FILE.py:NAME."
        )
    source, _, model = settings.name.partition(":")
    if "+" in source and not source.endswith(".py"):
        raise InputError(f"A cascade is 'local+' and then an LLM, as in local+openai:{model}.")
    if source.lower() in _OPENAI_COMPATIBLE:
        raise InputError(f"For {source}, give --judge openai:{model} and the server's address as --base-url.")
    return OwnJudge(load_object(settings.name), settings, settings.name)
