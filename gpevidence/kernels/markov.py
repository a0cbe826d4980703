"""Kernels on one input as Markov processes: the seam between kernels and the Kalman filter.

A kernel is a sum of independent terms. Each has a state whose covariance is I at every time, and
shows its first entry times a `view`: k(s, t) = view(s)·view(t)·A(s → t)₀₀. So the transition A also
fixes the shocks, Q = I − AAᵀ, and a product of kernels is a Kronecker product of transitions.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from gpevidence.checks import Array
from gpevidence.numerics.linalg import matmul

ONE, STILL = np.ones((1, 1)), np.zeros((1, 1, 1))
_ROTATION = np.array([[1.0, 0, 0, 1], [0, 1, -1, 0]])
# In decay times. Nothing is left beyond it, and going on would underflow.
LONG_AGO = 100.0


class Steps(NamedTuple):
    """From each of some sorted times to the next.

    Attributes:
        first: The time at which the whole series begins.
        multiplied: Whether the terms are wanted for a product.
    """

    times: Array
    ends: Array
    first: float
    multiplied: bool = False

    @property
    def lengths(self) -> Array:
        return self.ends - self.times


class Slope(NamedTuple):
    """A term's derivative in one of the kernel's partials. None stands for zero."""

    partial: int
    change: Array | None = None
    view: Array | None = None


class Term(NamedTuple):
    """Arrays have the steps along their last axis, or length 1 there if all are alike.

    Attributes:
        change: A − I, of shape (size, size, steps), accurate however short the step.
            A state whose change is `STILL` costs the filter least.
        view: Of shape (copies, steps). A still state may have several, for the sum of as many
            independent copies of it, unless it is `multiplied`.
        driven: Whether it has shocks. Saying that it has none keeps rounding from adding any.
    """

    change: Array
    view: Array = ONE
    slopes: Callable[[], Iterable[Slope]] = tuple
    driven: bool = True

    def shifted(self, offset: int) -> "Term":
        """With so many partials ahead of its own."""

        def slopes() -> Iterator[Slope]:
            return (Slope(index + offset, *rest) for index, *rest in self.slopes())

        return Term(self.change, self.view, slopes, self.driven)

    def scaled(self, variance: float) -> "Term":
        """With the variance as one more partial, ahead of its own."""
        root = math.sqrt(variance)

        def slopes() -> Iterator[Slope]:
            yield Slope(0, view=self.view * (0.5 / root))
            for index, change, view in self.slopes():
                yield Slope(index + 1, change, None if view is None else root * view)

        return Term(self.change, root * self.view, slopes, self.driven)

    def linearised(self) -> "Term":
        """The same, with its slopes computed once, for several uses."""
        return Term(self.change, self.view, list(self.slopes()).copy, self.driven)

    @property
    def moves(self) -> bool:
        return self.change is not STILL

    @property
    def transition(self) -> Array:
        return self.change + np.eye(len(self.change))[..., None]


def _kron(A: Array, B: Array) -> Array:
    size = len(A) * len(B)
    return (A[:, None, :, None] * B[None, :, None, :]).reshape(size, size, -1)


def multiply(a: Term, b: Term) -> Term:
    """A⊗B − I = (A − I)⊗B + I⊗(B − I)."""
    B = b.transition

    def slopes() -> Iterator[Slope]:
        A = a.transition
        for index, change, view in a.slopes():
            moved = None if change is None else _kron(change, B)
            yield Slope(index, moved, None if view is None else view * b.view)
        for index, change, view in b.slopes():
            moved = None if change is None else _kron(A, change)
            yield Slope(index, moved, None if view is None else view * a.view)

    change = _kron(a.change, B) + _kron(np.eye(len(a.change))[..., None], b.change)
    return Term(change, a.view * b.view, slopes, a.driven or b.driven)


def combination(matrices: Array, basis: Array) -> Array:
    """Σⱼ matricesⱼ·basisⱼ at each step, where each square matrix is flattened into a row."""
    size = math.isqrt(matrices.shape[1])
    return matmul(matrices.T, basis).reshape(size, size, -1)


def turn(rate: float, times: Array) -> Array:
    """Rows of cos − 1 and sin, of rate·times. One tangent gives both, much faster than either."""
    result = np.empty((2, len(times)))
    half, sine = result
    np.tan(np.multiply(times, -0.5 * rate, out=half), out=half)
    np.multiply(half, half, out=sine)
    sine += 1
    np.divide(half, sine, out=sine)
    sine *= -2
    half *= sine
    return result


def coefficients(steps: Steps, period: float, sizes: Array, growth: Array) -> list[Term]:
    """A Fourier series whose coefficients are the states. `sizes` has each harmonic's standard
    deviation, and `growth` its slope in the first partial. The second is the period."""
    times, rate = steps.times - steps.first, 2 * np.pi / period
    waves = np.ones((len(sizes), len(times)), complex)
    waves[1] = np.exp(1j * rate * np.fmod(times, period))
    for j in range(2, len(sizes)):
        np.multiply(waves[j - 1], waves[1], out=waves[j])

    def views(factors: Array) -> Array:
        scaled = factors * waves
        return np.concatenate([scaled.real, scaled.imag[1:]])

    def slopes() -> Iterator[Slope]:
        yield Slope(0, view=views(growth))
        orders = np.arange(len(sizes))[:, None]
        yield Slope(1, view=views(sizes * orders * (-1j * rate / period)) * times)

    return [Term(STILL, views(sizes), slopes, driven=False)]


def rotations(steps: Steps, period: float, sizes: Array, growth: Array) -> list[Term]:
    """The same series with states that turn. They cost more, but in a product that forgets, the
    slope in the period of `coefficients` would be a small difference of large sums."""
    angle = 2 * np.pi / period * steps.lengths

    def harmonic(j: int) -> Term:
        basis = turn(j, angle)

        def slopes() -> Iterator[Slope]:
            yield Slope(0, view=growth[j, None])
            rates = np.array([basis[1], -1 - basis[0]]) * (j / period * angle)
            yield Slope(1, combination(_ROTATION, rates))

        return Term(combination(_ROTATION, basis), sizes[j, None], slopes, driven=False)

    level = Term(STILL, sizes[:1], lambda: [Slope(0, view=growth[:1])], driven=False)
    return [level, *map(harmonic, range(1, len(sizes)))]


@cache
def _matern_matrices(size: int) -> tuple[Array, Array]:
    """The coefficients of (−τ)ʲe⁻ᵗ in A = exp(Fτ) and in FA. They end, as F + I is nilpotent.

    The state is the function and its derivatives, made orthonormal.
    """
    links = np.sqrt([1 / 3, 8 / 3]) if size == 3 else np.ones(size - 1)
    F = np.diag(links, 1) - np.diag(links, -1)
    F[-1, -1] = -size
    powers = [np.linalg.matrix_power(-F - np.eye(size), j) / math.factorial(j) for j in range(size)]
    return np.reshape(powers, (size, -1)), np.reshape(F @ powers, (size, -1))


def matern(size: int, steps: Steps, lengthscale: float) -> Term:
    """Of smoothness size − ½."""
    powers, rates = _matern_matrices(size)
    minus = steps.lengths * (-math.sqrt(2 * size - 1) / lengthscale)
    np.maximum(minus, -LONG_AGO, out=minus)
    basis = np.empty((size + 1, len(minus)))  # (−τ)ʲe⁻ᵗ, the first less 1, the last for the slope
    np.expm1(minus, out=basis[0])
    np.multiply(np.exp(minus), minus, out=basis[1])
    for j in range(2, size):
        np.multiply(basis[j - 1], minus, out=basis[j])

    def slopes() -> Iterator[Slope]:
        if size > 1:
            np.multiply(basis[-2], minus, out=basis[-1])
        yield Slope(0, combination(rates / lengthscale, basis[1:]))

    return Term(combination(powers, basis[:-1]), ONE, slopes)
