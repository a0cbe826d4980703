"""An approximation is laid out for a kernel, and again when that has changed much."""

import math
from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from gpevidence.checks import Array
from gpevidence.kernels import Kernel
from gpevidence.solvers.base import Factor, Linearisable, Prepared
from gpevidence.solvers.space import Space

Kept = TypeVar("Kept")


def sample_rows(rows: int, count: int, seed: int = 0) -> Array:
    return np.sort(np.random.default_rng(seed).choice(rows, min(count, rows), replace=False))


class Frozen(Prepared):
    """An approximation as it is laid out for some values.

    Attributes:
        rank: How many functions it can tell apart, if that is limited.
        affordable: On how many rows a step takes about a second, if a sample of them will do.
    """

    rank: float = math.inf
    affordable: float = math.inf

    @abstractmethod
    def stand_in(self, count: int, seed: int = 0) -> "tuple[Array | None, Frozen]":
        """One that costs what so many rows do, and the rows that it is of. With None it reads
        them all, and its likelihood is an estimate of this one's."""


class Following(Prepared):
    """Its layout depends on the values alone, and not on those that it was asked about before."""

    def __init__(self, X: Array) -> None:
        self.X = X
        self._latest: dict[str, tuple[object, Any]] = {}

    @cached_property
    def space(self) -> Space:
        return Space(self.X)

    @abstractmethod
    def near(self, kernel: Kernel, noise: Array) -> Frozen: ...

    def factor(self, kernel: Kernel, noise: Array, rough: bool = False) -> Factor:
        return self.near(kernel, noise).factor(kernel, noise)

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
