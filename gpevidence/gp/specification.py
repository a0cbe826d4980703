"""From what a user says of a Gaussian process to its parameters and structure."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from gpevidence.checks import Array, NumericalError
from gpevidence.checks.regressors import Regressors
from gpevidence.checks.wording import rows_called, term
from gpevidence.gp.functions import Function, function_requests, labelled
from gpevidence.gp.likelihood import Structure
from gpevidence.gp.means import MeanParts
from gpevidence.gp.noise import Groups, Noise, NoiseMap, checked_noise, noise_request
from gpevidence.gp.observations import Observations
from gpevidence.gp.trend import Trend
from gpevidence.kernels import Kernel, White
from gpevidence.kernels.base import check_is_kernel
from gpevidence.kernels.binding import Binding, KernelMap
from gpevidence.kernels.columns import default_kernel
from gpevidence.parameters import Layout, Slot, given_value
from gpevidence.parameters.defaults import level_prior, y_spread
from gpevidence.solvers import SolverOption, choose_solver
from gpevidence.warps.chain import Chain, WarpOption


class Specification(NamedTuple):
    kernel: Kernel
    binding: Binding
    structure: Structure
    mean_fits_alone: bool


def specify(
    data: Observations,
    kernel: Kernel | None,
    noise: Any,
    mean: MeanParts,
    warp: WarpOption,
    solver: SolverOption,
    reml: bool,
    shared: bool,
) -> Specification:
    rows, table = data.rows, data.table.with_values(data.rows.X)
    covariates = {table.position(key, "LinearMean") for key in mean.covariates}
    kernel = default_kernel(table, covariates) if kernel is None else kernel
    check_is_kernel(kernel, "kernel")
    groups = Groups.of(noise, data) if isinstance(noise, Noise) else None
    noise = noise.value if isinstance(noise, Noise) else checked_noise(noise)
    functions = labelled(mean.functions)
    if functions and warp is not None:
        raise ValueError("A Mean is in y's units, which a warp changes. Transform y yourself.")
    warps = None if warp is None else Chain(warp, data.given.y, data.place >= 0, rows.y)
    own_requests = warps.requests if warps else function_requests(functions)

    # The kernel's and the noise's starts come from what the rest leaves of y, at its own start.
    alone, regressors = Layout(own_requests), Regressors.of(mean.kind, mean.columns, table)
    trend = Trend(
        regressors, rows.X, rows.y + (warps.at(alone, alone.start, rows.y).shift if warps else 0)
    )
    if functions:
        with suppress(NumericalError), np.errstate(all="ignore"):
            raw, each = table.raw(), (Function(*named, alone) for named in functions.items())
            left = rows.y - sum(function.at(raw, len(rows.y), alone.start) for function in each)
            trend = min(trend, Trend(regressors, rows.X, left), key=_spread)
    spread, typical = _spread(trend), y_spread(rows.y)
    no_residual = bool(spread <= 1e-15 * np.abs(rows.y).max())
    fits_alone = no_residual and mean.constant is None and not (functions or data.noise_floor)
    if no_residual:
        # With no noise, a few level rows are a plateau, and say nothing of anywhere else.
        noisy = given_value(noise) is None or np.any(given_value(noise))
        spread = typical * (1e-8 if fits_alone and trend.has_spare_rows and noisy else 1)
    has_level = mean.kind != "zero" and not getattr(mean.constant, "fixed", False)
    binding = Binding(kernel, table, trend.residual, spread**2, typical**2, covariates, has_level)
    mean_requests = trend.requests(mean.constant, spread, level_prior(rows.y))
    theirs = {*functions, *(r.name.partition(".")[0] for r in own_requests)}
    if taken := {r.name.partition(".")[0] for r in binding.requests} & theirs:
        raise ValueError(f"The name {taken.pop()!r} is used twice. Give the kernel another.")
    layout = Layout(
        [
            *binding.requests,
            noise_request(noise, spread**2, data, groups),
            *mean_requests,
            *own_requests,
        ]
    )

    kernel_at, means = KernelMap(binding, layout), [layout[r.name] for r in mean_requests]
    mean_is_plain = all(slot.plain for slot in means)
    if reml and not mean_is_plain:
        raise ValueError(
            "reml integrates the mean out, so it cannot be fixed, bounded or have a prior."
        )
    if reml and not trend.has_spare_rows:
        raise ValueError("reml needs more rows than the mean has coefficients.")
    scaling = kernel_at.scaling or []
    if scaling and layout["noise"].read(layout.start).any():
        scaling = [*scaling, layout["noise"]]
    if rows.y_error.any() or data.noise_floor or not all(slot.plain for slot in scaling):
        scaling = []
    structure = Structure(
        layout,
        kernel_at,
        choose_solver(solver, rows.X, binding.kernel),
        regressors,
        _entries(means),
        mean_is_plain,
        NoiseMap(layout["noise"].where, groups),
        _entries(scaling),
        warps,
        shared,
        [Function(*named, layout) for named in functions.items()],
        reml,
        table,
    )
    return Specification(kernel, binding, structure, fits_alone)


def refuse_conflict(data: Observations, structure: Structure, kernel: Kernel) -> None:
    noise_free = not structure.layout.start[structure.noise.entries].any()
    noise_free = noise_free and not any(isinstance(k, White) for k in kernel.walk())
    if noise_free and structure.solver.kind == "bound" and not data.rows.y_error.all():
        raise ValueError('Inducing points need some noise. Let it be fitted, or use "vecchia".')
    if noise_free and data.conflict:
        raise ValueError(
            f"noise is 0, but {rows_called(*data.conflict)} have the same X and different y. "
            f"Leave noise to be fitted, or give {term('y_error')}."
        )


def _spread(trend: Trend) -> float:
    return float(np.sqrt(np.mean(trend.residual**2)))


def _entries(slots: list[Slot]) -> Array:
    return np.array([entry for slot in slots for entry in slot.entries.flat], int)
