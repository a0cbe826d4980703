"""The inputs as a kernel sees them: which rows are near one another."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gpevidence.checks import Array
from gpevidence.kernels import Categorical, Constant, Kernel, Periodic, Product, Stationary, Sum
from gpevidence.kernels.metrics import on_the_earth, rotated
from gpevidence.kernels.survey import standardised

_STEPS_PER_DOUBLING, _STEPS_PER_RADIAN, _STEPS_PER_CYCLE = 2, 4, 32
# A column is left out if its squared spread is this share of both a lengthscale's and another's.
_FAINTEST = 1e-6
_SAMPLE = 256


def _coarse(value: Any) -> Any:
    return 2 ** (np.round(_STEPS_PER_DOUBLING * np.log2(value)) / _STEPS_PER_DOUBLING)


class Space:
    """Maps from inputs to coordinates in which the kernel falls with Euclidean distance."""

    def __init__(self, X: Array) -> None:
        self._X, self._origin, self._spread = X, X[0], standardised(X)[1]
        self._levels: dict[int, Array] = {}
        self._sample = X[:: -(-len(X) // _SAMPLE)]

    def rounded(self, kernel: Kernel) -> Kernel:
        """With its values on a coarse grid, in units of the data, and with no overall size.

        An approximation is laid out for this, so it stays the same while the values move a little.
        """
        parts = tuple(map(self.rounded, kernel.parts))
        if isinstance(kernel, Sum):
            sizes = _coarse(self._shares(kernel)) / [self.size(part) for part in parts]
            parts = tuple(map(Product, parts, map(Constant, sizes)))
        own = {key: self._on_grid(kernel, key) for key in kernel.parameter_names}
        return kernel._replace(parts=parts, **own)

    def _on_grid(self, node: Kernel, key: str) -> Any:
        value, spread = getattr(node, key), self._spread[node.positions(len(self._spread))]
        unit = spread if np.shape(value)[-1:] == spread.shape else spread.max()
        if key == "variance":
            return _coarse(value / np.max(value))
        if key == "period":  # the phase must hold across the data
            return unit * _STEPS_PER_CYCLE / np.round(_STEPS_PER_CYCLE * unit / value).clip(min=1)
        if key == "similarity":  # what counts is how far it falls short of 1
            return np.exp(-_coarse(-np.log(value) + 1e-15))
        if key == "location":
            step, origin = self._on_grid(node, "width"), self._origin[node.positions(1)[0]]
            return origin + step * np.round((value - origin) / step)
        if key == "angle":
            steps = _STEPS_PER_RADIAN * np.exp(np.ptp(np.log(self._on_grid(node, "lengthscale"))))
            return np.round(value * steps) / steps
        return unit * _coarse(value / unit) if key in node.distances else _coarse(value)

    def coordinates(self, kernel: Kernel, X: Array) -> Array:
        weights, mapped = np.zeros(X.shape[1]), []
        for node, share in self._leaves(kernel, 1.0):
            columns = node.positions(X.shape[1])
            if isinstance(node, Stationary) and node.metric:
                own, origin = X[:, columns], self._origin[columns]
                turned = (
                    on_the_earth(own)
                    if node.metric == "lonlat"
                    else rotated(own, origin, node.angle)
                )
                mapped.append(turned.X * (np.sqrt(share) / node.lengthscale))
            elif isinstance(node, Periodic):
                angle = (X[:, columns] - self._origin[columns]) * (2 * np.pi / node.period)
                mapped += [f(angle) * (np.sqrt(share) / node.lengthscale) for f in (np.cos, np.sin)]
            elif isinstance(node, Stationary):
                weights[columns] += share / np.square(node.lengthscale)
            elif isinstance(node, Categorical):
                kept = np.broadcast_to(1 - share * (1 - node.similarity), len(columns))
                mapped += [self._corners(X, *each) for each in zip(columns, kept, strict=True)]
            else:
                weights[columns] += share / self._spread[columns] ** 2
        felt = weights * self._spread**2
        least = _FAINTEST * min(felt.max(), 1)
        columns = np.flatnonzero((felt >= least) & (felt.any() or not mapped))
        plain = (X[:, columns] - self._origin[columns]) * np.sqrt(weights[columns])
        return np.ascontiguousarray(np.hstack([plain, *mapped]).clip(-1e100, 1e100))

    def _corners(self, X: Array, column: int, correlation: float) -> Array:
        """Categories at the corners of a cube, where all are about as far from one another."""
        if column not in self._levels:
            self._levels[column] = np.unique(self._X[:, column])
        codes = self._levels[column].searchsorted(X[:, [column]])
        bits = max((len(self._levels[column]) - 1).bit_length(), 1)
        edge = np.sqrt(-4 * np.log(max(correlation, 1e-12)) / (bits + 1))
        return edge * (codes >> np.arange(bits) & 1)

    def size(self, kernel: Kernel) -> float:
        return float(kernel.diagonal(self._sample).mean()) or 1.0

    def _shares(self, terms: Sum) -> Array:
        sizes = np.array([self.size(part) for part in terms.parts])
        return (sizes / sizes.sum()).clip(min=1e-12)

    def _leaves(self, node: Kernel, share: float) -> Iterator[tuple[Kernel, float]]:
        """Each with the share of the variance that it acts on."""
        sizes = self._shares(node) if isinstance(node, Sum) else np.ones(len(node.parts))
        for part, size in zip(node.parts, sizes, strict=True):
            yield from self._leaves(part, share * size)
        if not (node.parts or node.ignores_inputs):
            yield node, share
