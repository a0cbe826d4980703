"""How `compare` knows that models are of the same observations."""

from hashlib import blake2b
from typing import Any, NamedTuple

import numpy as np

from gpevidence.checks import as_numbers


class Fingerprint(NamedTuple):
    """Of a model's observations, in any order."""

    size: int
    digest: bytes

    @classmethod
    def of(cls, observations: Any) -> "Fingerprint":
        values = np.sort(as_numbers(observations, "observations"), axis=None) + 0.0  # no −0
        return cls(len(values), blake2b(values.tobytes()).digest())
