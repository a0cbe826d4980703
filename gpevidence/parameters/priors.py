"""Frozen `scipy.stats` distributions as priors."""

from typing import Any

import numpy as np

from gpevidence.checks import Array
from gpevidence.parameters.shares import Dirichlet

_STENCIL = np.array([-2.0, -1.0, 0.0, 1.0, 2.0])
_FIRST_DERIVATIVE = np.array([1.0, -8.0, 0.0, 8.0, -1.0]) / 12
_SECOND_DERIVATIVE = np.array([-1.0, 16.0, -30.0, 16.0, -1.0]) / 12


def check_prior(prior: Any) -> None:
    if not all(hasattr(prior, method) for method in ("dist", "logpdf", "ppf", "support")):
        raise TypeError(
            f"prior is {prior!r}. Give a frozen, continuous scipy.stats distribution of one "
            "variable, such as stats.lognorm(1.0, scale=0.1)."
        )
    if not hasattr(prior.dist, "pdf"):
        raise TypeError(f"prior is {describe_prior(prior)}, which is discrete. Give a density.")


def check_proper(prior: Any, name: str) -> None:
    with np.errstate(all="ignore"):
        if not np.all(prior.ppf(0.25) < prior.ppf(0.75)) or not np.isfinite(prior.ppf(0.4)).all():
            raise ValueError(
                f"{name} has the improper prior {describe_prior(prior)}. Give a proper one."
            )


def support(prior: Any) -> tuple[Any, Any]:
    """SciPy's von Mises density repeats along the whole line, so it is cut to one turn."""
    if isinstance(prior, Dirichlet):
        return 0.0, 1.0
    with np.errstate(all="ignore"):
        if prior.dist.name == "vonmises":
            return prior.median() - np.pi, prior.median() + np.pi
        return prior.support()


def quantiles(prior: Any, below: Array, above: Array | None = None) -> Array:
    """At the levels `below`. What is `above` them keeps the digits of a far upper tail."""
    if getattr(getattr(prior, "dist", None), "name", "") == "vonmises":
        # SciPy would search for each one apart, at a millisecond each.
        values = prior.median() + np.zeros_like(below)
        for step in np.pi * 0.5 ** np.arange(1, 50):
            values += np.where(prior.cdf(values) < below, step, -step)
        return values
    if above is None or not np.any(tail := above < 1e-3):
        return prior.ppf(below)
    return np.where(tail, prior.isf(above), prior.ppf(below))


def describe_prior(prior: Any) -> str:
    def short(value: Any) -> str:
        return np.array2string(np.asarray(value, float), formatter={"all": "{:.4g}".format})

    if isinstance(prior, Dirichlet):
        return str(prior)
    named = (f"{name}={short(value)}" for name, value in prior.kwds.items())
    return f"{prior.dist.name}({', '.join([*map(short, prior.args), *named])})"


class Density:
    """A prior's log density and its derivatives, which SciPy does not give."""

    def __init__(self, prior: Any) -> None:
        self.log_density = prior.logpdf
        self._low, self._high = support(prior)
        self._width = prior.ppf(0.75) - prior.ppf(0.25)

    def slopes(self, value: Array, stretch: Array) -> tuple[Array, Array]:
        """First and second derivatives of the log density, per `stretch` of the value."""
        room = np.minimum(value - self._low, self._high - value)
        step = 1e-3 * np.minimum(room, self._width)
        around = self.log_density(value + np.multiply.outer(_STENCIL, step))
        first, second = (
            np.tensordot(weights, around, 1) * (stretch / step) ** order
            for order, weights in enumerate((_FIRST_DERIVATIVE, _SECOND_DERIVATIVE), 1)
        )
        # On the very edge of the support there is no room for a difference.
        return np.where(np.isfinite(first), first, 0.0), np.where(np.isfinite(second), second, 0.0)
