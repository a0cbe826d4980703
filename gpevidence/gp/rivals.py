"""Fresh starts, chosen from where a search has got to, for the peaks that it is likely to miss.

Each function takes the best values so far, and returns other values.
"""

from contextlib import suppress
from itertools import pairwise

import numpy as np

from gpevidence.checks import Array, NumericalError
from gpevidence.gp.functions import Function
from gpevidence.gp.likelihood import MarginalLikelihood, Structure
from gpevidence.gp.observations import Rows
from gpevidence.gp.scan import Scan
from gpevidence.kernels import Stationary, Sum
from gpevidence.kernels.binding import Binding
from gpevidence.kernels.survey import standardised
from gpevidence.numerics.linalg import matmul
from gpevidence.parameters import Slot
from gpevidence.solvers import Linearisable

# Where noise is below this share of y's variance, correlated columns can stand in for one another
# and each choice is a valley of its own, which no stand-in ranks rightly.
_LOW_NOISE, _UNRELATED = 5e-3, 0.35
# To point to a finer scale, neighbours' residuals must agree in sign by this many standard
# errors, and with this correlation.
_SIGNIFICANT, _WORTHWHILE = 3.0, 0.12
_MOST_NEIGHBOURS_SOUGHT = 300
_SPACINGS_PER_LENGTHSCALE = 4.0


def free_lengthscales(structure: Structure, binding: Binding) -> list[tuple[Stationary, Slot]]:
    nodes = (node for node in binding.kernel.walk() if isinstance(node, Stationary))
    pairs = ((node, structure.layout[f"{binding.label(node)}.lengthscale"]) for node in nodes)
    return [(node, slot) for node, slot in pairs if not slot.parameter.fixed]


def finer(
    likelihood: MarginalLikelihood[Linearisable],
    binding: Binding,
    rng: np.random.Generator,
    best: Array,
) -> list[Array]:
    """If neighbours have like residuals, a start at the scale of the gaps between them.

    A long lengthscale that writes a season off as noise is a deep valley, far from the right one.
    Neighbours are sought along each column, and across all of them.
    """
    structure, X = likelihood.structure, likelihood.rows.X
    layout = structure.layout
    terms = [term for term in free_lengthscales(structure, binding) if term[0].metric != "lonlat"]
    if not terms or len(X) < 8:
        return []
    try:
        solution = likelihood.solve(best, rough=True)
        alpha = solution.factor.solve(solution.residual)[:, 0]
    except NumericalError:
        return []
    node, slot = min(terms, key=lambda t: np.mean(best[t[1].where] / layout.span_high[t[1].where]))
    # Shuffled, because rows that tie in X are sorted by y. Signs, because of outliers.
    shuffled = rng.permutation(len(X))
    X, signs = X[shuffled][:, node.positions(X.shape[1])], np.sign(alpha[shuffled])
    order = X.argsort(axis=0, kind="stable")
    gaps = np.diff(np.take_along_axis(X, order, axis=0), axis=0)
    scores = (
        (signs[order[1:]] * signs[order[:-1]]).sum(axis=0) / np.sqrt(len(gaps)) * gaps.any(axis=0)
    )
    column, lengthscales = scores.argmax(), np.resize(best[slot.where], X.shape[1])
    found = []
    if scores[column] > max(_SIGNIFICANT, _WORTHWHILE * np.sqrt(len(gaps))):
        spacing = np.median(gaps[gaps[:, column] > 0, column])
        lengthscales[column if slot.shape else slice(None)] = _SPACINGS_PER_LENGTHSCALE * spacing
        found.append(lengthscales)
    if X.shape[1] > 1:
        Z, spread = standardised(X)
        some = np.arange(min(len(X), _MOST_NEIGHBOURS_SOUGHT))
        distances = np.vecdot(Z, Z) - 2 * matmul(Z[some], Z.T)
        distances[some, some] = np.inf
        nearest = distances.argmin(axis=1)
        spacing = np.sqrt(np.mean((Z[some] - Z[nearest]) ** 2, axis=1))
        if signs[some] @ signs[nearest] > _SIGNIFICANT * np.sqrt(1.5 * len(some)) and spacing.any():
            found.append(_SPACINGS_PER_LENGTHSCALE * np.median(spacing[spacing > 0]) * spread)

    starts = np.tile(best, (len(found), 1))
    for start, lengthscales in zip(starts, found, strict=True):
        start[slot.where] = lengthscales if slot.shape else np.sqrt(np.mean(lengthscales**2))
        if f"{binding.label(node)}.variance" in layout:
            variance = layout[f"{binding.label(node)}.variance"].where
            start[variance] = layout.start[variance]
        start[structure.noise.entries] *= 0.25
    return list(starts)


def overlooked(
    likelihood: MarginalLikelihood[Linearisable], binding: Binding, best: Array, tried: list[float]
) -> list[Array]:
    """In a series, a start at a scale on which the residuals still move together.

    A faint signal shows only in many rows, long after a subsample has let its term fade away.
    Scales at which the sign was plain join `tried`, and are not offered again.
    """
    structure, X = likelihood.structure, likelihood.rows.X
    layout, terms = structure.layout, free_lengthscales(structure, binding)
    terms = [term for term in terms if f"{binding.label(term[0])}.variance" in layout]
    if not terms or len(X) < 16:
        return []
    try:
        solution = likelihood.solve(best)
    except NumericalError:
        return []
    times = X[:, terms[0][0].positions(X.shape[1])[0]]
    order, gap = times.argsort(kind="stable"), np.median(np.diff(np.sort(times[::8]))) / 8
    alpha = solution.factor.solve(solution.residual)[order, 0]
    reach = 4 * np.median(np.abs(alpha))
    sums, found = alpha.clip(-reach, reach), []
    variances = [layout[f"{binding.label(node)}.variance"].where.start for node, _ in terms]
    scales = np.array([best[slot.where.start] for _, slot in terms])
    noise = float(np.median(solution.noise[::8]))
    while len(sums) >= 16 and reach and gap:
        width, likeness = len(X) / len(sums), np.mean(sums[1:] * sums[:-1]) / np.mean(sums**2)
        variance, scale = noise / width * likeness / max(1 - likeness, 0.01), 2 * width * gap
        taken = np.r_[scales[best[variances] > variance], tried]
        if (np.abs(np.log(taken / scale)) > 1.5).all():
            found.append((likeness * np.sqrt(len(sums)), scale, variance))
        sums = sums[: len(sums) // 2 * 2].reshape(-1, 2).sum(axis=1)
    score, scale, variance = max(found, default=(0, 0, 0))
    faded = best[variances].min() < variance
    if score < (_SIGNIFICANT / 2 if faded else _SIGNIFICANT):
        return []
    tried += [scale] * bool(score > 3 * _SIGNIFICANT)
    chosen, start = best[variances].argmin() if faded else scales.argmin(), best.copy()
    start[terms[chosen][1].where] = scale
    start[variances[chosen]] = variance if faded else layout.start[variances[chosen]]
    return [start]


def scanned(
    likelihood: MarginalLikelihood[Linearisable],
    function: Function,
    rng: np.random.Generator,
    best: Array,
) -> list[Array]:
    """Starts from a scan of one mean function over the whole of its priors."""
    with suppress(NumericalError), np.errstate(all="ignore"):
        solution = likelihood.solve(best)
        return Scan(
            function, likelihood.raw, solution.residual[:, 0], solution.factor.solve, best
        ).starts(rng)
    return []


def revived(structure: Structure, binding: Binding, best: Array, longest: float) -> Array:
    """With each lengthscale reset that has collapsed, or is `longest` times the plausible."""
    layout, start = structure.layout, best.copy()
    for _, slot in free_lengthscales(structure, binding):
        own = best[slot.where]
        far = (own > longest * layout.span_high[slot.where]) | (own < 10 * layout.low[slot.where])
        start[slot.where] = np.where(far, layout.start[slot.where], own)
    return start


def mirrored(
    structure: Structure, binding: Binding, rows: Rows, rng: np.random.Generator, best: Array
) -> list[Array]:
    """On nearly noise-free data, two starts whose lengthscales are displaced in opposite ways.

    Of any two columns, each is then the shorter in one of them.
    """
    layout, shift = structure.layout, np.zeros(len(best))
    if np.mean(rows.noise(structure.noise.at(best, rows.X))) < _LOW_NOISE * rows.y.var():
        for node, slot in free_lengthscales(structure, binding):
            if slot.shape > (2,) and _are_related(rows.X[:, node.positions(rows.X.shape[1])]):
                shift[slot.where] = rng.choice([-1, 1], slot.shape) * rng.uniform(
                    0.15, 0.5, slot.shape
                )
    return [
        layout.start * np.exp(way * shift - 0.8 * (shift != 0)) for way in (1, -1) if shift.any()
    ]


def _are_related(X: Array) -> bool:
    """Whether a column or its square follows from the others, as none does in a random design."""
    Z = standardised(X[:, np.ptp(X, axis=0) > 0])[0]
    Z = standardised(np.hstack([Z, np.square(Z - Z.mean(axis=0))]))[0]
    return bool(Z.size and np.linalg.eigvalsh(np.cov(Z.T))[0] < _UNRELATED)


def swapped(structure: Structure, binding: Binding, best: Array) -> list[Array]:
    """Starts in which two terms of a sum, next to each other in scale, have changed places.

    Each way of sharing out the scales is a valley of its own, and they differ by little.
    """
    layout, starts, kernel = structure.layout, [], structure.kernel_at(best)
    terms = [k for k in kernel.parts if isinstance(kernel, Sum) and isinstance(k, Stationary)]
    terms.sort(key=lambda term: np.log(term.finest_scale()[0]).mean())
    for a, b in pairwise(terms):
        alike = a.columns == b.columns and np.shape(a.lengthscale) == np.shape(b.lengthscale)
        if alike and type(a) is not type(b):
            start = best.copy()
            for term, other in ((a, b), (b, a)):
                taken = dict(zip(("lengthscale", "variance"), other.finest_scale(), strict=True))
                for key in term.parameter_names:
                    where = layout[f"{binding.label(term)}.{key}"].where
                    start[where] = taken.get(key, layout.start[where])
            starts.append(start)
    return starts
