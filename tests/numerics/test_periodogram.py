import numpy as np
import pytest

from gpevidence.numerics.periodogram import likely_periods


@pytest.mark.parametrize("seed", range(5))
def test_a_cycle_is_found_on_a_wandering_trend_at_uneven_times(seed):
    rng = np.random.default_rng(seed)
    t, period = np.sort(rng.uniform(0, 200, 500)), rng.uniform(2, 9)
    y = np.sin(2 * np.pi * t / period) + np.cumsum(rng.normal(0, 0.15, 500)) + 0.1 * t
    assert likely_periods(t + 1e9, y, 3)[0] == pytest.approx(period, rel=0.01)
