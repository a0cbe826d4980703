"""The loop of every model that re-estimates its parameters, as EM and MacKay's updates do."""

from collections.abc import Callable
from typing import Generic, NamedTuple, Protocol, TypeVar

from gpevidence.inference.progress import Progress


class Scored(Protocol):
    @property
    def objective(self) -> float:
        """What is maximised, in nats."""


State = TypeVar("State", bound=Scored)


class Iteration(NamedTuple, Generic[State]):
    """Where it ended, and the objective from the start to there, which never decreases."""

    state: State
    history: list[float]
    converged: bool


def iterate(
    update: Callable[[State], State],
    state: State,
    tolerance: float,
    most_steps: int,
    progress: Progress,
) -> Iteration[State]:
    """Until a step gains less than `tolerance`. One that loses is not taken."""
    history = [state.objective]
    for _ in range(most_steps):
        proposed = update(state)
        gain = proposed.objective - state.objective
        if gain > 0:
            state = proposed
            history.append(state.objective)
        progress.step(-state.objective)
        if not gain >= tolerance:
            return Iteration(state, history, True)
    return Iteration(state, history, False)
