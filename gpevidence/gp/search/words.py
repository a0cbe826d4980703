"""A sentence for each term. Its figures are read from the fit, and its shape from the posterior."""

from collections.abc import Iterator, Sequence

import numpy as np

from gpevidence.checks import Array
from gpevidence.gp.fit import GPFit
from gpevidence.gp.search.design import NO_STRUCTURE, Design, Piece, Term
from gpevidence.gp.search.study import Study
from gpevidence.gp.search.units import Units, figure, listed
from gpevidence.kernels import SHO, Categorical, Constant, Linear, Matern12
from gpevidence.kernels.survey import standardised

_WINDOWS, _PHASES, _MOST_PLACES = 25, 32, 2000
# A curve is a trend if it is this well correlated with its column.
_STEADY = 0.85
# A cycle's size is said to change if it does so by this share of its average.
_CHANGED = 0.1
# It is said to vary, with no direction, if its range is this share of its median.
_VARIED = 0.5
# Either must also be this many standard errors, unless the evidence has paid for a linear factor.
_BEYOND_CHANCE = 3.0
# A term is called a step, or a plane, if one has this share of its variance.
_MOSTLY_STEP, _MOSTLY_PLANE = 0.92, 0.98
_FEWEST_BESIDE_A_STEP = 4
# A noise variance below this share of y's is only where a descent toward 0 stopped.
_UNFELT = 1e-9


def describe(
    study: Study, design: Design, best: GPFit, shapes: GPFit, hurried: bool = False
) -> list[str]:
    """`shapes` has the values of `best`, on as many of its rows as are cheap."""
    X = _typical(shapes._rows.X, best._rows.X)
    each = (_Term(study, shapes, X, place, design) for place in range(len(design.terms)))
    terms = [term.sentence() for term in each]
    mean = list(_mean(study, best))
    if not terms:
        terms = [NO_STRUCTURE + " beyond the mean" * bool(mean) + " found in the time" * hurried]
    sentences = [*mean, *terms, *_noise(study, design, best)]
    warped = best.model._structure.warps is not None
    return [s + ", on the warped scale" * (warped and any(map(str.isdigit, s))) for s in sentences]


def _typical(sample: Array, X: Array) -> Array:
    """Rows of a sample, which is in clumps, that are spread as all the rows are."""
    if len(sample) == len(X):
        return X[:: 1 + len(X) // _MOST_PLACES]
    Z = standardised(np.vstack([sample, X[:: 1 + len(X) // len(sample)]]))[0]
    own, others = Z[: len(sample)], Z[len(sample) :]
    return sample[(np.vecdot(own, own) - 2 * others @ own.T).argmin(axis=1)]


def _mean(study: Study, fit: GPFit) -> Iterator[str]:
    if study.sloped:
        names = [Units(study.table, column).name for column in sorted(study.sloped)]
        yield f"a mean that is linear in {listed(names)}"
    for function in fit.model._structure.functions:
        yield f"the mean function {function.label}"


def _noise(study: Study, design: Design, fit: GPFit) -> Iterator[str]:
    rows, parameters = study.data.rows, fit.parameters
    variance = parameters["noise"] + (0 if design.terms else parameters.get("white.variance", 0))
    if np.max(variance) < _UNFELT * study.variance * np.median(rows.weights) or study.is_explained:
        none = "next to no noise" if np.any(variance) and not study.is_explained else "no noise"
        yield none + " beyond the error bars" * bool(rows.y_error.any())
        return
    sizes = " to ".join(dict.fromkeys(figure(f(variance) ** 0.5) for f in (np.min, np.max)))
    text = f"noise of standard deviation {sizes}" + " at weight 1" * bool((rows.weights != 1).any())
    if groups := fit.model._structure.noise.groups:
        text += f", by {Units(study.table, groups.column).name}"
    yield text + ", beyond the error bars" * bool(rows.y_error.any())


def _direction(x: Array, y: Array) -> int:
    """1 if y rises steadily with x, −1 if it falls so, and else 0."""
    if not (np.ptp(x) and np.ptp(y)):
        return 0
    correlation = np.corrcoef((x - x[0]) / np.ptp(x), (y - y[0]) / np.ptp(y))[0, 1]
    return int(np.sign(correlation)) * bool(abs(correlation) > _STEADY)


def _step(x: Array, y: Array) -> float:
    """The rise between two levels, if they are most of y, and else 0."""
    _, places, counts = np.unique(x, return_inverse=True, return_counts=True)
    inner = slice(_FEWEST_BESIDE_A_STEP - 1, -_FEWEST_BESIDE_A_STEP)
    before, sums = counts.cumsum()[inner], np.bincount(places, y - y.mean()).cumsum()[inner]
    if not len(before):
        return 0.0
    rises = -sums * len(y) / (before * (len(y) - before))
    best = np.argmax(explained := -sums * rises)
    return float(rises[best]) * bool(explained[best] > _MOSTLY_STEP * len(y) * y.var())


def _is_plane(X: Array, y: Array) -> bool:
    basis = np.column_stack([np.ones(len(y)), standardised(X)[0]])
    left = y - basis @ np.linalg.lstsq(basis, y)[0]
    return bool(left.var() < (1 - _MOSTLY_PLANE) * y.var())


class _Term:
    def __init__(self, study: Study, fit: GPFit, X: Array, place: int, design: Design) -> None:
        self._study, self._X, self._fit = study, X, fit
        self._term: Term = design.terms[place]
        self._predictor = fit._predictor_of(place if len(design.terms) > 1 else None)
        self._values = self._at(self._X)

    def _at(self, X: Array) -> Array:
        with np.errstate(all="ignore"):
            return self._predictor.means(X)[:, 0]

    def _names(self, columns: Sequence[int]) -> str:
        return listed([Units(self._study.table, column).name for column in columns])

    def sentence(self) -> str:
        term, spread = self._term, f"of standard deviation {figure(self._values.std())}"
        first = term.pieces[0]
        if first.kind is Constant:
            return f"a level of {figure(self._values[0], 3)}"
        if first.kind is Categorical:
            each = "category in " * (not self._study.table.columns) + self._names(first.columns)
            return f"an offset for each {each}, {spread}"
        groups = [piece.columns[0] for piece in term.pieces if piece.kind is Categorical]
        numbers = [column for column in term.columns if column not in groups]
        differs = f", which differs by {self._names(groups)}" if groups else ""
        along = f" along {self._names(first.columns)}" * (len(self._study.table.kinds) > 1)
        if first.is_cycle:
            others = [column for column in numbers if column not in first.columns]
            changes = f", which changes with {self._names(others)}" if others else ""
            return self._cycle(first, along, bool(others or groups)) + changes + differs
        if len(numbers) > 1:
            return f"{self._surface(numbers)}, {spread}{differs}"
        return self._curve(first, along, spread, bool(groups)) + differs

    def _surface(self, columns: list[int]) -> str:
        smooth, names = [p for p in self._term.pieces if p.is_smooth], self._names(columns)
        if not smooth:
            return f"an effect of the product of {names}, each taken from its mean"
        if _is_plane(self._X[:, columns], self._values):
            return f"a nearly straight trend along {names}"
        return f"{_texture(smooth[0])} joint effect of {names}"

    def _curve(self, first: Piece, along: str, spread: str, grouped: bool) -> str:
        column, pieces = first.columns[0], self._term.pieces
        x, units = self._X[:, column], Units(self._study.table, column)
        degree = sum(piece.kind is Linear for piece in pieces)
        way = 0 if grouped else _direction(x, self._values)
        moving = "rising" if way > 0 else "falling"
        if smooth := next((piece for piece in pieces if piece.is_smooth), None):
            length = float(smooth.values["lengthscale"])
            if length < self._study.axes[column].gap / 2:  # no two values are near enough to tell
                return f"variation{along} from each value to the next, {spread}"
            if not grouped and (rise := _step(x, self._values)):
                return f"mostly a step {'up' if rise > 0 else 'down'}{along} of {figure(abs(rise))}"
            scale = f"on a scale of {units.length(length)}"
            if way:
                texture = _texture(smooth).removeprefix("a ")
                return f"a {moving} trend{along}, {texture} {scale}, {spread}"
            return f"{_texture(smooth)} variation{along} {scale}, {spread}".removeprefix("a ")
        if grouped:
            return f"a {'curved' if degree > 1 else 'straight'} trend{along}, {spread}"
        if degree > 1:
            return f"a trend{along} that bends {'up' if self._values.sum() > 0 else 'down'}ward"
        slope = np.ptp(self._values) / (np.ptp(x) or 1)
        return f"a {moving} trend{along} of {units.rate(slope, self._study.axes[column].extent)}"

    def _cycle(self, first: Piece, along: str, varies: bool) -> str:
        column, period = first.columns[0], self._term.period
        axis, units = self._study.axes[column], Units(self._study.table, column)
        if period == np.inf:  # the last fit, which has no priors, took it that far
            return f"irregular variation{along} of standard deviation {figure(self._values.std())}"
        text = f"a cycle of {units.length(period, 3)}{along}"
        # Amplitudes are forgotten over Q/π turns.
        loose = first.kind is SHO and first.values["quality"] * period / np.pi < axis.extent
        remarks = ["irregular in size and timing"] * bool(loose)
        if (drift := self._term.drift) < np.inf:
            remarks.append(f"with a shape that drifts on a scale of {units.length(drift)}")
        if varies:
            return ", ".join([text, *remarks])
        starts, sizes, levels = self._turns(column, period)
        ends = np.polyval(np.polyfit((starts - starts[0]) / axis.extent, sizes, 1), [0, 1])
        way = _direction(starts, sizes) or _direction(starts, np.log(sizes + 1e-3 * sizes.max()))
        paid = any(piece.kind is Linear for piece in self._term.pieces)
        chance = 0.0 if paid else _BEYOND_CHANCE * self._error_of_growth()
        way *= np.ptp(ends) > max(_CHANGED * sizes.mean(), chance)
        if way:
            text += f" whose size {'grows' if way > 0 else 'shrinks'}"
            size = f"from {figure(sizes[0])} to {figure(sizes[-1])} between trough and peak"
        elif np.ptp(sizes) > max(_VARIED * np.median(sizes), chance):
            size = f"between {figure(sizes.min())} and {figure(sizes.max())} from trough to peak"
        else:
            is_rough = bool(remarks or np.ptp(sizes) > _CHANGED * sizes.mean())
            size = f"{'about ' * is_rough}{figure(np.median(sizes))} from trough to peak"
        # A periodic kernel has a level of its own, which its other factors move too.
        if np.ptp(levels) > 0.5 * sizes.mean() and (way := _direction(starts, levels)):
            remarks.append(f"about a {'rising' if way > 0 else 'falling'} trend")
        elif not self._study.has_level and abs(levels.mean()) > sizes.mean():
            remarks.append(f"about a level of {figure(levels.mean(), 3)}")
        return ", ".join([text, size, *remarks])

    def _error_of_growth(self) -> float:
        """Of the change in a sinusoid's size from end to end: 2σ √(2/n) √12."""
        rows, warped = self._fit._rows, self._fit.model._structure.warps is not None
        variances = np.mean(self._fit.parameters["noise"]) / rows.weights
        return float(
            np.sqrt(96 * np.mean(variances + rows.y_error**2 * (not warped)) / len(rows.y))
        )

    def _turns(self, column: int, period: float) -> tuple[Array, Array, Array]:
        """Single turns of a cycle, from where the data are: their starts, sizes and levels."""
        x, phases = self._X[:, column], np.linspace(0, 1, _PHASES + 1)
        middles = np.quantile(x, np.linspace(0, 1, _WINDOWS), method="nearest")
        starts = (middles - period / 2).clip(x.min(), max(x.max() - period, x.min()))
        # Only phases that were observed: between the days of a week, a curve may overshoot.
        seen = (x - starts[:, None]) / period % 1
        nearest = abs(seen[:, None] - phases[:, None]).argmin(axis=2)
        phases = np.take_along_axis(seen, nearest, axis=1)
        phases = np.column_stack([np.zeros(_WINDOWS), phases, np.ones(_WINDOWS)])
        X = np.tile(self._X[0], (phases.size, 1))
        X[:, column] = (starts[:, None] + period * phases).ravel()
        turns = self._at(X).reshape(_WINDOWS, -1)
        levelled = turns - (turns[:, -1:] - turns[:, :1]) * phases
        return starts, np.ptp(levelled[:, 1:-1], axis=1), turns[:, 2:-1].mean(axis=1)


def _texture(piece: Piece) -> str:
    return "a rough" if piece.kind is Matern12 else "a smooth"
