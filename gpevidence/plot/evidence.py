"""Evidences: their posterior draws, their tempering curve, and their ranking."""

import textwrap

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import SymmetricalLogLocator

from gpevidence.checks import Array, as_choice
from gpevidence.model import Comparison, Evidence
from gpevidence.model.profile import captions_of
from gpevidence.model.table import with_error
from gpevidence.plot import canvas
from gpevidence.plot.families import require, require_names

_BINS, _LONGEST_NAME = 30, 40
# Beyond these many nats, a linear scale would hide what happens near the top.
_WIDE_CURVE, _WIDE_RANKING = 1000.0, 50.0


def draws(evidence: Evidence, *names: str, ax: Axes | None = None) -> Axes:
    """The posterior of each named parameter, or of the first 12. Two names give their scatter."""
    require(evidence, Evidence, "an evidence (plot.samples draws a fit's functions)")
    require_names(names)
    model = evidence.model
    free = {name: entry for slot, entry, name in model._labels() if not slot.parameter.fixed}
    if not free:
        raise ValueError("Every parameter is fixed, so there is no posterior to draw.")
    chosen = [as_choice(name, "A name", free) for name in names] or list(free)[: canvas.MOST_PANELS]
    entries = [free[name] for name in chosen]
    columns, captions = evidence._draws[:, entries].T, captions_of(model, entries)
    if len(names) == 2:
        ax = canvas.one_panel(ax, (5.0, 4.4))
        canvas.dots(ax, columns[0], columns[1], canvas.BLUE)
        canvas.scale_for(ax, "x", columns[0])
        canvas.scale_for(ax, "y", columns[1])
        canvas.label(ax, x=captions[0], y=captions[1])
        return ax
    axes = canvas.panels(ax, len(chosen), size=(2.8, 2.1))
    for panel, values, caption in zip(axes, columns, captions, strict=True):
        _histogram(panel, values)
        canvas.label(panel, x=caption)
    canvas.label_rows(axes, "posterior draws")
    if not names and len(chosen) < len(free):
        canvas.label(axes[0], title=f"The first {len(chosen)} of {len(free):,} parameters")
    return axes[0]


def _histogram(ax: Axes, values: Array) -> None:
    """With the median, and the ends of the central 95%."""
    low, high = values.min(), values.max()
    edges = (np.geomspace if canvas.is_wide(values) else np.linspace)(low, high, _BINS + 1)
    counts, edges = np.histogram(values, edges if low < high else 1)
    ax.stairs(counts, edges, fill=True, color=canvas.BLUE, alpha=0.6)
    for value, dashes in zip(np.quantile(values, [0.5, 0.025, 0.975]), "-::", strict=True):
        ax.axvline(value, color=canvas.INK, linestyle=dashes, linewidth=1)
    canvas.scale_for(ax, "x", values)
    ax.set_yticks([])


def tempering(evidence: Evidence, ax: Axes | None = None) -> Axes:
    """The mean log likelihood at each power, from prior to posterior. Its integral is log Z."""
    require(evidence, Evidence, "an evidence")
    if "mean_log_likelihoods" not in evidence.details:
        raise ValueError(
            f"This evidence is by {evidence.method}, which has no tempering curve. Use "
            'evidence(method="stepping-stone") or "thermodynamic".'
        )
    powers, means = evidence.details["powers"], evidence.details["mean_log_likelihoods"]
    ax = canvas.one_panel(ax, (6.0, 4.0))
    (line,) = ax.plot(powers, means, ".-", color=canvas.BLUE)
    level = ax.axhline(evidence.log_evidence, color=canvas.RED, linestyle="--", linewidth=1)
    # The powers crowd toward 0, where the curve is steepest.
    ax.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(powers[1])), linscale=0.5)
    ax.set_xlim(0, 1.2)
    if np.ptp(means) > max(_WIDE_CURVE, 10 * abs(means[-1])):
        linear = 10 ** np.floor(np.log10(max(abs(means[-1]), 1)))
        ax.set_yscale("symlog", linthresh=linear)
        canvas.plain_numbers(ax.yaxis)
        if np.ptp(means) < 1e3 * linear:
            ax.yaxis.set_major_locator(SymmetricalLogLocator(None, (1, 2, 5), linear, 10))
        ax.autoscale(axis="y")
    integral = f"its integral: {with_error(evidence.log_evidence, evidence.error)}"
    canvas.legend(ax, [(line, "at each stone"), (level, integral)])
    canvas.label(ax, x="power of the likelihood", y="mean log likelihood")
    return ax


def comparison(comparison: Comparison, ax: Axes | None = None) -> Axes:
    """Each model's log evidence less the best's, with two standard errors on each side.

    An estimate that is not reliable is hollow, and a lower bound is an arrowhead.
    """
    require(comparison, Comparison, "what compare returned")
    each, bounds = comparison.evidences, comparison._bounds
    # The gap between bounds is no Bayes factor.
    top = 0.0 if bounds else comparison[comparison.best].log_evidence
    ax = canvas.one_panel(ax, (7.0, 1.3 + 0.45 * len(each)))
    names, figures, gaps = [], [], []
    for place, (name, evidence) in enumerate(each.items()):
        gap, color = evidence.log_evidence - top, canvas.BLUE if place or bounds else canvas.RED
        if np.isfinite(gap):
            gaps.append(gap)
            error = 2 * evidence.error if np.isfinite(evidence.error) else None
            fill, marker = color if evidence.reliable else "white", ">" if name in bounds else "o"
            ax.errorbar(gap, place, xerr=error, fmt=marker, color=color, mfc=fill, ms=5, capsize=4)
        remark = " (not reliable)" * (not evidence.reliable) + " (lower bound)" * (name in bounds)
        names.append(textwrap.fill(f"{name}{remark}", _LONGEST_NAME))
        figures.append(with_error(evidence.log_evidence, evidence.error))
    ax.set_yticks(range(len(each)), names, **canvas.PLAIN)
    ax.secondary_yaxis("right").set_yticks(range(len(each)), figures)
    ax.set_ylim(len(each) - 0.4, -0.6)
    ax.grid(axis="y", color=canvas.GREY, alpha=0.3)
    if not bounds and min(gaps, default=0) < -_WIDE_RANKING:
        ax.set_xscale("symlog", linthresh=1, linscale=0.5)
        ax.set_xlim(1.5 * min(gaps), max(0.5, 3 * comparison[comparison.best].error))
        canvas.plain_numbers(ax.xaxis)
    what = "log evidence" if bounds else "log evidence less the best’s"
    canvas.label(ax, x=f"{what}, with two standard errors")
    return ax
