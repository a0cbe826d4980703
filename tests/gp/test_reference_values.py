"""Published and independently recomputed values on real data."""

import numpy as np
import pytest

from gpevidence import GP, Parameter
from gpevidence.kernels import RBF, Periodic, RationalQuadratic
from tests.support import reference_data

YEAR = Parameter(1.0, fixed=True)


def test_co2_at_the_values_of_rasmussen_and_williams():
    year, co2 = reference_data("co2_1958_2003").T
    kernel = 66**2 * RBF(67) + 2.4**2 * RBF(90) * Periodic(YEAR, 1.3)
    kernel += 0.66**2 * RationalQuadratic(1.2, alpha=0.78) + 0.18**2 * RBF(1.6 / 12)
    fit = GP(year, co2 - co2.mean(), kernel, noise=0.19**2, mean="zero").condition()
    assert fit.log_marginal_likelihood == pytest.approx(-108.633009, abs=1e-4)


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (2, 3, 1, 0)])
def test_co2_from_the_structure_alone(order):
    year, co2 = reference_data("co2_1958_2003").T
    terms = [RBF(), RBF() * Periodic(YEAR), RationalQuadratic(), RBF()]
    fit = GP(year, co2 - co2.mean(), sum(terms[i] for i in order), mean="zero").fit()
    assert fit.converged
    assert fit.log_marginal_likelihood >= -108.50


@pytest.mark.parametrize(
    ("name", "centred", "values", "expected"),
    [
        ("mcycle", False, (2046.66, 5.24047, 508.635), -621.136563),
        ("snelson", True, (0.683283, 0.596756, 0.0795949), -55.564709),
    ],
)
def test_squared_exponential_maxima(name, centred, values, expected):
    x, y = reference_data(name).T
    model = GP(x, y - centred * y.mean(), RBF(), mean="zero")
    values = dict(zip(("rbf.variance", "rbf.lengthscale", "noise"), values, strict=True))
    assert model.condition(values).log_marginal_likelihood == pytest.approx(expected, abs=1e-4)
    fit = model.fit()
    assert fit.log_marginal_likelihood == pytest.approx(expected, abs=1e-4)
    assert fit.parameters == pytest.approx(values, rel=1e-3)


@pytest.mark.parametrize(("name", "best_peer"), [("yacht", 622.45), ("energy", 1163.22)])
def test_the_highest_of_many_peaks_is_found(name, best_peer):
    """The values are the better of gpflash 0.3's and scikit-learn 1.9's."""
    data = reference_data(f"uci_{name}")
    data = (data - data.mean(axis=0)) / data.std(axis=0)
    assert GP(data[:, :-1], data[:, -1]).fit().log_marginal_likelihood > best_peer - 0.1


def test_the_default_kernel_follows_the_seasons_of_co2():
    fit = GP(*reference_data("co2_1958_2003").T).fit()
    assert fit.log_marginal_likelihood == pytest.approx(-685.86, abs=0.05)


def test_the_copies_in_concrete_are_merged():
    data = reference_data("uci_concrete")
    distinct = len(np.unique(data, axis=0))
    assert f"on {distinct:,} rows" in str(GP(data[:, :-1], data[:, -1]).condition())
