"""Add a saved fit's predictions to the rows of a table, as CSV."""

import argparse
import sys
from collections.abc import Sequence
from itertools import chain, count
from pathlib import Path

import numpy as np

from gpevidence.checks import Array
from gpevidence.checks.table import Table
from gpevidence.checks.wording import counted
from gpevidence.cli import reading
from gpevidence.cli.output import check_outputs, tell
from gpevidence.io.atomic import replacing
from gpevidence.io.saved import load
from gpevidence.io.saved.data import inputs_of
from gpevidence.io.strict import strict_json
from gpevidence.io.tables.cells import Cells
from gpevidence.io.tables.kinds import read_column_as
from gpevidence.io.tables.sheet import Sheet
from gpevidence.io.tables.spreadsheet import as_csv
from gpevidence.io.tables.text import listed, loosely

_ADDED = ("mean", "std", "lower", "upper")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, help="a file from fit --save, or from gpevidence.save")
    add("data", type=Path, help="a table with the model's inputs, and any other columns")
    add("--output", type=Path, metavar="FILE", help="write here, and not to standard output")
    add("--json", action="store_true", help="print JSON")
    add(
        "--level",
        type=reading.number("a probability such as 0.95", lambda level: 0 < level < 1),
        default=0.95,
        help="the probability between lower and upper (0.95)",
    )
    add("--latent", action="store_true", help="for the function itself, without the noise")
    add("--inputs", nargs="+", metavar="NAME", help="in the model's order, if its names differ")
    add("--numbers", **reading.NAMES, help="inputs to take as they stand, whatever their unit")
    add(
        "--missing",
        choices=("refuse", "blank"),
        default="refuse",
        help="a row with a missing input is refused, or has blanks for its prediction (refuse)",
    )
    reading.add_arguments(parser)


def run(options: argparse.Namespace) -> None:
    check_outputs({"--output": options.output}, [options.model, options.data])
    fit = load(options.model)
    if (known := inputs_of(fit.model)) is None:
        raise ValueError(
            f"{options.model} does not predict one number from a row of inputs. Open it in Python, "
            "with gpevidence.load."
        )
    with reading.table(options.data, options.inputs or known.columns, options) as sheet:
        columns = _columns(sheet, known, options.inputs)
        any_unit = reading.named(sheet, options.numbers, "--numbers")
        each = [
            read_column_as(Cells(sheet, c), kind, c in any_unit)
            for c, kind in zip(columns, known.kinds, strict=True)
        ]
        values = {column: own for column, (own, _) in zip(columns, each, strict=True)}
        way_out = "give --missing blank" * (options.missing == "refuse")
        whole = ~reading.incomplete_rows(sheet, values, way_out, "have no prediction")
        names = _free_names(sheet)
    figures = np.full((len(_ADDED), len(whole)), np.nan)
    if whole.any():
        X = Table(
            np.column_stack([*values.values()])[whole],
            tuple(kind for _, kind in each),
            known.columns,
        )
        with reading.rows_as_lines(options.data, np.compress(whole, sheet.lines).tolist()):
            prediction = fit.predict(X)
            figures[:2, whole] = np.reshape(prediction.moments(options.latent), (2, -1))
            figures[2:, whole] = np.reshape(
                prediction.interval(options.level, latent=options.latent), (2, -1)
            )
    if options.output or not options.json:
        _write(sheet, names, figures, options.output)
    if options.json:
        rows = {"columns": sheet.header, "rows": list(zip(*sheet.columns, strict=True))}
        added = dict(zip(_ADDED, figures, strict=True))
        print(strict_json(rows | added | {"level": options.level, "notes": sheet.notes}))


def _columns(sheet: Sheet, known: Table, given: Sequence[str] | None) -> list[int]:
    width = len(known.kinds)
    if given:
        columns = reading.named(sheet, given, "--inputs")
    elif known.columns:
        columns = [sheet.find(name, "the model") for name in known.columns]
    else:
        columns = list(range(len(sheet.header)))
        sheet.notes.append(
            "The model's inputs have no names, so they are taken in the file's order."
        )
    if len(set(columns)) != width:
        raise ValueError(
            f"The model has {counted(width, 'input')}, which cannot be matched to "
            f"{listed([sheet.names[column] for column in columns])}. Give --inputs, in its order."
        )
    return columns


def _free_names(sheet: Sheet) -> list[str]:
    """For the added columns, such that none is one of the user's."""
    theirs = set(map(loosely, sheet.header))
    prefixes = chain(["", "predicted_"], (f"predicted_{number}_" for number in count(2)))
    choices = ([prefix + name for name in _ADDED] for prefix in prefixes)
    names = next(each for each in choices if theirs.isdisjoint(map(loosely, each)))
    if names[0] != _ADDED[0]:
        sheet.notes.append(
            f"To keep clear of the file's own columns, those added are {listed(names)}."
        )
    return names


def _write(sheet: Sheet, names: Sequence[str], figures: Array, path: Path | None) -> None:
    added = (["" if value != value else repr(value) for value in own] for own in figures.tolist())
    text = as_csv(chain([[*sheet.header, *names]], zip(*sheet.columns, *added, strict=True)))
    if path is None:
        sys.stdout.write(text)
        return
    with replacing(path) as temporary:
        # Without a byte-order mark, Excel reads anything but ASCII in an older encoding.
        temporary.write_bytes(text.encode("utf-8" if text.isascii() else "utf-8-sig"))
    tell(f"Wrote {counted(len(sheet.lines), 'row')} to {path}.")
