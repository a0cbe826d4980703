"""Periods that are sharp enough for an exact cycle to start from."""

import numpy as np

from gpevidence.checks import Array
from gpevidence.numerics.periodogram import likely_periods

_BAND, _FINENESS = 0.1, 8
# With fewer turns than this in the data, a band is no wider than a peak.
_FEWEST_TURNS = 10


def sharp_periods(x: Array, y: Array, count: int, sought: int = 0) -> list[float]:
    """The highest peak near each of the likely periods, and then any of those that it is not.

    In a long series a likely period may be the middle of a band, which suits a damped cycle but
    leaves an exact one many turns out of step. `sought` may be more than are wanted now.
    """
    likely, extent = likely_periods(x, y, max(count, sought))[:count].tolist(), float(np.ptp(x))
    if not extent:
        return likely
    position, y = (x - x.min()) / extent, y - y.mean()
    peaks = [_peak(position, y, extent / period) for period in likely]
    moved = [abs(peak - extent / period) > 0.5 for peak, period in zip(peaks, likely, strict=True)]
    best = [extent / a if far else b for a, b, far in zip(peaks, likely, moved, strict=True)]
    return best + [period for period, far in zip(likely, moved, strict=True) if far]


def _peak(position: Array, y: Array, turns: float) -> float:
    """In turns across the data. Shifted down to 0, the band needs only a short transform."""
    from scipy.fft import fft, fftfreq, next_fast_len

    if turns < _FEWEST_TURNS:
        return turns
    bins, angle = int(8 * _BAND * turns), 2 * np.pi * turns * position
    places = np.rint(position * bins).astype(int)
    shifted = np.bincount(places, y * np.cos(angle)) - 1j * np.bincount(places, y * np.sin(angle))
    size = next_fast_len(_FINENESS * bins)
    offsets, heights = fftfreq(size, 1 / bins), np.abs(fft(shifted, size))
    return float(turns + offsets[np.argmax(heights * (np.abs(offsets) < _BAND * turns))])
