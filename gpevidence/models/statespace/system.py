"""What a user says of a state-space model, and the checked matrices that it becomes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gpevidence.checks import Array, NumericalError, as_numbers, read_only

Function = Callable[[Array, int], Any]
_ROUNDING, _FEW_STATES = 1e-10, 8


@dataclass(frozen=True, kw_only=True)
class System:
    """yₖ = observation·xₖ + offset + noise, and then xₖ₊₁ = transition·xₖ + drift + noise.

    A matrix or vector that changes has the steps along an extra first axis. For a square matrix, a
    number or a flat array gives the diagonal.

    Attributes:
        transition, observation: Matrices or, if nonlinear, functions of (state, step).
        process_noise, observation_noise: Covariances.
        initial_mean, initial_covariance: Of the state at the first observation. The covariance
            may be "stationary", and so then is the mean by default. With none, every
            state is diffuse: nothing is known of it.
        diffuse: The positions of the diffuse states, when `initial_covariance` is for the rest.
    """

    transition: ArrayLike | Function
    observation: ArrayLike | Function
    process_noise: ArrayLike
    observation_noise: ArrayLike = 0.0
    drift: ArrayLike = 0.0
    offset: ArrayLike = 0.0
    initial_mean: ArrayLike | None = None
    initial_covariance: ArrayLike | str | None = None
    diffuse: Sequence[int] = ()

    @property
    def functions(self) -> dict[str, Function]:
        both = {"transition": self.transition, "observation": self.observation}
        return {name: each for name, each in both.items() if callable(each)}


class Matrices(NamedTuple):
    """A system in full, with the steps along the last axis, or length 1 there if all are alike.

    A function's place is held by zeros. `diffuse` is 1 for each such state.
    """

    transition: Array
    observation: Array
    process_noise: Array
    observation_noise: Array
    drift: Array
    offset: Array
    initial_mean: Array
    initial_covariance: Array
    diffuse: Array

    @classmethod
    def of(cls, system: System, d: int, outputs: int, steps: int) -> "Matrices":
        def full(name: str, *shape: int) -> Array:
            value = getattr(system, name)
            if callable(value) or (isinstance(value, float) and value == 0):
                return _constant(0.0, *shape, 1)
            return _shaped(value, name, shape, steps)

        transition, shocks = full("transition", d, d), full("process_noise", d, d)
        start, diffuse = system.initial_covariance, _diffuse(system, d)
        drift, mean, covariance = full("drift", d), _constant(0.0, d), _constant(0.0, d, d)
        if isinstance(start, str):
            first = transition[..., 0], shocks[..., 0], drift[..., 0]
            mean, covariance = _stationary(system, *first, diffuse == 0)
        elif start is not None:
            covariance = _shaped(start, "initial_covariance", (d, d), 0)[..., 0]
        if system.initial_mean is not None:
            mean = _shaped(system.initial_mean, "initial_mean", (d,), 0)[..., 0]
        return cls(
            transition,
            full("observation", outputs, d),
            shocks,
            full("observation_noise", outputs, outputs),
            drift,
            full("offset", outputs),
            mean,
            covariance,
            diffuse,
        )

    @property
    def flat(self) -> Array:
        return np.concatenate(self, axis=None)

    def check(self) -> None:
        """Raise NumericalError at values of the parameters that make no sense."""
        if not np.isfinite(self.flat).all():
            names = (name for name, M in self._asdict().items() if not np.isfinite(M).all())
            raise NumericalError(f"{next(names)} is not finite.")
        _check_covariance(self.process_noise, "process_noise")
        _check_covariance(self.observation_noise, "observation_noise")
        _check_covariance(self.initial_covariance[..., None], "initial_covariance")

    @property
    def noise_is_correlated(self) -> bool:
        return not _is_diagonal(self.observation_noise)

    def with_noise_as_states(self) -> "Matrices":
        """The same model with no observation noise, so that its outputs can go one by one."""
        (p, d, _), R = self.observation.shape, self.observation_noise

        def grown(matrix: Array, axes: int) -> Array:
            return np.pad(matrix, [(0, p)] * axes + [(0, 0)] * (matrix.ndim - axes))

        coming = np.zeros((d + p, d + p, R.shape[2]))
        coming[d:, d:] = np.roll(R, -1, axis=2)
        observation, covariance = (
            np.pad(self.observation, [(0, 0), (0, p), (0, 0)]),
            grown(self.initial_covariance, 2),
        )
        observation[:, d:], covariance[d:, d:] = np.eye(p)[..., None], R[..., 0]
        return Matrices(
            grown(self.transition, 2),
            observation,
            grown(self.process_noise, 2) + coming,
            np.zeros((p, p, 1)),
            grown(self.drift, 1),
            self.offset,
            grown(self.initial_mean, 1),
            covariance,
            grown(self.diffuse, 1),
        )


def count_states(system: System, rows: int) -> int:
    """From a matrix if there is one. A flat array as long as y has a number for each step."""
    names = "transition", "initial_covariance", "process_noise", "observation", "initial_mean"
    values = ((name, getattr(system, name)) for name in names)
    shapes = [
        as_numbers(value, name).shape
        for name, value in values
        if not (value is None or callable(value) or isinstance(value, str))
    ]
    matrices = [shape[-1] for shape in shapes if len(shape) > 1]
    flat = [shape[0] for shape in shapes if len(shape) == 1 and shape[0] < max(rows, _FEW_STATES)]
    return int([*matrices, *flat, 1][0])


@lru_cache(64)
def _constant(value: float, *shape: int) -> Array:
    return read_only(np.full(shape, value))


def _shaped(value: Any, name: str, shape: tuple[int, ...], steps: int) -> Array:
    """`steps` is 0 for what cannot change."""
    if isinstance(value, (float, int)) and max(shape) == 1:
        return np.array(value, float, ndmin=len(shape) + 1)
    array = as_numbers(value, name)
    has_diagonal = len(shape) == 2 and name != "observation"
    if array.shape == shape:
        return array[..., None]
    if has_diagonal and array.shape in ((), shape[1:]):
        return (array * np.eye(shape[0]))[..., None]
    if not array.ndim and (len(shape) == 1 or not array):
        return np.full((*shape, 1), array)
    if not array.ndim and shape[0] == shape[1]:
        return (array * np.eye(shape[0]))[..., None]
    plain = [length for length in shape if length > 1]
    if list(array.squeeze().shape) == plain and array.ndim <= len(shape) + 1 and 1 in shape:
        return array.reshape(*shape, 1)
    if steps and array.ndim and (array.shape[1:] == shape or list(array.shape[1:]) == plain):
        if len(array) < steps:
            raise ValueError(
                f"{name} has {len(array)} steps along its first axis, but {steps} are needed: one "
                "for each row of y, and for each step of a forecast."
            )
        return np.moveaxis(array[:steps].reshape(steps, *shape), 0, -1)
    changing = f", or ({steps}, {', '.join(map(str, shape))}) if it changes" * bool(steps)
    raise ValueError(f"{name} has shape {array.shape}. Give it the shape {shape}{changing}.")


def _diffuse(system: System, size: int) -> Array:
    if not len(system.diffuse):
        return _constant(float(system.initial_covariance is None), size)
    states = np.asarray(system.diffuse)
    if states.dtype.kind not in "iu" or states.min() < -size or states.max() >= size:
        raise ValueError(f"diffuse is {system.diffuse}. Give positions from 0 to {size - 1}.")
    diffuse = np.zeros(size)
    diffuse[states] = 1
    if system.initial_covariance is None and not diffuse.all():
        raise ValueError("Some states are not diffuse. Give an initial_covariance for them.")
    return diffuse


def _stationary(
    system: System, transition: Array, shocks: Array, drift: Array, own: Array
) -> tuple[Array, Array]:
    from scipy.linalg import solve_discrete_lyapunov

    if system.initial_covariance != "stationary" or callable(system.transition):
        raise ValueError(
            f"initial_covariance is {system.initial_covariance!r}. Give a matrix, or "
            '"stationary" if the transition is one.'
        )
    mean, covariance, block = np.zeros_like(drift), np.zeros_like(shocks), np.ix_(own, own)
    A, Q = transition[block], shocks[block]
    if not np.isfinite(A.sum() + Q.sum()) or np.abs(np.linalg.eigvals(A)).max(initial=0) > 1 - 1e-9:
        raise NumericalError(
            "The transition is not stable, so there is no stationary start. List the states that "
            "wander in diffuse, and bound the parameters of the rest."
        )
    if own.any():
        solution = solve_discrete_lyapunov(A, Q)
        covariance[block] = (solution + solution.T) / 2
        mean[own] = np.linalg.solve(np.eye(len(A)) - A, drift[own])
    return mean, covariance


def _is_diagonal(stack: Array) -> bool:
    return len(stack) == 1 or np.count_nonzero(stack) == np.count_nonzero(stack.diagonal())


def _check_covariance(stack: Array, name: str) -> None:
    variances = stack.diagonal()
    if _is_diagonal(stack):
        valid = variances.min() >= 0
    else:
        spread = np.sqrt(np.abs(variances) + 1e-6 * np.abs(variances).max() * (variances <= 0))
        with np.errstate(all="ignore"):
            correlation = np.nan_to_num(stack.T / spread[:, None] / spread[..., None])
        if np.abs(correlation - correlation.mT).max() > 1e4 * _ROUNDING:
            raise ValueError(f"{name} is not symmetric, as a covariance must be.")
        valid = np.linalg.eigvalsh(correlation).min() > -_ROUNDING
    if not valid:
        raise NumericalError(f"{name} is not a covariance: it has a negative variance.")
