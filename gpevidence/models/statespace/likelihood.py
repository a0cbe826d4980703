"""A state-space model's likelihood as a function of its parameters."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from gpevidence.checks import Array, NumericalError
from gpevidence.model import LogLikelihood
from gpevidence.models.statespace.filtering import Filtering, Series, pattern_of
from gpevidence.models.statespace.sigma_points import linearised, takes_columns
from gpevidence.models.statespace.system import Matrices, System
from gpevidence.parameters import Layout

_STEP = 1e-5


class Builder:
    """From a vector of values to the user's system, and on to linear matrices."""

    def __init__(self, function: Callable[..., System], layout: Layout, names: list[str]) -> None:
        self.function, self.layout = function, layout
        self._slots = {name: layout[name] for name in names}
        self._columnwise: set[str] | None = None

    def system(self, values: Array) -> System:
        values = values.copy()
        arguments = {name: slot.read(values) for name, slot in self._slots.items()}
        try:
            system = self.function(**arguments)
        except (ArithmeticError, np.linalg.LinAlgError) as error:
            raise NumericalError(f"The system could not be built: {error}.") from error
        if not isinstance(system, System):
            raise TypeError(f"system returned {system!r}. Return a gpevidence.models.System.")
        return system

    def stated(self, values: Array, series: Series) -> Matrices:
        """With zeros in the place of any function."""
        return Matrices.of(self.system(values), series.outputs, series.steps)

    def linear(self, values: Array, series: Series, check: bool = True) -> Matrices:
        system = self.system(values)
        matrices = Matrices.of(system, series.outputs, series.steps)
        if check:
            matrices.check()
        if not (functions := system.functions):
            return matrices
        if matrices.diffuse.any():
            raise ValueError(
                "A nonlinear system cannot start diffuse. Give initial_mean and initial_covariance."
            )
        sizes = {"transition": len(matrices.diffuse), "observation": series.outputs}
        try:
            if self._columnwise is None:
                self._columnwise = {
                    name
                    for name, f in functions.items()
                    if takes_columns(f, name, sizes[name], matrices)
                }
            return linearised(matrices, functions, self._columnwise, series)
        except (OverflowError, ZeroDivisionError) as error:
            raise NumericalError(f"The system's function failed: {error}.") from error


def filtering(matrices: Matrices, series: Series) -> Filtering:
    correlated = matrices.noise_is_correlated
    return Filtering(matrices.with_noise_as_states() if correlated else matrices, series)


class StateSpaceLikelihood:
    """The gradient is the filter's adjoint, and differences of the user's matrices.

    The curvature is Fisher's information, Σ ∂v∂vᵀ/S + ½ ∂S∂Sᵀ/S², over the innovations v and their
    variances S.
    """

    def __init__(self, builder: Builder, series: Series) -> None:
        self._builder, self._series = builder, series
        self.solved = np.zeros(builder.layout.size, bool)

    def __call__(self, values: Array, rough: bool = False) -> LogLikelihood:
        matrices = self._builder.linear(values, self._series)
        run = filtering(matrices, self._series)
        slopes = partial(self._slopes, values, matrices, run)
        return LogLikelihood(run.log_likelihood, values, slopes, run.rounding)

    def _neighbours(self, values: Array, here: Matrices) -> Iterator[tuple[float, Matrices]]:
        """For each free value, a step up and a step down: how far it went, and the matrices.

        A limit, or an unstable system, leaves the difference one-sided.
        """
        layout = self._builder.layout
        span = layout.span_high - layout.span_low
        sizes = np.where(layout.positive, values, np.clip(np.abs(values), 0.1 * span, span))
        for entry in layout.free.nonzero()[0]:
            value, size = values[entry], max(_STEP * sizes[entry], 1e-12 * abs(values[entry]))
            for moved in (value + size, value - size):
                there, trial = here, values.copy()
                if layout.low[entry] <= moved <= layout.high[entry] or layout.positive[entry]:
                    trial[entry] = moved
                    try:
                        there = self._builder.linear(trial, self._series, check=False)
                    except NumericalError:
                        trial[entry] = value
                yield trial[entry] - value, there

    def _slopes(
        self, values: Array, here: Matrices, run: Filtering, stretch: Array, curvature: bool
    ) -> tuple[Array, Array | None]:
        series, free = self._series, self._builder.layout.free.nonzero()[0]
        gradient, information = np.zeros(len(values)), np.zeros((len(values),) * 2)
        if not len(free):
            return gradient, information
        around = [(0.0, here), *self._neighbours(values, here)]
        moves, systems = [move for move, _ in around], [system for _, system in around]
        if any(system.noise_is_correlated for system in systems):
            systems = [system.with_noise_as_states() for system in systems]
        # An entry that is zero here may still have a slope.
        if (pattern := pattern_of(systems, series)) is not run.pattern:
            run = Filtering(systems[0], series, pattern)
        slopes = run.slopes().flat
        for entry, up in zip(free, range(1, len(systems), 2), strict=True):
            change = systems[up].flat - systems[up + 1].flat
            gradient[entry] = np.vecdot(slopes, change) / (moves[up] - moves[up + 1])
        if not curvature:
            return gradient * stretch, None
        innovations, precisions = run.innovations(run)
        roots, scores = np.sqrt(precisions), np.empty((len(free), 2, len(precisions)))
        for score, entry, up in zip(scores, free, range(1, len(systems), 2), strict=True):
            side = up if moves[up] else up + 1
            moved, sharpened = Filtering(systems[side], series, pattern).innovations(run)
            score[0] = (moved - innovations) * roots
            score[1] = (sharpened - precisions) / (precisions * 2**0.5 + 1e-300)
            score *= stretch[entry] / moves[side]
        flat = scores.reshape(len(free), -1)
        information[free[:, None], free] = flat @ flat.T
        return gradient * stretch, information
