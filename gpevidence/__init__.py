"""Gaussian process regression by marginal likelihood, and model comparison by evidence."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gpevidence import kernels, models, warps
from gpevidence.checks import NumericalError, TooLargeError
from gpevidence.gp import GP, GPFit, LinearMean, Mean, Noise
from gpevidence.gp.experts import Experts, ExpertsFit
from gpevidence.gp.search import KernelSearch, search
from gpevidence.io.saved import load, save
from gpevidence.kernels import check_kernel
from gpevidence.model import Comparison, Evidence, Fit, Model, Prediction, Profile, compare
from gpevidence.parameters import Parameter
from gpevidence.solvers import Inducing, Vecchia
from gpevidence.traces import TraceComparison, compare_traces

if TYPE_CHECKING:
    from gpevidence import plot as plot
    from gpevidence.estimators import (
        ExpertsRegressor,
        GPRegressor,
        RVMRegressor,
        SparseBayesRegressor,
    )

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


def __getattr__(name: str) -> Any:
    if name == "plot":  # it loads matplotlib
        return import_module("gpevidence.plot")
    # scikit-learn takes longer to import than all the rest.
    if name in __all__:
        from gpevidence import estimators

        return getattr(estimators, name)
    raise AttributeError(f"module 'gpevidence' has no attribute {name!r}")
