"""A session for the OpenAI Agents SDK, whose turns Treering learns from. It needs the `openai-agents` extra."""

from __future__ import annotations

import asyncio
import logging
from typing import Any

try:
    from agents import SQLiteSession, TResponseInputItem
    from agents.memory import Session
    from agents.run import CallModelData, ModelInputData
except ModuleNotFoundError as error:
    error.add_note("Install Treering with its extra `openai-agents`.")
    raise

from treering.errors import TreeringError
from treering.service.client.api import Client
from treering.service.text import injection_marks

log = logging.getLogger("treering")

_AGENT = "openai-agents"


class TreeringSession:
    """Captures each turn, and gives the model what must be known for the latest prompt.

    The SDK must get its items back unchanged, whereas Treering redacts and distils. So they are kept by `history`,
    which is any session of the SDK and by default one in memory. If Treering fails, that is logged and the run goes on.
    """

    def __init__(
        self,
        session_id: str,
        client: Client | None = None,
        *,
        history: Session | None = None,
        budget: int | None = None,
    ) -> None:
        self.session_id = session_id
        self.client = client or Client()
        self.history = SQLiteSession(session_id) if history is None else history
        self.session_settings = getattr(self.history, "session_settings", None)
        self._budget = budget
        self._turn: list[TResponseInputItem] = []
        self._recalled = ("", "")  # the latest prompt and its pack

    async def get_items(self, limit: int | None = None) -> list[TResponseInputItem]:
        """Returns the history, or its latest `limit` items."""
        return list(await self.history.get_items(limit))

    async def add_items(self, items: list[TResponseInputItem]) -> None:
        """Adds to the history, and captures the turn once the agent has done something in it."""
        await self.history.add_items(items)
        # Earlier turns have been sent. The open one is sent again whenever it grows.
        self._turn = [*([] if items and _is_prompt(items[0]) else self._turn), *items]
        if all(map(_is_prompt, items)):
            self._recalled = ("", "")
            return
        try:
            await asyncio.to_thread(self.client.add_messages, self.session_id, self._turn, agent=_AGENT)
        except TreeringError as error:
            log.warning("Treering did not capture the turn: %s", error)

    async def pop_item(self) -> TResponseInputItem | None:
        """Removes the latest item from the history, and returns it. What was learnt from it stays."""
        self._turn = self._turn[:-1]
        return await self.history.pop_item()

    async def clear_session(self) -> None:
        """Empties the history. What was learnt from it stays."""
        self._turn = []
        await self.history.clear_session()

    async def with_memory(self, data: CallModelData[Any]) -> ModelInputData:
        """Puts the latest prompt's pack before that prompt. Pass it as `RunConfig.call_model_input_filter`.

        The pack never enters the history, and stays the same during a turn, so that prompt caches hit.
        """
        items = list(data.model_data.input)
        prompts = [place for place, item in enumerate(items) if _is_prompt(item)]
        if prompts and (pack := await self._pack(_words(items[prompts[-1]]))):
            items.insert(prompts[-1], {"role": "user", "content": pack})
        return ModelInputData(input=items, instructions=data.model_data.instructions)

    async def _pack(self, prompt: str) -> str:
        if prompt and prompt != self._recalled[0]:
            try:
                pack = await asyncio.to_thread(self.client.recall, prompt, budget=self._budget)
            except TreeringError as error:
                log.warning("Treering gave no pack: %s", error)
                return ""
            self._recalled = prompt, injection_marks.mark(pack.text)
        return self._recalled[1] if prompt else ""


def _is_prompt(item: TResponseInputItem) -> bool:
    return bool(item.get("role") == "user")


def _words(prompt: TResponseInputItem) -> str:
    content = prompt["content"]
    return (content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)).strip()
