"""A model is named parameters and a log likelihood. This fits, integrates and compares any."""

from gpevidence.model.base import Model
from gpevidence.model.comparison import Comparison, compare
from gpevidence.model.energy import Energy, Likelihood, LogLikelihood
from gpevidence.model.evidence import Evidence
from gpevidence.model.fingerprint import Fingerprint
from gpevidence.model.fit import Fit
from gpevidence.model.integrand import Integrand
from gpevidence.model.mixture_prediction import MixturePrediction
from gpevidence.model.plan import Mode, Plan, Rung
from gpevidence.model.prediction import Distribution, Prediction
from gpevidence.model.profile import Profile

__all__ = [
    "Comparison",
    "Distribution",
    "Energy",
    "Evidence",
    "Fingerprint",
    "Fit",
    "Integrand",
    "Likelihood",
    "LogLikelihood",
    "MixturePrediction",
    "Mode",
    "Model",
    "Plan",
    "Prediction",
    "Profile",
    "Rung",
    "compare",
]
