"""Whether a fit that was built again is the one that was saved."""

from typing import NamedTuple

import numpy as np

from gpevidence.gp import GPFit
from gpevidence.io.saved.gp import probe
from gpevidence.io.saved.state import FitType, Record


class Difference(NamedTuple):
    """A nearly singular likelihood hangs on the machine's rounding, which then may `excuse` it."""

    text: str
    excused: bool = False


def reconciled(fit: FitType, state: Record, differences: list[Difference]) -> FitType:
    """With the saved likelihood and energy, unless its own are so far off as to be a difference."""
    probed = isinstance(fit, GPFit) and state["probe"] is not None
    if isinstance(fit, GPFit) and probed and not np.allclose(probe(fit), state["probe"], 1e-8, 0):
        differences.append(Difference("its kernel, mean, warp or priors give other values"))
    saved = {key: float(state[key]) for key in ("log_likelihood", "energy")}
    for key, old in saved.items():
        if not ((new := getattr(fit, key)) == old or abs(new - old) <= float(state["tolerance"])):
            text = f"its {key.replace('_', ' ')} is {new:.10g}, and was {old:.10g} when saved"
            why = ", as its covariance matrix is singular to rounding error" * probed
            differences.append(Difference(text + why, probed))
            return fit
    return fit._replace(**saved, log_marginal_likelihood=saved["log_likelihood"])
