"""Independent answers and shared data for the tests."""

import os
from pathlib import Path

import numpy as np
import pytest

from gpevidence import kernels as k

DATA = Path(os.environ.get("GPEVIDENCE_DATA", Path(__file__).parents[2] / "shared" / "data"))


def reference_data(name):
    path = DATA / f"{name}.csv"
    if not path.exists():
        pytest.skip(f"{path.name} is not distributed; set GPEVIDENCE_DATA to a folder that has it")
    return np.loadtxt(path, delimiter=",", skiprows=1)


def surface(X):
    return np.cos(4 * X[:, 0]) + X[:, 1] * np.sin(3 * X[:, 1])


def noisy_surface(seed=0, rows=50, columns=2, noise=0.1):
    rng = np.random.default_rng(seed)
    X = rng.random((rows, columns))
    return X, surface(X) + noise * rng.normal(size=rows)


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def numerical_gradient(function, values, names, step=1e-5):
    """Fourth-order central differences in each entry of each named value."""
    gradient = {}
    for name in names:
        value = np.array(values[name], float)
        slope = np.zeros_like(value)
        for index in np.ndindex(value.shape):
            unit = np.zeros_like(value)
            unit[index] = h = step * (abs(value[index]) or 1)
            at = {m: function(values | {name: value + m * unit}) for m in (-2, -1, 1, 2)}
            slope[index] = (8 * (at[1] - at[-1]) - at[2] + at[-2]) / (12 * h)
        gradient[name] = slope
    return gradient


def random_kernel(rng, depth=2, stationary=False):
    """A random composition on three columns."""
    if depth and rng.random() < 0.75:
        a, b = (random_kernel(rng, depth - 1, stationary) for _ in range(2))
        ways = [a + b, a * b] + [k.ChangePoint(a, b, columns=0)] * (not stationary)
        return ways[rng.integers(len(ways))]
    one = {"columns": int(rng.integers(3))}
    some = [{}, one, {"columns": [2, 0]}, {"ard": False}][rng.integers(4)]
    leaves = [
        *(kind(**some) for kind in (k.RBF, k.Matern12, k.Matern32, k.Matern52, k.Spherical)),
        k.Matern(rng.uniform(0.3, 4), **some),
        k.RationalQuadratic(**some),
        k.Periodic(**some),
        k.SpectralMixture(2, **one),
        k.SHO(**one),
        k.Constant(),
    ]
    if not stationary:
        leaves += [k.Linear(**some), k.Polynomial(3, **some), k.Brownian(**one), k.White()]
    return leaves[rng.integers(len(leaves))]
