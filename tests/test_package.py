"""The package as a user meets it: the import, the command, the manual and the notebooks."""

import json
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import matplotlib
import pytest
from matplotlib import pyplot

from gpevidence.cli import main

ROOT = Path(__file__).parents[1]
matplotlib.use("Agg")


@pytest.fixture(autouse=True)
def figures_are_closed():
    yield
    pyplot.close("all")


def test_fitting_loads_no_heavy_library():
    code = (
        "from gpevidence import GP; import sys; GP([1, 2, 4], [1, 3, 2]).fit(); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True, cwd=ROOT).split()
    assert not {"sklearn", "matplotlib", "numba", "scipy.special", "gpevidence.models"} & set(
        loaded
    )


@pytest.mark.parametrize("module", ["", ".kernels", ".warps", ".models", ".plot"])
def test_every_public_name_is_in_the_manual(module):
    pages = {".kernels": "kernels", ".warps": "warps", ".plot": "pictures"}
    text = "".join(
        (ROOT / f"docs/{page}.md").read_text("utf-8")
        for page in ("names", pages.get(module, "names"))
    )
    module = import_module("gpevidence" + module)
    for name in module.__all__:
        assert getattr(module, name) and re.search(rf"[`.]{name}[`(]", text), name


def test_the_demo_beats_the_mean(capsys):
    main(["demo"])
    output = capsys.readouterr().out
    assert "The fit converged" in output
    assert float(re.search(r"R2 +(\S+)", output)[1]) > 0.4


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name
)
def test_the_manual_runs_and_its_links_lead_somewhere(page):
    text = page.read_text(encoding="utf-8")
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), {"__name__": "__main__"})
    for target in re.findall(r"\]\((?!http|#)([^)#]+)", text):
        assert (page.parent / target).exists()


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.name)
def test_notebooks_run(path):
    cells = json.loads(path.read_text(encoding="utf-8"))["cells"]
    code = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    assert code
    exec("\n".join(code), {"__name__": "notebook"})
