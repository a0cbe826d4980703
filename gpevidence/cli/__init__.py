"""The `gpevidence` command. Each subcommand is a module with `add_arguments` and `run`."""

import argparse
import io
import os
import sys
import warnings
from collections.abc import Sequence
from importlib.metadata import version

from gpevidence.checks.wording import worded
from gpevidence.cli import compare, demo, fit, predict, traces
from gpevidence.cli.output import WORDING, tell

_COMMANDS = {
    "fit": (fit, "fit a Gaussian process to a table"),
    "predict": (predict, "add a saved fit's predictions to a table"),
    "compare": (compare, "rank kernels for a table by their evidence"),
    "demo": (demo, "fit a bundled data set"),
    "traces": (traces, "evidences and Bayes factors from BEAST and MrBayes output"),
}


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        prog="gpevidence", description="Gaussian process regression, and model comparison."
    )
    parser.add_argument("--version", action="version", version=version("gpevidence"))
    commands = parser.add_subparsers(required=True, metavar="command")
    for name, (module, purpose) in _COMMANDS.items():
        command = commands.add_parser(name, help=purpose, description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    if isinstance(sys.stdout, io.TextIOWrapper):  # the locale may lack a column's letters, or ±
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    options = parser.parse_args(arguments)
    try:
        with warnings.catch_warnings(), worded(WORDING):
            warnings.showwarning = lambda message, *_, **__: tell(f"gpevidence: {message}")
            options.run(options)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Python would flush again on its way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        parser.exit(1)
    except KeyboardInterrupt:
        parser.exit(130)
    except (ValueError, OSError, MemoryError, ArithmeticError) as error:
        message = str(error) or "There is not enough memory. Use fewer rows."
        if isinstance(error, OSError) and error.filename:
            message = f"{error.filename}: {error.strerror}."
        parser.exit(1, f"gpevidence: {message}\n")
