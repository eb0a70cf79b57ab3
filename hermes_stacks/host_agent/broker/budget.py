"""Admits paid calls, so that spending passes a cap by one call at most."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Mapping
from typing import Any

from hermes_stacks.host_agent.broker import ledger
from hermes_stacks.host_agent.broker.refusal import Refusal

# Hermes looks for words such as "quota" and "credits" in an error, and then stops using the key.
_SENTENCE = "I have used up {} budget, and can answer again {} or once my owner raises it."
_WORDS = {"monthly": ("this month's", "next month"), "daily": ("today's", "after midnight UTC")}


class Admission:
    def __init__(self, book: ledger.Ledger, budget: Callable[[], Mapping[str, Any]]) -> None:
        self._ledger, self._budget, self._settled = book, budget, asyncio.Event()

    async def wait_for_room(self) -> None:
        """Returns once a call may start, or refuses it. Open the call before the next `await`.

        Calls that are under way count with the most that they can cost. If only they stand in the way, this
        waits for them, since they usually cost far less.
        """
        while True:
            budget, spent = self._budget(), ledger.spent(self._ledger.database)
            if period := ledger.used_up(budget, spent):
                raise Refusal("budget", _SENTENCE.format(*_WORDS[period]))
            if not ledger.used_up(budget, spent, spent["reserved"]):
                return
            await self._settled.wait()

    def wake(self) -> None:
        self._settled.set()
        self._settled = asyncio.Event()
