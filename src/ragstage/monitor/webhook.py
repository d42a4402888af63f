"""Posts each alert to a webhook when it opens and when it ends."""

import asyncio
import html

import msgspec

from ragstage.errors import InputError
from ragstage.monitor.alerts import with_examples
from ragstage.monitor.report import describe
from ragstage.monitor.store.state import MonitorState
from ragstage.pipelines.http import Connection
from ragstage.pipelines.protocol import StepError
from ragstage.store.database import Database

_SECONDS_TO_ANSWER = 10


class Webhook:
    def __init__(self, url: str, database: Database) -> None:
        try:
            self._connection = Connection(url, {})
        except InputError as error:
            raise InputError(
                str(error).replace("--url", "--webhook").replace("The endpoint", "--webhook")
            ) from None
        self._database = database

    async def announce(self) -> str | None:
        """Posts the unsent alerts. Returns why one was not accepted, and sends it again next time."""
        state = MonitorState(self._database)
        for alert in state.unannounced():
            body = {
                # Slack reads <!channel> and links in `text`, and a tag is a user's text.
                "text": html.escape(describe(alert), quote=False),
                "state": alert.state,
                "alert": with_examples(self._database, alert),
            }
            try:
                async with (
                    asyncio.timeout(_SECONDS_TO_ANSWER),
                    self._connection.send("POST", msgspec.json.encode(body)),
                ):
                    state.mark_announced(alert)
            except StepError as error:
                return str(error)
            except TimeoutError:
                return f"no answer in {_SECONDS_TO_ANSWER} s"
        return None

    async def aclose(self) -> None:
        await self._connection.aclose()
