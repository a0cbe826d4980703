"""A model is named parameters and a log likelihood. This fits one, whichever it is."""

from gpevidence.model.base import Model, Plan, Rung
from gpevidence.model.energy import Energy, Likelihood, LogLikelihood
from gpevidence.model.fit import Fit

__all__ = ["Energy", "Fit", "Likelihood", "LogLikelihood", "Model", "Plan", "Rung"]
