"""Reads the token counts that model providers and frameworks report, and prices them."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from numbers import Real
from typing import Any, NamedTuple

_INPUT = ("input_tokens", "prompt_tokens", "inputTokens", "promptTokens", "prompt_token_count")
_OUTPUT = ("output_tokens", "completion_tokens", "outputTokens", "completionTokens", "candidates_token_count")
_TOTAL = ("total_tokens", "totalTokens", "total_token_count")
_DETAILS = ("input_token_details", "input_tokens_details", "prompt_tokens_details")
_CACHED = ("cache_read", "cached_tokens", "cachedInputTokens")


class ModelUsage(NamedTuple):
    """What one call to a model used."""

    model: str | None = None
    input: int = 0
    output: int = 0
    cached: int = 0
    """The part of `input` that was read from the provider's cache."""
    unsplit: int = 0
    """Tokens that are not known to be input or output."""
    cost: float | None = None
    """US dollars, if reported."""


def usage_from(reported: Any, model: str | None = None) -> ModelUsage | None:
    """Reads a `usage` dict or object. Returns None if it holds no count."""
    read, written, total = (_number(reported, names) for names in (_INPUT, _OUTPUT, _TOTAL))
    if read is None and written is None and total is None:
        return None
    details = (reported, *(field_of(reported, name) for name in _DETAILS))
    cached = max(_number(detail, _CACHED) or 0 for detail in details)
    if (apart := _number(reported, ["cache_read_input_tokens"])) is not None and total is None:
        # Anthropic counts what its cache read and wrote apart from the input.
        cached, read = apart, (read or 0) + apart + (_number(reported, ["cache_creation_input_tokens"]) or 0)
    named = field_of(reported, "model")
    return ModelUsage(
        named if isinstance(named, str) else model,
        int(read or 0),
        int(written or 0),
        int(cached),
        int(max((total or 0) - (read or 0) - (written or 0), 0)),
        _number(reported, ("cost", "total_cost")),
    )


def totals(calls: Iterable[ModelUsage]) -> tuple[int | None, float | None]:
    """The tokens and the cost of a request. The cost is None unless that of every call is known."""
    calls = list(calls)
    costs = [_cost(call) for call in calls]
    tokens = sum(call.input + call.output + call.unsplit for call in calls)
    return tokens if calls else None, sum(filter(None, costs)) if calls and None not in costs else None


def field_of(value: Any, name: str) -> Any:
    """A dict's key or an object's attribute, or None."""
    return value.get(name) if isinstance(value, Mapping) else getattr(value, name, None)


def _number(value: Any, names: Iterable[str]) -> float | None:
    found = (field_of(value, name) for name in names)
    return next((float(one) for one in found if isinstance(one, Real) and 0 <= float(one) < 1e15), None)


def _cost(call: ModelUsage) -> float | None:
    if call.cost is not None or not call.model or call.unsplit or not (listing := _listing(call.model)):
        return call.cost
    from genai_prices import Usage

    cached = min(call.cached, call.input)
    usage = Usage(input_tokens=call.input, output_tokens=call.output, cache_read_tokens=cached)
    return float(listing.model.calc_price(usage, listing.provider).total_price)


@lru_cache(maxsize=256)
def _listing(model: str) -> Any:
    """The model's entry in the price list that genai-prices ships. Nothing is fetched."""
    from genai_prices import Usage, calc_price

    provider, _, name = model.rpartition("/")
    for provider_id in dict.fromkeys((provider or None, None)):
        try:
            found = calc_price(Usage(input_tokens=1000, output_tokens=1000), name, provider_id=provider_id)
        except LookupError:
            continue
        if found.total_price > 0:  # a model can be listed without a price
            return found
    return None
