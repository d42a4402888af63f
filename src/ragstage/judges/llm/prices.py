"""What tokens cost, from the price list that genai-prices ships. Nothing is fetched."""

from functools import cached_property
from typing import Any, NamedTuple

from ragstage.judges.llm.endpoint import LlmEndpoint

_CACHE_WRITE_SURCHARGE = 0.25  # at both OpenAI and Anthropic


class Tokens(NamedTuple):
    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    """`input` includes the tokens that were read from, or written to, the provider's cache."""


class PriceList:
    def __init__(self, endpoint: LlmEndpoint, given: tuple[float, float] | None) -> None:
        self._endpoint = endpoint
        self._given = given

    @property
    def known(self) -> bool:
        return self._given is not None or self._listing is not None

    def of(self, tokens: Tokens) -> float | None:
        """Returns the cost in US dollars, or None if the price is unknown."""
        if self._given is not None:
            billed = tokens.input + _CACHE_WRITE_SURCHARGE * tokens.cache_write
            return (billed * self._given[0] + tokens.output * self._given[1]) / 1e6
        return None if self._listing is None else self._listed(tokens, self._listing)

    def most(self, prompt: int, reply: int) -> float:
        """The highest cost of a request. A server may write all of the prompt to its cache, unasked."""
        return max(self.of(Tokens(prompt, reply, cache_write=written)) or 0.0 for written in (0, prompt))

    @cached_property
    def _listing(self) -> dict[str, str] | None:
        # A gateway that the list does not know is taken to charge what the model's maker does.
        maker = {"provider_id": self._endpoint.provider.price_list}
        for listing in ({"provider_api_url": self._endpoint.url}, maker):
            try:
                if self._listed(Tokens(1000, 1000), listing) > 0:  # a model can be listed without a price
                    return listing
            except LookupError:
                continue
        return None

    def _listed(self, tokens: Tokens, listing: dict[str, Any]) -> float:
        from genai_prices import Usage, calc_price

        read = min(tokens.cache_read, tokens.input)
        usage = Usage(
            input_tokens=tokens.input,
            output_tokens=tokens.output,
            cache_read_tokens=read,
            cache_write_tokens=min(tokens.cache_write, tokens.input - read),
        )
        return float(calc_price(usage, self._endpoint.model, **listing).total_price)
