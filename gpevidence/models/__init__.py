"""Model families other than Gaussian processes. Each has `fit`, `energy` and `evidence`."""

from gpevidence.models.hmm import MixedHMM, MixedHMMFit
from gpevidence.models.linear import Linear, LinearFit
from gpevidence.models.normal_gamma import NormalGamma
from gpevidence.models.ode import ODE, ODEFit
from gpevidence.models.phylogeny import Phylogeny, PhylogenyFit
from gpevidence.models.sparse import SparseBayes, SparseBayesFit
from gpevidence.models.statespace import States, StateSpace, StateSpaceFit, System

__all__ = [
    "ODE",
    "Linear",
    "LinearFit",
    "MixedHMM",
    "MixedHMMFit",
    "NormalGamma",
    "ODEFit",
    "Phylogeny",
    "PhylogenyFit",
    "SparseBayes",
    "SparseBayesFit",
    "StateSpace",
    "StateSpaceFit",
    "States",
    "System",
]
