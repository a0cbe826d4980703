"""Runs of other programs side by side, with the Bayes factors between them."""

import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Real
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from gpevidence.checks import Seed
from gpevidence.io.strict import strict_json
from gpevidence.model.table import Grid, Section, Sectioned, with_error, wrapped
from gpevidence.traces.runs import STEPPING_STONE, TraceRun, estimate_runs

File: TypeAlias = str | os.PathLike[str]
Files: TypeAlias = File | Iterable[File]


def compare_traces(
    files: Files | Mapping[str, Files],
    *,
    burnin: float | None = None,
    column: str | Sequence[str] | None = None,
    delta: float = 0.01,
    seed: Seed = 0,
) -> "TraceComparison":
    """Estimate the evidence of each run of BEAST or MrBayes, and compare them.

    Args:
        files: Paths, or a dict from each treatment's name to the paths of its runs.
        burnin: The fraction of a chain to drop. The default is 0.1, or 0.5 of a BEAST 2 step.
        column: The log likelihood's name, or names to add up. By default it is found.
        delta: The harmonic mean's smoothing, or 0 for the plain one.
        seed: For the bootstrap.
    """
    for name, value in {"burnin": 0 if burnin is None else burnin, "delta": delta}.items():
        if not (isinstance(value, Real) and 0 <= float(value) < 1):
            raise ValueError(f"{name} is {value!r}. Give a fraction: 0 or more, and less than 1.")
    columns = [column] if isinstance(column, str) else list(dict.fromkeys(column or ()))
    groups = files if isinstance(files, Mapping) else {"": files}
    paths = {name: _as_paths(group, name) for name, group in groups.items()}
    labels = _labels([path for group in paths.values() for path in group])
    runs, treatments = {}, {name: list[str]() for name in groups}
    for name, group in paths.items():
        for path in group:
            found = estimate_runs(path, burnin, columns, delta, seed)
            for run in found:
                label = labels[path] + f" {run.column}" * (len(found) > 1)
                runs[label] = run
                treatments[name].append(label)
    return TraceComparison(runs, treatments if isinstance(files, Mapping) else {})


def _as_paths(files: Any, treatment: str) -> list[Path]:
    several = isinstance(files, Iterable) and not isinstance(files, str)
    given = list(files) if several else [files]
    if not all(isinstance(file, str | os.PathLike) for file in given):
        raise TypeError('files takes paths, or a dict of them, as in {"clock": ["a.log"], ...}.')
    if treatment and not given:
        raise ValueError(f"The treatment {treatment!r} has no files. Give it one, or leave it out.")
    return [Path(file).expanduser() for file in given]


def _labels(paths: Sequence[Path]) -> dict[Path, str]:
    """Each file's name, with as many of its folders as tell it from the others."""
    if not paths:
        raise ValueError("There are no files to compare. Give at least one.")
    parts = [Path(os.path.abspath(path)).parts for path in paths]
    labels = {}
    for path, own in zip(paths, parts, strict=True):
        if parts.count(own) > 1:
            raise ValueError(f"{path} is given twice. Give each file once.")
        depth = 1
        while sum(other[-depth:] == own[-depth:] for other in parts) > 1:
            depth += 1
        labels[path] = Path(*own[-depth:]).as_posix()
    return labels


class TraceComparison(Sectioned):
    """What `compare_traces` returns. Print it for the tables.

    Attributes:
        runs: Each `TraceRun` by its label, in the order given.
        treatments: The labels of each treatment's runs. It is empty if none were named.
        best_runs: The label of each treatment's highest run, by stepping stone if it has any.
    """

    def __init__(
        self, runs: Mapping[str, TraceRun], treatments: Mapping[str, Sequence[str]]
    ) -> None:
        self.runs = dict(runs)
        self.treatments = {name: tuple(labels) for name, labels in treatments.items()}
        ranks = {k: (run.method == STEPPING_STONE, run.log_evidence) for k, run in runs.items()}
        self.best_runs = {k: max(labels, key=ranks.__getitem__) for k, labels in treatments.items()}

    def __getitem__(self, name: str) -> TraceRun:
        """A treatment's best run, or the run of this label."""
        if name not in self.best_runs and name not in self.runs:
            raise KeyError(f"{name!r} is none of {[*self.best_runs, *self.runs]}.")
        return self.runs[self.best_runs.get(name, name)]

    @property
    def names(self) -> list[str]:
        """What is compared: the treatments or, if there are none, the runs."""
        return list(self.treatments or self.runs)

    def log10_bayes_factor(self, first: str, second: str) -> tuple[float, float]:
        """For the first against the second, and its standard error."""
        a, b = self[first], self[second]
        if a.method != b.method:
            raise ValueError(
                f"{first!r} is by {a.method} and {second!r} by {b.method}, so their gap is mostly "
                "the harmonic mean's bias. Run stepping-stone sampling for both."
            )
        error = 0.0 if a is b else math.hypot(a.error, b.error)
        return (a.log_evidence - b.log_evidence) / math.log(10), error / math.log(10)

    def _pairs(self) -> Any:
        def pair(a: str, b: str) -> tuple[float, float]:
            alike = self[a].method == self[b].method
            return self.log10_bayes_factor(a, b) if alike else (math.nan, math.nan)

        return np.array([[pair(a, b) for b in self.names] for a in self.names])

    @property
    def log10_bayes_factors(self) -> Any:
        """For each row of `names` against each column. It is NaN where their methods differ."""
        return self._pairs()[..., 0]

    def _records(self) -> list[dict[str, Any]]:
        owners = {label: name for name, labels in self.treatments.items() for label in labels}
        return [
            {"run": label, "treatment": owners.get(label), **run._asdict()}
            for label, run in self.runs.items()
        ]

    def to_frame(self) -> Any:
        """The runs as a pandas frame, indexed by label."""
        import pandas

        return pandas.DataFrame(self._records()).set_index("run")

    def to_json(self) -> str:
        """Everything that is printed, with null for what is not known."""
        pairs = self._pairs()
        content = {
            "runs": self._records(),
            "best_runs": self.best_runs,
            "names": self.names,
            "log10_bayes_factors": pairs[..., 0],
            "log10_bayes_factor_errors": pairs[..., 1],
            "notes": list(self._notes()),
        }
        return strict_json(content)

    def _run_table(self) -> Grid:
        header = ["treatment", "run", "method", "column", "ln evidence", "ESS", "samples"]
        rows = [
            [
                str(row["treatment"]),
                row["run"] + " *" * (row["run"] in self.best_runs.values()),
                row["method"],
                row["column"],
                f"{row['log_evidence']:.2f}"
                if math.isnan(row["error"])
                else with_error(row["log_evidence"], row["error"]),
                "-" if math.isnan(row["effective_size"]) else f"{row['effective_size']:,.0f}",
                "-" if row["samples"] is None else f"{row['samples']:,}",
            ]
            for row in self._records()
        ]
        first = 0 if self.treatments else 1
        return Grid(header[first:], [row[first:] for row in rows], "<<<<>>>"[first:])

    def _factor_table(self) -> Grid:
        numbers = [f"[{number + 1}]" for number in range(len(self.names))]
        rows = [
            [f"{number} {name}", *("-" if math.isnan(x) else f"{x:.2f}" for x in factors)]
            for number, name, factors in zip(
                numbers, self.names, self.log10_bayes_factors, strict=True
            )
        ]
        return Grid(["log10 Bayes factor", *numbers], rows, "<" + ">" * len(numbers))

    def _notes(self) -> Iterator[str]:
        methods = {run.method for run in self.runs.values()}
        if len(self.names) > 1:
            yield "A positive factor favours the row over the column."
        if self.treatments:
            yield "Each treatment is represented by its best run, marked *."
        if methods != {STEPPING_STONE}:
            yield (
                "A harmonic mean hardly feels the prior, and overstates the evidence by far more "
                "than its error. Stepping-stone sampling is the one to trust."
            )
        if len(methods) > 1:
            yield "No Bayes factor is given between a harmonic mean and a stepping-stone estimate."
        for label, run in self.runs.items():
            yield from (f"{label}: {notice}." for notice in run.notices)

    def _sections(self) -> Iterator[Section]:
        yield self._run_table()
        if len(self.names) > 1:
            yield self._factor_table()
        yield wrapped(self._notes())

    def __repr__(self) -> str:
        return self.summary()
