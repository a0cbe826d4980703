"""Starting values for a user's parameters, in the units of the data.

A parameter is taken for a variance, or a standard deviation, if doubling it does to the noises what
it would do to one, and changes no other matrix. One that only shifts the means starts from least
squares, and one that only correlates two noises ranges as far as their variances allow.
"""

from contextlib import suppress
from functools import cache

import numpy as np

from gpevidence.checks import Array, NumericalError
from gpevidence.models.statespace.filtering import reach_of_shocks
from gpevidence.models.statespace.likelihood import Builder, StateSpaceLikelihood
from gpevidence.models.statespace.series import Series
from gpevidence.models.statespace.system import Matrices
from gpevidence.parameters import Guide, Layout, Slot

_NOISES, _SHIFTS = {"process_noise", "observation_noise"}, {"drift", "offset", "initial_mean"}
_HORIZON, _FAINT = 3, 0.03
_MEANINGS = ("there is none of this noise", "the data would take it higher")


def noise_guides(builder: Builder, series: Series) -> tuple[dict[str, Guide], Array]:
    """And for each value the power of it that a variance goes as, or 0."""
    layout, guides, powers = builder.layout, {}, np.zeros(builder.layout.size)
    open_ended = layout.free & (layout.start == 0)
    values = np.where(open_ended, np.minimum(0.5, 0.5 * layout.high), layout.start)
    steps = [y[1:] - y[:-1] for y in (y[~np.isnan(y)] for y in series.given.T)]
    roughness = np.array([np.vecdot(step, step) / (4 * len(step)) or np.nan for step in steps])
    whole = cache(lambda: builder.stated(values, series))
    for slot in layout.slots:
        given = slot.parameter
        signed = (given.bounded or given.prior is not None) and np.any(given.support[0] < 0)
        if given.fixed or signed or min(values[slot.where]) <= 0:
            continue
        with suppress(NumericalError):
            if found := _start(builder, series, slot, values, whole(), roughness):
                start, powers[slot.where] = found
                low, span, high = (start * share ** (1 / found[1]) for share in (1e-16, 1e-3, 1e12))
                guides[slot.name] = Guide(start, (span, 3 * start), (low, high), meanings=_MEANINGS)
    return guides, powers


def real_guides(
    likelihood: StateSpaceLikelihood, builder: Builder, series: Series
) -> dict[str, Guide]:
    """The noises must have their guides by now."""
    layout, values, guides, shifts = builder.layout, builder.layout.start, {}, {}
    here, size = builder.stated(values, series), series.largest.max() or 1.0
    for slot in layout.slots:
        if slot.positive or slot.guide.circle or not slot.plain:
            continue
        reach, changed = np.ones(values[slot.where].shape), set()
        for index, entry in enumerate(range(slot.where.start, slot.where.stop)):
            there = builder.stated(values + (np.arange(len(values)) == entry) * 0.01, series)
            for name, old, new in zip(here._fields, here, there, strict=True):
                if (change := 100 * np.abs(new - old)).any():
                    changed.add(name)
                    room = _room(old)[change > 0] if name in _NOISES else size
                    reach[index] = np.min(room / change[change > 0])
        if changed and changed <= _SHIFTS:
            shifts[slot.name] = reach
        elif changed & _NOISES and changed <= {*_NOISES, "initial_covariance"} and reach.all():
            guides[slot.name] = Guide.real(slot.read(values), 0.5 * reach.reshape(slot.shape))
    return guides | (_shift_guides(likelihood, layout, shifts, series.count) if shifts else {})


def _room(covariance: Array) -> Array:
    """The most that each entry off the diagonal can be."""
    spread = np.sqrt(np.abs(covariance.diagonal())).T
    return spread[:, None] * spread * (1 - np.eye(len(spread)))[..., None]


def _shift_guides(
    likelihood: StateSpaceLikelihood, layout: Layout, reaches: dict[str, Array], count: int
) -> dict[str, Guide]:
    """The likelihood is quadratic in them, so one Newton step finds their best values."""
    reach = np.zeros(layout.size)
    for name, own in reaches.items():
        reach[layout[name].where] = own
    gradient, information = likelihood.slopes_in(reach)
    best = layout.start + reach * np.linalg.lstsq(information, gradient, rcond=1e-10)[0]
    spread = reach * np.minimum(np.sqrt(count / information.diagonal()), 1)
    return {
        name: Guide.real(layout[name].read(best), layout[name].read(spread)) for name in reaches
    }


def _start(
    builder: Builder, series: Series, slot: Slot, values: Array, whole: Matrices, roughness: Array
) -> tuple[Array, int] | None:
    """Where each entry alone would explain its share of y's steps, and the power of the noise."""

    def scaled(entries: slice | int, factor: float) -> Matrices:
        trial = values.copy()
        trial[entries] *= factor
        return builder.stated(trial, series)

    half = scaled(slot.where, 0.5)
    if (_others(half) != _others(whole)).any():
        return None
    least, middle, most = map(_variances, (scaled(slot.where, 0.25), half, whole))
    first, second = middle - least, most - middle
    power = next((p for p in (1, 2) if abs(second - 2**p * first).max() < 1e-6 * second.max()), 0)
    if not power or second.min() < 0:
        return None
    start, nonlinear = values[slot.where].copy(), builder.nonlinear
    system = builder.linear(values, Series(series.given[:1])) if nonlinear else whole
    for index, entry in enumerate(range(slot.where.start, slot.where.stop)):
        less = scaled(entry, 0.5) if slot.shape else half
        shocks = system._replace(process_noise=whole.process_noise - less.process_noise)
        reach, Z = reach_of_shocks(shocks, len(whole.diffuse) + _HORIZON), system.observation
        effects = np.einsum("oik,ij,ojk->o", Z, reach, Z) / Z.shape[2]
        noise = whole.observation_noise - less.observation_noise
        effects += np.einsum("ook->o", noise) / noise.shape[2]
        factors = roughness / effects
        if nonlinear:  # too much process noise makes its filter chaotic
            spreads = _FAINT * whole.initial_covariance.diagonal()
            factors = np.append(factors, spreads / shocks.process_noise.diagonal().mean(axis=0))
        if (felt := (factors > 0) & (factors < np.inf)).any():
            start[index] *= ((1 - 0.5**power) * factors[felt].min()) ** (1 / power)
    return start.reshape(slot.shape)[()], power


def _others(matrices: Matrices) -> Array:
    each = matrices.transition, matrices.observation, matrices.drift, matrices.offset
    return np.concatenate([*each, matrices.initial_mean], axis=None)


def _variances(matrices: Matrices) -> Array:
    noises = matrices.process_noise, matrices.observation_noise
    return np.concatenate([noise.diagonal() for noise in noises], axis=None)
