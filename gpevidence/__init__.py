"""Gaussian process regression by marginal likelihood, and model comparison by evidence."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gpevidence import kernels, warps
from gpevidence.checks import NumericalError, TooLargeError
from gpevidence.gp import GP, GPFit, LinearMean, Mean, Noise
from gpevidence.kernels import check_kernel
from gpevidence.model import Comparison, Evidence, Fit, Model, Prediction, Profile, compare
from gpevidence.parameters import Parameter
from gpevidence.solvers import Inducing, Vecchia

if TYPE_CHECKING:
    from gpevidence import models
    from gpevidence import plot as plot
    from gpevidence.estimators import (
        ExpertsRegressor,
        GPRegressor,
        RVMRegressor,
        SparseBayesRegressor,
    )
    from gpevidence.gp.experts import Experts, ExpertsFit
    from gpevidence.gp.search import KernelSearch, search
    from gpevidence.io.saved import load, save
    from gpevidence.traces import TraceComparison, compare_traces

__all__ = [
    "GP",
    "Comparison",
    "Evidence",
    "Experts",
    "ExpertsFit",
    "ExpertsRegressor",
    "Fit",
    "GPFit",
    "GPRegressor",
    "Inducing",
    "KernelSearch",
    "LinearMean",
    "Mean",
    "Model",
    "Noise",
    "NumericalError",
    "Parameter",
    "Prediction",
    "Profile",
    "RVMRegressor",
    "SparseBayesRegressor",
    "TooLargeError",
    "TraceComparison",
    "Vecchia",
    "check_kernel",
    "compare",
    "compare_traces",
    "kernels",
    "load",
    "models",
    "save",
    "search",
    "warps",
]

# These load on first use, so that a plain fit waits for none of them.
_HOMES = {
    "estimators": ("ExpertsRegressor", "GPRegressor", "RVMRegressor", "SparseBayesRegressor"),
    "gp.experts": ("Experts", "ExpertsFit"),
    "gp.search": ("KernelSearch", "search"),
    "io.saved": ("load", "save"),
    "traces": ("TraceComparison", "compare_traces"),
}


def __getattr__(name: str) -> Any:
    if name in ("models", "plot"):
        return import_module(f"gpevidence.{name}")
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"gpevidence.{home}"), name)
    raise AttributeError(f"module 'gpevidence' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "plot"]
