"""Posterior draws from other samplers, as rows of a model's values in the order drawn."""

from typing import Any

import numpy as np

from gpevidence.checks import Array, as_numbers
from gpevidence.model.integrand import Integrand

_FEWEST_DRAWS = 100


def as_points(draws: Any, integrand: Integrand) -> Array:
    """From draws by name (a dict, a frame, ArviZ's data) or an array with the parameters last."""
    layout = integrand.layout
    draws = getattr(draws, "posterior", draws)
    if isinstance(draws, np.ndarray | list):
        entries, table = np.flatnonzero(layout.free), as_numbers(draws, "draws")
        table = table[:, None] if table.ndim == 1 else table
        table = _in_time_order(table, "draws", (len(entries),))
    else:
        slots = [slot for slot in layout.slots if slot.where.start in integrand.entries]
        if missing := [slot.name for slot in slots if slot.name not in draws]:
            raise ValueError(f"draws lacks {', '.join(missing)}. Give each parameter by its name.")
        columns = [
            _in_time_order(as_numbers(draws[s.name], s.name), s.name, s.shape) for s in slots
        ]
        if len({len(column) for column in columns}) > 1:
            raise ValueError("draws has more of some parameters than of others. They must match.")
        entries, table = np.hstack([s.entries.ravel() for s in slots]), np.hstack(columns)
    if len(table) < (fewest := max(_FEWEST_DRAWS, 10 * len(entries))):
        raise ValueError(f"draws has {len(table)} draws. Give at least {fewest}.")
    full = np.tile(layout.start, (len(table), 1))
    full[:, entries] = table
    sampled = integrand.sampled(full)
    if (outside := np.argwhere(~integrand.space.allows(sampled))).size:
        row, entry = outside[0]
        name = next(s.name for s in layout.slots if integrand.entries[entry] < s.where.stop)
        raise ValueError(
            f"draws has {name} = {sampled[row, entry]} at draw {row}, which its prior forbids. "
            "Give draws in natural units."
        )
    return integrand.space.points(integrand.folded(sampled))


def _in_time_order(array: Array, name: str, shape: tuple[int, ...]) -> Array:
    """Of two leading axes, chains and steps in either order, the longer is taken for the steps."""
    leading = array.ndim - len(shape)
    if leading not in (1, 2) or array.shape[leading:] != shape:
        wanted = ", ".join(["draws", *map(str, shape)])
        raise ValueError(f"{name} has shape {array.shape}. Give ({wanted}) or (chains, {wanted}).")
    if leading == 2 and array.shape[0] < array.shape[1]:
        array = array.swapaxes(0, 1)
    return array.reshape(-1, int(np.prod(shape)))
