"""The weights of one output at given precisions α and noise σ², and MacKay's re-estimation.

Σ = (A + ΦᵀΦ/σ²)⁻¹ and μ = ΣΦᵀy/σ². γᵢ = 1 − αᵢΣᵢᵢ says how far the data determine weight i.
"""

import math
from abc import ABC, abstractmethod
from contextlib import suppress
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.linalg import lapack

from gpevidence.checks import Array, NumericalError
from gpevidence.models.sparse.design import Design
from gpevidence.numerics.linalg import invert_lower, matmul
from gpevidence.parameters.defaults import coefficient_width, y_spread

# A weight is pruned when its prior could explain less than this share of y's variance.
_PRUNED = 1e-20
_LEAST_NOISE = 1e-12
# Within this, a misfit from the Gram matrix moves the likelihood by under 1e-9 nats.
_MOST_CANCELLATION = 3e6


class Output:
    """One column of y, with what may be re-estimated for it.

    Attributes:
        y: Less its `level`, which is 0 if there is no intercept.
        total: ‖y‖².
        ceiling: The precision at which each weight, or the shared one, counts as pruned.
        penalty: The nats that each weight must earn.
        fixed_noise: The noise, if it is not to be re-estimated.
    """

    def __init__(
        self, design: Design, y: Array, shared: bool, penalty: float, fixed_noise: Any
    ) -> None:
        self.design, self.shared, self.penalty, self.fixed_noise = (
            design,
            shared,
            penalty,
            fixed_noise,
        )
        self.level = float(y[0] + (y - y[0]).mean()) * design.intercept
        self.y = y - self.level
        self.total = float(np.add.reduce(self.y**2))
        self.variance = self.total / len(y) or y_spread(y) ** 2
        self.least_noise = _LEAST_NOISE * self.variance
        squares = design.squares.sum() if shared else design.squares
        self.typical = np.where(squares, squares / design.rows, 1.0) / self.variance
        self.ceiling = self.typical / _PRUNED
        # With enough functions to interpolate, a fitted intercept would make the likelihood
        # infinite at zero noise. So there it is integrated out, under the usual default prior.
        spans = shared and design.intercept and design.count >= design.rows - 1
        self.level_variance = design.rows * coefficient_width(y_spread(y)) ** 2 * spans

    @cached_property
    def projections(self) -> Array:
        """Φᵀy."""
        return matmul(self.design.functions, self.y[:, None])[:, 0]

    @cached_property
    def rotated(self) -> tuple[Array, float]:
        return self.design.rotated(self.y)

    def at(self, precision: Array, noise: float) -> "Posterior":
        return (Shared if self.shared else Each)(self, precision, noise)


class Posterior(ABC):
    """Of the weights, with the statistics that re-estimation needs.

    Attributes:
        active: The weights that are not pruned, to which `mean` and Σ belong.
        determined, squares: γ and μ² for each precision, summed over the weights that share it.
        misfit: ‖y − Φμ‖².
        narrowing: log|Σ⁻¹A⁻¹|.
    """

    active: Array
    mean: Array
    determined: Array
    squares: Array
    misfit: float
    narrowing: float

    def __init__(self, output: Output, precision: Array, noise: float) -> None:
        self.output, self.precision, self.noise = output, precision, noise

    @abstractmethod
    def covariance(self) -> tuple[Array, Array, float]:
        """Axes V, sizes d and a rest c, where Σ = V diag(d) Vᵀ + cI."""

    @cached_property
    def log_likelihood(self) -> float:
        output, noise = self.output, self.noise
        volume = output.design.rows * math.log(2 * math.pi * noise) + self.narrowing
        volume += math.log1p(output.level_variance / noise)
        return -0.5 * float(volume + self.misfit / noise + np.vdot(self.precision, self.squares))

    @property
    def objective(self) -> float:
        return self.log_likelihood - self.output.penalty * len(self.active)

    @property
    def spare_rows(self) -> float:
        """n − Σγ."""
        level = self.output.level_variance
        return float(self.output.design.rows - self.determined.sum() - level / (level + self.noise))

    def gradient(self) -> tuple[Array, float]:
        """In the logs of the precisions, and of the noise."""
        in_noise = 0.5 * (self.misfit / self.noise - self.spare_rows)
        return 0.5 * (self.determined - self.precision * self.squares), in_noise

    def reestimated(self, weights_too: bool = True) -> Self:
        """α ← γ/μ² and σ² ← ‖y − Φμ‖²/(n − Σγ). Where that overshoots, a shorter step is taken."""
        output, precision = self.output, self.precision
        noise = max(self.misfit / max(self.spare_rows, 1e-9), output.least_noise)
        noise = noise if output.fixed_noise is None else self.noise
        if weights_too:
            precision = self._proposed()
        for _ in range(6):
            with suppress(NumericalError):
                if (moved := type(self)(output, precision, noise)).objective >= self.objective:
                    return moved
            precision = self.precision * np.sqrt(precision / self.precision)
            noise = math.sqrt(noise * self.noise)
        return self

    def _proposed(self) -> Array:
        ratios = self.determined / self.squares
        return np.where(ratios > 0, np.minimum(ratios, self.output.ceiling), self.output.ceiling)


class Shared(Posterior):
    """One precision for all. In the design's singular vectors every matrix is diagonal."""

    def __init__(self, output: Output, precision: Array, noise: float) -> None:
        super().__init__(output, precision, noise)
        sizes, (along, rest) = output.design.spectrum[1], output.rotated
        ratios = sizes**2 / (noise * precision)
        self._left = 1 / (1 + ratios)
        self._rotated_mean = ratios * self._left * along / sizes
        self.active = np.arange(output.design.count)
        self.determined = np.array([ratios @ self._left])
        self.squares = np.array([self._rotated_mean @ self._rotated_mean])
        self.misfit = rest + float((errors := self._left * along) @ errors)
        self.narrowing = float(np.log1p(ratios).sum())

    @cached_property
    def mean(self) -> Array:  # type: ignore[override]
        return np.einsum("ij,j", self.output.design.spectrum[0], self._rotated_mean)

    def covariance(self) -> tuple[Array, Array, float]:
        axes, prior = self.output.design.spectrum[0], 1 / self.precision.item()
        rest = prior * (axes.shape[1] < len(axes))
        return axes, prior * self._left - rest, rest


class Each(Posterior):
    """A precision for each weight. `root` has RRᵀ = Σ."""

    def __init__(self, output: Output, precision: Array, noise: float) -> None:
        super().__init__(output, precision, noise)
        design = output.design
        self.active = active = np.flatnonzero(precision < output.ceiling)
        spread = precision[active] ** -0.5
        gram, projections = design.gram(active), output.projections[active]
        inner = gram * (spread / noise * spread[:, None])
        inner.reshape(-1)[:: len(active) + 1] += 1
        L, failed = lapack.dpotrf(inner.T, lower=1, overwrite_a=1)
        if failed:
            raise NumericalError("The basis functions are collinear, and the noise is too small.")
        self.narrowing = 2 * float(np.log(L.diagonal()).sum())
        inverse = invert_lower(L).T if len(active) else L
        self.root = spread[:, None] * inverse
        self.mean = self.root @ (projections @ self.root) / noise
        self.misfit = output.total - self.mean @ (2 * projections - gram @ self.mean)
        largest = output.total + (np.abs(self.mean) @ np.sqrt(gram.diagonal())) ** 2
        if not design.rows * largest < _MOST_CANCELLATION * self.misfit:
            self.misfit = float(np.einsum("i,i", self.residual, self.residual))
        self.determined, self.squares = np.zeros((2, design.count))
        self.determined[active] = 1 - np.vecdot(inverse, inverse)
        self.squares[active] = self.mean**2

    @cached_property
    def residual(self) -> Array:
        return self.output.y - matmul(self.mean[None], self.output.design.functions[self.active])[0]

    def covariance(self) -> tuple[Array, Array, float]:
        return self.root, np.ones(len(self.root)), 0.0

    def _proposed(self) -> Array:
        """The update only creeps toward ∞, so a faint weight that belongs there is pruned."""
        gamma = self.determined
        doomed = (gamma < 0.05) & (self.precision * self.squares < gamma * (1 - gamma))
        return np.where(doomed, self.output.ceiling, super()._proposed())
