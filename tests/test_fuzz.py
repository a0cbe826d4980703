"""Each parser on spoilt input. It gives our own error, or a result that is right and works."""

import copy
import io
import json
import random
import zipfile
from contextlib import suppress
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp

from gpevidence import GP, NumericalError, compare_traces, load
from gpevidence.io.tables.cells import Cells
from gpevidence.io.tables.kinds import read_column, read_column_as
from gpevidence.io.tables.sheet import read_sheet
from gpevidence.kernels.text import KERNELS, parse_kernel
from tests.saved import cases

FRAME, Y = cases.frame(8, 0)
VALUES = [
    *("0", "1", "2", "3", "-1", "0.5", "1.5", "1e999", "1e-100", "1e100", "99999999999999999999"),
    *("2 days", "-1 year", "0 weeks", "[]", "[1]", "[1, 2]", "[[1], [2, 3]]", "[1 day, 2]", "RBF"),
    *("true", "when", "dose", "site", "[dose, when]", "[dose, dose]", "''", "rotated", "lonlat"),
    *("fixed(0)", "fixed(2)", "fixed(1 day)", "fixed([1, 2])", "fixed(fixed(1))", "Parameter"),
    *("Parameter(2, bounds=[1, 5])", "Parameter(bounds=[1 day, 9 days])", "Parameter(prior=1)"),
    *("Parameter(circular=1)", "Parameter([0.5, 0.5], simplex=1)", "Parameter(bounds=2)"),
]
KEYS = ["columns", "name", "ard", "metric", "parts", "self"]
SIGNS = [*"\t\n\r ,;|\"'#[()*=.-+eE_:/%09\0\x1f\x85é１²\ufeff", "\t\t", "\n\n"]
FIGURES = ["", "0", "1", "-1", "0.5", "NaN", "inf", "1e99", "-1e99", "-1e200", "1e-320", "9" * 400]


def spoilt(text, rng):
    """With a few letters, fields or lines lost, doubled, swapped or replaced."""
    for _ in range(rng.choice([1, 1, 2, 5])):
        between = rng.choice(["", "", "\t", ",", "\n"])
        parts = (text.split(between) if between else list(text)) or [""]
        here, there = rng.randrange(len(parts)), rng.randrange(len(parts))
        scrap = rng.choice(FIGURES if between else SIGNS)
        changes = [[], [scrap], [scrap + parts[here]], [parts[here]] * 2, [parts[there]]]
        parts[here : here + 1] = rng.choice(changes)
        text = between.join(parts[: there if rng.random() < 0.05 else None])
    return text


def kernel_text(rng, depth=0):
    if rng.random() < 0.3 / (1 + depth):
        return f"({kernel_text(rng, depth + 1)} {rng.choice('+*')} {kernel_text(rng, depth + 1)})"
    name = rng.choice([*KERNELS])
    keys = [*KERNELS[name].parameter_names, *KERNELS[name].settings]
    parts = {"ChangePoint": 2, "Kumaraswamy": 1}.get(name, 0) * (depth < 3)
    arguments = [kernel_text(rng, depth + 1) for _ in range(parts)]
    arguments += rng.sample(VALUES, name == "Matern" or rng.random() < 0.2)
    named = dict.fromkeys(rng.choices(keys * 3 + KEYS, k=rng.randint(0, 2)))
    arguments += [f"{key}={rng.choice(VALUES)}" for key in named]
    arguments += ["columns=dose"] * ("columns" not in named and not parts and rng.random() < 0.6)
    return f"{name}({', '.join(arguments)})"


def try_a_kernel(rng, path):
    path.write_text(text := kernel_text(rng))
    try:
        kernel = parse_kernel(spoilt(text, rng) if rng.random() < 0.2 else text)
    except ValueError as error:
        assert "at character" in str(error)
        return False
    try:
        fit = GP(FRAME, Y, kernel).condition()
        return "likelihood" in str(fit) and fit.predict(FRAME)
    except (ValueError, NumericalError) as error:
        assert str(error).endswith((".", "?")), "a library's own error"


def try_a_table(rng, path):
    table = FRAME.assign(when=FRAME.when.dt.strftime(rng.choice(["%F", "%d/%m/%y %R", "%FT%T%z"])))
    delimiter, mark = rng.choice([",.", ";,", "\t.", "\t,"])
    text = table.round(3).to_csv(sep=delimiter, decimal=mark, index=False)
    path.write_text(spoilt(text, rng), "utf-8")
    try:
        sheet = read_sheet(path, ["dose"])
        for column in range(len(sheet.header)):
            values, kind = read_column(Cells(sheet, column))
            assert len(values) == len(sheet.lines)
            np.testing.assert_equal(read_column_as(Cells(sheet, column), kind)[0], values)
    except ValueError as error:
        assert str(path) in str(error)
        return False
    return True


def read_back(cells, rng, path):
    """Or None, if they are refused."""
    delimiter = rng.choice(",;\t")
    path.write_text("".join(f'"{cell}"{delimiter}b\n' for cell in ["a", *cells]), "utf-8")
    try:
        values, kind = read_column(Cells(read_sheet(path, ["a"]), 0))
    except ValueError as error:
        assert "line" in str(error)
        return None
    return kind.decoded(values).tolist()


def try_numbers(rng, path):
    gap, mark = rng.choice([("", "."), ("", ","), (",", "."), (".", ","), (" ", ","), ("'", ".")])
    decimals, unit = rng.randint(0, 4), rng.choice(["", "", " %", "€", " kg"])
    sizes = [rng.gauss(0, 10 ** rng.randint(0, 6)) for _ in range(rng.randint(1, 4))]
    numbers = [round(size, decimals) for size in sizes]
    signs = str.maketrans({",": gap, ".": mark, "-": rng.choice("-−")})
    cells = [f"{number:,.{decimals}f}".translate(signs) + unit for number in numbers]
    # A lone point is a decimal point, except between semicolons.
    if (found := read_back(cells, rng, path)) and (gap, decimals) != (".", 0):
        assert found == numbers
    return found


def try_dates(rng, path):
    order = rng.choice(["%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y", "%y %m %d"])
    order = order.replace("%m", "%m" if order[1] == "y" else rng.choice(["%m", "%m", "%b", "%B"]))
    spelling = order.replace(" ", rng.choice([*"-/. ", ". "]))
    spelling += rng.choice(["", "", " %H:%M", "T%H:%M:%S", " %I:%M %p"])
    moments = (datetime(1995, 1, 1) + timedelta(rng.uniform(0, 14_000)) for _ in range(3))
    cells = [moment.strftime(spelling) for moment in moments]
    if found := read_back(cells, rng, path):
        assert found == [datetime.strptime(cell, spelling) for cell in cells]
    return found


def try_a_trace(rng, path):
    chain = [round(-50 - rng.gammavariate(3, 1), 4) for _ in range(12)]
    powers = np.repeat([1, 0.3, 0], 4)
    columns = rng.choice(
        [
            {"state": range(12), "kappa": 2.5, "likelihood": chain, "rate": 0.125},
            {"Step": range(1, 13), "Power": np.arange(12)[::-1] / 12, "run1": chain, "run2": -52.5},
            {"state": range(12), "pathLikelihood.delta": chain, "pathLikelihood.theta": powers},
        ]
    )
    path.write_text(spoilt(pd.DataFrame(columns).to_csv(sep="\t", index=False), rng), "utf-8")
    try:
        result = compare_traces(path, burnin=0, delta=0)
    except ValueError as error:
        assert str(path) in str(error)
        return False
    run = next(iter(result.runs.values()))
    assert np.isfinite(run.log_evidence) and "evidence" in str(result) and result.to_json()
    if run.method == "harmonic mean":
        rows = [row.split("\t") for row in path.read_text("utf-8-sig").split("\n")]
        header, *rows = (row for row in rows if "".join(row).strip() and row[0][:1] != "#")
        place = [name.strip().strip('"') for name in header].index(run.column)
        kept = np.array([row[place] for row in rows[: run.samples]], float)
        assert len(rows) - run.samples == ("cut short" in str(run.notices))
        assert run.log_evidence == pytest.approx(np.log(len(kept)) - logsumexp(-kept))
    return True


ODD = [None, True, -1, 0, 1, 0.5, 10**9, 10**30, 1e300, "", "os.system", [], {}, [[1]], {"$": "ev"}]
ODD += [{"$": "float", "of": [text]} for text in ("nan", "inf")]


def places(node):
    for key in range(len(node)) if isinstance(node, list) else node:
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


def spoil_the_document(text, rng):
    every = list(places(document := json.loads(text)))
    (node, key), (other, its) = rng.choices(every, k=2)
    node[key] = copy.deepcopy(other[its] if rng.random() < 0.3 else rng.choice(ODD))
    if rng.random() < 0.1:
        del node[key]
    return json.dumps(document)


def spoil_an_array(content, rng):
    if rng.random() < 0.2:
        return (
            spoilt(content[:128].decode("latin-1"), rng).encode("latin-1", "replace")
            + content[128:]
        )
    array = np.load(io.BytesIO(content))
    changed = array.copy()
    with suppress(ValueError, OverflowError):
        changed.flat[rng.randrange(array.size)] = rng.choice([0, -1, 10**9, 1e300, np.nan, np.inf])
    others = [array[1:], array[:0], array[::-1], array.T, array[None], array.ravel(), array > 0]
    others += [0 * (array > 0), array.astype(float), np.zeros((10**9, 0)), np.array(1.0)]
    np.save(stream := io.BytesIO(), changed if rng.random() < 0.5 else rng.choice(others))
    return stream.getvalue()


SAVED = ("kernels", "frame", "inducing", "vecchia", "experts", "sparse", "linear", "function")


def try_a_saved_fit(rng, path, names=SAVED):
    name = rng.choice(names)
    with zipfile.ZipFile(cases.FOLDER / f"v1-{name}.gpe") as old:
        members = {member: old.read(member) for member in old.namelist()}
    member = "fit.json" if rng.random() < 0.6 else rng.choice([*members][1:])
    spoil = spoil_the_document if member == "fit.json" else spoil_an_array
    with zipfile.ZipFile(path, "w") as new:
        for each in (members | {member: spoil(members[member], rng)}).items():
            new.writestr(*each)
    try:
        fit = load(path, **cases.OWN.get(name, {}))
    except (ValueError, TypeError) as error:
        assert str(path) in str(error)
        return False
    with np.errstate(all="ignore"):
        assert "likelihood" in str(fit)
        try:
            return cases.answers(name, fit)
        except (ValueError, NumericalError) as error:
            assert str(error).endswith("."), "a library's own error"


@pytest.mark.filterwarnings("ignore:.*does not give quite the same fit")
@pytest.mark.parametrize(
    ("attempt", "rounds"),
    [
        (try_a_kernel, 300),
        (try_a_table, 60),
        (try_numbers, 200),
        (try_dates, 200),
        (try_a_trace, 60),
        (try_a_saved_fit, 100),
    ],
)
def test_spoilt_input_is_refused_or_works(attempt, rounds, tmp_path):
    worked = [bool(attempt(random.Random(seed), tmp_path / "input")) for seed in range(rounds)]
    assert 0.05 < np.mean(worked) < 0.99  # both ways are tried
