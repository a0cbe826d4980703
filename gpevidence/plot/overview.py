"""The picture that suits a fit, whatever its columns."""

from matplotlib.axes import Axes

from gpevidence.plot.canvas import COLOURS
from gpevidence.plot.curves import curve, effects
from gpevidence.plot.families import Result, subject_of
from gpevidence.plot.maps import both_maps
from gpevidence.plot.subject import Limits


def fit(
    fit: Result,
    ax: Axes | None = None,
    *,
    level: float = 0.95,
    latent: bool | None = None,
    limits: Limits = None,
    points: int | None = None,
) -> Axes:
    """A curve through the data for one column, maps for two, and each column's effect for more.

    A column beside one of a few categories gets a curve for each. Constant columns are not counted.

    Args:
        fit: A regression model's fit, or its evidence.
        level: The probability within the interval.
        latent: Whether the uncertainty is the function's, or a new observation's. By default a
            curve has the second, and maps and effects the first.
        limits: The ends of a curve, for a forecast or a closer look. None stands for the data's.
        points: How many to predict along each column.
    """
    subject = subject_of(fit)
    columns = subject.chosen(None)
    groups = [column for column in columns if subject.is_category(column)]
    pair = len(columns) == 2 and len(subject.outputs) == 1
    grouped = pair and len(groups) == 1 and len(subject.grid(groups[0], 2)) <= len(COLOURS)
    if len(columns) == 1 or grouped:
        columns.sort(key=subject.is_category)
        return curve(subject, columns, ax, level, bool(latent), limits, points)
    if limits is not None:
        raise ValueError(f"limits is for a curve, but this fit has {len(columns)} columns.")
    latent = latent is None or latent
    if pair and not groups:
        return both_maps(subject, columns, ax, latent, points)
    return effects(fit, ax, level=level, latent=latent, points=points)
