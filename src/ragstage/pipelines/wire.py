"""The messages that --url and --command exchange with a pipeline in any language."""

import json
from typing import Any

import msgspec

from ragstage.errors import InputError
from ragstage.formats.values import well_formed
from ragstage.pipelines.protocol import Abilities, StepError, abilities_of

PROTOCOL = 1
DESCRIBE = "describe"
LARGEST_REPLY = 64 * 2**20


class Reply(msgspec.Struct):
    id: int | None = None
    result: Any = msgspec.UNSET
    error: Any = None

    def unwrapped(self) -> Any:
        if self.error is not None:
            raise StepError(well_formed(str(self.error)))
        if self.result is msgspec.UNSET:
            raise StepError("the reply has neither 'result' nor 'error'")
        return self.result


class _Description(msgspec.Struct):
    protocol: int
    steps: list[str]
    accepts_context: bool = False
    concurrent: bool | None = None


def parsed(message: bytes | str) -> Any:
    """Unlike msgspec, `json` takes half an emoji, which JavaScript leaves where it cuts a string."""
    return json.loads(message)


def encoded(message: Any) -> bytes:
    """Such a half goes back as the escape that it came as."""
    text = json.dumps(message, ensure_ascii=False, separators=(",", ":"), default=str)
    return text.encode(errors="backslashreplace")


def request(number: int, step: str, arguments: dict[str, Any]) -> bytes:
    return encoded({"protocol": PROTOCOL, "id": number, "step": step, **arguments})


def described(name: str, result: Any, *, concurrent_unless_told: bool) -> Abilities:
    try:
        description = msgspec.convert(result, _Description)
    except msgspec.ValidationError as error:
        raise StepError(str(error)) from None
    if description.protocol != PROTOCOL:
        raise InputError(
            f"{name} speaks protocol {description.protocol}, and this ragstage speaks {PROTOCOL}."
        )
    concurrent = concurrent_unless_told if description.concurrent is None else description.concurrent
    return abilities_of(name, description.steps, description.accepts_context, serial=not concurrent)
