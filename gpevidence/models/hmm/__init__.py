"""Hidden Markov models of many units, with covariates and random effects."""

from gpevidence.models.hmm.fit import MixedHMMFit
from gpevidence.models.hmm.model import MixedHMM

__all__ = ["MixedHMM", "MixedHMMFit"]
