"""A progress bar that appears only on long runs, and only where someone is watching."""

import sys
import time
from typing import Any, Self

_PATIENCE_SECONDS = 2.0


def _watched() -> bool:
    return "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())


class Progress:
    """`show` is True for a bar at once, False for none, and None to decide as above."""

    def __init__(self, title: str, show: bool | None) -> None:
        self._title, self._stage, self._steps = title, "", 0
        self._bar: Any = None
        self._due = float("inf")
        if show or (show is None and _watched()):
            self._due = time.monotonic() + (0 if show else _PATIENCE_SECONDS)

    def describe(self, stage: str) -> None:
        self._stage = stage

    def step(self, energy: float | None = None, count: int = 1) -> None:
        self._steps += count
        if time.monotonic() < self._due:
            return
        if self._bar is None:
            from tqdm import tqdm

            self._bar = tqdm(
                desc=self._title, unit=" calls", initial=self._steps - count, leave=False
            )
        level = "" if energy is None else f", energy {energy:.2f}"
        self._bar.set_postfix_str(self._stage + level, refresh=False)
        self._bar.update(count)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy in another process stays silent."""
        return Progress, (self._title, False)
