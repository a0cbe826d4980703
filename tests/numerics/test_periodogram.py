import numpy as np
import pytest
from scipy import signal

from gpevidence.numerics.periodogram import likely_periods


@pytest.mark.parametrize("seed", range(5))
def test_a_cycle_is_found_on_a_wandering_trend_at_uneven_times(seed):
    rng = np.random.default_rng(seed)
    t, period = np.sort(rng.uniform(0, 200, 500)), rng.uniform(2, 9)
    y = np.sin(2 * np.pi * t / period) + np.cumsum(rng.normal(0, 0.15, 500)) + 0.1 * t
    assert likely_periods(t + 1e9, y, 3)[0] == pytest.approx(period, rel=0.01)


@pytest.mark.parametrize("rows", [5000, 100_000])
def test_a_damped_cycle_is_seen_beside_a_much_stronger_trend(rows):
    rng, pole = np.random.default_rng(0), 0.98 * np.exp(2j * np.pi / 17)
    cycle = signal.lfilter([1], np.poly([pole, pole.conjugate()]), rng.normal(size=rows))
    y = cycle / cycle.std() + 0.3 * np.cumsum(rng.normal(size=rows)) + rng.normal(size=rows)
    assert likely_periods(np.arange(rows), y, 1)[0] == pytest.approx(17, rel=0.1)


@pytest.mark.parametrize(("rows", "noise"), [(5000, 0.01), (30_000, 0.5)])
def test_periods_of_a_long_series_stay_in_step_to_its_end(rows, noise):
    hours, errors = np.arange(float(rows)), noise * np.random.default_rng(0).normal(size=rows)
    y = np.sin(2 * np.pi * hours / 24) + 0.7 * (hours // 24 % 7 > 4) + errors
    first = likely_periods(hours, y, 1)
    both = likely_periods(hours, y, 2)
    assert rows / both == pytest.approx([rows / 24, rows / 168], abs=0.05) and both[0] == first[0]
