from itertools import count

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import rosen, rosen_der

from gpevidence import NumericalError
from gpevidence.inference.descent import Descent
from gpevidence.inference.target import Evaluation


class Rosenbrock:
    """It offers no curvature, and fails beyond a wall."""

    def __init__(self, upper=np.inf, wall=np.inf):
        self.lower, self.upper = np.full(2, -np.inf), np.full(2, upper)
        self.typical, self.wall = np.full(2, np.nan), wall

    def __call__(self, point, rough=False):
        if point.max() > self.wall:
            raise NumericalError
        return Evaluation(rosen(point), point, lambda: (rosen_der(point), None))


@pytest.mark.parametrize(("upper", "expected"), [(np.inf, [1, 1]), (0.5, [0.5, 0.25])])
def test_finds_the_minimum_in_a_box(upper, expected):
    descent = Descent(np.array([-1.2, 0.4])).run(Rosenbrock(upper), 1e-12)
    assert descent.converged
    assert_allclose(descent.point, expected, atol=1e-4)


def test_failures_are_counted_and_stepped_around():
    calls = count()

    class Flaky(Rosenbrock):
        def __call__(self, point, rough=False):
            if next(calls) in (3, 4, 15):
                raise NumericalError
            return super().__call__(point)

    descent = Descent(np.array([-1.2, 1.0])).run(Flaky(), 1e-12)
    assert descent.failures == 3
    assert_allclose(descent.point, [1, 1], atol=1e-4)


def test_a_wall_is_not_convergence():
    assert not Descent(np.zeros(2)).run(Rosenbrock(wall=0.5), 1e-8).converged
