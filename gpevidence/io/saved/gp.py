"""A Gaussian process, as the constructor's arguments and what the defaults chose."""

from functools import partial
from typing import Any

import numpy as np

from gpevidence.checks import Array, as_inputs
from gpevidence.gp import GP, GPFit, LinearMean, Noise
from gpevidence.gp.experts.expert import _SharedGP
from gpevidence.gp.likelihood import MarginalLikelihood
from gpevidence.gp.means import MeanSum
from gpevidence.io.saved.data import describe_data, restore_data
from gpevidence.io.saved.state import Record, as_found, describe_state, positions, shaped
from gpevidence.io.saved.vecchia import describe_neighbours, with_neighbours
from gpevidence.kernels import Kernel, Pairs
from gpevidence.kernels.base import check_is_kernel
from gpevidence.solvers import Inducing, Prepared, Solver, Vecchia, checked_solver
from gpevidence.solvers.automatic import Automatic
from gpevidence.solvers.base import EPSILON
from gpevidence.solvers.dense import Dense
from gpevidence.solvers.inducing.factor import ThroughPoints
from gpevidence.solvers.statespace import Kalman
from gpevidence.solvers.vecchia.factor import Conditioned

# In nats. With more rounding error than this, a matrix is nearly singular.
_FELT = 1e-6
_ROWS_PROBED = 256


def describe(fit: GPFit) -> Record:
    model, structure = fit.model, fit.model._structure
    noise, groups = fit._layout["noise"].parameter, structure.noise.groups
    near: Any = None if structure.solver.kind == "exact" else fit._near
    rounding = _rounding(fit)
    return {
        "model": {
            "data": describe_data(model._first_data),
            "updated": None if model._data is model._first_data else describe_data(model._data),
            "kernel": model._binding.kernel,
            "unstated_variances": structure.kernel_at.unstated,
            "noise": noise if groups is None else Noise(noise, by=_label(model, groups.column)),
            "mean": _mean(model),
            "warp": structure.warps and structure.warps.warps,
            "solver": _described(model._solver_option),
            "resolved_solver": _described(structure.solver),
            "reml": structure.restricted,
            "weights_are_shares": structure.shared,
        },
        "state": describe_state(fit, 10 * rounding)
        | {
            "mean_is_solved": fit._trend is model._at_best_mean.trend,
            "noise_at_floor": fit._floored,
            "approximation": near and near.solver,
            "inducing_points": near.Z if isinstance(near, ThroughPoints) else None,
            "neighbours": describe_neighbours(near) if isinstance(near, Conditioned) else None,
            "exact": fit._solver.kind == "exact",
            "probe": probe(fit) if fit.jitter or rounding > _FELT else None,
        },
    }


def _rounding(fit: GPFit) -> float:
    """Of log|K|, and of rᵀK⁻¹r, which moves by αᵀ·δK·α."""
    misfit = EPSILON * np.square(fit._solved[:, 0]) @ fit.kernel.diagonal(fit._rows.X)
    return float(fit._solution.factor.rounding + misfit)


def probe(fit: GPFit) -> list[float]:
    """Sums that the user's code decides, and that no factorisation can spoil."""
    X, y, *_ = fit._rows
    some = X[:: -(-len(y) // _ROWS_PROBED)]
    left = y + fit._solution.columns[:, 0] - fit._trend.residual
    return [
        float(np.abs(fit.kernel.block(Pairs(some, some, same=True)).value).sum()),
        float((np.abs(left) + np.abs(y)) @ np.linspace(1, 2, len(y))),
        fit._layout.log_prior(fit._values),
    ]


def _label(model: GP, column: Any) -> Any:
    return model._data.table.label(int(column))


def _mean(model: GP) -> MeanSum:
    linear, layout = model._structure.mean, model._layout
    terms: list[Any] = ["zero" if linear.kind == "zero" else "constant"]
    if linear.kind != "zero":
        constant = layout["mean.constant"]
        terms += [constant.parameter] * (not constant.plain or constant.parameter.value is not None)
    if linear.kind == "linear":
        # A column of one category has no slope, but is still watched for new ones.
        columns = dict.fromkeys([*linear.columns.tolist(), *linear.known])
        terms.append(LinearMean([_label(model, column) for column in columns]))
    for function in model._structure.functions:
        values = {key: slot.parameter for key, slot in function.slots.items()}
        terms.append(function.mean._replace(parameters=values))
    return MeanSum(*terms)


def _described(solver: str | Solver) -> Any:
    if type(solver) is Kalman:
        return "statespace" if solver._asked else "statespace or dense"
    names: dict[type, str] = {Dense: "dense", Automatic: "approximation"}
    return names.get(type(solver), solver)


def _solver(saved: Any, rows: int) -> Any:
    solvers = {
        "dense": Dense(),
        "statespace": Kalman(rows),
        "statespace or dense": Kalman(rows, asked=False),
        "approximation": Automatic(),
    }
    return solvers[saved] if isinstance(saved, str) else checked_solver(saved)


def _pinned(kernel: Kernel) -> Kernel:
    """An origin that a file leaves open is 0."""
    check_is_kernel(kernel, "kernel")
    return kernel._replace(parts=tuple(map(_pinned, kernel.parts)), _may_move=False)


def model(saved: Record) -> GP:
    data: Any = restore_data(saved["data"])
    rows, asked = len(data.rows.y), saved["solver"]
    build = partial(_SharedGP, data.noise_floor) if saved["weights_are_shares"] else GP
    options = {key: saved[key] for key in ("noise", "mean", "warp", "reml")}
    options["kernel"] = _pinned(saved["kernel"])
    built: GP = build(data, data.given.y, solver=_solver(saved["resolved_solver"], rows), **options)
    if asked in ("statespace or dense", "approximation"):
        asked = _solver(asked, rows)
    built = built._replace(_solver_option=checked_solver(asked))
    kernel_at = built._structure.kernel_at
    kernel_at.unstated = [
        shaped(variance, "A factor's variance", *np.shape(chosen))[()]
        for variance, chosen in zip(saved["unstated_variances"], kernel_at.unstated, strict=True)
    ]
    return built if saved["updated"] is None else built._on(restore_data(saved["updated"]))


def fit(model: GP, values: Array, state: Record) -> GPFit:
    structure, rows = model._structure, model._data.rows
    prepared = near = model._prepared
    if structure.solver.kind != "exact":
        near = _approximation(model, values, state)
        prepared = Dense().prepare(rows.X, structure.kernel_at(values)) if state["exact"] else near
    solved = bool(state["mean_is_solved"])
    likelihood = MarginalLikelihood(structure, rows, prepared.factor, solve_mean=solved)
    rebuilt = GPFit(model, likelihood, values, None)._replace(
        _values=values,  # a mean that is solved for again can move in its last digits
        _near=near,
        _trend=(model._at_best_mean if solved else model._at_given_mean).trend,
        _floored=positions(state["noise_at_floor"], "noise_at_floor", 0, len(values)),
    )
    return as_found(rebuilt, state)


def _approximation(model: GP, values: Array, state: Record) -> Prepared:
    """The one that the fit had, whatever "auto" would take now, or on this machine."""
    solver, structure, rows = state["approximation"], model._structure, model._data.rows
    if isinstance(solver, Inducing):
        points = as_inputs(state["inducing_points"], "inducing_points")
        most = min(len(points), solver.points, len(rows.y))
        return ThroughPoints(
            solver, rows.X, shaped(points, "inducing_points", most, rows.X.shape[1])
        )
    if not isinstance(solver, Vecchia):
        raise ValueError("it does not name its approximation")
    kernel = structure.kernel_at(values)
    return with_neighbours(solver.prepare(rows.X, kernel).conditioned(kernel), state["neighbours"])
