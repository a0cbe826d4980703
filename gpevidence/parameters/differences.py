"""Where to call a user's function, to find its slopes by differences."""

import numpy as np

from gpevidence.checks import Array
from gpevidence.parameters.layout import Layout


def sizes_of(layout: Layout, values: Array) -> Array:
    """A step is a small share of this: a positive value, or about a real one's plausible range."""
    span = layout.span_high - layout.span_low
    return np.where(
        layout.positive, values, np.minimum(np.maximum(np.abs(values), span / 10), span)
    )


def either_side(layout: Layout, values: Array, steps: Array) -> tuple[Array, Array]:
    """Each entry a step up and a step down, by more than rounding and not past a limit."""
    steps = np.maximum(steps, 1e-13 * np.abs(values))
    ahead = np.minimum(values + steps, np.maximum(layout.high, values))
    return ahead, np.maximum(values - steps, np.minimum(layout.low, values))
