import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

from gpevidence import GP, Parameter, TooLargeError
from gpevidence.kernels import RBF
from tests.support import noisy_surface

X, y = noisy_surface(rows=20)


def spoiled(array, value, *places):
    array = array.copy()
    for place in places:
        array[place] = value
    return array


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda: GP(X, spoiled(y, np.nan, 17, 18)), r"y has 2 missing .*first at row 17\). Remove"),
        (lambda: GP(spoiled(X, np.inf, (3, 1)), y), r"X has 1 infinite value \(at row 3, column 1"),
        (lambda: GP(X, np.ma.masked_greater(y, 0)), "y has .* missing"),
        (
            lambda: GP(pd.DataFrame({"a": y, "b": pd.array([None] * 20, "Int64")}), y),
            "row 0, column 1",
        ),
        (lambda: GP(pd.DataFrame({"a": y, "b": "1.5"}), y), r"X\['b'\] is text"),
        (lambda: GP(X, y * 1e200), "y has 20 huge"),
        (lambda: GP(X * 1e-200, y), "X varies by less"),
        (lambda: GP(X[:0], y[:0]), "X has no rows"),
        (lambda: GP(X[:, :0], y), "X has no columns"),
        (lambda: GP(X[None], y), r"X has shape \(1, 20, 2\)"),
        (lambda: GP(X, y[1:]), "y has 19 rows, but X has 20"),
        (lambda: GP(X, X), r"y has shape \(20, 2\)"),
        (lambda: GP(X, y + 1j), "complex"),
        (lambda: GP(X, ["a"] * 20), "y must be an array of real numbers"),
        (lambda: GP(X, np.arange(20).astype("datetime64[D]")), "dates"),
        (lambda: GP(sparse.csr_array(X), y), "toarray"),
        (lambda: GP(X, y, noise=-1), "noise is -1.0, but it is a variance"),
        (lambda: GP(X, y, noise=np.ones(20)), "y_error"),
        (lambda: GP(X, y, noise=stats.expon()), r"Parameter\(prior"),
        (lambda: GP([1, 2, 1], [1, 2, 3], noise=0), "rows 0 and 2 have the same X"),
        (
            lambda: GP(X, y, y_error=spoiled(y**2, -1, 4)),
            r"y_error has 1 negative value \(at row 4",
        ),
        (lambda: GP(X, y, weights=0), "all zero"),
        (lambda: GP(X, y, mean="quadratic"), "Choose from 'zero'"),
        (lambda: GP(X, y, solver="magic"), "solver is 'magic'"),
        (lambda: GP(X, y).fit(starts=0), "starts is 0"),
        (lambda: GP(X, y).fit(start={"nois": 1}), "no parameter 'nois'. It has: "),
        (lambda: GP(X, y).energy({"noise": -1}), "noise is -1. It must be positive"),
        (lambda: GP(X, y).energy([1, 2]), "as a dict"),
        (lambda: GP(X, y, mean="linear").energy({"mean.constant": 1}), "mean.slope is missing"),
        (lambda: GP(X, y).condition().standard_errors, "need an optimum"),
        (lambda: GP(X, y).condition().predict(np.ones((4, 3))), "built on 2 columns"),
        (lambda: GP(X, y).condition().predict([[1, np.nan]]), "X has 1 missing"),
        (lambda: Parameter(fixed=True), "needs a value"),
        (lambda: Parameter(5, bounds=(0, 1)), "outside"),
        (lambda: Parameter(bounds=(2, 1)), "low below high"),
        (lambda: Parameter(prior=stats.norm), "frozen"),
        (lambda: Parameter(prior=stats.poisson(3)), "continuous"),
        (
            lambda: GP(X, y, noise=Parameter(prior=stats.uniform(0, np.inf))),
            "noise has the improper",
        ),
        (lambda: Parameter(prior=stats.uniform(0, 1), bounds=(2, 3)), "no mass"),
        (lambda: GP(X, y, RBF(p := Parameter(), p)), "share a Parameter"),
    ],
)
def test_the_message_names_the_cause(act, message):
    with pytest.raises((ValueError, TypeError), match=message):
        act()


def test_too_many_rows_are_refused_when_the_model_is_built():
    x = np.arange(1e6)
    with pytest.raises(TooLargeError, match=r"8,800.0 GB for the 1,000,000 rows of X.*fewer than"):
        GP(x, x, RBF(), solver="dense")


def test_too_large_a_covariance_is_refused():
    with pytest.raises(TooLargeError, match="full covariance"):
        GP(X, y).condition().predict(np.zeros((10**6, 2)), covariance=True)
