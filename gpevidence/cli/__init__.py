"""The `gpevidence` command. Each subcommand is a module with `add_arguments` and `run`."""

import argparse
import io
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version

from gpevidence.checks.wording import worded
from gpevidence.cli.output import WORDING, tell

_COMMANDS = {
    "fit": "fit a Gaussian process to a table",
    "predict": "add a saved fit's predictions to a table",
    "compare": "rank kernels for a table by their evidence",
    "demo": "fit a bundled data set",
    "traces": "evidences and Bayes factors from BEAST and MrBayes output",
}


def _parser(first: Sequence[str]) -> argparse.ArgumentParser:
    """Only the command that comes `first` is imported, as that takes most of a small job's time."""
    parser = argparse.ArgumentParser(
        prog="gpevidence", description="Gaussian process regression, and model comparison."
    )
    parser.add_argument("--version", action="version", version=version("gpevidence"))
    commands = parser.add_subparsers(required=True, metavar="command")
    for name, purpose in _COMMANDS.items():
        command = commands.add_parser(name, help=purpose)
        if name in first:
            module = import_module(f"gpevidence.cli.{name}")
            command.description = module.__doc__
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    return parser


def main(arguments: Sequence[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    if isinstance(sys.stdout, io.TextIOWrapper):  # the locale may lack a column's letters, or ±
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        options = _parser(arguments[:1]).parse_args(arguments)
        with warnings.catch_warnings(), worded(WORDING):
            warnings.showwarning = lambda message, *_, **__: tell(f"gpevidence: {message}")
            options.run(options)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Python would flush again on its way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(130)
    except (ValueError, OSError, MemoryError, ArithmeticError) as error:
        message = str(error) or "There is not enough memory. Use fewer rows."
        if isinstance(error, OSError) and error.filename:
            message = f"{error.filename}: {error.strerror}."
        tell(f"gpevidence: {message}")
        sys.exit(1)
