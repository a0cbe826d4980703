"""A state-space model's likelihood as a function of its parameters."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

import numpy as np

from gpevidence.checks import Array, NumericalError
from gpevidence.model import LogLikelihood
from gpevidence.models.statespace.filtering import Filtering, cut
from gpevidence.models.statespace.series import Series, pattern_of
from gpevidence.models.statespace.sigma_points import linearised, takes_columns
from gpevidence.models.statespace.system import Matrices, System, count_states
from gpevidence.numerics.kalman import Moments
from gpevidence.parameters import Layout
from gpevidence.parameters.differences import either_side, sizes_of

_STEP = 1e-5


class Builder:
    """From a vector of values to the user's system, and on to linear matrices."""

    def __init__(
        self, function: Callable[..., System], layout: Layout, names: list[str], rows: int
    ) -> None:
        self.function, self.layout = function, layout
        self._slots = {name: layout[name] for name in names}
        self._columnwise: set[str] | None = None
        first = self.system(layout.start)
        self.size, self.nonlinear = count_states(first, rows), bool(first.functions)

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
        return Matrices.of(self.system(values), self.size, series.outputs, series.steps)

    def linear(self, values: Array, series: Series, check: bool = True) -> Matrices:
        system = self.system(values)
        matrices = Matrices.of(system, self.size, series.outputs, series.steps)
        if check:
            matrices.check()
        return self._linearised(system, matrices, series, 0)

    def continued(
        self, values: Array, series: Series, first: int, start: Moments
    ) -> tuple[Matrices, Matrices]:
        """`stated` and `linear` for a series that begins at a later step, from these moments."""
        system = self.system(values)
        stated = Matrices.of(system, self.size, series.outputs, first + series.steps)
        later = (cut(matrix, slice(first, None)) for matrix in stated[:6])
        stated = Matrices._make([*later, *start, np.zeros(self.size)])
        stated.check()
        return stated, self._linearised(system, stated, series, first)

    def _linearised(
        self, system: System, matrices: Matrices, series: Series, first: int
    ) -> Matrices:
        if not (functions := system.functions):
            return matrices
        if matrices.diffuse.any():
            raise ValueError(
                "A nonlinear system cannot start diffuse. Give initial_mean and initial_covariance."
            )
        sizes = {"transition": self.size, "observation": series.outputs}
        if self._columnwise is None:
            each = functions.items()
            self._columnwise = {k for k, f in each if takes_columns(f, k, sizes[k], matrices)}
        return linearised(matrices, functions, self._columnwise, series, first)


def filtering(matrices: Matrices, series: Series) -> Filtering:
    correlated = matrices.noise_is_correlated
    return Filtering(matrices.with_noise_as_states() if correlated else matrices, series)


class StateSpaceLikelihood:
    """The gradient is the filter's adjoint, and differences of the user's matrices.

    The curvature is Fisher's information, Σ ∂v∂vᵀ/S + ½ ∂S∂Sᵀ/S², over the innovations v and their
    variances S. `powers` is 0 but for the values that only scale a noise.
    """

    def __init__(self, builder: Builder, series: Series, powers: Array) -> None:
        self._builder, self._series, self._powers = builder, series, powers
        self.solved = np.zeros(builder.layout.size, bool)

    def __call__(self, values: Array, rough: bool = False) -> LogLikelihood:
        matrices = self._builder.linear(values, self._series)
        run = filtering(matrices, self._series)
        slopes = partial(self._slopes, values, matrices, run)
        return LogLikelihood(run.log_likelihood, values, slopes, run.rounding)

    def slopes_in(self, reach: Array) -> tuple[Array, Array]:
        """The gradient and information at the start, per `reach` of the values that have one."""
        values = self._builder.layout.start
        here = self._builder.linear(values, self._series)
        run = filtering(here, self._series)
        gradient, information = self._slopes(values, here, run, reach, True, reach)
        assert information is not None
        return gradient, information

    def _moved(self, values: Array, entry: int, to: Array) -> tuple[float, Matrices] | None:
        """How far the value went, and the matrices, unless a limit or the system forbids it."""
        trial = values.copy()
        trial[entry] = to[entry]
        if step := trial[entry] - values[entry]:
            with suppress(NumericalError):
                return step, self._builder.linear(trial, self._series, check=False)
        return None

    def _neighbours(
        self, values: Array, central: bool, sizes: Array | None
    ) -> Iterator[tuple[int, float, float, Matrices]]:
        """For each free value, a step one way or both: its entry, the step, its weight in the
        derivative, and the matrices. A noise goes as a power, so one way is enough for a search."""
        layout = self._builder.layout
        sizes = sizes_of(layout, values) if sizes is None else sizes
        ahead, behind = either_side(layout, values, _STEP * sizes)
        for entry in (layout.free & (sizes > 0)).nonzero()[0].tolist():
            sides = [self._moved(values, entry, ahead)]
            if central or not (sides[0] and self._powers[entry]):
                sides.append(self._moved(values, entry, behind))
            if not (found := [side for side in sides if side]):
                raise NumericalError("The system fails on both sides of these values.")
            for step, matrices in found:
                yield entry, step, 1 / (len(found) * step), matrices

    def _slopes(
        self,
        values: Array,
        here: Matrices,
        run: Filtering,
        stretch: Array,
        curvature: bool,
        sizes: Array | None = None,
    ) -> tuple[Array, Array | None]:
        series, around = self._series, list(self._neighbours(values, not curvature, sizes))
        systems = [here, *(matrices for *_, matrices in around)]
        if any(system.noise_is_correlated for system in systems):
            systems = [system.with_noise_as_states() for system in systems]
        # An entry that is zero here may still have a slope.
        if (pattern := pattern_of(systems, series)) is not run.pattern:
            run = Filtering(systems[0], series, pattern)
        slopes, flat, gradient = run.slopes().flat, systems[0].flat, np.zeros(len(values))
        for (entry, _, weight, _), system in zip(around, systems[1:], strict=True):
            gradient[entry] += weight * np.vecdot(slopes, system.flat - flat)
        if not curvature:
            return gradient * stretch, None

        innovations, precisions = run.innovations(run)
        roots, inverses = np.sqrt(precisions), 0.5**0.5 / (precisions + 1e-300)
        scores = np.zeros((len(values), 2 * len(precisions)))
        one_each = {
            entry: (step, M) for (entry, step, *_), M in zip(around, systems[1:], strict=True)
        }
        for entry, (step, system) in one_each.items():
            moved, sharpened = Filtering(system, series, pattern).innovations(run)
            changes = (moved - innovations) * roots, (sharpened - precisions) * inverses
            scores[entry] = np.concatenate(changes) * (stretch[entry] / step)
        return gradient * stretch, scores @ scores.T
