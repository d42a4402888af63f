"""What tokens cost, from the price list that genai-prices ships. Nothing is fetched."""

from datetime import UTC, datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from ragstage.judges.llm.endpoint import Endpoint

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo


class Tokens(NamedTuple):
    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    """Both are part of `input`."""


class Price:
    def __init__(self, endpoint: Endpoint, given: tuple[float, float] | None) -> None:
        self._endpoint = endpoint
        self._given = given

    @property
    def known(self) -> bool:
        return self._given is not None or self._listing is not None

    def of(self, tokens: Tokens) -> float | None:
        """US dollars; None where the price is unknown."""
        if self._given is not None:
            return (tokens.input * self._given[0] + tokens.output * self._given[1]) / 1e6
        return None if self._listing is None else _listed(tokens, self._listing)

    @cached_property
    def _listing(self) -> "ModelInfo | None":
        from genai_prices import Usage, calc_price

        # A gateway that the list does not know is taken to charge what the model's maker does.
        providers: list[Any] = [
            {"provider_api_url": self._endpoint.url},
            {"provider_id": self._endpoint.protocol},
        ]
        for provider in providers:
            try:
                found = calc_price(
                    Usage(input_tokens=1000, output_tokens=1000), self._endpoint.model, **provider
                )
            except LookupError:
                continue
            if found.total_price:  # a model can be listed without a price
                return found.model
        return None


def _listed(tokens: Tokens, model: "ModelInfo") -> float:
    """Equals `calc_price`, which checks the listing anew for each reply at a tenth of a run's CPU."""
    prices = vars(model.get_prices(datetime.now(UTC)))

    def rate(name: str, otherwise: float = 0) -> float:
        if (price := prices.get(name)) is None:
            return otherwise
        reached = [tier.price for tier in getattr(price, "tiers", ()) if tokens.input > tier.start]
        return float(reached[-1] if reached else getattr(price, "base", price))

    read = min(tokens.cache_read, tokens.input)
    written = min(tokens.cache_write, tokens.input - read)
    usual = rate("input_mtok")
    millionths = (
        (tokens.input - read - written) * usual
        + read * rate("cache_read_mtok", usual)
        + written * rate("cache_write_mtok", usual)
        + tokens.output * rate("output_mtok")
    )
    return millionths / 1e6 + rate("requests_kcount") / 1e3
