"""Encodes a prompt's data as JSON, and parses replies of a declared shape."""

import re
from functools import cache
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

Reply = TypeVar("Reply", bound=msgspec.Struct)

# Local servers read <|im_end|>, </s> or [INST] as the end of a turn wherever it stands.
_STRUCTURAL = re.compile(r"<(?=[|｜/A-Za-z])|\[(?=/?[A-Z_]{4,}\])|[\x85\u2028\u2029]")
_THINKING = re.compile(r"\A(?!\s*(?:\{|```)).*?</think(?:ing)?>", re.DOTALL)
_PLAIN_TYPES = {inspect.StrType: "string", inspect.IntType: "integer", inspect.BoolType: "boolean"}


def fence(data: Any) -> str:
    """Encodes data as one line of JSON, with chat-template tokens escaped so that text stays text."""
    return _STRUCTURAL.sub(lambda found: f"\\u{ord(found[0]):04x}", msgspec.json.encode(data).decode())


@cache
def schema_of(reply_type: type[msgspec.Struct]) -> dict[str, Any]:
    """Returns a JSON Schema that every server accepts: no references, bounds or optional fields."""
    return _schema(inspect.type_info(reply_type))


@cache
def outline_of(reply_type: type[msgspec.Struct]) -> str:
    """The schema in brief, for the prompt: some servers enforce a schema and never show it to the model."""
    return _outline(schema_of(reply_type))


def parse_reply(text: str, reply_type: type[Reply]) -> Reply:
    """Parses the JSON object in a reply, ignoring text around it, or raises ValueError."""
    text = _THINKING.sub("", text, count=1)
    start, end = text.find("{"), text.rfind("}")
    if not 0 <= start < end or text.lstrip().startswith("<think"):
        raise ValueError("it holds no JSON object")
    try:
        decoded = msgspec.json.decode(text[start : end + 1])
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    return msgspec.convert(_with_lower_case_enums(decoded, schema_of(reply_type)), reply_type, strict=False)


def _schema(kind: inspect.Type) -> dict[str, Any]:
    match kind:
        case inspect.StructType():
            properties = {field.encode_name: _schema(field.type) for field in kind.fields}
            return {
                "type": "object",
                "properties": properties,
                "required": list(properties),
                "additionalProperties": False,
            }
        case inspect.ListType() | inspect.VarTupleType():
            return {"type": "array", "items": _schema(kind.item_type)}
        case inspect.LiteralType():
            return {"type": "string", "enum": list(kind.values)}
    return {"type": _PLAIN_TYPES[type(kind)]}


def _outline(schema: dict[str, Any]) -> str:
    if "properties" in schema:
        fields = (f'"{name}":{_outline(part)}' for name, part in schema["properties"].items())
        return "{" + ",".join(fields) + "}"
    if "items" in schema:
        return f"[{_outline(schema['items'])}]"
    return "|".join(f'"{value}"' for value in schema.get("enum", ())) or str(schema["type"])


def _with_lower_case_enums(value: Any, schema: dict[str, Any]) -> Any:
    if isinstance(value, dict) and "properties" in schema:
        known = schema["properties"]
        return {name: _with_lower_case_enums(value[name], known[name]) for name in known if name in value}
    if isinstance(value, list) and "items" in schema:
        return [_with_lower_case_enums(item, schema["items"]) for item in value]
    return value.strip().lower() if isinstance(value, str) and "enum" in schema else value
