"""Saved fits, tables, traces and the commands."""

import os
import pickle
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas

from benchmarks.common import sklearn_matern
from benchmarks.sweep.case import Case, process
from benchmarks.traces import write_log
from gpevidence import GP, Experts, Inducing, Model, compare_traces, kernels, load, save
from gpevidence.io.tables.cells import Cells
from gpevidence.io.tables.kinds import read_column
from gpevidence.io.tables.sheet import read_sheet
from gpevidence.io.traces import read_trace
from gpevidence.kernels.text import parse_kernel
from gpevidence.models import ODE, Linear, SparseBayes, StateSpace
from tests.saved.cases import decay, level

_folder = tempfile.TemporaryDirectory()
FIT, ARRAYS, PICKLE, TABLE, LOG, PICTURE = (
    Path(_folder.name, name) for name in ("a.gpe", "a.npz", "a.pickle", "a.csv", "a.log", "a.png")
)


def surface(rows, columns=2):
    rng = np.random.default_rng(rows)
    X = rng.uniform(0, 5, (rows, columns))
    return X, np.sin(2 * X).sum(axis=1) + 0.2 * rng.normal(size=rows)


def cosine(turn):
    return np.cos(turn - 1)


def decaying(X, y):
    t = np.sort(X[:, 0])
    return ODE(t, {"a": np.exp(-t) + 0.01 * y}, decay, {"rate": 1.0}, {"a": 1.0, "b": 0.1})


MODELS = {
    "GP, dense": (GP, (30, 300, 3000)),
    "GP, state space": (lambda X, y: GP(X[:, 0], y, solver="statespace"), (30, 10**4, 10**5)),
    "GP, Vecchia": (partial(GP, solver="vecchia"), (100, 3000, 30_000)),
    "GP, inducing": (partial(GP, solver=Inducing(50)), (100, 3000, 30_000)),
    "Experts": (partial(Experts, experts=2), (30, 300)),
    "Linear": (Linear, (30, 10**4, 10**5)),
    "SparseBayes": (SparseBayes, (30, 10**4, 10**5)),
    "StateSpace": (lambda X, y: StateSpace(y, level, ["noise", "step"]), (30, 10**4, 10**5)),
    "ODE": (decaying, (30, 300, 3000)),
    "function": (lambda X, y: Model.from_function(cosine, {"turn": 0.5}), (1,)),
}
OWN = {"StateSpace": {"system": level}, "ODE": {"rhs": decay}}
OWN["function"] = {"log_likelihood": cosine}


def written(path, write):
    """Through to the disk, as `save` does."""
    with path.open("wb") as file:
        write(file)
        file.flush()
        os.fsync(file.fileno())


def round_trip(name, rows):
    (X, y), build = surface(rows), MODELS[name][0]
    fit = build(X, y).fit(starts=1) if name == "Experts" else build(X, y).condition()

    def floor():
        written(ARRAYS, partial(np.savez, X=X, y=y))
        with np.load(ARRAYS) as arrays:
            model = build(arrays["X"], arrays["y"])
        for each in getattr(fit, "experts", ()):
            each.model.condition(each.parameters)
        return name == "Experts" or model.condition(fit.parameters)

    return lambda: (save(fit, FIT), load(FIT, **OWN.get(name, {}))), floor


def beside_pickle(verb, rows):
    X, y = surface(rows)
    fit, peer = GP(X, y).condition(), sklearn_matern(2, optimizer=None).fit(X, y)
    saving = partial(save, fit, FIT), partial(written, PICKLE, partial(pickle.dump, peer))
    for job in saving:
        job()
    return saving if verb == "save" else (partial(load, FIT), partial(pandas.read_pickle, PICKLE))


def write_table(rows, columns=2, mixed=False, **style):
    X, y = surface(rows, columns)
    frame = pandas.DataFrame(X).add_prefix("x").assign(y=y).round(5)
    if mixed:
        frame["day"] = pandas.date_range("1990-01-13", periods=rows, freq="h")
        frame["site"] = np.resize(["north", "south", "east"], rows)
    frame.to_csv(TABLE, index=False, **style)


def reading(mixed, style, rows):
    def ours():
        sheet = read_sheet(TABLE, ["y"])
        return [read_column(Cells(sheet, column)) for column in range(len(sheet.header))]

    write_table(rows, 4, mixed, **style)
    kinds = {"parse_dates": ["day"], "dtype": {"site": "category"}} if mixed else {}
    return ours, partial(pandas.read_csv, TABLE, **style, **kinds)


def trace(read, columns, rows):
    """Only when it reads every column does pandas notice a damaged row, as we do."""
    write_log(LOG, rows)
    return partial(read, LOG), partial(pandas.read_csv, LOG, sep="\t", usecols=columns)


def kernel_text(terms):
    text = " + ".join(["RBF(2.0) * Periodic(0.5)"] * terms)
    return partial(parse_kernel, text), partial(eval, text, vars(kernels).copy())


START = f"""
import pickle, pandas
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, Matern, WhiteKernel
table = pandas.read_csv({str(TABLE)!r})
X, y = table.drop(columns="y").to_numpy(), table.y
def fit(kernel=Matern([1.0] * X.shape[1], nu=2.5)):
    return GaussianProcessRegressor(1.0 * kernel + WhiteKernel(), normalize_y=True).fit(X, y)
"""
DRAW = f"""
from matplotlib import pyplot
grid = sorted(X[:, 0])
mean, std = fit().predict([[x] for x in grid], return_std=True)
pyplot.plot(X, y, ".", grid, mean)
pyplot.fill_between(grid, mean - 2 * std, mean + 2 * std)
pyplot.savefig({str(PICTURE)!r}, dpi=150)
"""
PREDICT = f"""
model = pandas.read_pickle({str(PICKLE)!r})
mean, std = model.predict(X, return_std=True)
print(table.assign(mean=mean, std=std, lower=mean - 2 * std, upper=mean + 2 * std).to_csv())
"""
RIVALS = "print([fit(k).log_marginal_likelihood_value_ for k in (RBF(), Matern())])"
DEMO = """
from sklearn.datasets import load_diabetes
X, y = load_diabetes(return_X_y=True)
print(fit(Matern([0.1] * 10, nu=2.5)).predict(X[:88], return_std=True))
"""
FITTING = ("fit", TABLE, "--target", "y")
COMPARING = ("compare", *FITTING[1:], "--kernel", "RBF", "--kernel", "Matern32")
# The arguments, the rest of the peer's script, the columns and the sizes.
COMMANDS = {
    "fit --save": ((*FITTING, "--save", FIT), "pickle.dumps(fit())", 2, (30, 1000)),
    "fit --plot": ((*FITTING, "--plot", PICTURE), DRAW, 1, (300,)),
    "fit --search": ((*FITTING, "--search"), None, 1, (100,)),
    "predict": (("predict", FIT, TABLE), PREDICT, 2, (30, 10**5)),
    "compare": (COMPARING, RIVALS, 1, (30, 150)),
    "demo": (("demo",), DEMO, 1, (442,)),
}


def gpevidence(*arguments):
    return process("-c", "from gpevidence.cli import main; main()", *arguments)


def command(name, rows):
    arguments, script, columns, _ = COMMANDS[name]
    if name == "predict":
        beside_pickle("save", 300)
        arguments += ("--inputs", "x0", "x1")
    write_table(rows, columns)
    return gpevidence(*arguments), script and process("-c", START + script)


def traces_command(rows):
    write_log(LOG, rows)
    script = (
        "import pandas, scipy.special\n"
        f"chain = pandas.read_csv({str(LOG)!r}, sep='\\t', usecols=[1]).likelihood\n"
        "print(scipy.special.logsumexp(-chain))"
    )
    return gpevidence("traces", LOG), process("-c", script)


def helping(_):
    return gpevidence("--help"), process("-c", "import scipy.linalg")


def cases():
    for verb in ("save", "load"):
        jobs = partial(beside_pickle, verb)
        needs = (1, 1) if verb == "save" else (3, 2)
        yield Case(f"{verb} a GP", "script", "scikit-learn, pickled", (30, 300, 3000), jobs, needs)
    for name, (_, sizes) in MODELS.items():
        needs = (3, 2) if name in ("GP, dense", "Experts") else (1, 1)
        floor, jobs = "floor: the arrays, and condition", partial(round_trip, name)
        yield Case(f"save and load: {name}", "script", floor, sizes, jobs, needs)
    for name, mixed, style in (
        ("numbers", False, {}),
        ("decimal commas", False, {"sep": ";", "decimal": ","}),
        ("dates and categories", True, {}),
    ):
        jobs = partial(reading, mixed, style)
        yield Case(f"table of {name}", "script", "pandas.read_csv", (30, 10**4, 10**5), jobs)
    sizes = (100, 10**4, 10**5)
    yield Case("trace, read", "script", "pandas.read_csv", sizes, partial(trace, read_trace, None))
    floor, jobs = "floor: pandas reads two columns", partial(trace, compare_traces, [0, 1])
    yield Case("trace, estimated", "script", floor, sizes, jobs)
    yield Case("kernel text", "script", "floor: eval", (1, 5, 50), kernel_text)
    floor = "floor: pandas, with no checks or bootstrap"
    yield Case("cold traces", "command", floor, sizes[::2], traces_command)
    for name, (_, script, _, sizes) in COMMANDS.items():
        beside = "pandas and scikit-learn" if script else "none"
        beside = "floor: scikit-learn's fits, with no evidence" if name == "compare" else beside
        needs = (1, 1) if name == "predict" else (3, 2)
        yield Case(f"cold {name}", "command", beside, sizes, partial(command, name), needs)
    yield Case("cold --help", "command", "floor: import scipy.linalg", (1,), helping)
