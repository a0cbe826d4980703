"""Fit a Gaussian process to a table, and print its summary."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gpevidence.cli import training
from gpevidence.cli.output import check_outputs, tell
from gpevidence.cli.reading import number, rows_as_lines
from gpevidence.gp import GP, GPFit
from gpevidence.io.atomic import replacing
from gpevidence.io.strict import strict_json

if TYPE_CHECKING:
    from gpevidence.gp.search import KernelSearch

_PICTURES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = training.add_arguments(parser)
    add("--kernel", action="append", default=[], metavar="TEXT", help="see below (Matern52)")
    add("--search", action="store_true", help="search for the kernel with the best evidence")
    add("--seconds", type=training.POSITIVE, help="the time that --search may take (60)")
    add(
        "--rows",
        type=number("10 or more", lambda count: count >= 10, int),
        metavar="N",
        help="the most rows on which --search compares kernels",
    )
    add(
        "--starts",
        type=number("1 to 10000", lambda count: 1 <= count <= 10_000, int),
        metavar="N",
        help="more starting points for the optimiser",
    )
    add = parser.add_argument_group("files").add_argument
    add("--save", type=Path, metavar="FILE", help="keep the fit, for predict")
    add("--plot", type=Path, metavar="FILE", help=f"draw the fit: {', '.join(_PICTURES)}")


def run(options: argparse.Namespace) -> None:
    _check(options)
    data, found = training.read(options, options.kernel), None
    shared = {"seed": options.seed, "progress": options.progress}
    with rows_as_lines(options.data, data.sheet.lines):
        if options.search:
            from gpevidence.gp.search import search

            tell(f"Searching for a kernel for {data}.")
            shared |= {"seconds": options.seconds} if options.seconds else {}
            found = search(data.X, data.y, rows=options.rows, **shared, **data.options)
            fit = found.best
        else:
            model = GP(data.X, data.y, *data.kernels, **data.options)
            tell(f"Fitting {data}.")
            fit = model.fit(starts=options.starts, **shared)
    if options.save:
        from gpevidence.io.saved import save

        save(fit, options.save)
        tell(f"Saved the fit to {options.save}.")
    if options.json:
        print(strict_json(data.record(fit.notes) | _record(fit, found)))
    else:
        print(f"{found}\n\n{fit}" if found else fit)
    if options.plot:
        _draw(fit, options.plot)
        tell(f"Drew the fit in {options.plot}.")


def _check(options: argparse.Namespace) -> None:
    if len(options.kernel) > 1:
        raise ValueError("fit takes one --kernel. Join them with +, or rank them with compare.")
    if options.search and (options.kernel or options.starts):
        raise ValueError("--search chooses the kernel and its starts. Drop --kernel and --starts.")
    if (options.seconds or options.rows) and not options.search:
        raise ValueError("--seconds and --rows are the limits of a search. Add --search.")
    if options.plot and options.plot.suffix.lower() not in _PICTURES:
        raise ValueError(f"--plot is {options.plot}. End it in one of {', '.join(_PICTURES)}.")
    check_outputs({"--save": options.save, "--plot": options.plot}, [options.data])


def _draw(fit: GPFit, path: Path) -> None:
    from matplotlib import pyplot

    from gpevidence import plot

    pyplot.switch_backend("agg")  # which needs no display
    figure: Any = plot.fit(fit).figure
    pyplot.close(figure)
    with replacing(path) as temporary:
        figure.savefig(temporary, format=path.suffix[1:].lower(), dpi=150)


def _record(fit: GPFit, found: "KernelSearch | None") -> dict[str, Any]:
    record: dict[str, Any] = {
        "kernel": fit.model.formula,
        "log_marginal_likelihood": fit.log_marginal_likelihood,
        "parameters": fit.parameters,
        "standard_errors": {} if fit.converged is None else fit.standard_errors,
        "converged": fit.converged,
        "solver": fit.solver,
        "kind": fit.kind,
        "irrelevant_columns": fit.irrelevant_columns,
    }
    if found:
        models = found.comparison.to_records()
        record["search"] = {"description": found.description, "models": models}
        record["search"]["complete"] = found.complete
    return record
