import numpy as np
import pytest
from numpy.testing import assert_allclose

from gpevidence import GP, Model, Parameter
from gpevidence.kernels import Matern52
from tests.support import noisy_surface


def bowl():
    def log_likelihood(a, b):
        return -0.5 * (a * a - 1.6 * a * b + b * b) / 0.36

    return Model.from_function(log_likelihood, {"a": 1.0, "b": 2.0}).fit()


def test_a_correlated_normal_has_its_marginal_and_conditional_parabolas():
    fit = bowl()
    profile = fit.profile("a")
    [a] = profile.values
    assert_allclose(a, np.linspace(-3, 3, 21), atol=1e-3)
    assert_allclose(profile.energy, a**2 / 2, atol=1e-5)
    assert_allclose(profile.parameters["b"], 0.8 * a, atol=1e-3)
    assert_allclose(fit.profile("a", others="held").energy, a**2 / 0.72, atol=1e-3)
    assert "4.500" in str(profile)


def test_two_parameters_of_a_gaussian_process():
    X, y = noisy_surface()
    fit, grids = GP(X, y).fit(), ([0.003, 0.02], [0.3, 0.6, 1.2])
    names = "noise", "matern52.lengthscale[1]"
    held, best = (fit.profile(*names, values=grids, others=o) for o in ("held", "optimised"))
    lengthscale = [fit.parameters["matern52.lengthscale"][0], 1.2]
    there = fit.parameters | {"noise": 0.003, "matern52.lengthscale": lengthscale}
    assert held.energy[0, 2] == pytest.approx(fit.model.energy(there))
    assert (fit.energy <= best.energy).all() and (best.energy < held.energy).all()
    assert best.parameters["matern52.lengthscale"].shape == (2, 3, 2)


def test_each_point_is_the_fit_with_that_value_fixed():
    X, y = noisy_surface()
    profile = GP(X, y, Matern52(ard=False)).fit().profile("matern52.lengthscale", points=5)
    for value, energy in zip(*profile.values, profile.energy, strict=True):
        fixed = GP(X, y, Matern52(Parameter(value, fixed=True))).fit()
        assert energy == pytest.approx(fixed.energy, abs=1e-4)


@pytest.mark.parametrize(
    ("names", "options", "message"),
    [
        (["c"], {}, "Use: a, b"),
        ([], {}, "one name"),
        (["a", "a"], {}, "different"),
        (["a", "b"], {"values": [1, 2]}, "flat array"),
        (["a"], {"values": [np.nan]}, "finite"),
        (["a"], {"others": "fixed"}, "held"),
    ],
)
def test_bad_requests(names, options, message):
    with pytest.raises(ValueError, match=message):
        bowl().profile(*names, **options)
