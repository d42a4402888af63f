"""An agent's tool that searches with code of its own, where no retriever can be watched."""

import copy
from typing import Any

from ragstage.formats.otlp.documents import SEARCH_TOOL
from ragstage.pipelines.apps.steps import Arguments, Step, text_in
from ragstage.pipelines.apps.watch import WatchedCall


class SearchTool(Step):
    """A tool with a search's name is one, unless it calls a retriever that shows more."""

    def __init__(self) -> None:
        super().__init__("retrieve")
        self._as_search = copy.copy(self)
        self.kind = None

    def name(self, tool: Any) -> str:
        return str(tool.name)

    def decided(self, call: WatchedCall, result: Any) -> Step | None:
        is_search = (
            call.query and not call.has_searched and SEARCH_TOOL.search(self.name(call.arguments["self"]))
        )
        return self._as_search if is_search else None

    def query(self, arguments: Arguments) -> str | None:
        first = next(iter(arguments.get("args", ())), None)
        return first if isinstance(first, str) else super().query(arguments)

    def with_query(self, arguments: Arguments, query: str) -> Arguments:
        if given := arguments.get("args"):
            return arguments | {"args": (query, *given[1:])}
        return super().with_query(arguments, query)

    def given(self, arguments: Arguments) -> list[Any]:
        return []

    def found(self, result: Any) -> list[Any]:
        parts = result if isinstance(result, list) else [result]
        return [text for part in parts if (text := text_in(part))]

    def with_found(self, result: Any, objects: list[Any]) -> Any:
        return objects if isinstance(result, list) else "\n\n".join(objects)
