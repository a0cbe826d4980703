"""Proper priors on every parameter, and the unconstrained space in which evidence is integrated."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gpevidence.checks import Array
from gpevidence.parameters.layout import Slot
from gpevidence.parameters.normal import Normal
from gpevidence.parameters.priors import describe_prior, quantiles, support
from gpevidence.parameters.shares import Dirichlet

_QUARTILE_RANGE_OF_A_NORMAL = 1.349
_FAR_TAIL = 1e-9


class Prior(NamedTuple):
    """A distribution for each entry of a parameter, cut to (low, high) and normalised again.

    `wider` is given for a default: it is the same distribution, twice as wide. `stands_for` is the
    prior as users know it, if this is of other values in its place.
    """

    name: str
    distribution: Any
    shape: tuple[int, ...] = ()
    low: Any = -np.inf
    high: Any = np.inf
    wider: Any = None
    stands_for: Any = None

    @classmethod
    def of(cls, slot: Slot) -> "Prior":
        """The user's prior or else the default that the slot's guide states."""
        if slot.guide.simplex:
            *rows, count = slot.shape
            given = slot.parameter.prior
            shares, wider = given or Dirichlet(np.ones(count)), Dirichlet(np.full(count, 0.5))
            sticks = cls(slot.name, shares.sticks(), (*rows, count - 1), stands_for=shares)
            return sticks if given else sticks._replace(wider=wider.sticks())
        low, high = slot.parameter.bounds
        low = np.maximum(low, slot.guide.floor if slot.positive or slot.guide.floor else -np.inf)
        high = np.minimum(high, slot.guide.ceiling)
        if slot.parameter.prior is not None:
            return cls(slot.name, slot.parameter.prior, slot.shape, low, high)
        if slot.guide.circle:
            from scipy import stats

            first = low if np.all(low > -np.inf) else 0.0
            return cls(slot.name, stats.uniform(first, slot.guide.circle), slot.shape, low, high)
        if (default := slot.guide.distribution) is not None:
            return cls(slot.name, default, slot.shape, low, high, slot.guide.wider or default)
        if slot.guide.prior is None:
            raise ValueError(
                f"{slot.name} has no prior, and evidence needs a proper one for every parameter. "
                "Give it as Parameter(prior=...), or fix it."
            )
        return cls.default(slot.name, *slot.guide.prior, slot.guide.positive, slot.shape, low, high)

    @classmethod
    def default(cls, name: str, centre: Any, width: Any, positive: bool, *more: Any) -> "Prior":
        """A normal distribution, of the log if `positive`, with this median and deviation."""
        usual, wider = (Normal(centre, w, positive) for w in (width, 2 * width))
        return cls(name, usual, *more)._replace(wider=wider)

    def __str__(self) -> str:
        least, most = self.distribution.support()
        cut = np.any(self.low > least) or np.any(self.high < most)
        text = describe_prior(self.stands_for or self.distribution)
        return text + f", cut to {self.low} to {self.high}" * bool(cut)


class _Part:
    """One prior's entries in the vector, and its distribution between the cuts."""

    def __init__(self, prior: Prior, where: slice, distribution: Any) -> None:
        self.where, self.shape, self._distribution = where, prior.shape, distribution
        least, most = support(distribution)
        self.low, self.high = np.maximum(prior.low, least), np.minimum(prior.high, most)
        self._below, self._above = distribution.cdf(self.low), distribution.sf(self.high)
        from_above = distribution.sf(self.low) - self._above
        self._mass = np.where(
            self._below > 0.5, from_above, distribution.cdf(self.high) - self._below
        )
        if not np.all(self._mass > 0):
            raise ValueError(
                f"{prior.name} has a prior with no mass where it is allowed. Widen it."
            )
        self.log_mass = np.log(np.broadcast_to(self._mass, self.shape)).sum()

    def quantile(self, levels: Array) -> Array:
        """From the nearer end, to keep a far tail's digits. Levels have shape (points, entries)."""
        levels = levels.reshape(-1, *self.shape)
        below, above = self._below + levels * self._mass, self._above + (1 - levels) * self._mass
        return quantiles(self._distribution, below, above).reshape(len(levels), -1)

    def extremes(self) -> Iterator[tuple[Array, Array]]:
        """At each end, the last values that floating point can hold, and the mass beyond them."""
        low = np.maximum(self.low + np.maximum(np.spacing(np.abs(self.low)), 1e-299), self.low)
        high = np.minimum(self.high - np.maximum(np.spacing(np.abs(self.high)), 1e-299), self.high)
        low, high = np.nan_to_num(low, nan=-1e299), np.nan_to_num(high, nan=1e299)
        below, above = self._distribution.cdf(low), self._distribution.sf(high)
        for value, mass in ((low, below - self._below), (high, above - self._above)):
            yield np.broadcast_to(value, self.shape).ravel(), np.max(mass / self._mass)

    def log_density(self, values: Array) -> Array:
        own = values[:, self.where]
        return self._distribution.logpdf(own.reshape(-1, *self.shape)).reshape(own.shape)


class PriorSpace:
    """Points are logits or logs of bounded values, scaled so that the prior is about N(0, 1).

    With `widen` the defaults are twice as wide, in the same coordinates.
    """

    def __init__(self, priors: Sequence[Prior], widen: bool = False) -> None:
        self.priors = priors
        ends = np.cumsum([0, *(int(np.prod(prior.shape)) for prior in priors)])
        self.size = int(ends[-1])
        places = list(zip(priors, map(slice, ends[:-1], ends[1:]), strict=True))
        self._parts = [_Part(prior, where, prior.distribution) for prior, where in places]
        self._low, self._high = np.zeros((2, self.size))
        for part in self._parts:
            self._low[part.where] = np.broadcast_to(part.low, part.shape).ravel()
            self._high[part.where] = np.broadcast_to(part.high, part.shape).ravel()
        has_low, has_high = self._low > -np.inf, self._high < np.inf
        self._two_sided, self._one_sided = has_low & has_high, has_low ^ has_high
        self._edge = np.where(has_low, self._low, np.where(has_high, self._high, 0.0))
        self._reach = np.where(
            self._two_sided, self._high - self._low, np.where(has_high, -1.0, 1.0)
        )
        self._centre, self._scale = np.zeros(self.size), np.ones(self.size)
        first, middle, third = self.from_uniform(np.outer([0.25, 0.5, 0.75], self._scale))
        self._centre, self._scale = middle, np.abs(third - first) / _QUARTILE_RANGE_OF_A_NORMAL
        if widen:
            self._parts = [_Part(p, where, p.wider or p.distribution) for p, where in places]
        self._constant = np.log(np.abs(self._reach) * self._scale).sum()
        self._constant -= sum(part.log_mass for part in self._parts)

    def points(self, values: Array) -> Array:
        with np.errstate(all="ignore"):
            share = ((values - self._edge) / self._reach).clip(min=1e-300)
            logits = np.log(share / np.maximum((self._high - values) / self._reach, 1e-300))
            raw = np.where(
                self._two_sided, logits, np.where(self._one_sided, np.log(share), values)
            )
        return (raw - self._centre) / self._scale

    def from_uniform(self, cube: Array) -> Array:
        values = np.empty_like(cube)
        for part in self._parts if len(cube) else ():
            values[:, part.where] = part.quantile(cube[:, part.where])
        return self.points(values.clip(-1e300, 1e300))

    def _unfold(self, points: Array) -> tuple[Array, Array]:
        """Natural values, and the log of their slope in each coordinate, less a constant."""
        raw = self._centre + self._scale * points
        if self._two_sided.any():
            log_share = np.where(self._two_sided, -np.logaddexp(0, -raw), raw)
            log_slope = np.where(self._two_sided, 2 * log_share - raw, raw * self._one_sided)
        else:
            log_share = log_slope = raw * self._one_sided
        bounded = self._edge + self._reach * np.exp(log_share.clip(max=700))
        return np.where(self._one_sided | self._two_sided, bounded, raw), log_slope

    def values(self, points: Array) -> Array:
        return self._unfold(points)[0]

    def stretch(self, point: Array) -> Array:
        return self._reach * self._scale * np.exp(self._unfold(point)[1])

    def log_terms(self, points: Array) -> tuple[Array, Array]:
        """The values, and each coordinate's share of the log prior density, Jacobian included."""
        values, terms = self._unfold(points)
        for part in self._parts:
            terms[:, part.where] += part.log_density(values)
        # A value that has rounded onto its edge might break a likelihood; see `out_of_reach`.
        inside = (values > self._low) & (values < self._high) & (terms < np.inf)
        return values, np.where(inside, terms + self._constant / self.size, -np.inf)

    def out_of_reach(self) -> Iterator[tuple[str, slice, Array, Array]]:
        """The ends at which a vague prior has real mass beyond floating point: name, entries, the
        last values, and that mass."""
        for prior, part in zip(self.priors, self._parts, strict=True):
            for value, mass in part.extremes():
                if mass > 1e-5:
                    yield prior.name, part.where, value, mass

    def allows(self, values: Array) -> Array:
        return (values >= self._low) & (values <= self._high)

    @cached_property
    def _tails(self) -> Array:
        levels = np.outer([_FAR_TAIL, 1 - _FAR_TAIL], np.ones(self.size))
        return np.sort(self.from_uniform(levels), axis=0)

    def is_far(self, points: Array) -> Array:
        """Whether each point is so far out in the prior that a likelihood may fairly fail there."""
        return ((points < self._tails[0]) | (points > self._tails[1])).any(axis=1)
