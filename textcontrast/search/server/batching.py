"""Searches that arrive together run together, which costs less than running each by itself."""

import asyncio
from collections.abc import Callable
from typing import Any

_MOST_QUERIES = 64

Search = Callable[[list[str]], list[Any]]


class Batcher:
    """One batch runs at a time, and the next fills up meanwhile. A lone request never waits."""

    def __init__(self) -> None:
        self._turn = asyncio.Lock()
        self._filling: dict[str, tuple[list[str], asyncio.Task[list[Any]]]] = {}

    async def run(self, settings: str, queries: list[str], search: Search) -> list[Any]:
        """Requests with equal `settings` must bring interchangeable `search` functions."""
        if settings not in self._filling:
            batch: list[str] = []
            self._filling[settings] = batch, asyncio.create_task(self._search(settings, batch, search))
        batch, task = self._filling[settings]
        start = len(batch)
        batch += queries
        if len(batch) >= _MOST_QUERIES:
            del self._filling[settings]
        # Shielded, so that one client's leaving does not cancel the others' search.
        return (await asyncio.shield(task))[start : start + len(queries)]

    async def _search(self, settings: str, batch: list[str], search: Search) -> list[Any]:
        async with self._turn:
            if settings in self._filling and self._filling[settings][0] is batch:
                del self._filling[settings]
            return await asyncio.to_thread(search, batch)
