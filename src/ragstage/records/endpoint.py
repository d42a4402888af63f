"""The `[endpoint]` table of ragstage.toml: how to call a service that was not written for ragstage."""

from typing import Any, Literal

from ragstage.records.base import Record


class Endpoint(Record, frozen=True, forbid_unknown_fields=True):
    headers: dict[str, str] = {}
    """`${NAME}` stands for an environment variable."""
    method: Literal["POST", "PUT", "GET"] = "POST"
    request: dict[str, Any] | None = None
    """The body, or the query of a GET. Without it, the service speaks ragstage's own protocol."""
    response: dict[str, str] = {}
    """Trace fields, each with the JMESPath expression that finds it in the reply or in a streamed event."""
    done: str | None = None
    """An expression that is true of a stream's last event, or "close" where the stream has no such event."""
    error: str = "error"
    cumulative: bool = False
    """Whether each event repeats the answer so far, rather than adding to it."""
