"""What each kind of judge can do. Code outside this package decides by these, and never by a name."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Capabilities:
    """The defaults suit a judge about which nothing is known."""

    costs_money: bool = False
    """Whether it makes paid calls. Such a judge keeps to a budget and can estimate its cost."""
    runs_on_workers: bool = True
    """Whether each Dask worker may open its own copy. Copies could not share a budget or a rate limit."""
    runs_user_code: bool = False
    is_instant: bool = False
    """Whether it never waits, so that cases are best scored in bulk."""
    languages: tuple[str, ...] | None = None
    """The ISO 639-1 codes of the languages that it reads, or None for all. It skips other samples."""
    may_use_llm: bool = True
    """Whether a model that writes answers may stand behind it, and favour answers of its own family."""
    protocol: str | None = None
    """The LLM API that it speaks, to which --base-url and the key belong."""


EXACT = Capabilities(is_instant=True, may_use_llm=False)
LOCAL = Capabilities(languages=("en",), may_use_llm=False)
CUSTOM = Capabilities(runs_user_code=True)
LLMS = {
    protocol: Capabilities(costs_money=True, runs_on_workers=False, protocol=protocol)
    for protocol in ("openai", "anthropic", "bedrock", "vertex")
}
