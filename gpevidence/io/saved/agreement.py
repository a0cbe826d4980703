"""Whether a fit that was built again is the one that was saved."""

from typing import NamedTuple

import numpy as np

from gpevidence.gp import GPFit
from gpevidence.io.saved.gp import probe
from gpevidence.io.saved.state import FitType, Record
from gpevidence.io.saved.vecchia import predicts_from_the_same_rows
from gpevidence.solvers.vecchia.factor import Conditioned


class Difference(NamedTuple):
    """It is `excused` if the machine or the release can be the cause, and not the user's code."""

    text: str
    excused: bool = False


def reconciled(fit: FitType, state: Record, differences: list[Difference]) -> FitType:
    """With the saved likelihood and energy, unless its own are so far off as to be a difference."""
    probed = isinstance(fit, GPFit) and state["probe"] is not None
    if isinstance(fit, GPFit) and probed and not np.allclose(probe(fit), state["probe"], 1e-8, 0):
        differences.append(Difference("its kernel, mean, warp or priors give other values"))
    near = fit._near if isinstance(fit, GPFit) and not state["exact"] else None
    if isinstance(near, Conditioned) and not predicts_from_the_same_rows(near, state["neighbours"]):
        differences.append(Difference("Vecchia's predictions use other neighbours", True))
    saved = {key: float(state[key]) for key in ("log_likelihood", "energy")}
    if np.isfinite(saved["log_likelihood"]) and not np.isfinite(fit.log_likelihood):
        raise ValueError("its values give no finite likelihood")
    for key, old in saved.items():
        if not ((new := getattr(fit, key)) == old or abs(new - old) <= float(state["tolerance"])):
            text = f"its {key.replace('_', ' ')} is {new:.10g}, and was {old:.10g} when saved"
            why = ", as its covariance matrix is singular to rounding error" * probed
            differences.append(Difference(text + why, probed))
            return fit
    return fit._replace(**saved, log_marginal_likelihood=saved["log_likelihood"])
