"""Axes, colours and text. Nothing here touches matplotlib's global settings."""

from collections.abc import Sequence
from math import ceil
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.gridspec import GridSpec, SubplotSpec
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from gpevidence.checks import Array

Side = Literal["x", "y"]

# Okabe and Ito's palette, less its yellow, which is faint on white.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
BLUE, RED, GREY, INK = COLOURS[0], COLOURS[1], "#999999", "#333333"
# A user's name for something is neither mathtext nor TeX.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
MOST_PANELS, MOST_POINTS = 12, 5000
_DASHES = ("-", "--", ":", "-.")
_WIDE_RATIO = 20.0
_STRETCHES, _MOST_OUTLIERS, _FAINT_FROM = 25, 100, 1000


def colour(number: int) -> str:
    return COLOURS[number % len(COLOURS)]


def stroke(number: int) -> dict[str, Any]:
    """When the colours run out, the dashes change."""
    return {"color": colour(number), "linestyle": _DASHES[number // len(COLOURS) % len(_DASHES)]}


def kind_of(given: Any) -> str:
    name = type(given).__name__
    return "None" if given is None else f"{'an' if name[0] in 'AEIOaeio' else 'a'} {name}"


def one_panel(ax: Axes | None, size: tuple[float, float] = (7.0, 4.0)) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        return pyplot.figure(figsize=size, layout="constrained").add_subplot()
    if not isinstance(ax, Axes):
        raise TypeError(f"ax is {kind_of(ax)}. Give one matplotlib Axes, or leave it out.")
    return ax


def panels(
    ax: Axes | None, count: int, across: int | None = None, size: tuple[float, float] = (3.0, 2.5)
) -> list[Axes]:
    """So many axes in the room of `ax`, which is the first. `size` is of each, in a new figure."""
    if count == 1:
        return [one_panel(ax)]
    across = across or ceil(count / ceil(count / (3 if count in (5, 6, 9) else 4)))
    down = ceil(count / across)
    ax = one_panel(ax, (size[0] * across + 0.5, size[1] * down + 0.4))
    managed = ax.figure.get_layout_engine() is not None
    gaps: dict[str, Any] = {} if managed else {"wspace": 0.45, "hspace": 0.6}
    grid = _room(ax).subgridspec(down, across, **gaps)
    ax.set_subplotspec(grid[0])
    return [ax, *(ax.figure.add_subplot(grid[place]) for place in range(1, count))]


def _room(ax: Axes) -> SubplotSpec:
    left, bottom, right, top = ax.get_position().extents
    return ax.get_subplotspec() or GridSpec(1, 1, None, left, bottom, right, top)[0]


def label(ax: Axes, **texts: str) -> None:
    """Any of `x`, `y` and `title`."""
    for side in texts.keys() & {"x", "y"}:
        getattr(ax, f"set_{side}label")(texts[side], **PLAIN)
    if "title" in texts:
        ax.set_title(texts["title"], loc="left", fontsize="medium", **PLAIN)


def legend(ax: Axes, entries: Sequence[tuple[Any, str]], title: str | None = None) -> None:
    """Of pairs of an artist and its text."""
    artists, texts = zip(*entries, strict=True)
    box = ax.legend(
        artists, texts, title=title, loc="best", fontsize="small", ncols=ceil(len(texts) / 8)
    )
    box.get_title().set_fontsize("small")
    for text in (*box.get_texts(), box.get_title()):
        text.set(**PLAIN)


def colour_bar(ax: Axes, shading: ScalarMappable, text: str = "", **options: Any) -> None:
    """In an inset, which leaves the figure's grid as it is."""
    bar = ax.figure.colorbar(shading, cax=ax.inset_axes((1.03, 0, 0.04, 1)), **options)
    bar.set_label(text, **PLAIN)


def dots(ax: Axes, x: Array, y: Array, color: str = INK) -> Any:
    """Smaller and fainter as they get more."""
    size = np.interp(len(x), [50, 2000], [4.0, 2.0])
    alpha = np.interp(len(x), [50, MOST_POINTS], [0.8, 0.4])
    return ax.plot(x, y, "o", color=color, ms=size, alpha=alpha, mew=0, zorder=1.5)[0]


def row_dots(ax: Axes, x: Array, y: Array, color: str = INK) -> Any:
    """Among many faint dots a lone outlier would be missed, so it keeps its full size."""
    every = dots(ax, x, y, color)
    if len(x) > _FAINT_FROM:
        order = x.argsort(kind="stable")
        if len(far := order[_outliers(y[order, None])]):
            dots(ax, x[far], y[far], color)
    return every


def thinned(rows: Array, most: int = MOST_POINTS, heights: Array | None = None) -> Array:
    """A random sample, since every tenth row could fall in step with a cycle.

    `heights` has each row's values, from left to right. Their outliers are sure to be kept.
    """
    if len(rows) <= most:
        return rows
    far = rows[:0] if heights is None else rows[_outliers(heights.reshape(len(rows), -1))]
    sample = np.random.default_rng(0).choice(rows, most, replace=False)
    return np.sort(np.r_[far, sample[~np.isin(sample, far)]][:most])


def _outliers(heights: Array) -> Array:
    """The farthest of those beyond Tukey's outer fences, each stretch having its own."""
    beyond = []
    for stretch in np.array_split(heights, _STRETCHES):
        stretch = np.where(np.isnan(stretch).all(axis=0), 0, stretch)
        low, high = np.nanquantile(stretch, [0.25, 0.75], axis=0)
        excess = np.abs(stretch - (low + high) / 2) - 3.5 * (high - low)
        beyond.append(np.fmax.reduce(excess, axis=1))
    excess = np.concatenate(beyond)
    far = np.flatnonzero(excess > 0)
    return far[excess[far].argsort()[-_MOST_OUTLIERS:]]


def rows_shown(shown: int, rows: int) -> str:
    return "data" if shown == rows else f"{shown:,} of {rows:,} rows"


def percent(level: float) -> str:
    return f"{100 * level:g}%"


def is_wide(values: Array) -> bool:
    """Whether they are better shown on a log scale."""
    return bool(values.min() > 0 and values.max() > _WIDE_RATIO * values.min())


def scale_for(ax: Axes, side: Side, values: Array) -> None:
    axis = getattr(ax, f"{side}axis")
    if is_wide(values):
        getattr(ax, f"set_{side}scale")("log")
        axis.set_major_locator(LogLocator(numticks=6))
        if values.max() < 100 * values.min():
            axis.set_major_locator(LogLocator(subs=(1, 3)))
        axis.set_minor_formatter(NullFormatter())
        plain_numbers(axis)
    elif axis.get_scale() == "linear":
        axis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10]))


def plain_numbers(axis: Any) -> None:
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}".replace("-", "−")))


def label_rows(axes: Sequence[Axes], text: str) -> None:
    """The y axis of each panel that begins a row."""
    for ax in axes:
        if len(axes) == 1 or ax.get_subplotspec().is_first_col():  # type: ignore[union-attr]
            label(ax, y=text)
