"""Each family that can be saved: how its fit is described, and how that is built again."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpevidence.checks import Array, as_count
from gpevidence.gp import GP
from gpevidence.gp.experts import Experts, ExpertsFit
from gpevidence.gp.experts.em import Mixture
from gpevidence.gp.experts.expert import _SharedGP, _SharedLine, is_line
from gpevidence.gp.experts.gate import Gate
from gpevidence.inference.fixed_point import Iteration
from gpevidence.io.saved import gp
from gpevidence.io.saved.agreement import Difference, reconciled
from gpevidence.io.saved.data import describe_data, named, restore_data
from gpevidence.io.saved.own import Own, require_gradient
from gpevidence.io.saved.state import (
    Record,
    conditioned,
    describe_state,
    shaped,
    values_for,
)
from gpevidence.kernels import Kernel
from gpevidence.model import Fingerprint, Fit
from gpevidence.model.function import FunctionModel
from gpevidence.models import ODE, Linear, SparseBayes, SparseBayesFit, StateSpace
from gpevidence.parameters import Slot
from gpevidence.solvers.base import EPSILON

# In nats. Numba and SciPy solve an ODE to the same tolerance, but not to the same digits, and
# with tiny noise that counts for more than this: a tighter solution tells how much.
_INTEGRATION_ERROR = 0.01


class Family(NamedTuple):
    """`describe` gives the "model" record that `model` builds, and the "state" that `fit` takes."""

    models: tuple[type, ...]
    describe: Callable[[Any], Record]
    model: Callable[[Record], Any]
    fit: Callable[[Any, Array, Record], Any] = conditioned


def _stated(slots: dict[str, Slot]) -> Record:
    return {name: slot.parameter for name, slot in slots.items()}


def _describe_linear(fit: Any) -> Record:
    model = fit.model
    arguments = {
        "X": model.X if model.X.shape[1] else None,
        "names": model._names and list(model._names),
        "y": model.y,
        "intercept": False,
        "slope": None,
        "prior": model._prior,
        "shares": model._shares if isinstance(model, _SharedLine) else None,
    }
    stated = _stated({slot.name: slot for slot in model._layout.slots})
    return {"model": arguments | stated, "state": describe_state(fit, _rounding(fit))}


def _rounding(fit: Any) -> float:
    """In nats. The residuals of an exact fit are rounding error, and so is its noise."""
    with np.errstate(all="ignore"):
        error = 10 * EPSILON * np.sum(np.abs(fit.model.y) / np.sqrt(fit.parameters["noise"]))
    return float(error) if np.isfinite(error) else 0.0


def _linear(saved: Record) -> Linear:
    X, y = None if saved["X"] is None else named(saved["X"], saved["names"]), saved["y"]
    options = {key: saved[key] for key in ("intercept", "slope", "noise", "prior")}
    if saved["shares"] is None:
        return Linear(X, y, **options)
    return _SharedLine(shaped(saved["shares"], "shares", len(y)), X, y, **options)


def _describe_sparse(fit: SparseBayesFit) -> Record:
    model, basis = fit.model, fit.model.basis
    arguments = {
        "X": model.X,
        "names": model._names and list(model._names),
        "y": model.y,
        "basis": basis if isinstance(basis, Kernel) else Own("function", "basis", basis),
        "shared": model.shared,
        "intercept": model._design.intercept,
        "method": model.method,
        "penalty": model.penalty,
    }
    found = {
        "history": fit.history if model.y.ndim == 2 else [fit.history],
        "pruned_at": [output.ceiling for output in model._outputs],
        "added_variance": fit._doubt,
    }
    return {
        "model": arguments | model._stated,
        "state": describe_state(fit, _rounding(fit)) | found,
    }


def _sparse(saved: Record) -> SparseBayes:
    options = {key: value for key, value in saved.items() if key not in ("X", "names")}
    return SparseBayes(named(saved["X"], saved["names"]), **options)


def _sparse_fit(model: SparseBayes, values: Array, state: Record) -> SparseBayesFit:
    histories = []
    each = zip(model._outputs, state["pruned_at"], state["history"], strict=True)
    for output, ceiling, history in each:
        # A pruned weight's precision is just this, so rounding must not move it.
        output.ceiling = shaped(ceiling, "pruned_at", *np.shape(output.ceiling))[()]
        histories.append(shaped(history, "history", len(history)))
    fit = conditioned(model, values, state)
    added = state.get("added_variance", np.zeros(len(histories)))  # version 1 has none
    added = shaped(added, "added_variance", len(histories)).clip(min=0)
    return fit._replace(history=fit._each(histories), _doubt=added)


def _describe_state_space(fit: Any) -> Record:
    builder = fit.model._builder
    arguments = {
        "y": fit.model.y,
        "system": Own("function", "system", builder.function),
        "parameters": _stated(builder._slots),
    }
    return {"model": arguments, "state": describe_state(fit)}


def _describe_ode(fit: Any) -> Record:
    model, solver = fit.model, fit.model._exact.solver
    arguments = {
        "t": model.t,
        "y": model.y,
        "rhs": Own("function", "rhs", solver.rhs.function),
        "t0": model.t0,
        "distribution": model.distribution,
        "observed": list(model.observed),
        "breaks": solver._breaks,
        "tolerance": model._exact._tolerance,
        "max_steps": solver.max_steps,
    }
    with np.errstate(all="ignore"):
        shift = abs(model._exact.batch(fit._values[None], 100)[0] - fit.log_likelihood)
    error = _INTEGRATION_ERROR + 10 * (float(shift) if np.isfinite(shift) else 0)
    return {"model": arguments | model._stated, "state": describe_state(fit, error)}


def _ode(saved: Record) -> ODE:
    # The names are written into the source that is compiled, where other text could be code.
    parameters = {**saved["parameters"]}
    if odd := [name for name in parameters if not name.isidentifier()]:
        raise ValueError(f"an ODE's parameters need names that Python allows, unlike {odd[0]!r}")
    return ODE(**saved)


def _describe_function(fit: Any) -> Record:
    own, fingerprint = fit.model._function, fit.model._fingerprint
    arguments = {
        "log_likelihood": Own("function", "log_likelihood", own.function),
        "parameters": _stated(own._slots),
        "gradient": Own("gradient", "gradient", own.gradient),
        "vectorized": bool(own._vectorized),
        "fingerprint": fingerprint and list(fingerprint),
    }
    return {"model": arguments, "state": describe_state(fit)}


def _function(saved: Record) -> FunctionModel:
    require_gradient(saved["gradient"])
    arguments = {key: value for key, value in saved.items() if key != "fingerprint"}
    fingerprint = saved["fingerprint"] and Fingerprint(*saved["fingerprint"])
    return FunctionModel(**arguments, observations=None)._replace(_fingerprint=fingerprint)


def _describe_experts(fit: ExpertsFit) -> Record:
    model = fit.model
    kernels = [kernel or "linear" for kernel in model._kernels]
    arguments = {
        "data": describe_data(model._data),
        "experts": model.experts,
        "kernel": kernels if len(kernels) > 1 else kernels[0],
        "gate": model.gate,
    }
    state = {
        "experts": [describe(expert) for expert in fit.experts],
        "gate": {key: getattr(fit._gate, key) for key in ("centre", "spread", "coefficients")},
        "responsibilities": fit.responsibilities,
        "history": fit.history,
        "converged": fit.converged,
    }
    return {"model": arguments | model._options, "state": state}


def _experts(saved: Record) -> Experts:
    data: Any = restore_data(saved["data"])
    options = {key: saved[key] for key in ("experts", "kernel", "gate", "mean", "solver")}
    return Experts(data.table, data.given.y, copies=data.copies, **options)._replace(_data=data)


def _experts_fit(model: Experts, experts: list[Any], state: Record) -> ExpertsFit:
    data, count = model._data, as_count(len(experts), "The number of experts")
    numbers = model._inputs.numbers(data.rows.X)
    if any(e.model.X.shape[1] != (numbers if is_line(e) else model.X).shape[1] for e in experts):
        raise ValueError("an expert's columns do not match X")
    even = Gate.even(model.gate, numbers, count)._asdict()
    keys = ("centre", "spread", "coefficients")
    gate = Gate(model.gate, *(shaped(state["gate"][key], key, *even[key].shape) for key in keys))
    shares = np.zeros((count, len(data.rows.y)))
    shares.T[data.place] = shaped(state["responsibilities"], "shares", len(data.place), count)
    history = shaped(state["history"], "history", len(state["history"])).tolist()
    mixture = Mixture([], experts, gate, shares, gate.log_weights(numbers), history[-1])
    return ExpertsFit(model, Iteration(mixture, history, bool(state["converged"])))


FAMILIES = {
    "GP": Family((GP, _SharedGP), gp.describe, gp.model, gp.fit),
    "Experts": Family((Experts,), _describe_experts, _experts),
    "Linear": Family((Linear, _SharedLine), _describe_linear, _linear),
    "SparseBayes": Family((SparseBayes,), _describe_sparse, _sparse, _sparse_fit),
    "StateSpace": Family((StateSpace,), _describe_state_space, lambda saved: StateSpace(**saved)),
    "ODE": Family((ODE,), _describe_ode, _ode),
    "Function": Family((FunctionModel,), _describe_function, _function),
}


def describe(fit: Fit | ExpertsFit) -> Record:
    for name, family in FAMILIES.items():
        if type(fit.model) in family.models:
            return {"family": name} | family.describe(fit)
    raise TypeError(
        f"A fit of a {type(fit.model).__name__} cannot be saved, as the format has no record of "
        "that class. Keep fit.parameters for model.condition, or pickle the fit for this release."
    )


def rehearse(record: Record) -> None:
    """Build the model and check the values against it, but factorise nothing."""
    model = FAMILIES[record["family"]].model(record["model"])
    if isinstance(model, Experts):
        for expert in record["state"]["experts"]:
            rehearse(expert)
    else:
        values_for(model, record["state"])


def restore(record: Record, differences: list[Difference]) -> Any:
    """Any way in which it is not the fit that was saved is added to `differences`."""
    family, state = FAMILIES[record["family"]], record["state"]
    model = family.model(record["model"])
    if isinstance(model, Experts):
        if any(expert["family"] not in ("GP", "Linear") for expert in state["experts"]):
            raise ValueError("an expert is neither a Gaussian process nor a line")
        return _experts_fit(model, [restore(e, differences) for e in state["experts"]], state)
    return reconciled(family.fit(model, values_for(model, state), state), state, differences)
