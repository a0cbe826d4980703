"""The Gaussian process model and its fit."""

from gpevidence.gp.fit import GPFit
from gpevidence.gp.model import GP
from gpevidence.gp.prediction import Prediction

__all__ = ["GP", "GPFit", "Prediction"]
