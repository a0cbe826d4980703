"""Local minimisation: L-BFGS whose first metric is the target's curvature, renewed at each step.

SciPy's L-BFGS-B takes a metric only as a change of coordinates, which is fixed for the whole run
and turns the box into a slanted one. `benchmarks/optimiser.py` measures the difference.
"""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from gpevidence.checks import Array, NumericalError
from gpevidence.inference.target import Objective
from gpevidence.numerics.linalg import solve_positive

_MOST_STEPS = 500
_PAIRS_WITH_CURVATURE, _PAIRS_WITHOUT = 2, 30
_FIRST_RADIUS, _LARGEST_RADIUS, _SMALLEST_RADIUS = 1.5, 3.0, 1e-9
# Once a step promises less than this many nats, the next point may be the last, so it is exact.
_NEARLY_DONE = 0.05
# A curvature below this means that the parameter has all but faded out of the model.
_FADED = 1e-2


@dataclass
class Descent:
    """Where a descent ended. Its energy is infinite if it could not start."""

    point: Array
    energy: float = np.inf
    curvature: Array | None = None
    converged: bool = False
    evaluations: int = 0
    failures: int = 0
    path: list[float] = field(default_factory=list)

    def reaches(self, point: Array, energy: float) -> bool:
        """Whether another descent, now at this point, is about to end here too."""
        if self.curvature is None or not -0.01 < energy - self.energy < 1.0:
            return False
        gap = (point - self.point).clip(-3, 3)
        return bool(gap @ self.curvature @ gap < 2.0)


@dataclass
class _State:
    point: Array
    energy: float
    gradient: Array
    curvature: Array | None
    rounding: float
    rough: bool


def descend(
    objective: Objective,
    start: Array,
    tolerance: float,
    *,
    exact: bool = True,
    known: Sequence[Descent] = (),
    on_step: Callable[[float], None] = lambda energy: None,
) -> Descent:
    """Minimise from `start`, giving up on meeting a `known` end. `exact` ends in full precision."""
    result = Descent(start)

    def visit(point: Array, rough: bool, ceiling: float = np.inf) -> _State | None:
        result.evaluations += 1
        try:
            found = objective(point, rough)
            on_step(found.energy)
            if found.energy > ceiling + found.rounding:
                return None
            gradient, curvature = found.slopes()
        except NumericalError:
            result.failures += 1
            return None
        return _State(found.point, found.energy, gradient, curvature, found.rounding, found.rough)

    here = visit(start, rough=True)
    if here is None:
        return result
    memory = _PAIRS_WITHOUT if here.curvature is None else _PAIRS_WITH_CURVATURE
    pairs: deque[tuple[Array, Array]] = deque(maxlen=memory)
    radius, last_step = _FIRST_RADIUS, 0.0 * start
    for _ in range(_MOST_STEPS):
        result.path.append(here.energy)
        if any(other.reaches(here.point, here.energy) for other in known):
            break
        metric = _metric(here, pairs)
        step, length = _step(objective, here, metric, radius)
        gain = -float(step @ (here.gradient + 0.5 * metric @ step))
        done = gain < max(tolerance, here.rounding) and not _waking(objective, here, step, tolerance)
        if (done or radius < _SMALLEST_RADIUS) and not (exact and here.rough):
            result.converged = done
            # A short step that promises so little cannot lose more, so it needs no evaluation.
            last_step = step * (done and length < 0.5 and gain > here.rounding)
            break
        rough = not exact or (gain > _NEARLY_DONE and here.rough and not done)
        target = (here.point + step).clip(objective.lower, objective.upper)
        there = visit(target, rough, here.energy + here.rounding)
        if there is None:
            if done:
                here = visit(here.point, rough=False) or here
                here.rough = False
            else:
                radius = 0.25 * min(radius, length)
            continue
        ratio = (here.energy - there.energy + here.rounding) / max(gain, 1e-300)
        if ratio < 0.25:
            radius = 0.5 * min(radius, max(length, 0.25 * radius))
        elif ratio > 0.6:
            radius = min(2 * radius, _LARGEST_RADIUS)
        pairs.append((there.point - here.point, there.gradient - here.gradient))
        here = there
    result.point = (here.point + last_step).clip(objective.lower, objective.upper)
    result.energy, result.curvature = here.energy, _metric(here, () if here.curvature is not None else pairs)
    return result


def _metric(here: _State, pairs: Sequence[tuple[Array, Array]]) -> Array:
    """The curvature, or failing that a multiple of I, with a BFGS update for each recent step."""
    if here.curvature is not None:
        metric = here.curvature
    else:
        step, change = pairs[-1] if pairs else (here.gradient, here.gradient)
        size = abs(step @ change) / max(step @ step, 1e-300)
        metric = (size or 1.0) * np.eye(len(here.point))
    for step, change in pairs:
        expected = metric @ step
        modelled, measured = step @ expected, step @ change
        if not modelled > 1e-12 or (here.curvature is not None and not modelled < SECANT):
            continue
        if measured < 0.2 * modelled:  # Powell's damping keeps the metric positive definite
            share = 0.8 * modelled / (modelled - measured)
            change, measured = share * change + (1 - share) * expected, 0.2 * modelled
        metric = metric + change[:, None] * (change / measured) - expected[:, None] * (expected / modelled)
    return metric

SECANT=20.0

def _step(objective: Objective, here: _State, metric: Array, radius: float) -> tuple[Array, float]:
    """A damped Newton step inside the box, and its length in the units of `radius`.

    Adding |gradient|/reach to the diagonal keeps each coordinate's step near its reach, and
    vanishes at the optimum. A faded parameter has far to go either way, so its reach is longer.
    """
    gradient, diagonal = here.gradient, metric.diagonal()
    units = np.maximum(1, -0.25 * np.log(np.maximum(diagonal, 1e-12)))
    damping = np.abs(gradient) / (radius * units) + 1e-9 * diagonal + 1e-14
    down = np.minimum(objective.lower - here.point, 0)
    up = np.maximum(objective.upper - here.point, 0)
    while True:
        try:
            step = _boxed_newton(metric + np.diag(damping), gradient, down, up)
            length = float(np.abs(step / units).max(initial=0))
            if length <= 1.5 * radius:
                return step, length
        except NumericalError:
            damping = damping + 1e-6 * np.abs(diagonal)
        damping = 3 * damping + 0.1 * np.median(damping)


def _boxed_newton(metric: Array, gradient: Array, down: Array, up: Array) -> Array:
    """Pin each coordinate that would leave the box, and solve again for the others."""
    step = solve_positive(metric, -gradient)
    if not ((step < down) | (step > up)).any():
        return step
    free = ~(((down == 0) & (gradient > 0)) | ((up == 0) & (gradient < 0)))
    step = np.zeros_like(step)
    while True:
        move = np.zeros_like(step)
        move[free] = solve_positive(metric[free][:, free], -(gradient + metric @ step)[free])
        room = np.where(move > 0, up, down) - step
        shares = np.divide(room, move, out=np.full_like(step, np.inf), where=move != 0)
        first = shares.argmin()
        if not shares[first] < 1:
            return step + move
        step += max(shares[first], 0) * move
        free[first] = False


def _waking(objective: Objective, here: _State, step: Array, tolerance: float) -> bool:
    """Whether a faded parameter wants to come back, which its next step alone would not show.

    gradient²/curvature is twice the gain that it is heading for, however far it has faded.
    """
    if here.curvature is None:
        return False
    diagonal = here.curvature.diagonal()
    inward = (step * (objective.typical - here.point) > 0) & (np.abs(step) > 0.3)
    promising = here.gradient**2 > 2 * max(10 * tolerance, 0.01) * diagonal
    return bool((inward & promising & (diagonal < _FADED) & (here.gradient * step < 0)).any())
