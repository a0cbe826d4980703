"""A change of coordinates that evens out each one's tails, for a mixture to be fitted in.

The posterior of a lengthscale has a wall on one side and the prior's tail on the other. With ten
such coordinates, no affordable number of symmetric components fits it.
"""

from typing import NamedTuple, Self

import numpy as np

from gpevidence.checks import Array
from gpevidence.inference.mixture import Mixture

_LEANS = np.linspace(-0.7, 0.7, 15)


class Skew(NamedTuple):
    """z = u + lean·√(1 + u²), where u = (x − centre)/spread."""

    centre: Array
    spread: Array
    lean: Array

    @classmethod
    def none(cls, size: int) -> Self:
        return cls(np.zeros(size), np.ones(size), np.zeros(size))

    @classmethod
    def fitted(cls, points: Array) -> Self:
        """With the lean that makes each coordinate of these points most nearly normal."""
        trials = cls(np.median(points, axis=0), points.std(axis=0) + 1e-12, _LEANS[:, None, None])
        even, slopes = trials.even(points)
        scores = np.log(slopes).mean(axis=1) - np.log(even.std(axis=1) + 1e-12)
        return trials._replace(lean=_LEANS[scores.argmax(axis=0)])

    def even(self, points: Array) -> tuple[Array, Array]:
        """z, and its slope in x."""
        u = (points - self.centre) / self.spread
        root = np.hypot(1, u)
        return u + self.lean * root, (1 + self.lean * u / root) / self.spread

    def uneven(self, even: Array) -> Array:
        room = 1 - self.lean**2
        return self.centre + self.spread * (even - self.lean * np.sqrt(even**2 + room)) / room

    def evened(self, mixture: Mixture) -> Mixture:
        """A mixture in x as one in z, to first order about each centre."""
        centres, slopes = self.even(mixture.centres)
        return Mixture(mixture.shares, centres, mixture.roots * slopes[..., None])

    def unevened(self, mixture: Mixture) -> Mixture:
        centres = self.uneven(mixture.centres)
        return Mixture(mixture.shares, centres, mixture.roots / self.even(centres)[1][..., None])
