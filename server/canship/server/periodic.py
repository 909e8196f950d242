"""Background tasks that repeat at a fixed interval, also after a failure."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Self

from canship.core.errors import CanshipError

_log = logging.getLogger(__name__)


class PeriodicTask:
    def __init__(self, name: str, seconds: float, action: Callable[[], Awaitable[object]]) -> None:
        self._name = name
        self._interval_seconds = seconds
        self._action = action
        self.is_failing = False

    @classmethod
    def from_blocking(cls, name: str, seconds: float, action: Callable[[], object]) -> Self:
        """Run `action` on a dedicated thread, which calls blocked on the store cannot delay."""
        executor = ThreadPoolExecutor(1, name)
        return cls(name, seconds, lambda: asyncio.wrap_future(executor.submit(action)))

    async def run_forever(self) -> None:
        while True:
            await asyncio.sleep(self._interval_seconds)
            await self.run_once()

    async def run_once(self) -> None:
        try:
            await self._action()
        except Exception as error:
            if not self.is_failing:
                is_expected = isinstance(error, CanshipError)
                _log.error("%s failed: %s", self._name, error, exc_info=not is_expected)
            self.is_failing = True
        else:
            if self.is_failing:
                _log.info("%s recovered", self._name)
            self.is_failing = False
