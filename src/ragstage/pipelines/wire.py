"""The messages that --url and --command exchange with a pipeline in any language."""

import json
from collections.abc import Awaitable
from typing import Any

import msgspec

from ragstage.errors import InputError
from ragstage.formats.values import well_formed
from ragstage.pipelines.protocol import Abilities, StepError, abilities_of

PROTOCOL = 1
DESCRIBE = "describe"
LARGEST_REPLY = 64 * 2**20


def result_of(reply: Any) -> Any:
    """Returns a reply's result, or raises its error."""
    if not isinstance(reply, dict):
        raise StepError("the reply is not a JSON object")
    if reply.get("error") is not None:
        raise StepError(well_formed(str(reply["error"])))
    if "result" not in reply:
        raise StepError("the reply has neither 'result' nor 'error'")
    return reply["result"]


class _Description(msgspec.Struct):
    protocol: int
    steps: list[str]
    accepts_context: bool = False
    concurrent: bool | None = None


def encoded(message: Any) -> bytes:
    """Encodes with `json`, since msgspec refuses the half of an emoji that JavaScript leaves in cut text."""
    text = json.dumps(message, ensure_ascii=False, separators=(",", ":"), default=str)
    return text.encode(errors="backslashreplace")


def request(number: int, step: str, arguments: dict[str, Any]) -> bytes:
    return encoded({"protocol": PROTOCOL, "id": number, "step": step, **arguments})


async def describe(name: str, reply: Awaitable[Any], *, concurrent: bool, advice: str) -> Abilities:
    """Reads the reply to a `describe` request. `concurrent` is the default, and `advice` ends an error."""
    try:
        description = msgspec.convert(await reply, _Description)
    except (StepError, msgspec.ValidationError) as error:
        raise InputError(f"{name} did not answer the '{DESCRIBE}' request: {error}. {advice}") from None
    if description.protocol != PROTOCOL:
        raise InputError(f"{name} speaks protocol {description.protocol}, and ragstage speaks {PROTOCOL}.")
    concurrent = concurrent if description.concurrent is None else description.concurrent
    return abilities_of(name, description.steps, description.accepts_context, serial=not concurrent)
