"""The unscented filter, as a way to make a nonlinear system linear.

At each step a function is replaced by its regression on the state over sigma points, and what the
regression leaves is added to the noise. The linear filter and smoother then do the rest.
"""

from contextlib import suppress
from functools import cache

import numpy as np
from scipy.linalg import lapack

from gpevidence.checks import Array, NumericalError, as_numbers
from gpevidence.models.statespace.series import Series
from gpevidence.models.statespace.system import Function, Matrices
from gpevidence.numerics.kalman import Moments, Stretch, run_filter
from gpevidence.numerics.pattern import Pattern


@cache
def _rule(size: int) -> tuple[Array, Array]:
    """Unit points as columns, and weights. They match a normal's fourth moments along each axis
    where that needs no negative weight."""
    reach = max(size, 3)
    points = np.sqrt(reach) * np.hstack([np.zeros((size, 1)), np.eye(size), -np.eye(size)])
    return points, np.r_[1 - size / reach, np.full(2 * size, 0.5 / reach)]


def _on_columns(function: Function, name: str, size: int, at_once: bool = False) -> Function:
    def of_columns(states: Array, step: int) -> Array:
        if at_once:
            with suppress(TypeError, ValueError):  # at this step it may take another branch
                return np.array(function(states.copy(), step), float).reshape(size, len(states.T))
        try:
            each = [function(state.copy(), step) for state in states.T]
        except (ArithmeticError, ValueError) as error:  # as `math` raises outside a domain
            raise NumericalError(f"{name} failed at step {step}: {error}.") from error
        except IndexError as error:
            error.add_note(f"{name} was given a state of {len(states)}, as the matrices imply.")
            raise
        values = as_numbers(each, name)
        if values.size != size * states.shape[1]:
            raise ValueError(f"{name} returned shape {values.shape[1:]}. Return {size} numbers.")
        return values.reshape(-1, size).T

    return of_columns


def takes_columns(function: Function, name: str, size: int, matrices: Matrices) -> bool:
    """Whether it gives the same for many states at once, as plain NumPy formulas do."""
    spread = np.sqrt(matrices.initial_covariance.diagonal() + matrices.process_noise.diagonal()[0])
    states = matrices.initial_mean[:, None] + spread[:, None] * np.sin(
        np.arange(len(spread) * (2 * len(spread) + 1)).reshape(len(spread), -1) + 1
    )
    expected = _on_columns(function, name, size)(states, 0)
    with suppress(Exception):
        together = np.reshape(function(states.copy(), 0), expected.shape)
        return bool(np.allclose(together, expected, rtol=1e-12, atol=0))
    return False


def _regression(
    function: Function, step: int, mean: Array, covariance: Array
) -> tuple[Array, Array, Array]:
    """The function's mean, its slope in the state, and the covariance that the slope leaves."""
    units, weights = _rule(len(mean))
    lifted = covariance.copy()
    lifted.reshape(-1)[:: len(mean) + 1] += 1e-13 * covariance.diagonal() + 1e-300
    root, failed = lapack.dpotrf(lifted, lower=1)
    if failed:
        raise NumericalError(f"The sigma-point filter lost its covariance at step {step}.")
    values = function(mean[:, None] + root @ units, step)
    centre = values[:, 0].copy()
    values -= centre[:, None]
    weighted = values * weights
    shift, along = np.add.reduce(weighted, axis=1), weighted @ units.T
    left = values - shift[:, None] - along @ units
    return centre + shift, along @ lapack.dtrtri(root, lower=1)[0], (left * weights) @ left.T


def linearised(
    matrices: Matrices,
    functions: dict[str, Function],
    columnwise: set[str],
    series: Series,
    first: int,
) -> Matrices:
    """`columnwise` names the functions that take many states at once. `first` numbers the steps."""
    (p, d, _), n = matrices.observation.shape, series.steps
    move, observe = (
        f and _on_columns(f, name, size, name in columnwise)
        for name, size in (("transition", d), ("observation", p))
        for f in [functions.get(name)]
    )
    A, Z, Q, R, drift, offset = (
        np.moveaxis(np.broadcast_to(M, (*M.shape[:-1], n)), -1, 0).copy() for M in matrices[:6]
    )
    # The observation noise joins the state, since what a regression leaves may be correlated.
    pattern = Pattern(seen=tuple(range(d + p)), restored=(0,) * (d + p), outputs=p)
    view, joint = np.eye(p, d + p, d), Moments(np.zeros((1, d + p)), np.zeros((d + p, d + p)))
    gaps, still = np.broadcast_to(series.gaps, (p, n)), np.zeros((0, 1))
    m, P = matrices.initial_mean, matrices.initial_covariance
    for k in range(n):
        if observe is not None:
            expected, Z[k], left = _regression(observe, first + k, m, P)
            offset[k] += expected - Z[k] @ m
            R[k] += left
        view[:, :d], joint.means[0, :d] = Z[k], m
        joint.covariance[:d, :d], joint.covariance[d:, d:] = P, R[k]
        data = (series.values[:, k] - offset[k])[None, :, None]
        end = run_filter(
            Stretch(pattern, still, view[..., None], gaps[:, k, None], data), joint
        ).end
        m, P = end.means[0, :d], end.covariance[:d, :d]
        if move is not None:
            expected, A[k], left = _regression(move, first + k, m, P)
            drift[k] += expected - A[k] @ m
            Q[k] += left
        m, P = A[k] @ m + drift[k], A[k] @ P @ A[k].T + Q[k]
        P = (P + P.T) / 2  # no observation damps an asymmetry, and growing dynamics would swell it
    steps_last = (np.moveaxis(M, 0, -1) for M in (A, Z, Q, R, drift, offset))
    return Matrices._make([*steps_last, *matrices[6:]])
