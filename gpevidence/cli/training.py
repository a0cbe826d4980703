"""From a table and the options of `fit` or `compare` to the arguments of a GP."""

import argparse
import math
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpevidence.checks import Array
from gpevidence.checks.table import Table
from gpevidence.checks.wording import counted
from gpevidence.cli import reading
from gpevidence.cli.reading import NAMES, number
from gpevidence.io.tables.cells import Cells
from gpevidence.io.tables.kinds import Kind, read_column
from gpevidence.io.tables.sheet import Sheet
from gpevidence.io.tables.text import lines_called, listed, quoted
from gpevidence.io.tables.values import read_numbers, read_numbers_in
from gpevidence.kernels import Kernel
from gpevidence.kernels.text import KERNELS, parse_kernel
from gpevidence.solvers import SOLVERS
from gpevidence.warps.chain import WARPS

KERNEL_HELP = (
    "A kernel is sums and products of these, in any case, with brackets and optional arguments, "
    f'as in "RBF(columns=age) + Periodic(period=fixed(1 year)) * RBF": {", ".join(KERNELS)}.'
)
_KINDS: dict[str, Kind] = {"numbers": "number", "dates": "date", "categories": "category"}
_TOTAL = re.compile(r"(?i)(.* |sub-?)?tota(ls?|al|le):?|total .*|(sum|summe|gesamt|average|mean):?")
_IDENTIFIER = re.compile(
    r"(?i:(.*[\W_])?id|index|row\W?(names?|num(ber)?)?|unnamed: 0|#|no\.)|.*[a-z]I[dD]"
)


POSITIVE = number("a number above 0", lambda value: 0 < value < math.inf)


def add_arguments(parser: argparse.ArgumentParser) -> Callable[..., Any]:
    """Returns the means to add to the model's options."""
    parser.epilog = KERNEL_HELP
    parser.add_argument("data", type=Path, help="a table, with a row of names above its rows")
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument(
        "--progress",
        action=argparse.BooleanOptionalAction,
        help="a bar on standard error (on long runs in a terminal)",
    )
    add = parser.add_argument_group("columns").add_argument
    add("--target", required=True, metavar="NAME", help="the column to explain")
    add("--inputs", **NAMES, help="the columns to explain it by (all the others)")
    add("--ignore", **NAMES, help="columns to leave out")
    for option in _KINDS:
        add(f"--{option}", **NAMES, help=f"inputs to read as {option}, however they look")
    add("--error", metavar="NAME", help="the target's known standard deviations")
    add("--weights", metavar="NAME", help="the rows' relative precisions")
    add("--missing", choices=("refuse", "drop"), default="refuse", help="rows with gaps (refuse)")
    add = parser.add_argument_group("model").add_argument
    add("--mean", choices=("zero", "constant", "linear"), default="constant", help="(constant)")
    add("--warp", choices=WARPS, action="append", help="transform the target; repeat it to chain")
    add("--no-noise", action="store_true", help="the target is exact, or has only its --error")
    add("--solver", choices=SOLVERS, default="auto", help="(auto)")
    add("--copies", choices=("auto", "keep", "merge"), default="auto", help="repeated rows (auto)")
    add(
        "--seed",
        type=number("0 or more", lambda n: n >= 0, int),
        default=0,
        metavar="N",
        help="(0)",
    )
    reading.add_arguments(parser)
    return add


class _Named(np.ndarray[Any, Any]):
    """An array with a name, as a series has, for pictures and saved fits to take."""

    name: str


class Training(NamedTuple):
    """`options` are a GP's keywords, and `kernels` are those that were written."""

    sheet: Sheet
    X: Any
    y: _Named
    kernels: list[Kernel]
    options: dict[str, Any]

    def __str__(self) -> str:
        plural = {kind: option for option, kind in _KINDS.items()}
        inputs = ", ".join(f"{name} ({plural[kind]})" for name, kind in self.inputs.items())
        return f"{self.y.name} from {inputs}, on {counted(len(self.y), 'row')}"

    @property
    def inputs(self) -> dict[str, Kind]:
        return {name: own.kind for name, own in zip(self.X.columns, self.X.kinds, strict=True)}

    def record(self, notes: Sequence[str]) -> dict[str, Any]:
        about = {"target": self.y.name, "inputs": self.inputs, "rows": len(self.y)}
        return about | {"notes": [*self.sheet.notes, *notes]}


def read(options: argparse.Namespace, kernels: Sequence[str]) -> Training:
    with reading.table(options.data, [options.target, *options.inputs], options) as sheet:
        given = {"--target": options.target, "--error": options.error, "--weights": options.weights}
        roles = {role: sheet.find(name, role) for role, name in given.items() if name is not None}
        kinds = _declared_kinds(sheet, options)
        _refuse_totals(sheet, kinds)
        inputs = _inputs(sheet, roles, kinds, options)
        values = _read_roles(sheet, roles)
        encoded = [read_column(Cells(sheet, column), kinds.get(column)) for column in inputs]
        values |= {column: own for column, (own, _) in zip(inputs, encoded, strict=True)}
        way_out = "leave those rows out with --missing drop" * (options.missing == "refuse")
        gaps = reading.incomplete_rows(sheet, values, way_out, "are left out")

    def input_called(name: str) -> str:
        if (column := sheet.find(name, "the kernel")) not in inputs:
            raise ValueError(f"{quoted(name)} is not among the inputs, {listed(X.columns)}.")
        return sheet.names[column]

    X = Table(
        np.column_stack([values[column] for column in inputs]),
        tuple(kind for _, kind in encoded),
        tuple(sheet.names[column] for column in inputs),
    )
    keywords = {key: getattr(options, key) for key in ("mean", "warp", "solver", "copies")}
    keywords |= {
        "missing": "drop" if gaps.any() else "raise",
        "noise": 0 if options.no_noise else None,
    }
    for role, key in (("--error", "y_error"), ("--weights", "weights")):
        keywords[key] = values[roles[role]] if role in roles else None
    y = values[roles["--target"]].view(_Named)
    y.name = sheet.names[roles["--target"]]
    parsed = [parse_kernel(text, input_called) for text in kernels]
    return Training(sheet, X, y, parsed, keywords)


def _read_roles(sheet: Sheet, roles: dict[str, int]) -> dict[int, Array]:
    values: dict[int, Array] = {}
    values[roles["--target"]], unit = read_numbers(Cells(sheet, roles["--target"]))
    if (column := roles.get("--error")) is not None:
        values[column] = read_numbers_in(Cells(sheet, column), unit, "the target")
    if (column := roles.get("--weights")) is not None:
        values[column], _ = read_numbers(Cells(sheet, column))
    for column in list(values)[1:]:
        for row in np.flatnonzero(values[column] < 0)[:1]:
            raise sheet.refusal(column, row, "but it must be 0 or more.")
    return values


def _declared_kinds(sheet: Sheet, options: argparse.Namespace) -> dict[int, Kind]:
    kinds: dict[int, Kind] = {}
    for option, kind in _KINDS.items():
        for column in reading.named(sheet, getattr(options, option), f"--{option}"):
            if kinds.setdefault(column, kind) != kind:
                raise ValueError(f"{quoted(sheet.names[column])} is given two kinds. Choose one.")
    return kinds


def _refuse_totals(sheet: Sheet, kinds: dict[int, Kind]) -> None:
    """The label of such a row may be in a column that is not read, or would pass for a category.

    Only a lone one in the last row is plain enough to refuse. The others are noted.
    """
    for column, texts in enumerate(sheet.columns):
        has_letters = (whole := "".join(texts)).lower() != whole.upper()
        labels = has_letters and set(filter(_TOTAL.fullmatch, set(texts)))
        if column in kinds or not labels:
            continue
        cells, rows = Cells(sheet, column), [n for n, text in enumerate(texts) if text in labels]
        if rows == [len(texts) - 1]:
            way_out = f"Remove it, or give {cells.option('categories')}."
            raise sheet.refusal(column, -1, f"so this looks like a row of totals. {way_out}")
        lines = lines_called([sheet.lines[row] for row in rows])
        cells.note(f"{quoted(texts[rows[0]])} may mark totals, which count as data: {lines}.")


def _inputs(
    sheet: Sheet, roles: dict[str, int], kinds: dict[int, Kind], options: argparse.Namespace
) -> list[int]:
    chosen = reading.named(sheet, options.inputs, "--inputs")
    uses = [*roles.items(), *(("--inputs", column) for column in chosen)]
    for name in options.ignore:  # a name that is repeated can be left out, though not read
        ignored = sheet.matches(name) or reading.named(sheet, [name], "--ignore")
        uses += [("--ignore", column) for column in ignored]
    taken: dict[int, str] = {}
    for option, column in uses:
        if taken.setdefault(column, option) != option:
            name = quoted(sheet.names[column])
            raise ValueError(f"{name} is given to both {taken[column]} and {option}. Choose one.")
    chosen = chosen or _informative(
        sheet, [c for c in range(len(sheet.header)) if c not in taken], kinds
    )
    if not chosen:
        raise ValueError(
            f"{sheet.path} has no other column that varies, to explain the target by. Add one, or "
            "name one with --inputs."
        )
    for column in kinds.keys() - chosen:
        sheet.notes.append(f"{quoted(sheet.names[column])} is given a kind, but is not an input.")
    return [sheet.find(sheet.names[column], "--inputs") for column in chosen]  # refuses duplicates


def _informative(sheet: Sheet, columns: list[int], kinds: dict[int, Kind]) -> list[int]:
    """Less those that never vary, and the nameless index that pandas and R write."""
    every = [Cells(sheet, column) for column in columns]
    varying = [cells for cells in every if not cells.never_varies]
    kept = []
    for cells in every:
        texts, name = cells.texts, sheet.header[cells.column]
        counts = all(map(str.isdigit, texts)) and len(set(texts)) == len(texts)
        counts = counts and len(varying) > 1 and cells.column not in kinds
        if counts and _IDENTIFIER.fullmatch(name):
            raise ValueError(
                f"{sheet.path}: {quoted(name)} has another whole number in every row, like an "
                f"identifier. Leave it out with {cells.option('ignore')}, or keep it with "
                f"{cells.option('numbers')}."
            )
        if cells.never_varies or (counts and not name):
            why = "never varies" if cells.never_varies else "has no name and only counts the rows"
            sheet.notes.append(f"{quoted(cells.name)} {why}, so it is left out.")
        else:
            kept.append(cells.column)
    return kept
