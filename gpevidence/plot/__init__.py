"""Pictures of fits, evidences and comparisons. Each takes `ax=` and returns it.

Where a picture has several panels they share the room of `ax`, which becomes the first.
"""

from gpevidence.plot.curves import effects, samples
from gpevidence.plot.diagnostics import calibration, residuals
from gpevidence.plot.energy import path, profile
from gpevidence.plot.evidence import comparison, draws, tempering
from gpevidence.plot.maps import mean, uncertainty
from gpevidence.plot.overview import fit
from gpevidence.plot.parts import components, experts, gate

__all__ = [
    "calibration",
    "comparison",
    "components",
    "draws",
    "effects",
    "experts",
    "fit",
    "gate",
    "mean",
    "path",
    "profile",
    "residuals",
    "samples",
    "tempering",
    "uncertainty",
]
