"""A deadline, which is checked at every call of a likelihood."""

import math
import time
from typing import Any

from gpevidence.inference.progress import Progress


class OutOfTime(Exception):
    """Raised between two calls of a likelihood, and caught by whoever set them going."""


class Clock(Progress):
    """It stands where a progress bar would. Times are the wall clock's, which workers share."""

    def __init__(self, deadline: float, bar: Progress, calls: float = math.inf) -> None:
        super().__init__("", False)
        self.deadline, self._shown, self._calls = deadline, bar, calls

    @property
    def left(self) -> float:
        return self.deadline - time.time()

    def sooner(self, seconds: float) -> "Clock":
        return Clock(self.deadline - seconds, self._shown)

    def rationed(self, calls: int) -> "Clock":
        """One that also runs out after so many calls."""
        return Clock(self.deadline, self._shown, calls)

    def describe(self, stage: str) -> None:
        self._shown.describe(stage)

    def step(self, energy: float | None = None, count: int = 1) -> None:
        self._shown.step(count=count)
        self._calls -= count
        if self.left < 0 or self._calls < 0:
            raise OutOfTime

    def __reduce__(self) -> tuple[Any, ...]:
        return Clock, (self.deadline, self._shown, self._calls)
