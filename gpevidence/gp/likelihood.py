"""The marginal likelihood, −½ rᵀK⁻¹r − ½ log|K| − (n/2) log 2π, for r = y − mean.

It is written once, above the solver seam.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from gpevidence.checks import Array, NumericalError, is_repeated, repeated
from gpevidence.checks.regressors import Regressors
from gpevidence.checks.table import Table
from gpevidence.gp.functions import Function
from gpevidence.gp.noise import NoiseMap
from gpevidence.gp.observations import Rows
from gpevidence.gp.trend import Trend
from gpevidence.kernels import Kernel
from gpevidence.kernels.binding import KernelMap
from gpevidence.model import LogLikelihood
from gpevidence.numerics.linalg import matmul, root_of_inverse, solve_positive
from gpevidence.parameters import Layout
from gpevidence.solvers import Linearisable, Moves, Solver
from gpevidence.warps.chain import Chain, Warped

_MOST_CANCELLATION = 1e3
_LOG_2_PI = math.log(2 * math.pi)
F = TypeVar("F", bound=Linearisable, covariant=True)


class Structure(NamedTuple):
    """What a Gaussian process is, apart from its rows, and where its values lie in the vector.

    Attributes:
        mean_entries: The mean's natural coefficients.
        mean_is_plain: Whether nothing forbids solving for them.
        scale_entries: The variances that together scale K, or none if anything forbids that.
        shared: Whether the weights r are an expert's shares of the rows, so that each row's density
            is raised to the power r. That is noise/r, and a term ½(1 − r) log 2πσ² − ½ log r.
        restricted: Whether the linear mean is integrated out under a flat prior: REML.
    """

    layout: Layout
    kernel_at: KernelMap
    solver: Solver
    mean: Regressors
    mean_entries: Array
    mean_is_plain: bool
    noise: NoiseMap
    scale_entries: Array
    warps: Chain | None
    shared: bool
    functions: list[Function]
    restricted: bool
    table: Table

    def centred(self) -> "Structure":
        """With the functions' angles measured in the middle of the data."""
        raw, rows = self.table.raw() if self.functions else None, len(self.table.values)
        return self._replace(functions=[f.with_shears(raw, rows) for f in self.functions])

    def turned(self, values: Array, to_centre: bool) -> Array:
        """Between those angles and the user's."""
        for function in self.functions:
            values = function.centred(values) if to_centre else function.stated(values)
        return self.layout.wrapped(values) if self.functions else values


@dataclass
class Solution(Generic[F]):
    """K factorised, and the mean found.

    Attributes:
        columns: What least squares leaves of y, and then the mean's basis H.
        correction: The mean's coefficients, as `Trend` keeps them.
        misfit: rᵀK⁻¹r.
        precision: HᵀK⁻¹H, and the precision of the mean's prior if it is integrated out.
        rest: What integrating it out, a warp's Jacobian and an expert's shares add to the log
            likelihood.
        count: The number of rows, or an expert's share of them.
        noise: Each row's, with its error bar.
    """

    factor: F
    columns: Array
    correction: Array
    misfit: float
    precision: Array
    rest: float
    count: float
    noise: Array
    warped: Warped | None

    @property
    def mixture(self) -> Array:
        return np.concatenate([[1.0], -self.correction])[:, None]

    @property
    def residual(self) -> Array:
        """r, as a column."""
        return matmul(self.columns, self.mixture)

    def root(self) -> Array:
        """A square root of the covariance of the mean's coefficients."""
        return root_of_inverse(self.precision)

    def log_likelihood(self, scale: float = 1.0) -> float:
        """With K multiplied by `scale`."""
        volume = self.factor.logdet + len(self.columns) * _LOG_2_PI + self.count * math.log(scale)
        return -0.5 * (self.misfit / scale + volume) - self.factor.penalty + self.rest


class MarginalLikelihood(Generic[F]):
    """The likelihood of some rows. It can solve for the mean, and for the scale of K.

    With `mean_prior`, as `Trend.prior` takes it, a mean that is solved for is integrated out.
    """

    def __init__(
        self,
        structure: Structure,
        rows: Rows,
        factorise: Callable[[Kernel, Array, bool], F],
        *,
        solve_mean: bool = False,
        solve_scale: bool = False,
        mean_prior: tuple[float, float] | None = None,
    ) -> None:
        self.structure, self.rows, self._factorise = structure, rows, factorise
        self._solve_mean = (solve_mean or structure.restricted) and structure.mean_is_plain
        self._scaled = structure.scale_entries if solve_scale else np.zeros(0, int)
        self.solved = np.zeros(structure.layout.size, bool)
        self.solved[structure.mean_entries] = self._solve_mean
        self.trend = Trend(structure.mean, rows.X, rows.y)
        integrates = mean_prior and self.solved.any()
        self._prior = self.trend.prior(*mean_prior) if mean_prior and integrates else None
        self._count = float(rows.weights.sum()) if structure.shared else len(rows.y)
        self.raw = structure.table.with_values(rows.X).raw() if structure.functions else None
        if structure.restricted:
            self._count -= self.trend.H.shape[1]
            change = self.trend.to_natural
            volume = np.log(np.abs(np.linalg.qr(change).R.diagonal())).sum()
            self._flat_volume = volume + 0.5 * change.shape[1] * _LOG_2_PI

    def solve(self, values: Array, rough: bool = False) -> Solution[F]:
        structure, rows, columns = self.structure, self.rows, self.trend.columns
        variance, rest, warped = structure.noise.at(values, rows.X), 0.0, None
        if structure.functions:
            columns = columns.copy("F")
            columns[:, 0] -= sum(f.at(self.raw, len(rows.y), values) for f in structure.functions)
        if structure.warps is not None:
            warped = structure.warps.at(structure.layout, values, rows.y)
            columns, rest = columns.copy("F"), warped.log_slopes.sum()
            columns[:, 0] += warped.shift
            if rows.y_error.any():  # error bars go through the warp to first order
                rows = rows._replace(y_error=rows.y_error * np.exp(warped.log_slopes))
            if not math.isfinite(rest + warped.shift.sum()):
                raise NumericalError("The warp overflows at these values.")
        if structure.shared:
            absent = len(rows.y) - self._count
            rest += 0.5 * (absent * math.log(2 * math.pi * variance) - np.log(rows.weights).sum())
        noise = rows.noise(variance)
        factor = self._factorise(structure.kernel_at(values), noise, rough)
        gram = factor.gram(columns)
        products = gram[1:]
        precision = products[:, 1:]
        if self._prior is not None:
            centres, weights = self._prior
            precision = precision + np.diag(weights)
            correction = solve_positive(precision, products[:, 0] + weights * centres)
            narrowing = np.linalg.slogdet(precision / weights)[1]
            rest -= 0.5 * (weights @ (correction - centres) ** 2 + narrowing)
        elif self._solve_mean:
            correction = solve_positive(precision, products[:, 0])
            if structure.restricted:
                rest += self._flat_volume - 0.5 * np.linalg.slogdet(precision)[1]
        else:
            correction = self.trend.correction(values[structure.mean_entries])
        misfit = gram[0, 0] - correction @ (2 * products[:, 0] - products[:, 1:] @ correction)
        solution = Solution(
            factor, columns, correction, misfit, precision, rest, self._count, noise, warped
        )
        if gram[0, 0] > _MOST_CANCELLATION * misfit:
            solution.misfit = factor.gram(solution.residual)[0, 0]
        return solution

    def with_mean(self, values: Array, solution: Solution[Linearisable]) -> Array:
        values = values.copy()
        if self._solve_mean:
            values[self.structure.mean_entries] = self.trend.natural(solution.correction)
        return values

    def __call__(self, values: Array, rough: bool = False) -> LogLikelihood:
        solution, given = self.solve(values, rough), values
        values, scale, factor = self.with_mean(values, solution), 1.0, solution.factor
        if len(self._scaled):
            # A y that the mean explains wholly would take the scale to 0.
            least = min(self.structure.layout.low[self._scaled] / values[self._scaled])
            scale = max(solution.misfit / self._count, least)
            values[self._scaled] *= scale

        def slopes(stretch: Array, curvature: bool) -> tuple[Array, Array | None]:
            stretch = stretch.copy()
            stretch[self._scaled] /= scale
            return self._slopes(solution, given, scale, stretch, curvature)

        value = solution.log_likelihood(scale)
        return LogLikelihood(value, values, slopes, factor.rounding, factor.rough)

    def _slopes(
        self,
        solution: Solution[Linearisable],
        values: Array,
        scale: float,
        stretch: Array,
        curvature: bool,
    ) -> tuple[Array, Array | None]:
        """The gradient, and the average information."""
        structure, rows, root = self.structure, self.rows, math.sqrt(scale)
        mixture = solution.mixture / root
        if (self._prior is not None or structure.restricted) and len(solution.correction):
            spread = solution.root()  # the mean's uncertainty pulls as more residuals would
            mixture = np.column_stack([mixture, np.vstack([0 * spread[0], spread])])
        own, noises = np.zeros(len(values)), list(self._noise_slopes)
        if structure.shared:
            entries = structure.noise.entries
            own[entries] = 0.5 * (len(rows.y) - self._count) / values[entries]

        # Each of these values lowers the residual along a direction.
        shifts = [
            each for f in structure.functions for each in f.partials(self.raw, len(rows.y), values)
        ]
        if not self._solve_mean:
            shifts += self._mean_shifts
        if structure.warps is not None and solution.warped is not None:
            moved, tilted = solution.warped.partials()
            warp = structure.warps.entries(structure.layout)
            np.add.at(own, warp, tilted.sum(axis=-1))
            shifts += zip(warp, -moved, strict=True)
            if rows.y_error.any():
                errors = (rows.y_error * np.exp(solution.warped.log_slopes)) ** 2
                noises += zip(warp, 2 * errors * tilted, strict=True)
        # A solved mean's entries are idle, so they carry H through the same pass.
        carried = structure.mean_entries[: self.trend.H.shape[1] * self._solve_mean]
        moves = Moves(structure.kernel_at.selection, noises, shifts, 1 / root, stretch, carried)
        gradient, information = solution.factor.slopes(solution.columns, mixture, moves, curvature)
        gradient = (gradient + own) * stretch
        if information is None:
            return gradient, None
        if self._solve_mean:
            shared = information[carried]
            information -= shared.T @ solve_positive(solution.precision, shared)
        return gradient, 0.25 * (information + information.T)

    @cached_property
    def _noise_slopes(self) -> list[tuple[int, Array]]:
        noise, (X, _, _, weights) = self.structure.noise, self.rows
        if noise.groups is None and is_repeated(weights):
            return [(noise.entries.start, repeated(1 / weights[0], len(X)))]
        return list(enumerate(noise.spread(1 / weights, X).T, noise.entries.start))

    @cached_property
    def _mean_shifts(self) -> list[tuple[int, Array]]:
        design = self.trend.design(self.rows.X)
        return list(zip(self.structure.mean_entries, design.T, strict=True))
