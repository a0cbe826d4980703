"""The likelihood of an alignment on a tree, as a function of the parameter vector."""

import numpy as np

from gpevidence.checks import Array
from gpevidence.model import LogLikelihood
from gpevidence.models.phylogeny import clock
from gpevidence.models.phylogeny.alignment import UNKNOWN
from gpevidence.models.phylogeny.substitution import (
    gamma_rate_slopes,
    gamma_rates,
    transition_slopes,
    transition_terms,
)
from gpevidence.models.phylogeny.topology import Topology
from gpevidence.parameters import Layout

# A batch goes through in parts whose arrays have about this many numbers, and so stay in cache.
_NUMBERS_AT_ONCE = 200_000
# With this many sites for each branch, the correlations of their scores are halved.
_SHRINKAGE = 8.0


class TreeLikelihood:
    """`codes` has a row for each tip, and a column for each site pattern.

    One that is `probing` is for differences of the gradient: it gives no curvature, and lets a step
    go just past a ratio of 1.
    """

    def __init__(
        self, tree: Topology, codes: Array, counts: Array, layout: Layout, categories: int
    ) -> None:
        from gpevidence.models.phylogeny.pruning import WIDTH

        self.solved, self.probing = np.zeros(layout.size, bool), False
        self._tree, self._categories, self._clock = tree, categories, "root_age" in layout
        self._joins, self._places = tree.binary()
        spare = -len(counts) % WIDTH
        codes = np.pad(codes, ((0, 0), (0, spare)), constant_values=UNKNOWN)
        self._codes = codes.reshape(tree.tips, -1, WIDTH).swapaxes(0, 1).copy()
        self._counts = np.pad(counts.astype(float), (0, spare))

        def entries(*names: str) -> Array:
            found = [layout[name].entries.ravel() for name in names if name in layout]
            return np.concatenate([np.zeros(0, int), *found])

        self.branch_entries = entries("lengths", "age_ratios", "root_age")
        self._shape, self._hky = entries("shape"), entries("kappa", "frequencies")

    def lengths(self, values: Array) -> Array:
        """Of every branch, for a vector or for rows of them."""
        own = values[..., self.branch_entries]
        if self._clock:
            return clock.lengths_from_ratios(self._tree, own)
        return own if self._tree.tips > 2 else np.repeat(own / 2, 2, axis=-1)

    def _arguments(self, rows: Array) -> tuple[Array, Array, Array, Array]:
        """The rates, the lengths of the binary tree, κ and the frequencies."""
        lengths = np.zeros((len(rows), 2 * len(self._joins)))
        lengths[:, self._places] = self.lengths(rows)
        rates = np.ones((len(rows), 1))
        if self._shape.size:
            rates = gamma_rates(rows[:, self._shape[0]], self._categories)
        hky = rows[:, self._hky] if self._hky.size else np.tile([1, *[0.25] * 4], (len(rows), 1))
        return rates, lengths, hky[:, 0], np.ascontiguousarray(hky[:, 1:])

    def _sites(
        self, rates: Array, lengths: Array, kappa: Array, frequencies: Array
    ) -> tuple[Array, Array, Array, Array]:
        """The log likelihoods, and what their slopes are made from."""
        from gpevidence.models.phylogeny.pruning import site_likelihoods

        terms = transition_terms(rates[:, :, None] * lengths[:, None], kappa, frequencies)
        sums, powers = site_likelihoods(self._codes, self._joins, terms, frequencies)
        with np.errstate(divide="ignore"):
            logs = np.log(sums / self._categories) + np.log(2) * powers
        return logs.reshape(len(terms), -1) @ self._counts, terms, sums, powers

    def batch(self, rows: Array) -> Array:
        arguments = self._arguments(rows)
        step = 1 + _NUMBERS_AT_ONCE // (
            10 * len(self._joins) * self._categories + len(self._counts)
        )
        parts = (slice(first, first + step) for first in range(0, len(rows), step))
        return np.concatenate([self._sites(*(a[part] for a in arguments))[0] for part in parts])

    def __call__(self, values: Array, rough: bool = False) -> LogLikelihood:
        if self._clock and not self.probing:
            clock.check_ratios(values[self.branch_entries[:-1]])
        if not values[self._hky].all():
            raise ValueError("frequencies has a 0. Give every base a share, however small.")
        arguments = self._arguments(values[None])
        value, *found = (each[0] for each in self._sites(*arguments))

        def slopes(stretch: Array, curvature: bool) -> tuple[Array, Array | None]:
            scores = self._scores(values, *(each[0] for each in arguments), *found)
            totals = scores @ self._counts
            gradient = stretch * self._in_values(values, totals[:, None])[:, 0]
            if self.probing or not curvature:
                return gradient, None
            root = stretch[:, None] * self._in_values(values, self._scatter(scores, totals))
            # A branch with no changes has no scatter, and a log likelihood linear in its length.
            # In the log of the length, that is a curvature equal to the slope.
            bend, own = root @ root.T, self.branch_entries
            bend[own, own] += np.abs(gradient[own]) if self._clock else (-gradient[own]).clip(0)
            return gradient, bend

        return LogLikelihood(
            float(value), values, slopes, 1e-15 * self._counts.sum() * self._tree.tips
        )

    def _scores(
        self,
        values: Array,
        rates: Array,
        lengths: Array,
        kappa: float,
        frequencies: Array,
        terms: Array,
        sums: Array,
        powers: Array,
    ) -> Array:
        """The slope of each pattern's log likelihood, in each branch, the shape and HKY's five."""
        from gpevidence.models.phylogeny.pruning import site_scores

        rate_slopes = None
        if self._shape.size:
            rate_slopes = gamma_rate_slopes(values[self._shape[0]], self._categories)
        changes = transition_slopes(
            lengths, rates, rate_slopes, kappa, frequencies if self._hky.size else None
        )
        found = site_scores(self._codes, self._joins, terms, frequencies, changes, sums, powers)
        rows = [*self._places, *range(len(lengths), len(found))]
        return found.reshape(len(found), -1)[rows]

    def _in_values(self, values: Array, slopes: Array) -> Array:
        """From rows as in `_scores`, to a row for each value."""
        tree, entries = self._tree, self.branch_entries
        own, shared = np.split(slopes, [tree.branches])
        if self._clock:
            own = clock.slopes_in_ratios(tree, values[entries], clock.slopes_in_ages(tree, own))
        result = np.zeros((len(values), slopes.shape[1]))
        result[entries] = own[: len(entries)]  # the two halves of a lone branch have one slope
        for entry, row in zip([*self._shape, *self._hky], shared, strict=True):
            result[entry] += row
        return result

    def _scatter(self, scores: Array, totals: Array) -> Array:
        """A root of the scatter of the sites' scores, which estimates the curvature.

        Its correlations are noisy unless there are many sites for each branch, so they are shrunk.
        """
        sites = self._counts.sum()
        root = (scores - totals[:, None] / sites) * np.sqrt(self._counts)
        kept = 1 / (1 + _SHRINKAGE * len(scores) / sites)
        alone = np.diag(np.linalg.norm(root, axis=1))
        return np.hstack([np.sqrt(kept) * root, np.sqrt(1 - kept) * alone])
