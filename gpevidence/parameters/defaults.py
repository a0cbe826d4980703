"""The default priors of regression models, as (median, width). They depend on y alone, so that
rival models share them. A positive parameter's width is in natural logs."""

from typing import Any

from gpevidence.checks import Array

LENGTHSCALE_WIDTH = 2.0


def y_spread(y: Array) -> float:
    """The standard deviation or, if y is constant, its size."""
    return float((y - y[0]).std() or abs(y[0]) or 1.0)


def variance_prior(size: Any) -> tuple[Any, float]:
    return size, 2.5


def noise_prior(spread: Any) -> tuple[Any, float]:
    return 0.1 * spread**2, 3.0


def coefficient_width(spread: float) -> float:
    """For a mean's level, and its change over one standard deviation of a column."""
    return 2 * spread


def level_prior(y: Array, widen: bool = False) -> tuple[float, float]:
    return float(y.mean()), (1 + widen) * coefficient_width(y_spread(y))
