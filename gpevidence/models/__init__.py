"""Model families other than Gaussian processes. Each has `fit`, `energy` and `evidence`."""

from gpevidence.models.linear import Linear, LinearFit
from gpevidence.models.normal_gamma import NormalGamma
from gpevidence.models.sparse import SparseBayes, SparseBayesFit
from gpevidence.models.statespace import States, StateSpace, StateSpaceFit, System

__all__ = [
    "Linear",
    "LinearFit",
    "NormalGamma",
    "SparseBayes",
    "SparseBayesFit",
    "StateSpace",
    "StateSpaceFit",
    "States",
    "System",
]
