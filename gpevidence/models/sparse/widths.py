"""A kernel as a basis: its values, and lengthscales for it where the user left them open."""

from collections.abc import Iterator

import numpy as np

from gpevidence.checks import Array
from gpevidence.checks.columns import Column
from gpevidence.checks.table import Table
from gpevidence.inference.progress import Progress
from gpevidence.kernels import Kernel
from gpevidence.kernels.binding import Binding, KernelMap
from gpevidence.models.sparse.design import Design
from gpevidence.models.sparse.posterior import Each, Output
from gpevidence.models.sparse.search import ROUGHLY, climbed
from gpevidence.parameters import Layout

_MOST_ROWS, _MOST_STEPS = 400, 12
_STEP = 1.6
# Narrower functions always fit a little more of the noise, so each must earn this many nats.
_TOLL = 2.0


def basis_kernel(
    kernel: Kernel, X: Array, y: Array, names: tuple[str, ...] | None, intercept: bool
) -> Kernel:
    """Open lengthscales are the columns' spreads, times the factor that best fits a subsample."""
    binding = Binding(kernel, Table(X, (Column(),) * X.shape[1], names or ()), y - y.mean(), 1.0)
    layout = Layout(binding.requests)
    kernel_at, scaled = KernelMap(binding, layout), np.zeros(layout.size, bool)
    for slot in layout.slots:
        scaled[slot.where] = slot.name.endswith(".lengthscale") and slot.parameter.value is None
    if not scaled.any():
        return kernel_at(layout.start)
    order = np.lexsort((y, *X.T))
    rows = order[np.random.default_rng(0).permutation(len(y))[:_MOST_ROWS]]

    def trials() -> Iterator[tuple[float, Kernel]]:
        """From wide to narrow, until two in a row are worse."""
        best, misses = -np.inf, 0
        for step in range(-2, _MOST_STEPS):
            trial = kernel_at(layout.start * np.where(scaled, _STEP**-step, 1))
            output = Output(Design(X[rows], trial, intercept), y[rows], False, 0.0, None)
            start = Each(output, output.ceiling, output.variance)
            end = climbed(start, ROUGHLY / 4, Progress("", False)).state
            score = end.log_likelihood - _TOLL * len(end.active)
            yield score, trial
            misses = (misses + 1) * (score < best - _TOLL) * bool(len(end.active))
            best = max(best, score)
            if misses == 2 or len(end.active) > len(rows) / 2:
                return

    return max(trials(), key=lambda pair: pair[0])[1]
