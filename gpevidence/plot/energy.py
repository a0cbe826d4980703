"""The energy around a fit, and the optimiser's way down it."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from gpevidence.checks import Array
from gpevidence.gp.experts import ExpertsFit
from gpevidence.model import Fit, Profile
from gpevidence.model.profile import captions_of, entries_named
from gpevidence.plot import canvas
from gpevidence.plot.families import require, require_names

# Half of chi-squared's 95% point, with one and with two degrees of freedom.
_RISES = {1: 1.920729, 2: 2.995732}
_CONTOURS = (0, 0.5, 1, 2, 3, 5, 10, 20, 50)
_SLIGHT = 0.01


def profile(fit: Fit | Profile, *names: str, ax: Axes | None = None, **options: Any) -> Axes:
    """The energy along one parameter, or a map of it over two.

    Give a fit with the arguments of its `profile`, or what that returned.
    """
    require(fit, Fit | Profile, "a fit or its profile")
    require_names(names)
    if isinstance(fit, Profile) and (names or options):
        raise TypeError("This profile is already computed. Give it alone, or with ax=.")
    found = fit if isinstance(fit, Profile) else fit.profile(*names, **options)
    if not np.isfinite(found.energy).any() or min(found.energy.shape) < len(found.names):
        raise ValueError("This profile has too few finite energies to draw. Give it other values.")
    orders = [grid.argsort() for grid in found.values]
    grids = [grid[order] for grid, order in zip(found.values, orders, strict=True)]
    rise = np.ma.masked_invalid((found.energy - found.energy.min())[np.ix_(*orders)])
    limit, what = _RISES[len(grids)], "energy above the lowest (nats)"
    # With the others held, it is no confidence interval.
    edge_text = "95% limit" if found.others == "optimised" else "95% limit, the others held"
    if len(grids) == 1:
        ax = canvas.one_panel(ax, (5.5, 4.0))
        ax.plot(grids[0], rise, ".-", color=canvas.BLUE)
        edge = ax.axhline(limit, color=canvas.INK, linestyle="--", linewidth=0.8)
        best = ax.axvline(found._fitted[0], color=canvas.RED, linewidth=1)
        canvas.label(ax, y=what)
    else:
        ax = canvas.one_panel(ax, (5.8, 4.4))
        shading = ax.contourf(*grids, rise.T, _CONTOURS, colors=_shades(), extend="max")
        canvas.colour_bar(ax, shading, what, format="{x:g}")
        lines = ax.contour(
            *grids, rise.T, [limit], colors=canvas.INK, linestyles="--", linewidths=1
        )
        edge = lines.legend_elements()[0][0]  # type: ignore[assignment]
        (best,) = ax.plot(*found._fitted, "*", color=canvas.RED, markersize=11)
    for side, grid, text in zip("xy", grids, found._captions, strict=False):
        canvas.scale_for(ax, side, grid)  # type: ignore[arg-type]
        canvas.label(ax, **{side: text})
    canvas.legend(ax, [(best, "the fit"), (edge, edge_text)])
    return ax


def _shades() -> Array:
    return colormaps["Blues"](np.linspace(0.8, 0.0, len(_CONTOURS)))


def path(fit: Fit | ExpertsFit, *names: str, ax: Axes | None = None) -> Axes:
    """The energy at each step of every descent, stage by stage, with each stage's best in colour.

    With one name it is that parameter at each step. With two it is their plane, which can be drawn
    over their `profile`.
    """
    require(fit, Fit | ExpertsFit, "a fit")
    require_names(names)
    recorded = fit._search.paths if isinstance(fit, Fit) and fit._search else ()
    stages = [[descent for descent in stage if descent] for stage in recorded]
    stages = [sorted(stage, key=lambda descent: descent[-1][0]) for stage in stages if stage]
    if isinstance(fit, Fit) and stages:
        if names:
            return _parameters(fit, names, stages, ax)
        energies = [[np.array([energy for energy, _ in run]) for run in own] for own in stages]
        heights = [[run - stage[0].min() for run in stage] for stage in energies]
    elif (history := getattr(fit, "history", None)) is None or fit.converged is None:
        raise ValueError(
            "This fit has no record of a search: it was conditioned or updated, or there was "
            "nothing to search for."
        )
    elif names:
        raise ValueError("This fit records its objective alone. Leave the names out.")
    else:
        heights = [
            [own.max() - own for own in (history if isinstance(history, list) else [history])]
        ]
    ax = canvas.one_panel(ax)
    _by_step(ax, heights)
    ax.set_yscale("symlog", linthresh=_SLIGHT, linscale=0.5)
    ax.set_ylim(-0.2 * _SLIGHT, 3 * max(_SLIGHT, *(run.max() for own in heights for run in own)))
    canvas.plain_numbers(ax.yaxis)
    canvas.label(ax, y=f"energy above the {'stage’s ' * (len(heights) > 1)}best (nats)")
    return ax


def _parameters(fit: Fit, names: tuple[str, ...], stages: list[Any], ax: Axes | None) -> Axes:
    entries, energy = entries_named(fit, names), fit._energy
    for name, entry in zip(names, entries, strict=True):
        if entry not in energy.searched:
            raise ValueError(f"{name} is fixed or solved for exactly, so it has no path.")
    tracks = [
        [np.array([energy.values(point)[entries] for _, point in run]) for run in stage]
        for stage in stages
    ]
    every, captions = (
        np.vstack([run for own in tracks for run in own]),
        captions_of(fit.model, entries),
    )
    ax = canvas.one_panel(ax)
    if len(names) == 1:
        _by_step(ax, [[run[:, 0] for run in stage] for stage in tracks])
        canvas.scale_for(ax, "y", every)
        canvas.label(ax, y=captions[0])
        return ax
    keys: dict[str, Any] = {}
    for number, stage in enumerate(tracks):
        for rank, run in enumerate(stage):
            text = "other starts" if rank else f"stage {number + 1}" if len(tracks) > 1 else "best"
            keys[text] = ax.plot(*run.T, **_style(rank, number + 1))[0]
    keys["the fit"] = ax.plot(*fit._values[entries], "*", color=canvas.INK, ms=11, zorder=4)[0]
    canvas.scale_for(ax, "x", every[:, 0])
    canvas.scale_for(ax, "y", every[:, 1])
    canvas.legend(ax, [(line, text) for text, line in sorted(keys.items())])
    canvas.label(ax, x=captions[0], y=captions[1])
    return ax


def _style(rank: int, number: int = 0) -> dict[str, Any]:
    if rank:
        return {"color": canvas.GREY, "linewidth": 0.8, "marker": ".", "markersize": 3}
    return {"color": canvas.colour(number), "marker": "o", "markersize": 4, "zorder": 3}


def _by_step(ax: Axes, stages: list[list[Array]]) -> None:
    """The stages lie end to end, since each has an objective of its own."""
    first, keys = 0, {}
    for number, stage in enumerate(stages):
        for rank, run in enumerate(stage):
            (line,) = ax.plot(first + np.arange(len(run)), run, **_style(rank))
            keys["other starts" if rank else "best start"] = line
        if number:
            ax.axvline(first - 0.5, color=canvas.INK, linestyle=":", linewidth=0.8)
        if len(stages) > 1:
            text = f"{'stage ' * (not number)}{number + 1}"
            place = ax.get_xaxis_transform()
            ax.text(first, 1.01, text, transform=place, va="bottom", fontsize="small")
        first += max(map(len, stage))
    if len(keys) > 1:
        canvas.legend(ax, [(line, text) for text, line in keys.items()])
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    canvas.label(ax, x="step")
