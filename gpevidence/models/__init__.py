"""Model families other than Gaussian processes. Each has `fit`, `energy` and `evidence`."""

from gpevidence.models.hmm import MixedHMM, MixedHMMFit
from gpevidence.models.linear import Linear, LinearFit
from gpevidence.models.normal_gamma import NormalGamma
from gpevidence.models.phylogeny import Phylogeny, PhylogenyFit
from gpevidence.models.sparse import SparseBayes, SparseBayesFit
from gpevidence.models.statespace import States, StateSpace, StateSpaceFit, System

__all__ = [
    "Linear",
    "LinearFit",
    "MixedHMM",
    "MixedHMMFit",
    "NormalGamma",
    "Phylogeny",
    "PhylogenyFit",
    "SparseBayes",
    "SparseBayesFit",
    "StateSpace",
    "StateSpaceFit",
    "States",
    "System",
]
