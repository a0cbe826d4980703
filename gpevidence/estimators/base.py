"""What every estimator does with its inputs."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from gpevidence.checks import Array, as_inputs, as_numbers, column_names
from gpevidence.checks.frames import is_frame


class Regressor(RegressorMixin, BaseEstimator):
    fit_: Any

    def _validated(
        self, X: Any, y: Any, multi_output: bool, gaps: bool = False
    ) -> tuple[Any, Array]:
        """A frame goes to the model as it is. With `gaps`, so do missing values."""
        if not (gaps or is_frame(X)):
            _refuse_masked(X, y)
            return validate_data(self, X, y, multi_output=multi_output, y_numeric=True)
        validate_data(self, X, y, skip_check_array=True)
        if is_frame(X) and (names := column_names(X)):
            # Older scikit-learn misses a Polars frame's, and columns would then go by position.
            self.feature_names_in_ = np.array(names, object)
        targets = as_numbers(y, "y")
        return X, targets if multi_output else column_or_1d(targets, warn=True)

    def _queries(self, X: Any) -> Array:
        # scikit-learn's checks take longer than predicting a row, and the fit checks plain arrays.
        unnamed = hasattr(self, "fit_") and not hasattr(self, "feature_names_in_")
        plain = unnamed and type(X) is np.ndarray and X.dtype == float and X.size
        if plain and X.shape[1:] == (self.n_features_in_,):
            return X
        check_is_fitted(self, "fit_")
        if is_frame(X) and (hasattr(self, "feature_names_in_") or not column_names(X)):
            return X  # the fit matches its columns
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
