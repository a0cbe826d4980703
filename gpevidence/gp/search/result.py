"""What a kernel search returns, and how it prints."""

import textwrap
from collections.abc import Iterator, Mapping
from html import escape

from gpevidence.gp.fit import GPFit
from gpevidence.gp.search.design import NO_STRUCTURE
from gpevidence.gp.search.units import listed
from gpevidence.model import Comparison
from gpevidence.model.table import WIDTH, Summarised, counted, format_table, html_table, with_error


class KernelSearch(Summarised):
    """What `search` returns. Print it for the description and the finalists.

    Attributes:
        best: The fit, on all the rows, of the finalist with the highest evidence.
        description: A sentence for each of its terms, and one for the noise.
        components: Each term's name for `best.predict(X, component=...)`, in the same order.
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
                "hide faint structure; rows= takes more. The best fit is on all of them."
            )
        doubts: dict[str, list[str]] = {}
        for rank, each in enumerate(self.comparison.evidences.values(), 1):
            if not each.reliable:
                doubts.setdefault(each.reason, []).append(str(rank))
        for reason, ranks in doubts.items():
            yield f"Not reliable (rank {listed(ranks)}): {reason}."

    def _table(self) -> tuple[list[str], list[list[str]]]:
        """A part of the comparison's, since kernels have long names."""
        chances = self.comparison.probabilities
        return ["rank", "kernel", "log evidence", "probability"], [
            [str(rank), name, with_error(each.log_evidence, each.error), f"{chances[name]:.2g}"]
            for rank, (name, each) in enumerate(self.comparison.evidences.items(), 1)
        ]

    def summary(self) -> str:
        """The best kernel in words, and the finalists' evidence."""
        indents = {"initial_indent": "  - ", "subsequent_indent": "    "}
        lines = [textwrap.fill(self._heading(), WIDTH)]
        lines += [textwrap.fill(each, WIDTH, **indents) for each in self._description]  # type: ignore[arg-type]
        lines += ["", format_table(*self._table(), "><>>"), ""]
        return "\n".join(lines + [textwrap.fill(note, WIDTH) for note in self._notes()]).rstrip()

    def _repr_html_(self) -> str:
        terms = "".join(f"<li>{escape(each)}</li>" for each in self._description)
        notes = "".join(f"<p>{escape(note)}</p>" for note in self._notes())
        table = html_table(*self._table())
        return f"<p>{escape(self._heading())}</p><ul>{terms}</ul>{table}{notes}"

    def __repr__(self) -> str:
        return f"<Kernel search: {self.comparison.best}>"
