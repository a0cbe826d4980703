"""Likely periods of unevenly sampled data."""

import numpy as np

from gpevidence.checks import Array

_BINS_PER_GAP = 8
_FREQUENCIES_PER_PEAK = 16
_MOST_BINS = 2**18
_NEIGHBOURHOOD = 8


def likely_periods(x: Array, y: Array, count: int) -> Array:
    """The `count` best periods of y along x, best first.

    The detrended y is binned finely, so that one FFT gives the periodogram. Peaks are ranked by
    power, less that of their surroundings, and discounted where the surroundings are high too:
    a wandering trend has more power than a cycle, but no sharp peak.
    """
    distinct = np.unique(x)
    if len(distinct) < 6:
        return np.full(count, np.ptp(x) or 1.0)
    extent = distinct[-1] - distinct[0]
    position = (x - distinct[0]) / extent
    trend = np.vander(2 * position - 1, 3)
    wiggle = y - y.mean()
    wiggle = wiggle - trend @ np.linalg.lstsq(trend, wiggle)[0]

    gaps = round(min(extent / np.median(np.diff(distinct)), _MOST_BINS / _BINS_PER_GAP))
    bins = gaps * _BINS_PER_GAP
    binned = np.bincount(np.rint(position * bins).astype(int), wiggle / (wiggle.std() or 1.0))
    spectrum = np.fft.rfft(binned, bins * _FREQUENCIES_PER_PEAK)
    power = np.abs(spectrum[: gaps * _FREQUENCIES_PER_PEAK // 2 + 2]) ** 2

    peaks = 1 + np.flatnonzero((power[1:-1] > power[:-2]) & (power[1:-1] >= power[2:]))
    if not len(peaks):
        return np.full(count, extent)
    peaks = peaks[np.argsort(-power[peaks], kind="stable")[: 10 * count]]
    offsets = _FREQUENCIES_PER_PEAK * np.arange(-_NEIGHBOURHOOD, _NEIGHBOURHOOD + 1)
    around = np.abs(peaks[:, None] + offsets).clip(max=len(power) - 1)
    background = np.median(power[around], axis=1) + 1e-12 * power.max()
    score = power[peaks] ** 2 / background
    # A peak within a peak's width of a higher one is its side lobe.
    close = np.abs(peaks[:, None] - peaks) < 2 * _FREQUENCIES_PER_PEAK
    score[np.tril(close, -1).any(axis=1)] = 0
    best = peaks[np.argsort(-score, kind="stable")]
    return np.resize(extent * _FREQUENCIES_PER_PEAK / best, count)
