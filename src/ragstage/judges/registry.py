"""From the name that a user gives to the judge that it stands for."""

from ragstage.errors import InputError, did_you_mean
from ragstage.judges.caching import CachingJudge
from ragstage.judges.protocol import Cache, Judge
from ragstage.records.settings import JudgeSettings

LLM_PROTOCOLS = ("openai", "anthropic")
_BUILT_IN = ("local", "exact", "none")


def protocol_of(name: str) -> str:
    return name.partition(":")[0].strip().lower()


def is_llm(name: str) -> bool:
    return protocol_of(name) in LLM_PROTOCOLS


def can_be_opened(name: str) -> bool:
    """Whether it has the form of a judge's name, and so is no run's."""
    return name.strip().lower() in _BUILT_IN or _is_own(name)


def open_judge(settings: JudgeSettings, cache: Cache, own: object | None = None) -> Judge | None:
    """None for "none". `own` is a judge of the user's, which takes the place of `settings.name`."""
    if own is None and is_llm(settings.name):
        from ragstage.judges.llm.judge import LlmJudge

        return LlmJudge(settings, cache)
    if own is not None or _is_own(settings.name):
        judge = _open_own(settings, own)
        return judge if judge.info.unversioned else CachingJudge(judge, cache)
    match settings.name.strip().lower():
        case "none":
            return None
        case "exact":
            from ragstage.judges.exact import ExactJudge

            return ExactJudge()
        case "local":
            from ragstage.judges.local.judge import LocalJudge

            return CachingJudge(LocalJudge(settings.model_dir), cache)
    raise InputError(
        f"There is no judge '{settings.name}'.{did_you_mean(settings.name, _BUILT_IN)} Give "
        "local, exact, none, openai:MODEL, anthropic:MODEL, or your own as FILE.py:NAME."
    )


def _is_own(name: str) -> bool:
    return ":" in name or name.endswith(".py")


def _open_own(settings: JudgeSettings, own: object | None) -> Judge:
    from ragstage.formats.python import load_object
    from ragstage.judges.own import OwnJudge

    if own is not None:
        return OwnJudge(own, settings)
    source, _, model = settings.name.partition(":")
    if source.lower() in ("azure", "gemini", "google", "ollama", "vllm", "llamacpp", "openrouter"):
        raise InputError(f"For {source}, give --judge openai:{model} and the server's address as --base-url.")
    return OwnJudge(load_object(settings.name), settings, settings.name)
