"""Gaussian process regression for scikit-learn."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin

from gpevidence.checks import Array, as_row_values
from gpevidence.estimators.base import Regressor
from gpevidence.gp import GP, GPFit, Noise
from gpevidence.gp.means import MeanOption
from gpevidence.kernels import Kernel
from gpevidence.parameters import Value
from gpevidence.solvers import SolverOption
from gpevidence.warps.chain import WarpOption


class GPRegressor(MultiOutputMixin, Regressor):
    """Gaussian process regression that needs no scaling, starting values or restarts.

    The parameters are those of `GP` and of `GP.fit`. With `optimize=False` the values are
    taken as given. Each column of a 2-D y gets an independent Gaussian process.

    Attributes:
        fit_: The `GPFit`, or a list of them for a 2-D y. Print it for the summary.
        kernel_: The kernel with its fitted values, or a list of them.
        log_marginal_likelihood_: Summed over the columns of y.
    """

    def __init__(
        self,
        kernel: Kernel | None = None,
        *,
        noise: Value | Noise = None,
        mean: MeanOption = "constant",
        warp: WarpOption = None,
        solver: SolverOption = "auto",
        copies: str = "auto",
        reml: bool = False,
        missing: str = "raise",
        optimize: bool = True,
        starts: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.kernel = kernel
        self.noise = noise
        self.mean = mean
        self.warp = warp
        self.solver = solver
        self.copies = copies
        self.reml = reml
        self.missing = missing
        self.optimize = optimize
        self.starts = starts
        self.random_state = random_state

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        y_error: Any = None,
    ) -> Self:
        """`sample_weight` divides the noise, and zero drops a row. `y_error` is as in `GP`."""
        named, targets = self._validated(X, y, multi_output=True, gaps=self.missing == "drop")
        if sample_weight is not None:
            sample_weight = as_row_values(sample_weight, "sample_weight", len(targets))
        columns = targets.reshape(len(targets), -1).T
        errors = [y_error] * len(columns)
        if np.shape(y_error) == targets.shape and targets.ndim == 2:
            errors = list(np.transpose(y_error))
        options = {
            key: getattr(self, key)
            for key in ("noise", "mean", "warp", "solver", "copies", "reml", "missing")
        }
        fits = []
        for column, error in zip(columns, errors, strict=True):
            model = GP(named, column, self.kernel, y_error=error, weights=sample_weight, **options)
            fit = model.fit(starts=self.starts, seed=self.random_state) if self.optimize else None
            fits.append(fit or model.condition())
        self.fit_ = fits if targets.ndim == 2 else fits[0]
        self.kernel_ = [fit.kernel for fit in fits] if targets.ndim == 2 else fits[0].kernel
        self.log_marginal_likelihood_ = sum(fit.log_marginal_likelihood for fit in fits)
        return self

    def _each(self, compute: Callable[[GPFit], Any], axis: int = -1) -> Any:
        """A tuple of arrays from each output's fit, stacked along a new axis for a 2-D y."""
        if not isinstance(self.fit_, list):
            return compute(self.fit_)
        return tuple(np.stack(part, axis) for part in zip(*map(compute, self.fit_), strict=True))

    def predict(self, X: ArrayLike, return_std: bool = False, return_cov: bool = False) -> Any:
        """The mean and, on request, the std or covariance of a new observation, noise included."""
        if return_std and return_cov:
            raise ValueError("return_std and return_cov are both set. Ask for one of them.")
        queries = self._queries(X)
        if not (return_std or return_cov):
            return self._each(lambda fit: (fit.predict_mean(queries),))[0]

        def moments(fit: GPFit) -> tuple[Array, Array]:
            prediction = fit.predict(queries, covariance=return_cov)
            return prediction.mean, prediction.covariance if return_cov else prediction.std

        return self._each(moments)

    def sample_y(self, X: ArrayLike, n_samples: int = 1, random_state: Any = 0) -> Array:
        """Draws of new observations, of shape (rows, n_samples) or (rows, outputs, n_samples)."""
        queries, rng = self._queries(X), np.random.default_rng(random_state)
        return self._each(
            lambda fit: (fit.sample(queries, n_samples, seed=rng, latent=False).T,), axis=1
        )[0]
