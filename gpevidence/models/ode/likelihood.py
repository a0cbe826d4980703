"""Independent normal errors around a solution, or around its log."""

import numpy as np

from gpevidence.checks import Array, NumericalError
from gpevidence.model import LogLikelihood
from gpevidence.models.ode.observations import Observations
from gpevidence.models.ode.solver import Solver
from gpevidence.parameters import Layout

# A step's error is held to this share of what the observations together can resolve.
_BELOW_THE_NOISE, _TIGHTEST = 1e-4, 1e-12
_DIFFERENCE = 3e-5
_NUMBERS_AT_ONCE = 1_000_000


class ODELikelihood:
    """The log likelihood of one vector of values, with its slopes, or of many at once.

    Args:
        noises: The place of each column's noise in a vector of values.
        moving: The places of the free values on which the solution depends.
    """

    def __init__(
        self,
        solver: Solver,
        data: Observations,
        layout: Layout,
        noises: Array,
        moving: Array,
        tolerance: float,
    ) -> None:
        self.solver, self.noises, self.solved = solver, noises, np.zeros(layout.size, bool)
        self._layout, self._moving, self._tolerance = layout, moving, tolerance
        self.times, self._when = np.unique(data.times, return_inverse=True)
        self._states, self._noise_of = data.states, noises[data.columns]
        self._y, self._logged = data.values, data.logged
        self._constant = -0.5 * len(self._y) * np.log(2 * np.pi) - data.logged * self._y.sum()
        # The square of what a relative error of 1 does to each column's values, summed.
        self._exposures = np.bincount(data.columns, np.where(data.logged, 1, data.values**2))

    def tolerances(self, rows: Array) -> Array:
        """The more precise the observations, the more precise the solution has to be."""
        resolution = (self._exposures / rows[:, self.noises]).sum(axis=1) ** -0.5
        tightest = min(_TIGHTEST, self._tolerance)
        return (_BELOW_THE_NOISE * resolution).clip(tightest, self._tolerance)

    def _expected(self, values: Array, tolerances: Array) -> Array:
        """Of shape (rows, copies, observations), on the noise's scale. NaN in rows that failed."""
        states = self.solver(values, self.times, tolerances).states
        expected = states.swapaxes(1, 2)[..., self._when, self._states]
        return np.log(expected.clip(min=0)) if self._logged else expected

    def _of(self, rows: Array, expected: Array) -> Array:
        variances = rows[:, self._noise_of]
        terms = np.square(self._y - expected) / variances + np.log(variances)
        return self._constant - 0.5 * terms.sum(axis=1)

    def batch(self, rows: Array, tighter: float = 1.0) -> Array:
        """NaN where the solution blows up or stalls."""
        each = len(self._y) + len(self.times) * len(self.solver.rhs.states)
        result, count = np.empty(len(rows)), max(_NUMBERS_AT_ONCE // each, 1)
        with np.errstate(all="ignore"):
            for first in range(0, len(rows), count):
                some = rows[first : first + count]
                tolerances = (self.tolerances(some) / tighter).clip(min=_TIGHTEST / 4)
                expected = self._expected(some[:, None], tolerances)[:, 0]
                result[first : first + count] = self._of(some, expected)
        return result

    def __call__(self, values: Array, rough: bool = False) -> LogLikelihood:
        with np.errstate(all="ignore"):
            tolerance = self.tolerances(values[None])
            expected = self._expected(values[None, None], tolerance)[0, 0]
            value = float(np.fmax(self._of(values[None], expected)[0], -np.inf))
            pulls = (self._y - expected) / values[self._noise_of]
            # A change in the steps moves each expected value by about the tolerance.
            rounding = tolerance[0] * np.linalg.norm(pulls * (1 if self._logged else expected))

        def slopes(stretch: Array, curvature: bool) -> tuple[Array, Array]:
            with np.errstate(all="ignore"):
                return self._slopes(values, stretch, tolerance)

        return LogLikelihood(value, values, slopes, float(rounding) if np.isfinite(value) else 0.0)

    def _slopes(self, values: Array, stretch: Array, tolerance: Array) -> tuple[Array, Array]:
        """The gradient, and Fisher's information, which is the Gauss–Newton matrix."""
        layout, moving = self._layout, self._moving
        span = layout.span_high - layout.span_low
        sizes = np.where(layout.positive, values, np.abs(values).clip(1e-2 * span, span))
        steps = np.diag(np.maximum(_DIFFERENCE * sizes, 100 * np.spacing(np.abs(values))))[moving]
        ahead = np.minimum(values + steps, np.maximum(layout.high, values))
        behind = np.maximum(values - steps, np.minimum(layout.low, values))
        expected = self._expected(np.vstack([values, ahead, behind])[None], tolerance)[0]
        if not np.isfinite(expected).all():
            raise NumericalError("The likelihood is zero at this point, or right beside it.")
        change = expected[1 : 1 + len(moving)] - expected[1 + len(moving) :]
        deviations = np.sqrt(values[self._noise_of])
        jacobian = change * (stretch[moving] / (ahead - behind).sum(axis=1))[:, None] / deviations
        residuals = (self._y - expected[0]) / deviations

        counts = np.bincount(self._noise_of, minlength=layout.size)
        squares = np.bincount(self._noise_of, residuals**2, layout.size)
        per_log = np.where(counts, stretch / values, 0)
        gradient = 0.5 * (squares - counts) * per_log
        information = np.diag(0.25 * (squares + counts) * per_log**2)
        gradient[moving] += jacobian @ residuals
        information[np.ix_(moving, moving)] += jacobian @ jacobian.T
        return gradient, information
