"""Where a unit's random effects enter the model."""

from itertools import permutations
from typing import Any, NamedTuple

import numpy as np

from gpevidence.checks import Array

MOST_EFFECTS = 2


class Effect(NamedTuple):
    """It is added to the shift of these `states`, times a `covariate` if it has one, and to the
    logits of these `moves`. Both are masks."""

    name: str
    states: Array
    moves: Array
    covariate: int | None = None

    @property
    def singles_out_states(self) -> bool:
        return bool(self.moves.any() or not self.states.all())


def effects_of(given: Any, states: int, covariates: list[str]) -> list[Effect]:
    if given is None:
        return []
    names = [str(name) for name in ([given] if np.isscalar(given) else given)]
    names = [own for name in names for own in (["up", "down"] if name == "transitions" else [name])]
    every, unit = np.ones(states), np.eye(states)
    known = {"emission": Effect("emission", every, 0 * unit)}
    if states > 1:
        moves = {"up": np.triu(1 - unit), "down": np.tril(1 - unit)}
        moves |= {
            f"{j}->{k}": np.outer(unit[j], unit[k]) for j, k in permutations(range(states), 2)
        }
        known |= {
            f"emission {k}": Effect(f"emission {k}", unit[k], 0 * unit) for k in range(states)
        }
        known |= {name: Effect(name, 0 * every, mask) for name, mask in moves.items()}
    for index, name in enumerate(covariates):
        if name in known and name in names:
            raise ValueError(
                f"random_effects has {name!r}, which is also a covariate. Rename that."
            )
        known[name] = Effect(name, every, 0 * unit, index)
    for name in names:
        if name not in known:
            choices = ", ".join(map(repr, ["transitions"] * (states > 1) + list(known)))
            raise ValueError(f"random_effects has {name!r}. Choose from {choices}.")
    effects = [known[name] for name in names]
    if len(effects) > MOST_EFFECTS:
        raise ValueError(f"random_effects has {len(effects)} effects, {names}. Give one or two.")
    if len(effects) == 2 and len({str(effect[1:]) for effect in effects}) == 1:
        raise ValueError(f"random_effects has the same effect twice, {names}. Give it once.")
    return effects


def covariance_root(variances: Array, correlation: Any) -> Array:
    """The lower Cholesky factor. Both may have a first axis of rows."""
    size, root = variances.shape[-1], np.zeros((*np.shape(correlation), 2, 2))
    root[..., 0, 0], root[..., 1, 0], root[..., 1, 1] = 1, correlation, np.sqrt(1 - correlation**2)
    return np.sqrt(variances)[..., None] * root[..., :size, :size]


def covariance_scores(squares: Array, correlation: float) -> dict[str, Array]:
    """Each unit's slopes in the log variances and the correlation.

    `squares` is the posterior mean of uuᵀ, where the effects are the root times u.
    """
    size = squares.shape[-1]
    root = covariance_root(np.ones(size), correlation)
    in_root = np.linalg.inv(root).T @ (squares - np.eye(size))
    scores = {"effect_variance": 0.5 * (in_root * root).sum(axis=-1).T}
    if size == 2:
        scores["effect_correlation"] = in_root[:, 1] @ [1, -correlation / root[1, 1]]
    return scores
