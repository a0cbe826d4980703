"""Sparse Bayesian regression and the relevance vector machine, for scikit-learn."""

from typing import Any, Self

from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin

from gpevidence.estimators.base import Regressor
from gpevidence.kernels import RBF, Kernel
from gpevidence.kernels.base import check_is_kernel
from gpevidence.models import SparseBayes
from gpevidence.parameters import Value


class _Sparse(MultiOutputMixin, Regressor):
    def _fit(self, X: Any, y: Any, basis: Kernel | None, **options: Any) -> Self:
        options |= {"noise": self.noise, "intercept": self.fit_intercept, "penalty": self.penalty}
        self.fit_ = fit = SparseBayes(*self._validated(X, y, True), basis, **options).fit()
        self.intercept_, self.noise_ = fit.intercept, fit.parameters["noise"]
        self.log_marginal_likelihood_ = fit.log_marginal_likelihood
        return self

    def predict(self, X: ArrayLike, return_std: bool = False) -> Any:
        """The mean and, on request, the std of a new observation, noise included."""
        if return_std:
            return super().predict(X, return_std)
        queries = self._queries(X)
        return self.fit_.predict_mean(queries)


class SparseBayesRegressor(_Sparse):
    """Linear regression that prunes the columns it does not need. See `models.SparseBayes`.

    Attributes:
        fit_: The `SparseBayesFit`. Print it for the summary.
        coef_, intercept_, noise_, log_marginal_likelihood_: As fitted. The noise is a variance.
    """

    def __init__(
        self,
        *,
        shared: bool = False,
        noise: Value = None,
        fit_intercept: bool = True,
        method: str = "auto",
        penalty: float | str = "auto",
    ) -> None:
        self.shared, self.method = shared, method
        self.noise, self.fit_intercept, self.penalty = noise, fit_intercept, penalty

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        self.coef_ = self._fit(X, y, None, shared=self.shared, method=self.method).fit_.weights
        return self


class RVMRegressor(_Sparse):
    """The relevance vector machine. The default kernel is an RBF whose width suits the data.

    Attributes:
        fit_, intercept_, noise_, log_marginal_likelihood_: As for `SparseBayesRegressor`.
        kernel_: The kernel, with its values.
        relevance_: The rows that it kept, or a list of them for a 2-D y.
    """

    def __init__(
        self,
        kernel: Kernel | None = None,
        *,
        noise: Value = None,
        fit_intercept: bool = True,
        penalty: float | str = "auto",
    ) -> None:
        self.kernel = kernel
        self.noise, self.fit_intercept, self.penalty = noise, fit_intercept, penalty

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        check_is_kernel(kernel := RBF() if self.kernel is None else self.kernel, "kernel")
        fit = self._fit(X, y, kernel).fit_
        self.kernel_, self.relevance_ = fit.model.basis, fit.active
        return self
