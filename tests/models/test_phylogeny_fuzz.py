"""Spoilt alignments and trees give our own error, or a model that is right and works."""

import random
import re

import numpy as np
import pytest

from gpevidence.models import Phylogeny
from tests.models.test_phylogeny import ALIGNMENTS, FOUR, PLAIN, TAXA, TREE
from tests.test_fuzz import spoilt

WORDS = [*"();:,[]'\"{}=>.*-?\\ \n", "", "end;", "begin trees;", "matrix", "tree", "[&U]", "Pan"]
WORDS += ["0", "1", "-1", "1e999", "1e308", "nan", "99999999999", "9" * 5000, "²", "interleave"]
MEASURED = "(((Homo_sapiens:0.1,Pan:2e-1)95:0.05,'Gorilla':0.3)Homininae:0.1[a note],Pongo:0.4);"
TREES = [
    TREE,
    MEASURED,
    f"{TAXA}begin trees; link taxa = apes; tree a = [&R] {MEASURED} end;",
    "#NEXUS\nbegin trees; translate 1 Homo_sapiens, 2 Pan, 3 Gorilla, 4 Pongo;\n"
    "tree one = [&R] (((1[&rate=1]:1,2:1):1,3:2):1,4:3); end;",
]
EXCLUDING = PLAIN.replace("lset", "charset a = 5 14-20\\3; exclude a 1-3; include 2; lset")


def damaged(text, rng):
    if rng.random() < 0.4:
        return spoilt(text, rng) + "\n"
    words = re.findall(r"\w+|\W", text)
    for _ in range(rng.choice([1, 1, 2, 4])):
        here, scrap = rng.randrange(len(words)), rng.choice(rng.choice([WORDS, words]))
        words[here] = rng.choice([scrap, scrap, scrap + words[here]])
    return "".join(words) + "\n"


def working(alignment, tree, clock):
    try:
        model = Phylogeny(alignment, tree, "HKY85", clock=clock)
    except ValueError as error:
        assert re.fullmatch(r"(alignment|tree|The taxa)\b.+\.", str(error)), str(error)
        return None
    fit = model.condition()
    assert -np.inf < fit.log_likelihood < 1e-9
    again = Phylogeny(alignment, fit.tree, "HKY85", clock=clock).condition()
    assert again.log_likelihood == pytest.approx(fit.log_likelihood, rel=1e-4)
    return model


def try_an_alignment(rng):
    text = rng.choice([*ALIGNMENTS, EXCLUDING, EXCLUDING])
    tree = TREE.replace("_sapiens", "_sap") if "Homo sap " in text else TREE
    if (model := working(text := damaged(text, rng), tree, False)) and text[0] == ">":
        first = re.split(r"\n\s*>", text)[0].splitlines()[1:]
        assert model.sites == len("".join("".join(first).split()))
    return model


def try_a_tree(rng):
    if model := working(FOUR, damaged(rng.choice(TREES), rng), rng.random() < 0.5):
        assert len(model.taxa) == 4 and len(set(model.branches)) == len(model.branches)
    return model


NAMES = [*"ab123é*-.", "end", "matrix", "tree", "1e3", "02", "a b", "O'Brien", "x(2)", "a+b"]
NAMES += ["a,b", "a:1", "a;", "[a]", "a=b", '"a"', "gi|5|x.1", "a/b", "#a", "{a}", "a\\b"]


@pytest.mark.parametrize("seed", range(60))
def test_odd_names_are_read_as_they_were_written(seed):
    rng = random.Random(seed)
    names, rows = rng.sample(NAMES, 4), list(FOUR.values())
    quoted = ["'" + name.replace("'", "''") + "'" for name in names]
    shape = "((({}:0.1,{}:0.2):0.05,{}:0.3):0.1,{}:0.4);"
    order = rng.sample(range(4), 4)

    def listed(template, labels):
        return "".join(template.format(labels[i], rows[i], i + 1) for i in order)

    taxa = f"begin taxa; dimensions ntax=4; taxlabels {' '.join(quoted)}; end;"
    # Unless it is listed as a name, a number in a NEXUS tree is a place in that list.
    taxa *= rng.random() < 0.5 or any(map(str.isdigit, names))
    matrix = (
        f"begin data; dimensions ntax=4 nchar=20; matrix\n{listed('{} {}' + chr(10), quoted)};end;"
    )
    translation = f"translate {listed(',{2} {0}', quoted)[1:]};"
    alignments = [
        dict(zip(names, rows, strict=True)),
        listed(">{}\n{}\n", names),
        "4 20\n" + listed("{:10}{}\n", names),
        f"#NEXUS\n{taxa}{matrix}",
    ]
    trees = [
        shape.format(*quoted),
        f"#NEXUS\n{taxa}begin trees; tree one = {shape.format(*quoted)} end;",
        f"#NEXUS\n{taxa}begin trees; {translation} tree one = {shape.format(1, 2, 3, 4)} end;",
    ]
    model = Phylogeny(rng.choice(alignments), rng.choice(trees))
    assert model.taxa == tuple(names) and len(set(model.branches)) == 5
    assert model.energy() == pytest.approx(Phylogeny(FOUR, shape.format(*FOUR)).energy())


@pytest.mark.parametrize("attempt", [try_an_alignment, try_a_tree])
def test_spoilt_input_is_refused_or_works(attempt):
    worked = [bool(attempt(random.Random(seed))) for seed in range(200)]
    assert 0.05 < np.mean(worked) < 0.95  # both ways are tried
