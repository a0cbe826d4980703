"""The marginal likelihood of all the outputs, as a function of one vector of values."""

from functools import partial

import numpy as np

from gpevidence.checks import Array
from gpevidence.model import LogLikelihood
from gpevidence.models.sparse.posterior import Output, Posterior
from gpevidence.parameters import Layout


class SparseLikelihood:
    """The vector has each output's precisions, and then the noises."""

    def __init__(self, outputs: list[Output], layout: Layout) -> None:
        self._outputs, self.solved = outputs, np.zeros(layout.size, bool)

    def split(self, values: Array) -> list[tuple[Array, float]]:
        count = len(self._outputs)
        return list(zip(values[:-count].reshape(count, -1), values[-count:].tolist(), strict=True))

    def posteriors(self, values: Array) -> list[Posterior]:
        return [o.at(*own) for o, own in zip(self._outputs, self.split(values), strict=True)]

    def __call__(self, values: Array, rough: bool = False) -> LogLikelihood:
        each = self.posteriors(values)
        value = sum(posterior.log_likelihood for posterior in each)
        return LogLikelihood(value, values, partial(self._slopes, each, values), 1e-14 * abs(value))

    @staticmethod
    def _slopes(
        each: list[Posterior], values: Array, stretch: Array, curvature: bool
    ) -> tuple[Array, Array | None]:
        """The curvature is about γ²/2 in a log precision, and (n − Σγ)/2 in the log noise."""
        in_precisions, in_noises = zip(*(posterior.gradient() for posterior in each), strict=True)
        bends = [p.determined * p.determined.clip(max=1) for p in each] + [
            [p.spare_rows for p in each]
        ]
        logs = stretch / values
        information = np.diag(0.5 * np.concatenate(bends) * logs**2) if curvature else None
        return np.concatenate([*in_precisions, in_noises]) * logs, information
