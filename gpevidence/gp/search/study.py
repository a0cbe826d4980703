"""The data and options that all candidates share, and the models that are made of them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from gpevidence.checks import Array
from gpevidence.gp.means import MeanParts
from gpevidence.gp.model import GP
from gpevidence.gp.observations import Observations
from gpevidence.gp.search.design import Design
from gpevidence.gp.subsamples import subsample
from gpevidence.kernels import Constant, Kernel, White
from gpevidence.numerics.periodogram import likely_periods
from gpevidence.parameters import Parameter
from gpevidence.parameters.defaults import y_spread
from gpevidence.solvers.dense import Dense
from gpevidence.solvers.statespace import Kalman, obstacle

# A GP must have a kernel. This share of y's variance is as good as none.
_NOTHING = 1e-12
# Beyond this, filtering a series saves more than it takes to load Numba.
_MOST_ROWS_DENSE = 300
# A column that is not the time of a series is searched for cycles on this many rows.
_ROWS_SCANNED, _PERIODS = 4000, 4


class Axis(NamedTuple):
    """A column of numbers: its ends, its mean, and the least gap between its values."""

    low: float
    high: float
    centre: float
    gap: float

    @classmethod
    def of(cls, x: Array) -> "Axis":
        distinct = np.unique(x)
        low, high = distinct[[0, -1]].tolist()
        return cls(low, high, float(x.mean()), float(np.diff(distinct).min()))

    @property
    def extent(self) -> float:
        return self.high - self.low

    def shows(self, period: float) -> bool:
        """Whether the data hold two turns of a cycle, and sample it finely enough."""
        return bool(1.9 * self.gap < period < 0.55 * self.extent)


class Study:
    """What is decided once, from all the rows.

    Attributes:
        data: The observations, with the decision on copies.
        axes, categories: The columns that a kernel may read.
        sloped: Those on which the mean has a slope.
    """

    def __init__(self, X: Any, y: Any, options: Mapping[str, Any]) -> None:
        plain = GP(X, y, White(), **options)
        self.data, self.options, structure = plain._data, options, plain._structure
        rows = self.data.rows
        self.table = structure.table
        self.has_level, self.sloped = structure.mean.kind != "zero", set(structure.mean.columns)
        self.variance = y_spread(rows.y) ** 2
        self.is_explained = plain._mean_fits_alone
        noisy = plain._layout.start[structure.noise.entries].any() or rows.y_error.all()
        nothing = Constant(Parameter(_NOTHING * self.variance, fixed=True))
        self._no_structure: Kernel = nothing if noisy else White()

        covariates = MeanParts.of(options.get("mean", "constant")).covariates
        taken = {self.table.position(key, "LinearMean") for key in covariates}
        varied = [int(column) for column in np.flatnonzero(np.ptp(rows.X, axis=0))]
        own = [column for column in varied if column not in taken] or varied
        self.categories = [c for c in own if self.table.kinds[c].kind == "category"]
        self.axes = {c: Axis.of(rows.X[:, c]) for c in own if c not in self.categories}
        self._left = plain._at_best_mean.trend.residual
        self._periods: dict[int, list[float]] = {}

    def periods(self, column: int) -> list[float]:
        """Those of y itself. All the rows tell them more sharply than a sample could."""
        if column not in self._periods:
            x, y = self.data.rows.X[:, column], self._left
            is_time = len(self.axes) == 1 or self.table.kinds[column].kind == "date"
            step = 1 if is_time else 1 + len(x) // _ROWS_SCANNED
            self._periods[column] = likely_periods(x[::step], y[::step], _PERIODS).tolist()
        return self._periods[column]

    def sample(self, size: int, rng: np.random.Generator) -> Observations:
        rows = self.data.rows
        if size >= len(rows.y):
            return self.data
        X, *rest = rows.take(subsample(rows.X[:, list(self.axes) or slice(None)], size, rng))
        some = Observations(self.table.with_values(X), rest[0], rest[1], rest[2], "keep")
        some.noise_floor = self.data.noise_floor
        return some

    def kernel(self, design: Design) -> Kernel:
        return design.kernel(self.table) if design.terms else self._no_structure

    def is_series(self, design: Design) -> bool:
        """Whether a Kalman filter can take it."""
        model = self.kernel(design)
        columns = {column for piece in design.pieces for column in piece.columns}
        return len(columns) < 2 and not obstacle(model, 1)

    def model(self, design: Design, data: Observations, solver: Any = None) -> GP:
        """With an exact solver, unless another is given."""
        if solver is None:
            filtered = len(data.rows.y) > _MOST_ROWS_DENSE and self.is_series(design)
            solver = general_filter() if filtered else Dense()
        options = {**self.options, "solver": solver}
        return GP(data, data.given.y, self.kernel(design), **options)  # type: ignore[arg-type]


def general_filter() -> Kalman:
    """One that is not compiled afresh for each shape of kernel, which would take seconds."""
    return Kalman(rows=0, asked=False)
