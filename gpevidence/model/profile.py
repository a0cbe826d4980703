"""The energy along one or two parameters."""

from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from gpevidence.checks import Array, NumericalError, as_choice, as_count, as_numbers
from gpevidence.inference.descent import Descent
from gpevidence.inference.progress import Progress
from gpevidence.model.energy import Energy
from gpevidence.model.table import Grid, Section, Sectioned

if TYPE_CHECKING:
    from gpevidence.model.base import Model
    from gpevidence.model.fit import Fit

_ERRORS_EACH_WAY, _MOST_LOG_REACH = 3.0, 5.0
_TOLERANCE = 1e-6


class Profile(Sectioned):
    """What `Fit.profile` returns.

    Attributes:
        names, values: The one or two parameters, and an array of values for each.
        energy: With an axis for each name. It is infinite where it cannot be computed.
        parameters: Every parameter at each point, with those axes first.
    """

    def __init__(
        self, fit: "Fit", names: tuple[str, ...], values: Any, points: int, others: str
    ) -> None:
        optimise = as_choice(others, "others", ("optimised", "held")) == "optimised"
        self.names, self.others, entries = names, others, entries_named(fit, names)
        self._fitted, self._captions = fit._values[entries], captions_of(fit.model, entries)
        if values is None:
            grids = [_grid(fit, entry, as_count(points, "points", least=2)) for entry in entries]
        else:
            grids = _given_grids(fit, names, entries, values)
        self.values = tuple(grids)
        layout, shape = fit._layout, tuple(map(len, grids))
        self.energy, ends = np.full(shape, np.inf), np.tile(fit._values, (*shape, 1))
        ends[..., entries] = np.stack(np.meshgrid(*grids, indexing="ij"), axis=-1)
        ends = layout.shares.scaled(ends, ~np.isin(np.arange(layout.size), entries))
        likelihood = fit._likelihood
        held = entries if optimise else range(layout.size)

        # Outward from the fit, each point starting from the nearest that is done.
        centre = [np.abs(g - fit._values[e]).argmin() for g, e in zip(grids, entries, strict=True)]
        places = np.array(list(np.ndindex(shape)))
        places = places[np.square(places - centre).sum(axis=1).argsort(kind="stable")]
        done: list[Array] = []
        with Progress("Profile", None) as bar:
            for place in places:
                here, start = tuple(place), fit._values
                if done and optimise:
                    start = ends[tuple(done[np.abs(np.array(done) - place).sum(axis=1).argmin()])]
                energy = Energy(likelihood, layout, ends[here], list(held))
                point = energy.point(start)
                if len(point):
                    point = Descent(point).run(energy, _TOLERANCE, on_step=bar.step).point
                with suppress(NumericalError):
                    evaluation, ends[here] = energy.evaluate(point)
                    self.energy[here] = evaluation.energy
                    done.append(place)
        self.parameters = {
            s.name: ends[..., s.where].reshape(*shape, *s.shape) for s in layout.slots
        }

    def _sections(self) -> list[Section]:
        lowest, labels = self.energy.min(), [[f"{v:.5g}" for v in grid] for grid in self.values]
        header = [" \\ ".join(self.names), *(labels[1] if len(labels) > 1 else ["energy"])]
        rises = (self.energy - lowest).reshape(len(labels[0]), -1)
        rows = [[v, *(f"{e:.3f}" for e in row)] for v, row in zip(labels[0], rises, strict=True)]
        title = f"Energy above {lowest:.4f}, with the other parameters {self.others}"
        return [[title], Grid(header, rows, ">" * len(header))]

    def __repr__(self) -> str:
        return f"<Energy profile of {' and '.join(self.names)}, at {self.energy.size} points>"


def captions_of(model: "Model[Any]", entries: list[int]) -> list[str]:
    """Their names, with any unit that the user could not know."""
    labels = {entry: (slot, label) for slot, entry, label in model._labels()}
    each = ((labels[entry][1], model._unit(labels[entry][0], entry)) for entry in entries)
    return [f"{label} ({unit})" if unit else label for label, unit in each]


def entries_named(fit: "Fit", names: tuple[str, ...]) -> list[int]:
    known = {label: entry for _, entry, label in fit.model._labels()}
    for name in names:
        if not isinstance(name, str) or name not in known:
            raise ValueError(f"{name!r} is not one number of the model. Use: {', '.join(known)}.")
    if len(names) not in (1, 2) or len(set(names)) < len(names):
        raise ValueError(f"A profile takes one name, or two different ones, but got {names}.")
    return [known[name] for name in names]


def _grid(fit: "Fit", entry: int, points: int) -> Array:
    """Even in the log of a positive value. With no standard error, over its plausible range."""
    layout, value = fit._layout, fit._values[entry]
    known = fit.converged is not None and layout.free[entry] and not fit._limits[entry]
    reach = _ERRORS_EACH_WAY * np.sqrt(fit._variances[entry]) if known else np.inf
    low, high = min(layout.span_low[entry], value), max(layout.span_high[entry], value)
    logged = layout.positive[entry] and value > 0
    if reach < np.inf:
        ratio = np.exp(min(reach / value, _MOST_LOG_REACH)) if logged else 1
        low, high = (value / ratio, value * ratio) if logged else (value - reach, value + reach)
    low, high = np.clip([low, high], layout.low[entry], layout.high[entry])
    return (np.geomspace if logged else np.linspace)(low, high, points)


def _given_grids(
    fit: "Fit", names: tuple[str, ...], entries: list[int], values: Any
) -> list[Array]:
    each = [values] if len(names) == 1 else values
    grids = [as_numbers(grid, "values") for grid in each] if np.iterable(each) else []
    if len(grids) != len(names) or any(grid.ndim != 1 or not len(grid) for grid in grids):
        raise ValueError(f"values must be a flat array for each of {', '.join(names)}.")
    for name, entry, grid in zip(names, entries, grids, strict=True):
        slot = next(slot for slot, index, _ in fit.model._labels() if index == entry)
        low, high = (slot.flatten(end)[entry - slot.where.start] for end in slot.parameter.support)
        high = np.minimum(high, 1) if slot.guide.simplex else high
        signed = (grid > 0) | (grid == fit._values[entry]) | (not slot.positive)
        if not (np.isfinite(grid) & signed & (low <= grid) & (grid <= high)).all():
            kind = "positive, finite" if slot.positive else "finite"
            raise ValueError(f"The values of {name} must be {kind} and within any bounds it has.")
    return grids
