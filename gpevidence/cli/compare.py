"""Rank kernels for a table by their evidence."""

import argparse

from gpevidence.cli import training
from gpevidence.cli.output import tell
from gpevidence.cli.reading import rows_as_lines
from gpevidence.gp import GP
from gpevidence.io.strict import strict_json
from gpevidence.model import compare


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = training.add_arguments(parser)
    add("--kernel", action="append", required=True, metavar="TEXT", help="give two or more")
    add(
        "--tolerance",
        type=training.POSITIVE,
        default=0.05,
        metavar="NATS",
        help="the error to work to in each log evidence (0.05)",
    )


def run(options: argparse.Namespace) -> None:
    names = [" ".join(text.split()) for text in options.kernel]
    if len(names) < 2 or len(set(names)) < len(names):
        raise ValueError(
            "Give two or more different kernels, as in --kernel RBF --kernel Matern32."
        )
    data = training.read(options, options.kernel)
    with rows_as_lines(options.data, data.sheet.lines):
        models = [GP(data.X, data.y, kernel, **data.options) for kernel in data.kernels]
        tell(f"Comparing {len(models)} kernels for {data}.")
        comparison = compare(
            dict(zip(names, models, strict=True)),
            seed=options.seed,
            tolerance=options.tolerance,
            progress=options.progress,
        )
    if options.json:
        ranking = {"best": comparison.best, "models": comparison.to_records()}
        print(strict_json(data.record(comparison.notes) | ranking))
    else:
        print(comparison)
