"""Maps from two columns to the coordinates in which a stationary kernel measures distance."""

from typing import NamedTuple

import numpy as np

from gpevidence.checks import Array

METRICS = ("rotated", "lonlat")
_EARTH_RADIUS = 6371.0088


class Mapped(NamedTuple):
    """New coordinates, and their slopes, whose last two axes are the new and the old."""

    X: Array
    slopes: Array


def _like(X: Array, *columns: Array) -> Array:
    """Laid out in memory as X is, on which the speed of stacks of blocks depends."""
    joined = np.empty_like(X, shape=(*X.shape[:-1], len(columns)))
    for index, column in enumerate(columns):
        joined[..., index] = column
    return joined


def rotated(X: Array, origin: Array, angle: float) -> Mapped:
    """Along and across the direction at this angle from the first column toward the second."""
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    x, y = np.moveaxis(X - origin, -1, 0)
    return Mapped(_like(X, *(a * x + b * y for a, b in turn)), np.broadcast_to(turn, (*X.shape, 2)))


def on_the_earth(X: Array) -> Mapped:
    """From longitude and latitude in degrees to kilometres in space, where distances are chords."""
    if np.abs(X[..., 1]).max(initial=0) > 90:
        raise ValueError(
            'metric="lonlat" has a latitude beyond ±90. Give longitude first, in degrees.'
        )
    lon, lat = np.moveaxis(np.radians(X), -1, 0)
    x, y, height, ring = np.cos(lon), np.sin(lon), np.sin(lat), np.cos(lat)
    east = np.stack([-ring * y, ring * x, 0 * x], axis=-1)
    north = np.stack([-height * x, -height * y, ring], axis=-1)
    place = _like(X, ring * x, ring * y, height)
    return Mapped(_EARTH_RADIUS * place, np.radians(_EARTH_RADIUS) * np.stack([east, north], -1))
