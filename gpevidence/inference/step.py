"""One step of a descent: a damped quasi-Newton step inside a box.

Coordinates are mostly logs, which suits a parameter that matters. But as a lengthscale grows or a
variance shrinks, the energy becomes linear in its effect, exp(kx), and flat in x: a step in x would
crawl outwards and never come back. So the step is taken in u = (exp(k·Δx) − 1)/k, where k rises
from 0 as the parameter's curvature fades.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpevidence.checks import Array, NumericalError
from gpevidence.inference.target import Objective
from gpevidence.numerics.linalg import solve_positive

# The curvature at which k is halfway to its limit: −2 above the typical value, as for a
# lengthscale, and 1 below it, as for a variance.
_HALF_FADED = 0.1
# One step leaves at least this share of an effect.
_LEAST_LEFT = 1e-2
# A step across more than this many squared standard errors says little of the curvature here.
_LOCAL = 20.0
_LARGEST_LOG_RADIUS = 3.0


class State(NamedTuple):
    point: Array
    energy: float
    gradient: Array
    curvature: Array | None
    rounding: float
    rough: bool


class Step(NamedTuple):
    """`gain` is the fall in energy that `metric` predicts, and `length` is in units of radius.

    `most_radius` caps the next radius. Only a real coordinate, of unknown scale, can raise it.
    """

    target: Array
    gain: float
    length: float
    metric: Array
    most_radius: float


def propose(objective: Objective, here: State, history: Sequence[State], radius: float) -> Step:
    x, gradient = here.point, here.gradient
    k, units = np.full(len(x), 1e-30), np.ones(len(x))
    if here.curvature is not None:
        diagonal = np.maximum(here.curvature.diagonal(), 1e-30)
        k += (1.0 * (x < objective.typical) - 2.0 * (x > objective.typical)) / (
            1 + diagonal / _HALF_FADED
        )
        # Coming back, a faded parameter may go as far as it takes to matter again.
        units = np.where(
            gradient * k < -1e-20 * np.abs(gradient), np.maximum(1, diagonal**-0.5), 1.0
        )

    real = np.isnan(objective.typical)
    units = np.where(real, units, units * min(1, _LARGEST_LOG_RADIUS / radius))

    def local(point: Array) -> Array:
        return np.expm1((k * (point - x)).clip(-30, 30)) / k

    states = (*history, here)
    places = local(np.array([state.point for state in states]))
    slopes = np.array([state.gradient for state in states]) / (1 + k * places)
    roundings = np.array([state.rounding for state in states])
    secants = places[1:] - places[:-1], slopes[1:] - slopes[:-1], roundings[1:] + roundings[:-1]
    metric = _metric(here, list(zip(*secants, strict=True)))
    down, up = local(np.minimum(objective.lower, x)), local(np.maximum(objective.upper, x))
    farthest = (_LEAST_LEFT - 1) / k
    down, up = (
        np.where(k > 0, np.maximum(down, farthest), down),
        np.where(k < 0, np.minimum(up, farthest), up),
    )

    # |gradient|/reach on the diagonal keeps each step near its reach, and vanishes at the optimum.
    damping = 0.5 * np.abs(gradient) / (radius * units) + 1e-10 * np.abs(metric.diagonal()) + 1e-30
    while True:
        try:
            u = _boxed_newton(metric + np.diag(damping), gradient, down, up)
            length = float(np.abs(u / units).max(initial=0))
            if length <= 1.5 * radius:
                break
        except NumericalError:
            damping += 1e-6 * np.abs(metric.diagonal())
        damping = 3 * damping + 0.1 * np.median(damping * units**2) / units**2
    target = (x + np.log1p(k * u) / k).clip(objective.lower, objective.upper)
    most = max(_LARGEST_LOG_RADIUS, 3 * np.abs(u[real]).max(initial=0))
    return Step(target, -float(u @ (gradient + 0.5 * metric @ u)), length, metric, most)


def _metric(here: State, pairs: list[tuple[Array, Array, float]]) -> Array:
    """The curvature, or failing that a multiple of I, with a BFGS update for each recent step."""
    metric = here.curvature
    if metric is None:
        step, change, _ = pairs[-1] if pairs else (here.gradient, here.gradient, 0)
        size = abs(step @ change) / max(float(step @ step), 1e-300)
        metric = (size or 1.0) * np.eye(len(here.point))
    farthest = np.inf if here.curvature is None else _LOCAL
    for step, change, rounding in pairs:
        expected = metric @ step
        modelled, measured = step @ expected, step @ change
        if not max(rounding, 1e-14) < modelled < farthest:
            continue
        if measured < 0.2 * modelled:  # Powell's damping keeps the metric positive definite
            share = 0.8 * modelled / (modelled - measured)
            change, measured = share * change + (1 - share) * expected, 0.2 * modelled
        metric = metric + change[:, None] * (change / measured)
        metric -= expected[:, None] * (expected / modelled)
    return metric


def _boxed_newton(metric: Array, gradient: Array, down: Array, up: Array) -> Array:
    """Go toward the minimum, pinning each coordinate as it meets the box."""
    free, step = np.where(gradient > 0, down, up) != 0, np.zeros(len(gradient))
    while True:
        move = np.zeros(len(step))
        move[free] = solve_positive(metric[free][:, free], -(gradient + metric @ step)[free])
        room = np.where(move > 0, up, down) - step
        shares = np.divide(room, move, out=np.ones(len(step)), where=move != 0)
        first = shares.argmin()
        if not shares[first] < 1:
            return step + move
        step += max(shares[first], 0) * move
        free[first] = False
