"""What every estimator does with its inputs."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from gpevidence.checks import Array, as_inputs


class Regressor(RegressorMixin, BaseEstimator):
    fit_: Any

    def _validated(self, X: Any, y: Any, multi_output: bool) -> tuple[Any, Array]:
        """X keeps its column names, if it has any."""
        _refuse_masked(X, y)
        inputs, targets = validate_data(self, X, y, multi_output=multi_output, y_numeric=True)
        return X if hasattr(self, "feature_names_in_") else inputs, targets

    def _queries(self, X: Any) -> Array:
        # scikit-learn's checks take longer than predicting a row, and the fit checks plain arrays.
        unnamed = hasattr(self, "fit_") and not hasattr(self, "feature_names_in_")
        plain = unnamed and type(X) is np.ndarray and X.dtype == float and X.size
        if plain and X.shape[1:] == (self.n_features_in_,):
            return X
        check_is_fitted(self, "fit_")
        _refuse_masked(X)
        return validate_data(self, X, reset=False)

    def predict(self, X: ArrayLike, return_std: bool = False) -> Any:
        """The mean and, on request, the std of a new observation, noise included."""
        queries = self._queries(X)
        prediction = self.fit_.predict(queries)
        return (prediction.mean, prediction.std) if return_std else prediction.mean


def _refuse_masked(*arrays: Any) -> None:
    """scikit-learn would drop the mask, and use the values under it."""
    for name, array in zip("Xy", arrays, strict=False):
        if np.ma.is_masked(array):
            as_inputs(array, name)
