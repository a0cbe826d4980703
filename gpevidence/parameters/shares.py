"""Parameters on a simplex: shares that sum to 1 along their last axis."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpevidence.checks import Array

LEAST_SHARE = 1e-12
# Shares typed to two decimals may miss 1 by this much.
_ROUNDING = 0.02


class Dirichlet:
    """A prior of shares. `alpha` is one row for all, or has a row for each."""

    def __init__(self, alpha: Array) -> None:
        self.alpha = alpha

    @classmethod
    def of(cls, prior: Any) -> "Dirichlet | None":
        """From SciPy's frozen Dirichlet or a list of them; None for any other prior."""
        if isinstance(prior, list | tuple) and prior and all(hasattr(p, "alpha") for p in prior):
            return cls(np.array([row.alpha for row in prior], float))
        return cls(np.array(prior.alpha, float)) if hasattr(prior, "alpha") else None

    def log_density(self, shares: Array) -> Array:
        from scipy.special import gammaln, xlogy

        terms = xlogy(self.alpha - 1, shares) - gammaln(self.alpha)
        return terms.sum(axis=-1) + gammaln(self.alpha.sum(axis=-1))

    def slopes(self, shares: Array, stretch: Array) -> tuple[Array, Array]:
        rate = np.where(self.alpha == 1, 0, stretch / shares)
        return (self.alpha - 1) * rate, (1 - self.alpha) * rate**2

    def sticks(self) -> Any:
        """The same prior, of each share's fraction of what those before it left."""
        from scipy import stats

        later = np.cumsum(self.alpha[..., :0:-1], axis=-1)[..., ::-1]
        return stats.beta(self.alpha[..., :-1], later)

    def __str__(self) -> str:
        return f"dirichlet({self.alpha.round(4).tolist()})"


def checked_shares(shares: Array, name: str) -> Array:
    totals = shares.sum(axis=-1, keepdims=True)
    if not ((shares >= 0).all() and (np.abs(totals - 1) <= _ROUNDING).all()):
        each = " in each row" * (shares.ndim > 1)
        raise ValueError(f"{name} is {shares.tolist()}. Give shares that sum to 1{each}.")
    return shares / totals


class Shares:
    """The places in a vector of each set of shares, as the rows of one array for each parameter.

    The optimiser moves the log of every share, and they are then scaled to sum to 1.
    """

    def __init__(self, sets: Sequence[Array], size: int) -> None:
        self.sets, self._size = sets, size
        self._rows = [row for rows in sets for row in rows]
        self._members = np.zeros((len(self._rows), size))
        for members, row in zip(self._members, self._rows, strict=True):
            members[row] = 1
        self.mask = self._members.any(axis=0)

    def __bool__(self) -> bool:
        return bool(self._rows)

    def totals(self, vectors: Array) -> Array:
        """For each share, the sum over its set."""
        return np.where(self.mask, vectors, 0) @ self._members.T @ self._members

    def scaled(self, vectors: Array, moving: Any = True) -> Array:
        """With the `moving` shares scaled to make up what the others leave."""
        if not self:
            return vectors
        own = self.totals(vectors * moving)
        room = 1 - self.totals(vectors * ~np.asarray(moving))
        return np.divide(vectors * room, own, out=vectors.copy(), where=self.mask & moving)

    def jacobian(self, vector: Array, moving: Array) -> Array:
        """How the log of each share follows the log of each, given that they are then scaled."""
        members = self._members * moving
        parts = members * vector / np.maximum(members @ vector, 1e-300)[:, None]
        return np.eye(self._size) - members.T @ parts

    def tangent(self, gradient: Array, vector: Array) -> Array:
        """Partial derivatives, as they are when the shares are scaled after each change."""
        return gradient - self.totals(gradient * vector)

    def largest(self, vector: Array) -> list[int]:
        return [row[vector[row].argmax()] for row in self._rows]

    @property
    def last(self) -> list[int]:
        return [row[-1] for row in self._rows]

    def as_sticks(self, vectors: Array) -> Array:
        """Each share as its fraction of what those before it left, so that the last is 1."""
        vectors = vectors.copy()
        for rows in self.sets:
            shares = vectors[:, rows].clip(min=1e-300)
            vectors[:, rows] = shares / np.cumsum(shares[..., ::-1], axis=-1)[..., ::-1]
        return vectors

    def join_sticks(self, vectors: Array) -> None:
        """Undo `as_sticks`, in place."""
        for rows in self.sets:
            left = np.cumprod(1 - vectors[:, rows[:, :-1]], axis=-1)
            vectors[:, rows[:, -1]] = 1
            vectors[:, rows[:, 1:]] *= left

    def stick_jacobian(self, sticks: Array) -> Array:
        """The slope of each share's log in each stick; the identity for other values."""
        jacobian = np.eye(self._size)
        for row in self._rows:
            for place, stick in enumerate(row[:-1], 1):
                jacobian[stick, stick] = 1 / sticks[stick]
                jacobian[row[place:], stick] = -1 / (1 - sticks[stick])
        return jacobian
