"""Growing a kernel: the best design so far has its children tried, until none is better."""

import math
from functools import partial

from gpevidence.checks import NumericalError
from gpevidence.gp.search.candidate import Arena, Candidate
from gpevidence.gp.search.clock import Clock
from gpevidence.gp.search.clues import Clues
from gpevidence.gp.search.design import Design
from gpevidence.gp.search.moves import Move, Moves
from gpevidence.inference.progress import Progress
from gpevidence.kernels import RBF, Linear
from gpevidence.numerics.parallel import parallel_map

# Among many candidates one wins by chance, so each base kernel must earn this many nats, and
# structure of any kind some more. A choice among columns costs the log of their number as well.
_PRICE_OF_A_PIECE, _PRICE_OF_STRUCTURE = 2.5, 2.5
# Every child takes a few steps, and the leaders go on to their peaks.
_FIRST_STEPS, _LEADERS, _MOST_STEPS = 4, 3, 40
# A child that is this far behind its parent after its first steps will not catch up.
_HOPELESS = 8.0
_MOST_ROUNDS, _FINALISTS = 24, 3


class Growth:
    """It runs when it is made. `tried` has every candidate that was fitted."""

    def __init__(self, arena: Arena) -> None:
        self.arena, (study, _, clock) = arena, arena
        columns = max(len(study.axes) + len(study.categories), 1)
        self._price = _PRICE_OF_A_PIECE + math.log(columns)
        endless = arena._replace(clock=Clock(math.inf, Progress("", False)))
        if not (plain := endless.climb(_MOST_STEPS, [Design()])):
            raise NumericalError(
                "The likelihood fails even with no kernel. Let the noise be fitted."
            )
        self.tried, parent = [plain], None
        for _ in range(0 if study.is_explained else _MOST_ROUNDS):
            if parent is self.leader or clock.left < 0:
                break
            parent = self.leader
            clock.describe(parent.design.name(study.table))
            self._expand(parent)

    def _cost(self, candidate: Candidate) -> float:
        """Lines are free beside their product, which needs them unless its origin is the mean."""
        straight = [t for t in candidate.design.terms if all(p.kind is Linear for p in t.pieces)]
        crossed = {column for term in straight if len(term.columns) > 1 for column in term.columns}
        free = sum(len(term.pieces) == 1 and term.columns[0] in crossed for term in straight)
        pieces = len(candidate.design.pieces) - free
        return self._price * pieces + _PRICE_OF_STRUCTURE * bool(pieces)

    def _score(self, candidate: Candidate) -> float:
        return candidate.log_evidence - self._cost(candidate)

    @property
    def _ranked(self) -> list[Candidate]:
        return sorted(filter(self._is_sound, self.tried), key=self._score, reverse=True)

    @property
    def leader(self) -> Candidate:
        return self._ranked[0]

    def _is_sound(self, candidate: Candidate) -> bool:
        """A cycle that has become something else would be described wrongly."""
        cycles = (term for term in candidate.design.terms if term.pieces[0].is_cycle)
        axes = self.arena.study.axes
        return all(axes[term.pieces[0].columns[0]].shows(term.period) for term in cycles)

    def _is_allowed(self, design: Design) -> bool:
        study, data, _ = self.arena
        if study.options.get("solver") == "statespace":
            return study.is_series(design)
        # On a long series, an RBF would cost the exact solver.
        long = data is not study.data and len(study.axes) == 1
        return not (long and any(piece.kind is RBF for piece in design.pieces))

    def _climbed(self, moves: list[Move], steps: int) -> list[Candidate]:
        return [found for found in parallel_map(partial(self.arena.climb, steps), moves) if found]

    def _expand(self, parent: Candidate) -> None:
        study, data, _ = self.arena
        settled = [each.design for each in self.tried if each.converged]
        try:
            moves = list(Moves(study, parent.design, Clues(study, data, parent.design)))
        except NumericalError:
            return
        moves = [m for m in moves if self._is_allowed(m[0]) and not any(map(m[0].is_like, settled))]
        children = sorted(self._climbed(moves, _FIRST_STEPS), key=self._score, reverse=True)
        bar = self._score(parent) - _HOPELESS
        hopeful = [c for c in children if self._is_sound(c) and self._score(c) > bar][:_LEADERS]
        going = [child for child in hopeful if not child.converged]
        arrived = self._climbed([[child.design] for child in going], _MOST_STEPS)
        if len(arrived) == len(going):
            children = [child for child in children if not any(child is each for each in going)]
        self.tried += arrived + children

    def finalists(self) -> list[Candidate]:
        """No structure, the leader, and its nearest rivals that are no more elaborate.

        One of them is simpler, in case a part of the leader is only an error of Laplace's estimate.
        """
        ranked = self._ranked
        best: dict[object, Candidate] = {}
        for each in ranked:
            if self._cost(each) <= self._cost(ranked[0]):
                best.setdefault(each.design.form, each)
        plain = best.pop(())
        rivals = list(best.values())
        simpler = [
            each for each in rivals[_FINALISTS - 1 :] if self._cost(each) < self._cost(ranked[0])
        ]
        return [plain, *(rivals[: _FINALISTS - 1] + (simpler or rivals[_FINALISTS - 1 :])[:1])]
