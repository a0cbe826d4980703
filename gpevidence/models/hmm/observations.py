"""A panel's data, checked against its kind of emission."""

from typing import Any

import numpy as np

from gpevidence.checks import Array
from gpevidence.checks.arrays import LARGEST
from gpevidence.models.hmm.emissions import EMISSIONS
from gpevidence.models.hmm.panel import Panel
from gpevidence.models.hmm.reading import Form, plain

MOST_CATEGORIES = 100
_MOST_REPEATED = 10**7


class Observations:
    """`counted` is the observed values, each as often as its weight says.

    `panel` has every unit, and `weighted` leaves out those of weight zero.
    """

    def __init__(
        self,
        y: Any,
        emission: str,
        units: Any,
        weights: Any,
        trials: Any,
        covariates: Any,
        transition_covariates: Any,
    ) -> None:
        self.form = form = Form(y, units)
        y, kind = form.column(form.y, "y", labels=emission == "categorical")
        self._y, self._is_text, seen = y, not kind.is_numeric, ~np.isnan(y)
        if not seen.any():
            raise ValueError("y has no observed values. Give at least one.")
        if self._is_text and emission != "categorical":
            raise ValueError('y holds text. Give numbers, or use emission="categorical".')
        self._refuse(np.abs(y) > LARGEST, "Use NaN for a missing value.")
        weights = (
            np.ones(len(form.lengths)) if weights is None else form.per_unit(weights, "weights")
        )
        if (weights < 0).any() or not weights.any():
            raise ValueError("weights must be zero or more, and not all zero.")
        counts = (row_weights := np.repeat(weights, form.lengths)) > 0
        if not (seen & counts).any():
            raise ValueError("weights is zero for every unit with data. Give one a weight.")
        self.counted = _counted(y[seen & counts], row_weights[seen & counts])

        self.categories: list[Any] = []
        if emission == "categorical":
            levels = np.unique(y[seen])
            if len(levels) > MOST_CATEGORIES:
                raise ValueError(
                    f"y has {len(levels):,} categories. The most is {MOST_CATEGORIES}."
                )
            self.categories = list(map(plain, kind.decoded(levels).tolist()))
            y = np.searchsorted(levels, y).astype(float)
        elif emission != "gaussian":
            self._refuse(seen & ((y < 0) | (y % 1 != 0)), "Counts are whole numbers, 0 or more.")
        trials = self._trials(trials, emission, seen)
        y = np.where(seen, y, 0.0)
        constant = np.where(seen, EMISSIONS[emission].constant(y, trials), 0.0)

        self.covariates = form.covariates(covariates, "covariates", seen, counts)
        moves = _moves_that_matter(seen, form.lengths)
        self.transition_covariates = form.covariates(
            transition_covariates, "transition_covariates", moves, counts
        )
        each = self.covariates.values, self.transition_covariates.values
        self.panel = Panel(form.lengths, weights, y, seen, trials, constant, *each)
        self.weighted = self.panel if counts.all() else self.panel.take(np.flatnonzero(weights))

    def _refuse(self, bad: Array, way_out: str) -> None:
        if bad.any():
            row = int(bad.argmax())
            raise ValueError(f"y is {self._y[row]:g} at {self.form.place(row)}. {way_out}")

    def _trials(self, given: Any, emission: str, seen: Array) -> Array:
        if given is not None and emission != "binomial":
            raise ValueError('trials is only for emission="binomial". Leave it out.')
        if emission != "binomial":
            return np.ones(len(seen))
        trials = np.where(seen, self.form.column(1 if given is None else given, "trials")[0], 1.0)
        self._refuse(~(trials % 1 == 0), "Give it a whole number of trials.")
        self._refuse(self._y > trials, "That is more than its trials. Give them as trials=.")
        return trials

    def require_ordered_categories(self) -> None:
        if self._is_text and len(self.categories) > 2:
            raise ValueError(
                "Covariates and random effects shift the emissions along the order of the "
                "categories, and text has none. Give y as numbers."
            )


def _counted(y: Array, weights: Array) -> Array:
    whole = (weights % 1 == 0).all() and weights.sum() <= max(_MOST_REPEATED, len(y))
    return np.repeat(y, weights.astype(int)) if whole else np.r_[y, weights]


def _moves_that_matter(seen: Array, lengths: Array) -> Array:
    """Not into a unit's first row, nor past its last observation."""
    rows, firsts = np.arange(len(seen)), np.cumsum(lengths) - lengths
    lasts = np.maximum.reduceat(rows * seen, firsts)
    return (rows > np.repeat(firsts, lengths)) & (rows <= np.repeat(lasts, lengths))
