import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import expm
from scipy.spatial.distance import cdist
from scipy.special import expit
from sklearn.gaussian_process import kernels as peer

from gpevidence import check_kernel
from gpevidence import kernels as k
from tests.support import random_kernel

A, B = np.random.default_rng(0).normal(size=(2, 12, 3))
SCALES = [0.7, 1.3, 2.0]


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (k.RBF(SCALES, 2.0), 2.0 * peer.RBF(SCALES)),
        (k.Matern12(SCALES), peer.Matern(SCALES, nu=0.5)),
        (k.Matern32(0.8), peer.Matern(0.8, nu=1.5)),
        (k.Matern52(SCALES), peer.Matern(SCALES, nu=2.5)),
        *[(k.Matern(nu, SCALES), peer.Matern(SCALES, nu=nu)) for nu in (0.3, 1, 1.5, 2, 3.5, 7.3)],
        (k.RationalQuadratic(1.2, alpha=0.4), peer.RationalQuadratic(1.2, 0.4)),
        (k.Linear(3.0) + 4.0, 3.0 * peer.DotProduct(0.0) + 4.0),
        (k.Polynomial(3, 2.0, 64.0), peer.DotProduct(2.0) ** 3),
        (
            0.5 * k.RBF() * k.Matern12() + k.White(0.1),
            0.5 * peer.RBF() * peer.Matern(nu=0.5) + peer.WhiteKernel(0.1),
        ),
    ],
    ids=str,
)
def test_matches_scikit_learn(ours, theirs):
    assert_allclose(ours(A, B), theirs(A, B), atol=1e-11)
    assert_allclose(ours(A), theirs(A), atol=1e-9)


def test_periodic_is_a_product_over_columns():
    each = [peer.ExpSineSquared(s, 2 * s)(A[:, [c]], B[:, [c]]) for c, s in enumerate(SCALES)]
    assert_allclose(k.Periodic(2 * np.array(SCALES), SCALES)(A, B), np.prod(each, axis=0))


def test_matern_of_high_order_approaches_rbf():
    assert_allclose(k.Matern(1000, 1.5)(A, B), k.RBF(1.5)(A, B), atol=1e-3)


def test_spherical():
    h = np.minimum(cdist(A, B) / 2.5, 1)
    assert_allclose(k.Spherical(2.5)(A, B), 1 - 1.5 * h + 0.5 * h**3, atol=1e-14)


@pytest.mark.parametrize("quality", [0.01, 0.3, 0.5 - 1e-9, 0.5, 0.5 + 1e-9, 0.502, 0.7, 30.0])
def test_sho_solves_the_oscillator_equation(quality):
    omega, lags = 2 * np.pi / 1.7, np.linspace(-3, 3, 31)
    drift = np.array([[0, 1], [-(omega**2), -omega / quality]])
    expected = [2 * expm(drift * abs(lag))[0, 0] for lag in lags]
    assert_allclose(k.SHO(1.7, quality, 2.0)([0.0], lags)[0], expected, atol=1e-12)
    check_kernel(k.SHO(1.7, quality))


def test_spectral_mixture():
    periods, scales = np.array([SCALES, SCALES[::-1]]), np.array([[2.0], [3.0]]) * SCALES
    lag = (A[:, None] - B)[:, :, None]
    waves = np.exp(-0.5 * (lag / scales) ** 2) * np.cos(2 * np.pi * lag / periods)
    kernel = k.SpectralMixture(2, periods, scales, [0.5, 2.0])
    assert_allclose(kernel(A, B), waves.prod(axis=-1) @ [0.5, 2.0], atol=1e-13)


def test_brownian_runs_both_ways_from_its_origin():
    expected = [[2, 0, 0], [0, 2, 2], [0, 2, 6]]
    assert_allclose(k.Brownian(2.0, origin=10)([9, 11, 13]), expected)


def test_changepoint():
    s = expit((A[:, 1] - 0.3) / 0.5)
    expected = np.outer(1 - s, 1 - s) * k.RBF()(A) + np.outer(s, s) * k.Matern12()(A)
    assert_allclose(k.ChangePoint(k.RBF(), k.Matern12(), 0.3, 0.5, columns=1)(A), expected)


def test_close_rows_keep_their_distance_in_many_columns():
    X = np.vstack([50 * A, 50 * A + 1e-9 * B])
    assert_allclose(1 - k.Matern12()(X), -np.expm1(-cdist(X, X)), rtol=1e-5, atol=1e-15)
    check_kernel(k.Matern12(1.0), X)


@pytest.mark.parametrize(
    "kernel",
    [
        *(getattr(k, name)() for name in ("RBF", "Matern12", "Matern32", "Matern52", "Spherical")),
        *(getattr(k, name)() for name in ("RationalQuadratic", "Periodic", "SHO", "Linear")),
        *(getattr(k, name)() for name in ("Polynomial", "Constant", "White", "Brownian")),
        *(k.Matern(nu) for nu in (0.2, 0.5, 1.0, 1.2, 4.5, 60)),
        k.SpectralMixture(3),
        k.Periodic(columns=range(6)),
        k.ChangePoint(k.RBF(), k.Linear()),
        *(random_kernel(np.random.default_rng(seed)) for seed in range(10)),
    ],
    ids=str,
)
def test_our_kernels_conform(kernel):
    check_kernel(kernel)


class WrongSlope(k.Stationary):
    def profile(self, squared_distance):
        return np.exp(-squared_distance), np.exp(-squared_distance)


class TooFlat(k.Stationary):
    def profile(self, squared_distance):
        value = np.exp(-(squared_distance**2))
        return value, -2 * squared_distance * value


class Lopsided(k.Formula):
    def unscaled(self, pairs):
        return k.Block(np.exp(pairs.difference(0, 1.0)))


@pytest.mark.parametrize(
    ("kernel", "fault"),
    [
        (WrongSlope(), "wrong derivative in wrongslope.lengthscale"),
        (TooFlat(), "not positive definite"),
        (Lopsided(), "not symmetric"),
    ],
)
def test_check_kernel_names_the_fault(kernel, fault):
    with pytest.raises(AssertionError, match=fault):
        check_kernel(kernel)
