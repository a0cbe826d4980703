"""The Gaussian process model and its fit."""

from gpevidence.gp.fit import GPFit
from gpevidence.gp.means import LinearMean, Mean
from gpevidence.gp.model import GP
from gpevidence.gp.noise import Noise

__all__ = ["GP", "GPFit", "LinearMean", "Mean", "Noise"]
