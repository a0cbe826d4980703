"""Estimate the evidence of runs of BEAST or MrBayes, and the Bayes factors between them."""

import argparse
import os

from gpevidence.checks import as_count
from gpevidence.traces import compare_traces


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="*", metavar="FILE", help="a .log, .p or .ss file, or a folder of steps")
    add(
        "--group",
        nargs="+",
        action="append",
        default=[],
        metavar=("NAME FILE", "FILE"),
        help="a treatment and its runs; repeat it, and the best run of each is compared",
    )
    add("--burnin", type=float, help="the fraction to drop (0.1, or 0.5 of a BEAST 2 step)")
    add("--column", action="append", help="the log likelihood's name; repeat it to add several")
    add(
        "--plain",
        dest="delta",
        action="store_const",
        const=0.0,
        default=0.01,
        help="the plain harmonic mean, as MrBayes prints it, in place of the smoothed one",
    )
    add("--seed", type=int, default=0, help="for the bootstrap (0)")
    add("--json", action="store_true", help="print JSON")


def run(options: argparse.Namespace) -> None:
    for name, *_ in options.group:
        if os.path.isfile(name):
            raise ValueError(
                f"--group begins with the treatment's name, but {name} is a file, which would be "
                f"left out. Put a name first, as in --group clock {name}."
            )
    treatments: dict[str, list[str]] = {}
    # Beside groups, a file in none of them is a treatment of its own.
    for name, *files in [[file, file] for file in options.files] + options.group:
        treatments.setdefault(name, []).extend(files)
    comparison = compare_traces(
        treatments if options.group else options.files,
        burnin=options.burnin,
        column=options.column,
        delta=options.delta,
        seed=as_count(options.seed, "--seed", least=0),
    )
    print(comparison.to_json() if options.json else comparison)
