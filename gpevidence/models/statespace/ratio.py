"""The best values of two noises that between them make up all the variance of a system.

Their common scale has a closed form. That leaves their ratio, which is scanned for less than two
steps of a descent would cost, since the system is not built again and no slope is needed.
"""

from functools import cache

import numpy as np

from gpevidence.checks import Array
from gpevidence.models.statespace.filtering import Filtering
from gpevidence.models.statespace.likelihood import Builder
from gpevidence.models.statespace.series import Series, pattern_of
from gpevidence.models.statespace.system import Matrices
from gpevidence.numerics.kalman import Moments, Stretch, run_filter

# Logs of the ratio: about that of the starting values, and then about the best of those.
_COARSE, _FINE = np.arange(-10, 8, 2.5), np.linspace(-1.5, 1.5, 7)
_BETWEEN = np.linspace(-1.5, 1.5, 3001)


def scanned(builder: Builder, series: Series, powers: Array) -> Array | None:
    """The values, as a row, or None for any other system. A variance goes as value**power."""
    start, both = builder.layout.start, builder.layout.free.nonzero()[0]

    def times(*factors: float) -> Array:
        values = start.copy()
        values[both] *= np.power(factors, 1 / powers[both])
        return values

    whole, *alone = (builder.stated(v, series) for v in (start, times(1, 1e-40), times(1e-40, 1)))
    total, first, second = map(_covariances, (whole, *alone))
    if whole.noise_is_correlated or not np.all(abs(first + second - total) <= 1e-9 * abs(total)):
        return None
    pattern = pattern_of([whole], series)
    a, b = (Filtering(matrices, series, pattern) for matrices in alone)
    centre = _COARSE[np.fmin(_profile(a, b, _COARSE)[0], np.inf).argmin()]
    energies, log_scales = _profile(a, b, centre + _FINE) @ _interpolation()
    best = energies.argmin()
    values = times(*np.exp([log_scales[best], log_scales[best] + centre + _BETWEEN[best]]))
    layout = builder.layout
    return values.clip(layout.low, layout.high)[None] if np.isfinite(values).all() else None


def _covariances(matrices: Matrices) -> Array:
    each = matrices.process_noise, matrices.observation_noise, matrices.initial_covariance
    return np.concatenate(each, axis=None)


@cache
def _interpolation() -> Array:
    """From a polynomial's values on the fine grid to those in between."""
    return np.linalg.solve(np.vander(_FINE).T, np.vander(_BETWEEN, len(_FINE)).T)


def _profile(a: Filtering, b: Filtering, logs: Array) -> Array:
    """With the variances of a and exp(log) times those of b: twice the energy, but for a constant,
    at the best scale, and the log of that scale."""
    ratios, (pattern, change, view, _, data, _, drift) = np.exp(logs)[:, None, None], a.whole
    blends = zip(
        a.whole.noise + ratios * b.whole.noise,
        a.whole.shocks + ratios * b.whole.shocks,
        a.start.covariance + ratios * b.start.covariance,
        strict=True,
    )
    runs = [
        run_filter(Stretch(pattern, change, view, R, data, Q, drift), Moments(a.start.means, P))
        for R, Q, P in blends
    ]
    variances = np.array([run.variances for run in runs]).reshape(len(runs), 1, -1)
    innovations = np.array([run.innovations for run in runs]).reshape(len(runs), -1, data.size)
    # With y's column after the diffuse states', the last pivot is the root of the misfit.
    white = innovations[:, ::-1] / np.sqrt(variances)
    pivots = 2 * np.log(np.abs(np.linalg.qr(white.mT, "raw")[0].diagonal(axis1=1, axis2=2)))
    count = a.series.count + 1 - len(a.start.means)
    energies = [run.logdet for run in runs] + pivots[:, :-1].sum(axis=1) + count * pivots[:, -1]
    return np.array([energies, pivots[:, -1] - np.log(count)])
