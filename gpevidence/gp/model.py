"""Gaussian process regression: the model."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gpevidence.checks import Array
from gpevidence.gp.fit import GPFit
from gpevidence.gp.integrand import GPIntegrand
from gpevidence.gp.likelihood import MarginalLikelihood, Structure
from gpevidence.gp.mean import MeanOption, Trend, mean_kind
from gpevidence.gp.noise import checked_noise, noise_request
from gpevidence.gp.observations import Observations
from gpevidence.gp.plan import plan_search
from gpevidence.inference.search import Search
from gpevidence.kernels import Kernel, Matern52, White
from gpevidence.kernels.base import check_is_kernel
from gpevidence.kernels.binding import Binding, KernelMap
from gpevidence.model import Fingerprint, Mode, Model, Plan
from gpevidence.model.table import describe_shape
from gpevidence.parameters import Layout, Slot, Value, given_value
from gpevidence.parameters.defaults import level_prior, y_spread
from gpevidence.solvers import Factor, choose_solver
from gpevidence.warps.chain import Chain, WarpOption


class GP(Model[GPFit]):
    """y = mean(X) + f(X) + noise, where f is a Gaussian process. `fit()` returns the result.

    Args:
        X: The inputs, of shape (rows, columns), or flat for one column.
        y: One observation for each row.
        kernel: The covariance of f. The default is Matern52 with a lengthscale per column.
        noise: The noise variance: None to fit it, a number to start from, 0 for none, or a
            Parameter. Row i has variance noise/weights[i] + y_error[i]².
        y_error: Known standard deviations of y.
        weights: Relative precisions. Zero drops a row.
        mean: "zero", "constant" or "linear". A number or a Parameter is a constant mean.
        warp: A transformation of y: "log", "boxcox", "yeojohnson", "logit", "sinh-arcsinh", "tanh",
            an object from `gpevidence.warps`, or a list of them to apply in turn.
        solver: "auto", "dense", or "statespace" for Markov kernels on one column.
        copies: For rows that repeat exactly: "merge" counts each once, "keep" counts them all,
            and "auto" merges them unless y is coarse enough to tie by chance.
    """

    _SHARED = False

    def __init__(
        self,
        X: ArrayLike,
        y: ArrayLike,
        kernel: Kernel | None = None,
        *,
        noise: Value = None,
        y_error: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        mean: MeanOption = "constant",
        warp: WarpOption = None,
        solver: str = "auto",
        copies: str = "auto",
    ) -> None:
        self.kernel = Matern52() if kernel is None else kernel
        check_is_kernel(self.kernel, "kernel")
        noise = checked_noise(noise)
        self._data = data = self._observations(X, y, y_error, weights, copies)
        self.X, self.y = data.given.X, data.given.y
        rows = data.rows
        self._fingerprint = Fingerprint.of(rows.y)
        noise_free = given_value(noise) == 0
        if (
            noise_free
            and data.conflict
            and not any(isinstance(k, White) for k in self.kernel.walk())
        ):
            raise ValueError(
                f"noise is 0, but rows {data.conflict[0]} and {data.conflict[1]} have the same X "
                "and different y. Leave noise to be fitted, or give y_error."
            )

        warps, seen = None, rows.y
        if warp is not None:
            warps = Chain(warp, self.y, data.place >= 0, rows.y)
            alone = Layout(warps.requests)
            seen = seen + warps.at(alone, alone.start, rows.y).shift
        trend = Trend(mean_kind(mean), rows.X, seen)
        spread, typical = float(np.sqrt(np.mean(trend.residual**2))), y_spread(rows.y)
        no_residual = bool(spread <= 1e-15 * np.abs(rows.y).max())
        self._mean_fits_alone = no_residual and isinstance(mean, str)
        if no_residual:
            spread = typical * (1e-8 if self._mean_fits_alone and trend.has_spare_rows else 1)
        self._binding = Binding(
            self.kernel, rows.X, trend.residual, spread**2, data.names, typical**2
        )
        mean_requests = trend.requests(mean, spread, level_prior(rows.y))
        self._layout = layout = Layout(
            [
                *self._binding.requests,
                noise_request(noise, spread**2, data),
                *mean_requests,
                *(warps.requests if warps else ()),
            ]
        )
        kernel_at = KernelMap(self._binding, layout)
        means = [layout[request.name] for request in mean_requests]
        scaling = kernel_at.scaling
        if scaling and not rows.y_error.any() and not data.noise_floor:
            scaling = scaling if noise_free else [*scaling, layout["noise"]]
        else:
            scaling = []
        self._structure = Structure(
            layout,
            kernel_at,
            choose_solver(solver, rows.X, self._binding.kernel),
            trend.kind,
            _entries(means),
            all(slot.plain for slot in means),
            layout["noise"].where.start,
            _entries(scaling if all(slot.plain for slot in scaling) else []),
            warps,
            self._SHARED,
        )
        self._solver_name = solver
        self._prepared = self._structure.solver.prepare(rows.X, kernel_at(layout.start))
        exact = partial(MarginalLikelihood, self._structure, rows, self._prepared.factor)
        self._at_given_mean, self._at_best_mean = exact(), exact(solve_mean=True)

    def _observations(self, *given: Any) -> Observations:
        return Observations(*given)

    def _likelihood(self, given: Array) -> MarginalLikelihood[Factor]:
        named = [s.name for s in self._layout.slots if s.name.startswith("mean.")]
        missing = [name for name in named if not given[self._layout[name].where].all()]
        if 0 < len(missing) < len(named):
            raise ValueError(f"{missing[0]} is missing. Give all of the mean's values, or none.")
        return self._at_best_mean if missing else self._at_given_mean

    def _plan(self, mode: Mode, rng: np.random.Generator) -> Plan | None:
        searched = np.count_nonzero(self._layout.free & ~self._at_best_mean.solved)
        if not searched or self._mean_fits_alone:
            return None
        return plan_search(self._structure, self._binding, self._data.rows, mode, rng)

    def _fit_at(self, values: Array, given: Array, found: Search | None) -> GPFit:
        return GPFit(self, self._likelihood(given), values, found)

    def _integrand(self, widen: bool) -> GPIntegrand:
        return GPIntegrand(self, widen)

    @property
    def kind(self) -> str:
        bent_errors = self._structure.warps and self._data.rows.y_error.any()
        return "approximate" if bent_errors else self._structure.solver.kind

    def _column(self, index: int) -> int | str:
        names = self._data.names
        return names[index] if names else index

    def _title(self) -> str:
        structure = self._structure
        return (
            f"Gaussian process on {describe_shape(*self._data.rows.X.shape)}: {structure.mean} "
            f"mean, {structure.solver.name} solver ({self.kind})"
        )

    def _entry_names(self, slot: Slot) -> list[str]:
        width = self._data.rows.X.shape[1]
        columns = {"mean.slope": range(width)} | {
            use.request.name: use.node.positions(width)
            for use in self._binding.uses
            if use.key in use.node.per_column_names
        }
        if slot.shape and slot.name in columns:
            return [str(self._column(index)) for index in columns[slot.name]]
        return super()._entry_names(slot)

    def __repr__(self) -> str:
        rows, columns = self.X.shape
        return f"<GP of {self.kernel} on X of shape ({rows}, {columns}), not yet fitted>"


def _entries(slots: list[Slot]) -> Array:
    return np.array([i for slot in slots for i in range(slot.where.start, slot.where.stop)], int)
