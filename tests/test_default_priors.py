import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from gpevidence.parameters.normal import Normal
from gpevidence.parameters.priors import describe_prior


@pytest.mark.parametrize("positive", [False, True])
def test_the_default_distribution_is_scipys(positive):
    median, width = np.array([0.3, 40.0]), 2.5
    ours = Normal(median, width, positive)
    theirs = stats.lognorm(width, scale=median) if positive else stats.norm(median, width)
    values = np.c_[[-np.inf, -1, 0, 1e-200, 0.2, 55, 1e100, np.inf]]
    levels = np.c_[[0, 1e-200, 0.3, 1 - 1e-9, 1]]
    for name in ("cdf", "sf", "logpdf", "ppf", "isf"):
        given = levels if name in ("ppf", "isf") else values
        assert_allclose(getattr(ours, name)(given), getattr(theirs, name)(given), rtol=1e-10)
    assert describe_prior(ours) == describe_prior(theirs)
    assert ours.support() == tuple(end[0] for end in theirs.support())
