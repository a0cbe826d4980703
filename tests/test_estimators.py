import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from gpevidence import (
    GP,
    Experts,
    ExpertsRegressor,
    GPRegressor,
    Parameter,
    RVMRegressor,
    SparseBayesRegressor,
)
from gpevidence.kernels import RBF, Linear, Matern32
from gpevidence.models import SparseBayes
from tests.support import noisy_surface

X, y = noisy_surface(rows=60)
NEW = noisy_surface(1, 5)[0]


@parametrize_with_checks(
    [GPRegressor()],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": "weights are precisions, not repeats"
    },
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@parametrize_with_checks(
    [
        SparseBayesRegressor(),
        SparseBayesRegressor(shared=True),
        RVMRegressor(),
        ExpertsRegressor(2, starts=1),
    ]
)
def test_the_other_estimators_keep_them_too(estimator, check):
    check(estimator)


def test_the_other_estimators_are_their_models():
    for estimator, model in (
        (SparseBayesRegressor(), SparseBayes(X, y)),
        (RVMRegressor(), SparseBayes(X, y, RBF())),
        (ExpertsRegressor(2), Experts(X, y, 2)),
    ):
        p = model.fit().predict(NEW)
        assert_allclose(estimator.fit(X, y).predict(NEW, return_std=True), [p.mean, p.std])
    assert_allclose(estimator.sample_y(NEW, 20_000).std(axis=1), p.std, rtol=0.05)


def test_it_is_the_same_model_as_gp():
    weights = np.linspace(0, 2, 60)
    estimator = GPRegressor(Matern32(), mean="linear").fit(X, y, sample_weight=weights)
    fit = GP(X[1:], y[1:], Matern32(), mean="linear", weights=weights[1:]).fit()
    expected = fit.predict(NEW, covariance=True)
    assert_allclose(estimator.predict(NEW, return_std=True), [expected.mean, expected.std])
    assert_allclose(estimator.predict(NEW, return_cov=True)[1], expected.covariance)
    assert_allclose(estimator.sample_y(NEW, 20_000).std(axis=1), expected.std, rtol=0.03)


def test_each_output_is_its_own_model():
    Y = np.c_[y, 100 * X[:, 0] ** 2 + y]
    both = GPRegressor().fit(X, Y)
    second = GPRegressor().fit(X, Y[:, 1])
    assert_allclose(np.array(both.predict(NEW, return_std=True))[..., 1], second.predict(NEW, True))
    assert both.predict(NEW, return_cov=True)[1].shape == (5, 5, 2)
    assert both.sample_y(NEW, 3).shape == (5, 2, 3)


def test_a_grid_search_over_kernels_in_a_pipeline():
    pipeline = make_pipeline(StandardScaler(), GPRegressor())
    search = GridSearchCV(pipeline, {"gpregressor__kernel": [Linear(), RBF()]}, cv=3).fit(X, y)
    assert isinstance(search.best_params_["gpregressor__kernel"], RBF)


def test_parallel_cross_validation():
    scores = cross_val_score(GPRegressor(), X, y, cv=3, n_jobs=2)
    assert scores.min() > 0.9
    assert_allclose(scores, cross_val_score(GPRegressor(), X, y, cv=3))


def test_clone_keeps_a_tie_between_arguments():
    shared = Parameter(0.1)
    estimator = clone(GPRegressor(RBF() + Matern32(variance=shared), noise=shared, optimize=False))
    assert "tied to noise" in str(estimator.fit(X, y).fit_)


def test_frames_name_the_columns():
    frame = pd.DataFrame(X, columns=["a", "b"])
    estimator = GPRegressor(RBF(columns="b")).fit(frame, y)
    assert_allclose(estimator.predict(frame), GPRegressor(RBF(columns=1)).fit(X, y).predict(X))


def test_masked_values_are_missing():
    with pytest.raises(ValueError, match="missing"):
        GPRegressor().fit(X, np.ma.masked_greater(y, 0))
