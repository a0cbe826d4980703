"""The commands against the library, and files as people save them against clean ones."""

import csv
import io
import json
import random
import re
import shlex
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gpevidence
from gpevidence import GP, Parameter, compare, models
from gpevidence.cli import main
from gpevidence.io.tables.cells import Cells
from gpevidence.io.tables.kinds import read_column
from gpevidence.io.tables.sheet import Style, read_sheet
from gpevidence.io.tables.spreadsheet import as_csv
from gpevidence.kernels import RBF, ChangePoint, Linear, Matern, Matern12, Matern32, Periodic
from gpevidence.kernels.text import KERNELS, parse_kernel
from tests.saved import cases

_rng = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "day": pd.date_range("2024-01-05", periods=24, freq="3D"),
        "dose_mg": _rng.uniform(500, 3000, 24).round(2),
        "soil": _rng.choice(["clay", "sand"], 24),
    }
)
Y = (np.sin(FRAME.dose_mg / 700) - (FRAME.soil == "sand") + 0.1 * _rng.normal(size=24)).round(4)
CLEAN = FRAME.assign(crop=Y).to_csv(index=False, lineterminator="\n")
HEADER, *ROWS = CLEAN.splitlines()
SERIES = "x,y\n" + "".join(f"{x},{np.sin(x / 3) + 0.1 * _rng.normal():.4f}\n" for x in range(20))


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(capsys):
    def run(*arguments):
        main(arguments)
        return capsys.readouterr()

    return run


@pytest.fixture
def refused(capsys):
    def refused(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(arguments)
        out, err = capsys.readouterr()
        assert stop.value.code in (1, 2)
        assert not out
        return err

    return refused


@pytest.fixture(scope="module")
def fit():
    return GP(FRAME, Y).fit()


@pytest.fixture(scope="module")
def model(fit, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "crop.gpe"
    gpevidence.save(fit, path)
    return str(path)


def saved(content, name="data.csv"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def lines(*rows):
    return "\n".join(rows) + "\n"


def strict(text):
    return json.loads(text, parse_constant=pytest.fail)


def decoded(path, column, **style):
    values, kind = read_column(Cells(read_sheet(Path(path), ["crop"], Style(**style)), column))
    return kind.decoded(values).tolist()


def column_of(cells, delimiter=";", **style):
    rows = (f'"{cell}"{delimiter}{row}' for row, cell in enumerate(cells))
    return decoded(saved(lines(f"a{delimiter}crop", *rows)), 0, **style)


GERMAN = CLEAN.replace(",", ";").replace(".", ",")
FORMS = {
    "semicolons and decimal commas": GERMAN,
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and decimal commas": GERMAN.replace(";", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 9),
    "blank rows": lines("", HEADER, "", *ROWS[:5], ",,,", "   ", *ROWS[5:], "", ",,,"),
    "title": "Crop\n\n" + CLEAN,
    "title with a year": "Crops, by plot, and soil, 2024\n" + CLEAN,
    "padded title": "Trial of 2024,,,\n,,,\n" + CLEAN,
    "title with commas": "Plots A, B, C, D, E and F, May 2024\n" + CLEAN,
    "title with commas over semicolons": "Plots A, B and C, May 2024\n\n" + GERMAN,
    "notes": "# Exported: 2024-05-01\n# Source: the farm\n" + CLEAN,
    "separator hint": "sep=;\n" + GERMAN,
    "commas in dates between tabs": FRAME.assign(crop=Y).to_csv(
        index=False, sep="\t", decimal=",", date_format="%a, %b %d, %Y"
    ),
    "spaces": CLEAN.replace(",", " , "),
    "quotes": FRAME.assign(crop=Y).to_csv(index=False, quoting=csv.QUOTE_ALL),
    "spare delimiters": CLEAN.replace("\n", ",\n"),
    "spare delimiters below the header": lines(HEADER, *(row + "," for row in ROWS)),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_file_as_people_save_it_has_the_clean_values(form):
    path = saved(FORMS[form])
    assert [decoded(path, column) for column in range(4)] == [
        *(FRAME[name].tolist() for name in FRAME),
        Y.tolist(),
    ]


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
def test_random_tables_come_back_cell_for_cell_and_line_for_line(delimiter):
    rng = random.Random(delimiter)
    words = [
        "1",
        "2,5",
        "-3.25",
        "a b",
        "x;y",
        'say "no"',
        "two\n\nlines",
        "#4",
        "é",
        "it's",
        "a|b",
    ]
    for _ in range(8):
        header = ["crop", *"abc"[: rng.randint(1, 3)]]
        rows = [[rng.choice(words) for _ in header] for _ in range(rng.randint(1, 12))]
        text, starts = io.StringIO(), []
        writer = csv.writer(text, delimiter=delimiter, lineterminator="\n")
        text.write(rng.choice(["", "A title\n", "A title\n\n"]))
        for row in [header, *rows]:
            text.write("\n" * rng.choice([0, 0, 1]))
            starts.append(text.getvalue().count("\n") + 1)
            writer.writerow(row)
        sheet = read_sheet(Path(saved(text.getvalue())), ["crop"])
        assert (sheet.header, [*map(list, zip(*sheet.columns, strict=True))]) == (header, rows)
        assert sheet.lines == starts[1:]


@pytest.mark.parametrize("place", [0, 1, 2500, 29_999])
@pytest.mark.parametrize("row", ["7", "7,8,9", "7,8,", "7;8;9;10"])
def test_one_ragged_row_is_refused_wherever_it_is(place, row):
    rows = ["1.5,2"] * max(place + 1, 30)
    rows[place] = row
    with pytest.raises(ValueError, match=f"line {place + 2}: the header, on line 1, names 2"):
        read_sheet(Path(saved(lines("x,crop", *rows))), ["crop"])


@pytest.mark.parametrize(
    "name", ["a[1].csv", "a*.csv", "a?.csv", "k=v/it's.csv", "s3:/a.csv", "~/a.csv"]
)
def test_a_path_is_only_a_path(name):
    saved("x,crop\n9,9\n", "a1.csv")
    assert read_sheet(Path(saved("x,crop\n1,2\n", name))).columns == [["1"], ["2"]]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234.5", "2,000", "12,34,567"], [1234.5, 2000, 1234567]),
        (["1.234,5", "2.000", "1.234.567"], [1234.5, 2000, 1234567]),
        (["1\xa0234,5", "-1 000"], [1234.5, -1000]),
        (["1'234.5", "１２"], [1234.5, 12]),
        (["0,125", "1,250"], [0.125, 1.25]),
        (["0.125", "1.250"], [0.125, 1.25]),
        (["−2", "(3.5)", "4-", "+5", ".5"], [-2, -3.5, -4, 5, 0.5]),
        (["1,234E+03", "2e-1"], [1234, 0.2]),
        (["$1,200.50", "-$3", "$-4"], [1200.5, -3, -4]),
        (["12,5 %", "3 %"], [12.5, 3]),
        (["202401", "202413", "250000"], [202401, 202413, 250000]),
        (["2024.04", "2024.13"], [2024.04, 2024.13]),
        (["101325", "101290"], [101325, 101290]),
        (["1st", "2nd"], ["1st", "2nd"]),
        (["TRUE", "false", "True"], [True, False, True]),
        (["none", "some", "e\u0301", "é"], ["none", "some", "é", "é"]),
    ],
)
def test_spellings_of_numbers_and_categories(cells, values):
    assert column_of(cells) == values


@pytest.mark.parametrize(
    "spelling",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%m/%d/%y"),
        *("%d %b %Y", "%d-%b-%y", "%d%b%Y", "%B %d, %Y", "%a, %d %B %Y", "%Y-%b-%d"),
        *("%Y-%m-%dT%H:%M:%S.%f", "%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M:%S %p", "%b %d, %Y, %I:%M %p"),
    ],
)
def test_dates_agree_with_strptime(spelling):
    rng = random.Random(spelling)
    moments = [datetime(1990, 1, 1) + timedelta(rng.uniform(0, 13_000)) for _ in range(60)]
    cells = [moment.strftime(spelling) for moment in moments]
    assert column_of(cells) == [datetime.strptime(cell, spelling) for cell in cells]


def test_months_quarters_and_zones():
    cells = ["2024-04", "Apr 2024", "04/2024", "2024Q2", "Q2 2024", "2024M04", "1st April 2024"]
    assert column_of(cells) == [datetime(2024, 4, 1)] * len(cells)
    cells = ["2024-04-01T00:00Z", "2024-04-01 05:30+05:30", "2024-03-31T20:30:00-0330"]
    assert column_of(cells) == [datetime(2024, 4, 1)] * len(cells)


@pytest.mark.parametrize("cell", ["202404", "2024.04", "04.2024", "20240401"])
def test_dates_in_digits_are_read_when_declared(cell):
    values, kind = read_column(Cells(read_sheet(Path(saved(f"a,b\n{cell},1\n"))), 0), "date")
    assert kind.decoded(values).tolist() == [datetime(2024, 4, 1)]


@pytest.mark.parametrize(
    ("name", "cells", "values"),
    [
        ("Date", ["45322", "45323,75"], [datetime(2024, 1, 31), datetime(2024, 2, 1, 18)]),
        ("saleDate", ["25569", "36526"], [datetime(1970, 1, 1), datetime(2000, 1, 1)]),
        ("sales per day", ["45322", "45323"], [45322, 45323]),
        ("updates", ["45322", "45323"], [45322, 45323]),
        ("date", ["19753", "19754"], [19753, 19754]),
        ("date", ["60340.25", "60341"], [60340.25, 60341]),
        ("Julian date", ["51544.5", "51545"], [51544.5, 51545]),
    ],
)
def test_only_a_spreadsheets_serial_numbers_are_taken_for_its_dates(name, cells, values):
    assert decoded(saved(lines(f"{name};crop", *(f"{cell};1" for cell in cells))), 0) == values


def test_serial_dates_that_look_like_dates_without_their_first_zero(refused):
    days = [datetime(2012, 1, 2) + timedelta(weeks=week) for week in range(30)]
    cells = [f"{(day - datetime(1899, 12, 30)).days},1" for day in days]
    assert decoded(saved(lines("date,crop", *cells)), 0) == days
    springs = saved(lines("date,crop", "41598,1", "42003,2", "50224,4"))
    asked = "fit", springs, "--target", "crop"
    assert "could be a date or a number" in refused(*asked)
    assert "does not show which date it is" in refused(*asked, "--dates", "date")


def test_options_and_other_columns_settle_what_is_ambiguous():
    assert column_of(["1,234", "5"], decimal="comma") == [1.234, 5]
    assert column_of(["1,234", "5"], decimal="point") == [1234, 5]
    assert column_of(["1.234", "5"], decimal="comma") == [1234, 5]
    assert column_of(["1.234", "5"], ",") == [1.234, 5]
    assert column_of(["01/02/2024"], date_order="dmy") == [datetime(2024, 2, 1)]
    assert column_of(["01/02/2024"], date_order="mdy") == [datetime(2024, 1, 2)]
    assert decoded(saved("a;crop\n1.234;2,5\n"), 0) == [1234]
    assert decoded(saved("a;crop\n1.234;2.5\n"), 0) == [1.234]
    assert decoded(saved('a,crop\n"1,234",2.5\n'), 0) == [1234]
    assert decoded(saved("date,crop\n20240131,1\n"), 0) == [datetime(2024, 1, 31)]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (
            ["5", "1,234"],
            "line 3: 'a' is '1,234', which is 1234 with --decimal point, or 1.234 with",
        ),
        (["1.234", "2.345"], "line 2: 'a' is '1.234'.*--decimal comma"),
        (["1.5", "2,5"], "line 3: .*decimal mark that '1.5' has"),
        (["01/02/2024"], "line 2: .*2024-02-01 with --date-order dmy, or 2024-01-02 with"),
        (["13/01/2024", "01/13/2024"], "line 3: .*order of day and month that '13/01/2024' has"),
        (["2024-02-28", "2024-02-30"], "line 3: .*not a date"),
        (["2024-02-28 10:00Z", "2024-02-28 11:00"], "line 3: .*time zone"),
        (["1/31/58", "1/31/75"], "line 2: .*century"),
        (["20240131", "20240201"], "--dates a or --numbers a"),
        (["202412", "202501"], "--dates a or --numbers a"),
        (["12.2024", "01.2025"], "--dates a or --numbers a"),
        (["2024.12", "2025.01"], "--dates a or --numbers a"),
        (["2024.09", "2024.1"], "like 2024-01-31, or give --numbers a"),
        (["31012024", "1022024"], "like 2024-01-31, or give --numbers a"),
        (["01312024", "02012024"], "like 2024-01-31, or give --numbers a"),
        (["202401312330", "202402010000"], "like 2024-01-31, or give --numbers a"),
        (["2024-W05", "2024-W06"], "line 2: .*not a date.*--categories a"),
        (["1. März 2024", "2. März 2024"], "line 2: .*not a date"),
        (["2024-01-31 10:00 EST"], "line 2: .*not a date"),
        (["5mg", "10mg"], "line 2: .*not a number.*--categories a"),
        (["Jan-24", "Feb-24"], "no day or no year"),
        (["10:30", "11:00"], "time of day"),
        (["1", "2", "about 3"], "line 4: 'a' is 'about 3', which is not a number.*--categories a"),
        (["<0.1", "<0.1", "<0.1", "2"], "line 2: .*not a number"),
        (["1", "inf", "3"], "line 3: .*not a number"),
        (["1", "1e999"], "line 3: .*Change the units"),
        (["12%", "0.5"], "line 3: .*unit"),
        (["clay", "Clay", "clay"], "line 3: 'a' is 'Clay', and elsewhere 'clay'.*--categories a"),
        ([f"P{n}" for n in range(9)], "identifier.*--ignore a"),
    ],
)
def test_what_is_doubtful_is_refused_with_its_place_and_the_way_out(cells, message):
    with pytest.raises(ValueError, match=message):
        column_of(cells)


@pytest.mark.parametrize(
    ("text", "kernel"),
    [
        ("RBF + Periodic * RBF", RBF() + Periodic() * RBF()),
        (" (rbf+LINEAR())*matern_32 ", (RBF() + Linear()) * Matern32()),
        ("2 * RBF + 1e-1", 2 * RBF() + 0.1),
        ("Matern(1.5, [1, 2], Name=trend,)", Matern(1.5, [1, 2], name="trend")),
        ("Periodic(fixed(1 year))", Periodic(Parameter(timedelta(365.25), fixed=True))),
        ("RBF(Parameter(2, bounds=[1, 5]))", RBF(Parameter(2, bounds=(1, 5)))),
        ("RBF(columns=[a, 'b c', 2], ard=false)", RBF(columns=["a", "b c", 2], ard=False)),
        ("ChangePoint(RBF + RBF, Matern12, -3)", ChangePoint(RBF() + RBF(), Matern12(), -3)),
    ],
)
def test_kernel_text_gives_the_kernel_that_python_would(text, kernel):
    assert repr(parse_kernel(text)) == repr(parse_kernel(repr(kernel))) == repr(kernel)


@pytest.mark.parametrize(
    ("text", "place", "message"),
    [
        ("", 1, "the text ends"),
        ("RBF +", 6, "the text ends"),
        ("RBF RBF", 5, r"needs \+ or \*"),
        ("RBF + Periodc", 7, "Did you mean Periodic"),
        ("RBF * (RBF + Linear", 7, "never closed"),
        ("RBF + RBF(-1)", 7, "must be positive"),
        ("RBF(length=1)", 1, "lengthscale"),
        ("Matern", 1, "nu"),
        ("RBF(columns=a, b)", 16, "square brackets"),
        ("Linear(origin=fixed(1))", 1, "plain number"),
        ("Polynomial(1000000000)", 1, "degree is 1,000,000,000. It can be at most 100"),
        ("3", 1, "not a kernel"),
        ("SpectralMixture(1000000000)", 1, "at most 200"),
        ("(" * 900 + "RBF" + ")" * 900, 21, "at most 20 deep"),
        ("__import__('os').mkdir('made')", 1, "not a kernel"),
    ],
)
def test_a_mistake_in_a_kernel_is_pointed_at(text, place, message):
    with pytest.raises(ValueError, match=f"at character {place}\\..*{message}") as error:
        parse_kernel(text)
    assert str(error.value).endswith("\n" + " " * (3 + place) + "^")


def test_a_kernel_that_is_too_long_is_refused():
    with pytest.raises(ValueError, match="limit is 2,000"):
        parse_kernel("RBF + " * 400 + "RBF")


def test_fit_is_the_librarys(run, fit):
    assert run("fit", saved(CLEAN), "--target", "crop").out == f"{fit}\n"
    messy = "Trial\n" + GERMAN.replace("dose_mg", "Dose MG ").replace("crop", "CROP")
    out, err = run(
        "fit", saved(messy), "--target", "crop", "--inputs", "day,dose-mg", "soil", "--json"
    )
    result = strict(out)
    assert result["log_marginal_likelihood"] == fit.log_marginal_likelihood
    assert (
        result["parameters"]["matern52.lengthscale"]
        == fit.parameters["matern52.lengthscale"].tolist()
    )
    assert result["inputs"] == {"day": "date", "Dose MG": "number", "soil": "category"}
    assert "header is on line 2" in err


def test_the_options_reach_the_model(run):
    frame = FRAME.assign(y=np.exp(Y), sd=0.05, w=[1, 2] * 12, plot=[1, 2, 3] * 8)
    frame.loc[3, "y"] = np.nan
    out, err = run(
        *("fit", saved(frame.to_csv()), "--target", "y", "--ignore", "day", "--json"),
        *("--error", "sd", "--weights", "w", "--categories", "plot", "--missing", "drop"),
        *("--mean", "zero", "--warp", "log", "--seed", "3", "--kernel", "rbf(columns=DOSE_MG)"),
    )
    X = frame[["dose_mg", "soil", "plot"]].astype({"plot": "category"})
    options = {"y_error": frame.sd, "weights": frame.w, "mean": "zero", "warp": "log"}
    expected = GP(X, frame.y, RBF(columns="dose_mg"), missing="drop", **options).fit(seed=3)
    assert strict(out)["log_marginal_likelihood"] == expected.log_marginal_likelihood
    assert strict(out)["inputs"] == {"dose_mg": "number", "soil": "category", "plot": "category"}
    assert "left out: line 5." in err
    assert "'column 1' has no name and only counts the rows" in err


def test_compare_is_the_librarys(run):
    frame = pd.read_csv(saved(SERIES))
    rivals = {"rbf": RBF(), "White": KERNELS["White"]()}
    expected = compare({k: GP(frame[["x"]], frame.y, rivals[k]) for k in rivals}, tolerance=0.3)
    command = ("compare", "data.csv", "--target", "Y", "--kernel", "White", "--kernel", "rbf")
    command += ("--tolerance", "0.3")
    result = strict(run(*command, "--json").out)
    assert result["best"] == "rbf"
    assert result["models"][0]["log_evidence"] == pytest.approx(expected["rbf"].log_evidence)
    assert run(*command).out == f"{expected}\n"


def test_search_plot_and_save(run):
    files = ("--plot", "fit.PNG", "--save", "fit.gpe")
    out = run(
        "fit", saved(SERIES), "--target", "y", "--search", "--seconds", "1", "--json", *files
    ).out
    result = strict(out)
    assert result["search"]["description"]
    assert Path("fit.PNG").read_bytes().startswith(b"\x89PNG")
    assert gpevidence.load("fit.gpe").log_marginal_likelihood == pytest.approx(
        result["log_marginal_likelihood"]
    )


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", [], "is empty"),
        ("x,y\n", [], "no rows below its header"),
        (SERIES.partition("\n")[2], [], "add a first row of names"),
        (
            SERIES.replace("x,y", "x,yy"),
            [],
            "no column 'y', which --target asks for. It has 'x', 'yy'. Did",
        ),
        ("x,X,y\n1,2,3\n2,1,4\n", ["--inputs", " x"], "2 columns called"),
        ("x,x,y\n1,2,3\n2,1,4\n", [], "2 columns called 'x', at positions 1, 2"),
        ("id,x,y\n1,2,3\n2,1,4\n", [], "identifier. Leave it out with --ignore id"),
        ("x,y\n\n1,2\n2,NA\n", [], "line 4: 'y' is 'NA', which counts as missing"),
        ("g,x,y\na,1,2\nb,2,3\nTotal,3,5\n", ["--inputs", "x"], "line 4: 'g' is 'Total'"),
        ("date,y\n240131,1\n240201,2\n", [], "like 2024-01-31, or give --numbers date"),
        ("g,x,y\na,1,2\nb,2,4\nAverage:,1.5,3\n", [], "line 4: 'g' is 'Average:'"),
        ('x,y,n\n1,2,"\n2,3,"\n3,5,a\n', ["--inputs", "x"], "line 2: a quote opens"),
        ('n,x,y\n"a,1,2\nb,2,3\n5",3,5\nc,4,4\n', ["--inputs", "x"], "line 2: a quote opens"),
        ("1,2\n3,4\n" + SERIES, [], "line 1: this looks like data"),
        ("x,y\n1,2\n\n2,-3\n", ["--warp", "log"], "at line 4 of data.csv"),
        ("x,y,e\n1,2,1\n2,3,-1\n", ["--error", "e"], "line 3: 'e' is '-1'"),
        ("x,y,e\n1,2,5%\n2,3,5%\n", ["--error", "e"], "'5%', but the target has no unit"),
        ("x,y\n1,2\n1,3\n2,3\n", ["--no-noise"], "lines 2 and 3"),
        ('x,y\n1,2\n"2,3\n3,4\n', [], "quote"),
        ("x,y\n1,2\n€,3\n".encode("cp1252"), [], "--encoding"),
        (SERIES.encode("utf-16"), [], "--encoding"),
        (SERIES, ["--encoding", "nonsense"], "--encoding"),
        (SERIES, ["--inputs", "y"], "both --target and --inputs"),
        (SERIES, ["--kernel", "RBF(columns=z)"], "no column 'z'"),
        (SERIES, ["--kernel", "RBF", "--search"], "--search chooses"),
        (SERIES, ["--save", "./data.csv"], "which this command reads"),
        (SERIES, ["--save", "a.png", "--plot", "a.png"], "--save writes too"),
        (SERIES, ["--save", "no/a.gpe"], "no folder"),
        (SERIES, ["--save", "."], "is a folder"),
        (SERIES, ["--plot", "a.txt"], ".png"),
        (SERIES, ["--seed", "-1"], "0 or more"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_mistakes_get_a_message(refused, content, options, message):
    before = Path(saved(content)).read_bytes()
    assert message in refused("fit", "data.csv", "--target", "y", *options)
    assert [path.read_bytes() for path in Path().iterdir()] == [before]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings(encoding):
    path = saved("a\tcrop\r\né\t1\r\n€\t2\r\n".encode(encoding))
    assert decoded(path, 0, encoding=encoding) == ["é", "€"]


def test_predict_is_the_librarys(run, fit, model):
    new = 'Note;SOIL;Dose mg;Day\n"a;b";Clay;1.200,5;31.03.2024\n007;peat;900;1.4.2024\n'
    out, err = run("predict", model, saved(new), "--level", "0.8")
    header, *rows = csv.reader(io.StringIO(out))
    assert header == ["Note", "SOIL", "Dose mg", "Day", "mean", "std", "lower", "upper"]
    assert [row[:3] for row in rows] == [["a;b", "Clay", "1.200,5"], ["007", "peat", "900"]]
    days = pd.to_datetime(["2024-03-31", "2024-04-01"])
    p = fit.predict(pd.DataFrame({"day": days, "dose_mg": [1200.5, 900], "soil": ["clay", "peat"]}))
    figures = np.array([row[4:] for row in rows], float).T
    np.testing.assert_allclose(figures, [p.mean, p.std, *p.interval(0.8)], rtol=1e-9)
    assert "never met 'peat'" in err
    latent = strict(run("predict", model, "data.csv", "--latent", "--json").out)
    np.testing.assert_allclose(latent["std"], p.latent_std, rtol=1e-9)


def test_predict_reads_each_column_as_the_model_did(run, refused):
    times = [datetime(2024, 1, 1, hour, tzinfo=UTC) for hour in range(12)]
    X = pd.DataFrame({"t": times, "plot": pd.Categorical([1, 2, 3] * 4), "wet": [True, False] * 6})
    fit = GP(X, Y[:12]).condition()
    gpevidence.save(fit, "m.gpe")
    out = run(
        "predict", "m.gpe", saved("t,plot,wet\n2024-01-01T02:00+01:00,2.0,FALSE\n"), "--json"
    ).out
    assert strict(out)["mean"] == pytest.approx(fit.predict(X[1:2]).mean)
    assert "time zone" in refused("predict", "m.gpe", saved("t,plot,wet\n2024-01-01,2,true\n"))
    assert "line 2: 't' is '5'" in refused("predict", "m.gpe", saved("t,plot,wet\n5,2,true\n"))


def test_serial_dates_predict_as_written_ones_do(run, fit, model):
    out, err = run("predict", model, saved("day,dose_mg,soil\n45322,900,clay\n"), "--json")
    new = pd.DataFrame({"day": [datetime(2024, 1, 31)], "dose_mg": 900, "soil": "clay"})
    assert strict(out)["mean"] == pytest.approx(fit.predict(new).mean)
    assert "'45322' is read as 2024-01-31" in err


def test_predict_holds_an_input_to_its_unit(run, refused):
    table = lines("share,mass,y", *(f"{x}%,{x * x % 7} kg,{np.sin(x / 3):.3f}" for x in range(9)))
    run("fit", saved(table), "--target", "y", "--save", "m.gpe")
    expected = pytest.approx(gpevidence.load("m.gpe").predict([[5, 2]]).mean)

    def asked(row, *options):
        return "predict", "m.gpe", saved(lines("share,mass", row)), "--json", *options

    assert strict(run(*asked("5 %,2 kg")).out)["mean"] == expected
    assert "'0.05', but the model's column is in %" in refused(*asked("0.05,2 kg"))
    assert "'2000 g', but the model's column is in kg" in refused(*asked("5%,2000 g"))
    assert "though the model's column is in kg" in run(*asked("5%,2")).err
    assert strict(run(*asked("5,2 kg", "--numbers", "share")).out)["mean"] == expected


def test_units_are_checked_only_where_the_file_kept_them(run, refused):
    old, new = (str(cases.FOLDER / f"{name}.gpe") for name in ("v1-series", "v2-units"))
    assert "is in %" in refused("predict", new, saved("share,x\n0.05,1\n"))
    assert "has no unit" in refused("predict", new, saved("share,x\n5%,1%\n"))
    gpevidence.save(gpevidence.load(old), "again.gpe")
    expected = pytest.approx(gpevidence.load(old).predict([[5, 1]]).mean)
    for path in (old, "again.gpe"):
        assert strict(run("predict", path, "data.csv", "--json").out)["mean"] == expected


def test_predict_with_a_model_of_arrays(run, refused):
    fit = GP(np.c_[FRAME.dose_mg, range(24)], Y).condition()
    gpevidence.save(fit, "m.gpe")
    assert "--inputs" in refused("predict", "m.gpe", saved("n,note,dose\n3,a,900\n"))
    out = run("predict", "m.gpe", "data.csv", "--inputs", "dose", "n", "--json").out
    assert strict(out)["mean"] == pytest.approx(fit.predict([[900, 3]]).mean)


@pytest.mark.parametrize("family", [models.Linear, models.SparseBayes, gpevidence.Experts])
def test_predict_with_other_families_and_a_lone_column_of_decimal_commas(run, family):
    fit = family(FRAME[["dose_mg"]], Y).fit()
    gpevidence.save(fit, "m.gpe")
    out = run("predict", "m.gpe", saved("Dose mg\n900,5\n1200\n2100,25\n"), "--json").out
    expected = fit.predict([900.5, 1200, 2100.25]).interval(0.95)[1]
    assert strict(out)["upper"] == pytest.approx(expected)


def test_what_may_hide_a_mistake_is_noted(run):
    rows = [
        "1,2,clay,a",
        '2,3,clay,"wet, then',
        'dry"',
        "3,5,clay,North total",
        "4,4,caly,b",
        "5,3,clay,c",
    ]
    err = run("fit", saved(lines("x,y,soil,note", *rows)), "--target", "y", "--ignore", "note").err
    assert "runs on past the end of line 3" in err
    assert "check their spelling: 'caly'" in err
    assert "'North total' may mark totals, which count as data: line 5." in err


def test_a_last_row_called_total_can_be_kept_without_its_column(run):
    path = saved("g,x,y\na,1,2\nb,2,3\nTotal,3,7\n")
    assert (
        "on 3 rows" in run("fit", path, "--target", "y", "--inputs", "x", "--categories", "g").err
    )


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
def test_no_formula_starts_a_cell_however_a_spreadsheet_splits_the_file(delimiter):
    texts = ["a;=1+1;", "a\t@b", "a\n=1+1", 'a;"=1"', "+44 123", "+1.555.0100", "-1 e", "-1-1"]
    for row in csv.reader(io.StringIO(as_csv(["1", text] for text in texts)), delimiter=delimiter):
        assert not any(re.match(r'[\s"]*[-+=@]', cell) for cell in row)


def test_signed_numbers_are_written_as_they_are():
    numbers = ["-1", "+2.5", "-1,5", "-1 234,5", "-1\xa0234", "-$3", "-4%", "-1e-3"]
    assert [*csv.reader([as_csv([numbers])])] == [numbers]


def test_predict_keeps_rows_columns_and_text(run, refused, model):
    texts = ["=1+1", "+a", "-2+3", "@SUM(A1)", "\t=1", "-1.5", "-2e-3", "é\nb"]
    frame = FRAME[:8].assign(**{"mean": texts, "=head": "x"})
    frame.loc[1, "dose_mg"] = np.nan
    saved(frame.to_csv(index=False))
    assert "line 3: 'dose_mg' is empty" in refused("predict", model, "data.csv")
    assert "reads" in refused("predict", model, "data.csv", "--output", "data.csv")
    assert "reads" in refused("predict", model, "data.csv", "--output", model)
    assert not run("predict", model, "data.csv", "--missing", "blank", "--output", "out.csv").out
    assert Path("out.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    written = pd.read_csv("out.csv")
    assert list(written)[3:6] == ["mean", "'=head", "predicted_mean"]
    assert written["mean"].tolist() == ["'" + text.strip() for text in texts[:5]] + texts[5:]
    assert written.predicted_mean.isna().tolist() == [row == 1 for row in range(8)]
    assert written.predicted_lower.min() < 0


def test_other_mistakes(refused, model):
    assert "No such file" in refused("fit", "absent.csv", "--target", "y")
    assert "two or more" in refused("compare", saved(SERIES), "--target", "y", "--kernel", "RBF")
    assert "data.csv" in refused("predict", "data.csv", "data.csv")
    assert "no column 'day', which the model asks for" in refused("predict", model, "data.csv")
    assert "0.95" in refused("predict", model, "data.csv", "--level", "95")


@pytest.mark.parametrize("page", ["command-line.md", "traces.md"])
def test_the_manuals_commands_run(run, page):
    rng = np.random.default_rng(0)
    months = pd.date_range("2021-01-01", periods=36, freq="MS")
    sales = 50 + 9 * np.sin(np.pi * np.arange(36) / 6) + rng.normal(size=36)
    pd.DataFrame({"month": months, "sales": sales})[:24].to_csv("sales.csv", index=False)
    pd.DataFrame({"month": months[24:]}).to_csv("next_year.csv", index=False)
    for name in ("strict", "relaxed", "s1", "s2", "r1", "r2"):
        chain = pd.DataFrame({"likelihood": -900 - rng.gamma(3, size=200)})
        chain.to_csv(f"{name}.log", sep="\t", index_label="state")
    for name in ("clock", "free"):
        steps = {"Step": range(1, 51), "Power": np.arange(50)[::-1] / 50}
        steps["run1"] = rng.normal(-9, 0.1, 50)
        pd.DataFrame(steps).to_csv(f"{name}.ss", sep="\t", index=False)
    text = (Path(__file__).parents[1] / "docs" / page).read_text(encoding="utf-8")
    commands = "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL)).splitlines()
    assert commands
    for program, *arguments in map(shlex.split, commands):
        assert program == "gpevidence"
        assert run(*arguments).out or "--output" in arguments
    if page == "command-line.md":
        np.testing.assert_allclose(pd.read_csv("forecast.csv")["mean"], sales[24:], atol=4)


def test_an_interrupt_ends_a_command_quietly_and_leaves_the_old_file(capsys, monkeypatch):
    def interrupted(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(np.lib.format, "write_array", interrupted)
    with pytest.raises(SystemExit, match="130"):
        main(["fit", saved(SERIES), "--target", "y", "--save", saved("old", "m.gpe")])
    assert not capsys.readouterr().out
    assert (Path("m.gpe").read_text(), len([*Path().iterdir()])) == ("old", 2)


@pytest.mark.parametrize("command", ["fit", "predict", "compare", "demo", "traces"])
def test_each_command_has_help(capsys, command):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    assert import_module(f"gpevidence.cli.{command}").__doc__[:20] in capsys.readouterr().out


def test_the_commands_load_no_heavy_library():
    code = (
        "import sys; from gpevidence.cli import main\n"
        "assert not {'clevercsv', 'scipy.optimize', 'gpevidence.io'} & set(sys.modules)\n"
        "main('fit data.csv --target y --save m.gpe'.split())\n"
        "main('predict m.gpe data.csv'.split()); print(*sys.modules)"
    )
    saved(SERIES)
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    heavy = {"clevercsv", "matplotlib", "numba", "pandas", "polars", "scipy.stats", "sklearn"}
    assert not heavy & set(loaded)
