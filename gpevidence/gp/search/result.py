"""What a kernel search returns, and how it prints."""

import textwrap
from collections.abc import Iterator, Mapping

from gpevidence.checks.wording import counted, term
from gpevidence.gp.fit import GPFit
from gpevidence.gp.search.design import NO_STRUCTURE
from gpevidence.gp.search.units import listed
from gpevidence.model import Comparison
from gpevidence.model.table import WIDTH, Grid, Section, Sectioned, with_error, wrapped


class KernelSearch(Sectioned):
    """What `search` returns. Print it for the description and the finalists.

    Attributes:
        best: The fit, on all the rows, of the finalist with the highest evidence.
        description: Sentences: any mean that is more than a constant, each term, and the noise.
        components: Each term's name for `best.predict(X, component=...)`, in the terms' order.
        comparison: The finalists, and the model with no structure.
        tried: Laplace's rough log evidence of each kernel that was tried, best first.
        rows: How many rows the kernels were compared on.
        complete: Whether it ended by itself. If so, more time would have changed nothing.
    """

    def __init__(
        self,
        best: GPFit,
        description: list[str],
        components: list[str],
        comparison: Comparison,
        tried: Mapping[str, float],
        rows: int,
        complete: bool,
    ) -> None:
        self.best, self.comparison, self.rows, self.complete = best, comparison, rows, complete
        self._description, self.components = tuple(description), tuple(components)
        self._tried = sorted(tried.items(), key=lambda item: -item[1])

    @property
    def description(self) -> list[str]:
        return list(self._description)

    @property
    def tried(self) -> dict[str, float]:
        return dict(self._tried)

    def _heading(self) -> str:
        among = f"among {counted(len(self._tried), 'kernel')}"
        if self.comparison.best == NO_STRUCTURE:
            return f"The search found nothing, {among}{' and in the time' * (not self.complete)}."
        return f"The best {among} is {self.comparison.best}."

    def _notes(self) -> Iterator[str]:
        if not self.complete:
            yield "The time limit cut the search short. More seconds may give a better result."
        if self.rows < (every := len(self.best._rows.y)):
            yield (
                f"The kernels were compared on {self.rows:,} of the {every:,} rows, which may "
                f"hide faint structure; {term('rows=')} takes more. The best fit is on all of them."
            )
        doubts: dict[str, list[str]] = {}
        for rank, each in enumerate(self.comparison.evidences.values(), 1):
            if not each.reliable:
                doubts.setdefault(each.reason, []).append(str(rank))
        for reason, ranks in doubts.items():
            yield f"Not reliable (rank {listed(ranks)}): {reason}."

    def _table(self) -> Grid:
        """A part of the comparison's, since kernels have long names."""
        chances = self.comparison.probabilities
        rows = [
            [str(rank), name, with_error(each.log_evidence, each.error), f"{chances[name]:.2g}"]
            for rank, (name, each) in enumerate(self.comparison.evidences.items(), 1)
        ]
        return Grid(["rank", "kernel", "log evidence", "probability"], rows, "><>>")

    def _sections(self) -> Iterator[Section]:
        yield wrapped([self._heading()]) + [
            textwrap.fill(each, WIDTH, initial_indent="  - ", subsequent_indent="    ")
            for each in self._description
        ]
        yield self._table()
        yield wrapped(self._notes())

    def __repr__(self) -> str:
        return f"<Kernel search: {self.comparison.best}>"
