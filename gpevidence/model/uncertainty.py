"""Standard errors, from the curvature of the energy at its minimum."""

from contextlib import suppress

import numpy as np

from gpevidence.checks import Array, NumericalError
from gpevidence.model.energy import Energy

_STEP_IN_ERRORS = 1e-3
# An error of this many log units, or plausible ranges, says only that the data do not know.
_UNDETERMINED = 100.0
# A parameter with less than this part in a flat direction has it only through rounding.
_INVOLVED = 0.03


def variances(energy: Energy, values: Array, held: Array, estimate: Array, refine: bool) -> Array:
    """Each natural value's variance: 0 if `held` or fixed, and infinite if undetermined.

    `estimate` is the search's curvature. With `refine` it only sets the steps for central
    differences of the gradient, which also carry the errors over to the values solved for.
    """
    point, searched = energy.point(values), energy.searched
    held = held.copy()
    held[energy.layout.shares.largest(values)] = True  # it follows from the others
    moving = np.flatnonzero(~held[searched])
    hessian = estimate[np.ix_(moving, moving)]
    jacobian = energy.jacobian(values)[:, moving]
    if refine and len(moving):
        with suppress(NumericalError):
            hessian, jacobian = _differences(energy, point, moving, hessian)
    sizes = np.sqrt(np.abs(hessian.diagonal())).clip(min=1 / _UNDETERMINED)
    curvatures, axes = np.linalg.eigh(hessian / np.outer(sizes, sizes))
    steps = axes / np.sqrt(curvatures.clip(min=1e-30)) / sizes[:, None]
    flat = np.abs(steps).max(axis=0, initial=0) > _UNDETERMINED
    result = np.square(jacobian @ steps[:, ~flat]).sum(axis=1)
    result[searched[moving[np.abs(axes[:, flat]).max(axis=1, initial=0) > _INVOLVED]]] = np.inf
    return result


def _differences(
    energy: Energy, point: Array, moving: Array, estimate: Array
) -> tuple[Array, Array]:
    def probe(offset: Array) -> Array:
        evaluation, values = energy.evaluate(point + offset)
        return np.concatenate([evaluation.slopes()[0][moving], values])

    # Where rounding is coarse, the step must be longer to be felt.
    reach = max(_STEP_IN_ERRORS, np.sqrt(energy(point).rounding))
    steps = reach / np.sqrt(estimate.diagonal().clip(min=1.0))
    offsets = np.eye(len(point))[moving] * steps[:, None]
    slopes = np.transpose([probe(offset) - probe(-offset) for offset in offsets]) / (2 * steps)
    hessian = slopes[: len(moving)]
    return 0.5 * (hessian + hessian.T), slopes[len(moving) :]
