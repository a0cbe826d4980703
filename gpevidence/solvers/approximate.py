"""An approximation is laid out for a kernel, and again when that has changed much."""

from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar

from gpevidence.checks import Array
from gpevidence.kernels import Kernel
from gpevidence.solvers.base import Factor, Linearisable, Prepared
from gpevidence.solvers.space import Space

Kept = TypeVar("Kept")


class Following(Prepared):
    """Its layout depends on the values alone, and not on those that it was asked about before."""

    def __init__(self, X: Array) -> None:
        self.X = X
        self._latest: dict[str, tuple[object, Any]] = {}

    @cached_property
    def space(self) -> Space:
        return Space(self.X)

    @abstractmethod
    def near(self, kernel: Kernel, noise: Array, many_calls: bool = True) -> Prepared: ...

    def factor(self, kernel: Kernel, noise: Array, rough: bool = False) -> Factor:
        return self.near(kernel, noise, many_calls=False).factor(kernel, noise)

    def trial(self, kernel: Kernel, noise: Array, rough: bool = False) -> Linearisable:
        return self.near(kernel, noise).trial(kernel, noise)

    def _laid_out(
        self, what: str, kernel: Kernel, build: Callable[[Kernel], Kept], *more: object
    ) -> Kept:
        """`build(rounded kernel)`, unless the last one was for the same."""
        rounded = self.space.rounded(kernel)
        key, (known, kept) = (repr(rounded), *more), self._latest.get(what, (None, None))
        if key != known:
            self._latest[what] = key, (kept := build(rounded))
        return kept
