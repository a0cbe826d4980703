"""Likely periods of unevenly sampled data."""

from functools import lru_cache
from hashlib import blake2b

import numpy as np

from gpevidence.checks import Array

# The bins in a gap between times, and the frequencies in a peak: fewer where the data are many.
_FINEST, _COARSEST, _MOST_GAPS_AT_FINEST = 8, 2, 2**15
_PEAKS_JUDGED, _NEIGHBOURHOOD = 30, 8
# Beyond this, a length with a large prime factor makes the FFT take seconds.
_MOST_GAPS_UNPADDED = 5000
# A long series is also judged in bands of this ratio, where a gain of so many nats is decisive.
_FEWEST_GAPS_BANDED, _BAND, _DECISIVE = 1000, 1.1, 15.0


def likely_periods(x: Array, y: Array, count: int) -> Array:
    """The `count` best periods of y along x, best first.

    Each sinusoid found is subtracted before the next is sought, because at uneven times a strong
    cycle leaks into every frequency and hides a weak one.
    """
    distinct = np.unique(x)
    if len(distinct) < 6:
        return np.full(count, np.ptp(x) or 1.0)
    extent = distinct[-1] - distinct[0]
    known = _known(blake2b(np.concatenate([x, y]).tobytes()).digest())
    if len(known) < count:
        position = (x - distinct[0]) / extent
        most_gaps = max(_MOST_GAPS_AT_FINEST, 1.5 * len(distinct))
        gaps = round(min(extent / np.median(np.diff(distinct)), most_gaps))
        basis, left = np.vander(2 * position - 1, 3), (y - y.mean()) / (y.std() or 1.0)
        for rank in range(count):
            left = left - basis @ np.linalg.lstsq(basis, left)[0]
            if rank not in known:
                taken = np.array([known[earlier] for earlier in range(rank)])
                known[rank] = _best_frequency(position, left, gaps, taken)
            angle = 2 * np.pi * known[rank] * position
            basis = np.column_stack([np.ones(len(x)), np.cos(angle), np.sin(angle)])
    return extent / np.array([known[rank] for rank in range(count)])


@lru_cache(64)
def _known(digest: bytes) -> dict[int, float]:
    """The frequencies found so far in some data, of which a kernel search builds many models."""
    return {}


def _best_frequency(position: Array, y: Array, gaps: int, taken: Array) -> float:
    """In cycles across the data. y is binned finely, so that one FFT gives the periodogram.

    A peak's power is discounted where its surroundings are high too: a wandering trend has more
    power than a cycle, but no sharp peak.
    """
    from scipy.fft import next_fast_len

    fineness = max(int(_FINEST * min(1, _MOST_GAPS_AT_FINEST / gaps) ** 0.5), _COARSEST)
    bins = (next_fast_len(gaps, real=True) if gaps > _MOST_GAPS_UNPADDED else gaps) * fineness
    binned = np.bincount(np.rint(position * bins).astype(int), y)
    spectrum = np.fft.rfft(binned, bins * fineness)[: gaps * fineness // 2 + 2]
    power = np.abs(spectrum) ** 2
    peaks = 1 + np.flatnonzero((power[1:-1] > power[:-2]) & (power[1:-1] >= power[2:]))
    peaks = peaks[(np.abs(peaks[:, None] / fineness - taken) > 1.5).all(axis=1)]
    if not len(peaks):
        return 1.0
    peaks = peaks[np.argsort(-power[peaks], kind="stable")[:_PEAKS_JUDGED]]
    offsets = fineness * np.arange(-_NEIGHBOURHOOD, _NEIGHBOURHOOD + 1)
    around = np.abs(peaks[:, None] + offsets).clip(max=len(power) - 1)
    background = np.median(power[around], axis=1) + 1e-12 * power.max()
    best = peaks[np.argmax(power[peaks] / np.sqrt(background))]
    if gaps >= _FEWEST_GAPS_BANDED:
        plain = 0.7 * power[best] / background[peaks == best][0] - np.log(gaps)
        (line, of_line), (band, of_band) = _standing_out(power, fineness, taken)
        if of_band > max(_DECISIVE, 2 * plain, 2 * of_line):
            best = band
        elif of_line > max(_DECISIVE, 2 * plain):
            best = line
    before, top, after = power[best - 1 : best + 2]
    is_peak = before < top >= after  # a band's highest point may be its edge
    return (best + (is_peak and 0.5 * (before - after) / (before - 2 * top + after))) / fineness


def _standing_out(
    power: Array, fineness: int, taken: Array
) -> tuple[tuple[int, float], tuple[int, float]]:
    """The tops of the line and of the band that most exceed the spectrum around them, each with
    about the nats that explaining it would gain.

    In a long series a damped cycle is a broad hump, and the strongest peaks are all the trend's.
    """
    first = 10 * fineness
    count = int(np.log(len(power) / first) / np.log(_BAND))
    edges = np.geomspace(first, len(power) - 1, count).astype(int)
    centres, widths = np.sqrt(edges[:-1] * edges[1:]), np.diff(edges)
    means = np.add.reduceat(power, edges)[:-1] / widths
    padded = np.pad(means, _NEIGHBOURHOOD, mode="edge")
    windows = np.lib.stride_tricks.sliding_window_view(padded, 2 * _NEIGHBOURHOOD + 1)
    background = np.median(windows, axis=1) + 1e-12 * power.max()
    fresh = (np.abs(np.log(centres[:, None] / fineness / taken)) > 0.3).all(axis=1)
    excess = np.maximum(means / background, 1)
    gains = np.convolve((excess - 1 - np.log(excess)) * widths / fineness, np.ones(3), "same")
    gains *= fresh & (excess >= np.roll(excess, 1)) & (excess >= np.roll(excess, -1))
    tops = np.maximum.reduceat(power[: edges[-1]], edges[:-1])
    sharpness = fresh * tops / np.maximum(background, means - tops * fineness / widths)

    def top(first: int, last: int) -> int:
        low, high = edges[max(first, 0)], edges[min(last + 1, len(widths))]
        return int(low + np.argmax(power[low:high]))

    line, band = int(sharpness.argmax()), int(gains.argmax())
    of_line = sharpness[line] - np.log(len(power))
    return (top(line, line), of_line), (top(band - 1, band + 1), gains[band])
