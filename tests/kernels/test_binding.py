import copy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.gaussian_process import kernels as peer

from gpevidence import GP, Parameter
from gpevidence import kernels as k
from tests.support import noisy_surface

X, y = noisy_surface(columns=4)


def parameters(kernel):
    values = GP(X, y, kernel, mean="zero").condition().parameters
    del values["noise"]
    return values


def free_variances(kernel):
    gradient = GP(X, y, kernel).energy(gradient=True)[1]
    return [name.removesuffix(".variance") for name in gradient if name.endswith(".variance")]


def test_repeats_are_numbered_left_to_right():
    rbf = k.RBF()
    names = {name.split(".")[0] for name in parameters(rbf + k.RBF(name="trend") + rbf * k.White())}
    assert names == {"rbf_1", "trend", "rbf_2"}


@pytest.mark.parametrize(
    ("kernel", "shape"),
    [
        (k.RBF(), (4,)),
        (k.RBF(1.0), ()),
        (k.RBF(1.0, ard=True), (4,)),
        (k.RBF(ard=False), ()),
        (k.RBF([1, 2], columns=[3, 0]), (2,)),
        (k.RBF(columns=-1), ()),
        (k.RBF(Parameter(bounds=(0.1, 9))), (4,)),
    ],
)
def test_lengthscale_shapes(kernel, shape):
    assert np.shape(parameters(kernel)["rbf.lengthscale"]) == shape


@pytest.mark.parametrize(
    ("kernel", "free"),
    [
        (k.RBF() * k.Matern12(), ["rbf"]),
        (k.RBF() * k.Matern12(variance=2.0), ["matern12"]),
        (k.RBF(variance=3.0) * k.Matern12(variance=2.0), ["rbf"]),
        (k.RBF(variance=Parameter(3.0, fixed=True)) * k.Matern12(), []),
        (k.RBF() * (k.Matern12() + k.White()), ["matern12", "white"]),
        ((k.RBF() + k.Constant()) * (k.Matern12() + k.White()), ["rbf", "constant", "white"]),
        (k.RBF() * k.Linear(), ["linear"]),
        (np.float64(2) * k.RBF(), ["rbf"]),
        (Parameter(2.0) * k.RBF(), ["constant"]),
    ],
)
def test_a_product_has_one_free_variance(kernel, free):
    assert free_variances(kernel) == free


def test_numbers_scale_and_shift():
    base = k.RBF(0.5)(X)
    assert_allclose((3 * k.RBF(0.5, 2.0) * 4 + 1)(X), 24 * base + 1)
    assert_allclose((2 * (k.RBF(0.5) + k.RBF(0.5)))(X), 4 * base)
    assert_allclose(sum([k.RBF(0.5), k.RBF(0.5)])(X), 2 * base)


def test_columns_by_position_or_name():
    frame = pd.DataFrame(X, columns=list("abcd"))
    expected = k.RBF([1, 2])(X[:, [3, 1]])
    assert_allclose(k.RBF([1, 2], columns=[3, 1])(X), expected)
    assert_allclose(k.RBF([1, 2], columns=["d", "b"])(frame), expected)


def test_a_fitted_kernel_can_be_used_again():
    kernel = k.RBF(0.5) * k.Linear() * k.Polynomial() + k.Matern32(columns=[0, 1])
    fit = GP(X, y, kernel, mean="zero").condition()
    again = GP(X, y, fit.kernel, noise=fit.parameters["noise"], mean="zero").condition()
    assert again.log_marginal_likelihood == pytest.approx(fit.log_marginal_likelihood)


def test_kernels_and_parameters_never_change():
    parameter = Parameter([1.0, 2.0])
    assert copy.deepcopy(parameter) is parameter
    with pytest.raises(AttributeError, match="never changes"):
        k.RBF().lengthscale = 2.0
    with pytest.raises(ValueError, match="read-only"):
        parameter.value[0] = 3.0


def nested(depth):
    kernel = k.RBF()
    for _ in range(depth):
        kernel = (kernel + k.RBF()) * k.RBF()
    return kernel


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: k.Spherical(), "at most 3 columns, but has 4"),
        (lambda: k.SHO(), "at most 1 column, but has 4"),
        (lambda: k.Brownian(columns=[0, 1]), "at most 1 column, but has 2"),
        (lambda: k.RBF(variance=-1), "RBF's variance is -1.0. It must be positive"),
        (lambda: -2 * k.RBF(), "must be positive"),
        (lambda: k.RBF(np.nan), "must be finite"),
        (lambda: k.RBF([1, 2]), r"rbf.lengthscale has shape \(2,\)"),
        (lambda: k.RBF([1, 2, 3, 4], ard=False), "ard=False"),
        (lambda: k.RBF(length_scale=1), "Did you mean lengthscale"),
        (lambda: k.RBF(columns=4), "columns 0 to 3"),
        (lambda: k.RBF(columns=[1, 1]), "twice"),
        (lambda: k.RBF(name="mean"), "taken"),
        (lambda: k.Matern(0), "nu is 0"),
        (lambda: k.RBF, r"Write RBF\(\)"),
        (lambda: peer.RBF(), "from sklearn"),
        (lambda: nested(100), "nested"),
    ],
)
def test_bad_kernels_are_refused(build, message):
    with pytest.raises((ValueError, TypeError), match=message):
        GP(X, y, build())


@pytest.mark.parametrize("first, extent", [(1990, 30), (1.7e9, 3e6), (-500, -20)])
@pytest.mark.parametrize(
    "kernel, degree",
    [
        (k.Linear(), 1),
        (k.Linear(Parameter(bounds=(1e-20, 1e3))), 1),
        (k.Polynomial(2), 2),
        (2 * k.Polynomial(2), 2),
        (k.Polynomial(3), 3),
    ],
)
def test_polynomials_in_years_and_timestamps(kernel, degree, first, extent):
    rng = np.random.default_rng(0)
    u = rng.random(80)
    y = 8 * (u - 0.4) ** degree + 0.1 * rng.normal(size=80)
    fit = GP(first + extent * u, y, kernel).fit()
    least_squares = np.polyval(np.polyfit(u, y, degree), u)
    assert np.abs(fit.predict(first + extent * u).mean - least_squares).max() < 0.02
    assert "measures its inputs from" in str(fit)


def test_a_remote_zero_is_kept_where_it_is_meant():
    volts = np.linspace(220, 240, 30)
    amps = volts / 50 + 0.01 * np.random.default_rng(0).normal(size=30)
    assert GP(volts, amps, k.Linear(), mean="zero").fit().predict([0.0, 50]).mean == pytest.approx(
        [0, 1], abs=0.01
    )
    assert GP(volts, amps, k.Linear(1.0)).condition().kernel.origin is None
