import gzip
import io
import itertools
import pickle
import re
import sys

import dendropy
import numpy as np
import pytest
from scipy import integrate, stats
from scipy.linalg import expm
from scipy.special import logsumexp

from gpevidence import Parameter, compare
from gpevidence.models import Phylogeny
from tests.support import DATA, numerical_gradient

HKY = {"kappa": 10.0, "frequencies": np.array([0.35, 0.3, 0.1, 0.25]), "shape": 0.4}
MEANINGS = dict(zip("ACGTURYSWKM", "A C G T T AG CT CG AT GT AC".split(), strict=True))  # noqa: SIM905
MEANINGS |= {"B": "CGT", "D": "AGT", "H": "ACT", "V": "ACG"} | dict.fromkeys("N?-", "ACGT")
FOUR = {
    "Homo_sapiens": "ACGTACGTAAGGCTTACRAT",
    "Pan": "ACGTACGCAAGGCTTA-GAT",
    "Gorilla": "ACGAACGCAAGACTT?CGAT",
    "Pongo": "GCGAATGCAAGACTNACGAC",
}
TREE = "(((Homo_sapiens,Pan),Gorilla),Pongo);"


def rate_matrix(kappa, frequencies, **unused):
    Q = np.array([[0, 1, kappa, 1], [1, 0, 1, kappa], [kappa, 1, 0, 1], [1, kappa, 1, 0]])
    Q = Q * frequencies - np.diag(Q @ frequencies)
    return Q / -(frequencies @ Q.diagonal())


def category_rates(shape, count=4):
    gamma = stats.gamma(shape, scale=1 / shape)
    cuts = itertools.pairwise(gamma.ppf(np.linspace(0, 1, count + 1)))
    return [count * gamma.expect(lb=low, ub=high) for low, high in cuts]


def parsed(newick):
    return dendropy.Tree.get(data=newick, schema="newick", preserve_underscores=True)


def enumerated(sequences, newick):
    """HKY85+Γ4, summed over every base at every internal node."""
    tree, Q = parsed(newick), rate_matrix(**HKY)
    inner, total = tree.internal_nodes(), 0
    for rate in category_rates(HKY["shape"]):
        P = {node: expm(Q * rate * node.edge.length) for node in tree.nodes()[1:]}
        for tip in tree.leaf_nodes():
            P[tip] = P[tip] @ [
                [b in MEANINGS[s] for s in sequences[tip.taxon.label]] for b in "ACGT"
            ]
        for bases in itertools.product(range(4), repeat=len(inner)):
            at, chance = dict(zip(inner, bases, strict=True)), HKY["frequencies"][bases[0]] / 4
            for node, matrix in P.items():
                chance = chance * matrix[at[node.parent_node], at.get(node, slice(None))]
            total = total + chance
    return np.log(total).sum()


def simulated(newick, sites, seed=0, rates=(1.0,)):
    rng, tree, Q = np.random.default_rng(seed), parsed(newick), rate_matrix(**HKY)
    bases = {tree.seed_node: rng.choice(4, sites, p=HKY["frequencies"])}
    category = rng.integers(len(rates), size=sites)
    for node in tree.nodes()[1:]:
        P = np.cumsum([expm(Q * rate * node.edge.length) for rate in rates], axis=-1)
        bases[node] = (rng.random((sites, 1)) > P[category, bases[node.parent_node], :3]).sum(1)
    return {tip.taxon.label: "".join("ACGT"[b] for b in bases[tip]) for tip in tree.leaf_nodes()}


def random_letters(names, sites, letters, seed=0):
    rng = np.random.default_rng(seed)
    return {name: "".join(rng.choice(list(letters), sites)) for name in names}


def primates():
    if not (DATA / "primates.nex").exists():
        pytest.skip("primates.nex is not distributed; set GPEVIDENCE_DATA to a folder that has it")
    return DATA / "primates.nex", DATA / "primates.nwk"


@pytest.mark.parametrize(
    ("newick", "clock"),
    [
        ("(a:0.1,b:0.3);", False),
        ("((a:0.1,b:0.3):0.2,(c:0.05,d:0.7):0.1);", False),
        ("(a:0.1,(b:0.2,c:0.1,(d:0.3):0.1,e:0.02):0.3,f:0.2);", False),
        ("((a:0.1,b:0.1):0.3,(c:0.25,d:0.25,e:0.25):0.15);", True),
        ("[&R] ((a:0.1,b:0.1):0.3,c:0.4,d:0.4);", True),
        ("(a:0.2,b:0.2);", True),
    ],
)
def test_likelihood_and_gradient_agree_with_enumeration(newick, clock):
    sequences = random_letters(re.findall("[a-f]", newick), 150, "ACGT" * 4 + "".join(MEANINGS))
    model = Phylogeny(sequences, newick, "HKY85", 4, clock)
    fit = model.condition(HKY)
    assert fit.log_likelihood == pytest.approx(enumerated(sequences, newick), abs=1e-5)
    again = Phylogeny(sequences, fit.tree, "HKY85", 4, clock).condition(HKY)
    assert again.log_likelihood == pytest.approx(fit.log_likelihood, abs=1e-6)
    for each in model, Phylogeny(sequences, newick, "JC69", 3, clock):
        values = each.condition().parameters
        expected = numerical_gradient(each.energy, values, values, step=1e-4)
        for name, slope in each.energy(values, gradient=True)[1].items():
            assert slope == pytest.approx(expected[name], rel=1e-6, abs=1e-5)


def test_two_sequences_have_the_distance_and_error_of_jukes_and_cantor():
    fit = Phylogeny({"a": "A" * 200, "b": "A" * 170 + "C" * 30}, "(a,b);").fit()
    assert fit.parameters["lengths"][0] == pytest.approx(-0.75 * np.log(1 - 0.2), rel=1e-5)
    error = np.sqrt(0.15 * 0.85 / 200) / (1 - 0.2)
    assert fit.standard_errors["lengths"][0] == pytest.approx(error, rel=1e-3)


def test_a_ladder_of_many_taxa_neither_recurses_nor_underflows():
    names = [f"t{i}" for i in range(1200)]
    ladder = "(" * 1199 + "t0" + "".join(f",{name})" for name in names[1:])
    sequences, limit = random_letters(names, 5, "ACGT"), sys.getrecursionlimit()
    model = Phylogeny(sequences, ladder, "HKY85", 4)
    fit = pickle.loads(pickle.dumps(model.condition(HKY | {"lengths": 1e7})))
    independent = sum(
        np.log(HKY["frequencies"]["ACGT".index(b)]) for b in "".join(sequences.values())
    )
    assert fit.log_likelihood == pytest.approx(independent, rel=1e-9)
    assert fit.tree.count("(") == 1198 and sys.getrecursionlimit() == limit
    for length in 1e-10, 0.1:
        gradient = model.energy({"lengths": length}, gradient=True)[1]["lengths"]
        up, down = (model.energy({"lengths": length * f}) for f in (1.0001, 0.9999))
        assert gradient.sum() == pytest.approx((up - down) / (2e-4 * length), rel=1e-6)
    with pytest.raises(ValueError, match="2,402 free parameters"):
        model.evidence()


def test_a_huge_polytomy_hears_all_its_tips():
    sequences = {f"t{i}": "AC"[i >= 400] for i in range(1000)}
    fit = Phylogeny(sequences, f"({','.join(sequences)});").condition({"lengths": 0.01})
    change = 0.25 * -np.expm1(-0.04 / 3)
    each = [same * np.log(1 - 3 * change) + (1000 - same) * np.log(change) for same in (400, 600)]
    assert fit.log_likelihood == pytest.approx(logsumexp(each) - np.log(4))


@pytest.mark.parametrize("clock", [False, True])
def test_identical_sequences_give_branches_of_no_length(clock):
    twins = FOUR | {"Pan": FOUR["Homo_sapiens"]}
    fit = Phylogeny(twins, TREE, clock=clock).fit()
    assert fit.converged and fit.lengths["Pan"] < 1e-6 and fit.lengths["Pongo"] > 0.05
    assert "at its lower limit" in fit.summary()
    fit = Phylogeny(dict.fromkeys(FOUR, "ACGT" * 10), TREE, "HKY85", 4, clock).fit()
    assert fit.converged and "at its lower limit" in fit.summary()
    assert fit.log_likelihood == pytest.approx(-40 * np.log(4), abs=1e-5)


@pytest.mark.parametrize("clock", [False, True])
def test_the_fit_recovers_the_truth_whatever_the_units_of_the_tree(clock):
    truth = "(((a:0.05,b:0.05):0.1,c:0.15):0.1,(d:0.12,e:0.12):0.13);"
    sequences = simulated(truth, 5000, rates=category_rates(0.4))
    fit = Phylogeny(sequences, truth, "HKY85", 4, clock).fit()
    for name, value in HKY.items():
        assert np.all(np.abs(fit.parameters[name] - value) < 3.5 * fit.standard_errors[name])
    for other in truth.replace("0.", ""), re.sub(r":[\d.]+", ":0", truth):
        found = Phylogeny(sequences, other, "HKY85", 4, clock).fit()
        assert found.log_likelihood == pytest.approx(fit.log_likelihood, abs=1e-4)
    if clock:
        assert fit.ages == pytest.approx({"a+b": 0.05, "a+c": 0.15, "d+e": 0.12, "a+d": 0.25}, 0.2)
        draws = fit.model.ages(fit.model.evidence().draws)
        assert fit.age_errors == pytest.approx({n: d.std() for n, d in draws.items()}, rel=0.12)
        assert "ages[a+c]" in fit.summary()


@pytest.mark.parametrize("clock", [False, True])
def test_more_branches_than_sites_are_fitted_in_few_steps(clock):
    rng, clades = np.random.default_rng(0), [f"t{i}" for i in range(160)]
    while len(clades) > 1:
        pair = [clades.pop(rng.integers(len(clades))) for _ in range(2)]
        clades.append(f"({pair[0]}:{0.03:.3f},{pair[1]}:{0.05 * rng.random():.3f})")
    fit = Phylogeny(simulated(clades[0] + ";", 128), clades[0], "HKY85", clock=clock).fit()
    assert fit.converged and fit._search.evaluations < 200
    assert fit.parameters["kappa"] == pytest.approx(10, rel=0.25)
    assert ("They are in standard_errors" in fit.summary()) == (not clock)


@pytest.mark.parametrize(
    "given",
    [
        None,
        Parameter(prior=stats.uniform(0.05, 1)),
        Parameter(prior=stats.norm(0.1, 0.2)),
        Parameter(prior=stats.gamma(0.02)),
        Parameter(prior=stats.halfcauchy(), bounds=(None, 0.3)),
    ],
)
def test_evidence_of_one_branch_agrees_with_quadrature(given):
    prior = stats.expon(scale=0.1) if given is None else given.prior
    low, high = (0, np.inf) if given is None else np.clip(given.support, 0, None)

    def joint(t):
        change = 0.25 * -np.expm1(-4 * t / 3)
        return (1 - 3 * change) ** 17 * change**3 * prior.pdf(t)

    mass = integrate.quad(joint, low, high, epsabs=0)[0] / (prior.cdf(high) - prior.cdf(low))
    found = Phylogeny({"a": "A" * 20, "b": "A" * 17 + "CGT"}, "(a,b);", lengths=given).evidence()
    assert found.reliable
    assert abs(found.log_evidence - np.log(mass / 4**20)) < 4 * found.error + 1e-3


def test_with_no_data_the_ages_are_uniform_over_what_the_topology_allows():
    model = Phylogeny(dict.fromkeys("abcdef", "?"), "((((a,b),c),d),(e,f));", "HKY85", 4, True)
    found = model.evidence(tolerance=0.02)
    assert abs(found.log_evidence) < 4 * found.error
    ages = model.ages(found.draws)
    shares = {name: np.mean(age / ages["a+e"]) for name, age in ages.items()}
    assert shares == pytest.approx(
        {"a+b": 0.25, "a+c": 0.5, "a+d": 0.75, "e+f": 0.5, "a+e": 1}, 0.06
    )
    assert np.median(found.draws["kappa"]) == pytest.approx(1, abs=0.15)
    assert found.default_priors["age_ratios"] == "beta([1 2 3 1], 1)"


@pytest.mark.parametrize(("length", "winner"), [(0.05, "clock"), (0.2, "free")])
def test_the_clock_loses_when_rates_are_unequal(length, winner):
    truth = f"(((a:{length},b:0.05):0.05,c:0.1):0.05,(d:0.1,e:0.1):0.05);"
    sequences = simulated(truth, 1000)
    models = {
        name: Phylogeny(sequences, truth, "HKY85", clock=name == "clock")
        for name in ("clock", "free")
    }
    found = {name: model.evidence() for name, model in models.items()}
    loser = found["free" if winner == "clock" else "clock"]
    assert found[winner].log_evidence > loser.log_evidence + 2
    assert winner in str(compare(found))


def test_only_the_same_alignment_can_be_compared():
    def fingerprint(sequences):
        return Phylogeny(sequences, TREE)._fingerprint

    reordered = {name.replace("_", " "): FOUR[name][::-1].lower() for name in reversed(FOUR)}
    assert fingerprint(reordered) == fingerprint(FOUR)
    shifted = FOUR | {"Pan": FOUR["Pan"][::-1]}
    with pytest.raises(ValueError, match="different observations"):
        compare({"one": Phylogeny(FOUR, TREE), "other": Phylogeny(shifted, TREE)})


def test_primate_likelihoods():
    alignment, tree = primates()
    tree = re.sub(r"([,)])", r":0.05\1", tree.read_text())
    assert Phylogeny(alignment, tree).energy() == pytest.approx(6662.748223, abs=1e-6)
    assert Phylogeny(alignment, tree, "HKY85", 4).energy(HKY) == pytest.approx(6076.3298, abs=1e-6)


@pytest.mark.parametrize(
    ("options", "references", "factor", "harmonic_factor"),
    [
        (("JC69", None), (-6468.91, -6455.18), 13.72, 0.17),
        (("HKY85", 4), (-5773.36, -5756.00), 17.36, 7.5),
    ],
)
def test_primate_evidences(options, references, factor, harmonic_factor):
    models = [Phylogeny(*primates(), *options, clock) for clock in (False, True)]
    free, clock = found = [model.evidence() for model in models]
    assert all(each.reliable and each.error < 0.03 for each in found)
    assert [each.log_evidence for each in found] == pytest.approx(references, abs=0.06)
    assert clock.log_evidence - free.log_evidence == pytest.approx(factor, abs=0.07)
    free, clock = (
        model.evidence("harmonic-mean", draws=each.draws)
        for model, each in zip(models, found, strict=True)
    )
    assert not clock.reliable and clock.log_evidence > references[1] + 10
    assert clock.log_evidence - free.log_evidence == pytest.approx(harmonic_factor, abs=4)


def lines(template, sequences=FOUR):
    return "".join(template.format(n, s, s[:10], s[10:]) + "\n" for n, s in sequences.items())


def nexus(matrix, options="datatype=dna"):
    head = f"#NEXUS\nbegin data;\ndimensions ntax=4 nchar=20;\nformat {options};\nmatrix\n"
    return f"{head}{matrix};\nend;\nbegin mrbayes; lset nst=2; end;\n"


SHORT = {name.replace("_sapiens", " sap"): letters for name, letters in FOUR.items()}
RNA = {name: letters.replace("T", "U").lower() for name, letters in FOUR.items()}
PLAIN = nexus(lines("{0} {1}"))
TAXA = f"#NEXUS\nbegin taxa; title apes; dimensions ntax=4; taxlabels {' '.join(FOUR)}; end;\n"
ALIGNMENTS = [
    lines(">{0}\n{1}"),
    lines(">{0} mitochondrion, partial\n{2}\n{3}\n", RNA),
    lines(">{0}\n{1}").replace("_", " "),
    nexus(lines("{0} {1}")),
    nexus(lines("'{0}' {1} [a comment]", RNA).replace("_", " ")),
    nexus(lines("{0} {2}") + lines("{0} {3}").replace("R", "{AG}"), "datatype=DNA interleave"),
    nexus(lines("{0} {1}").replace(" ACGTACGC", " .......C"), "datatype=dna matchchar=."),
    nexus(lines("{0} {1}").replace("?", "0").replace("-", "*"), "datatype=dna missing=0 gap=*"),
    nexus(lines("{0} {1}").replace("-", "."), "datatype=dna gap=."),
    nexus(lines("{0} {1}").replace("?", "."), "datatype=dna missing='.' [was gap=A ]"),
    nexus(lines("{0} {1}"), 'datatype=mixed(dna:1-9, rna:10-20) interleave=no gap="-"'),
    nexus(lines("{0} {1}"), "missing=?"),
    PLAIN.replace("format datatype=dna;", ""),
    PLAIN
    + "begin sets; charset a=1-.\\3; charset 'b;' = 2 [it's; [a]] 5; charset c = a 'b;'; end;",
    PLAIN + "begin assumptions; exset * none = ; exset some = 1-3; link trees = x; end;",
    TAXA + PLAIN.replace("begin data", "Four apes\nbegin data"),
    PLAIN.replace("matrix", "charlabels end matrix; matrix"),
    TAXA + PLAIN[7:].replace("data;", "characters; link taxa = apes;").replace("ntax=4", ""),
    "4 20 I\n" + lines("{0} {2}") + lines("{3}"),
    " 4 20\n" + lines("{0} {2} {3}"),
    "4 20\n" + lines("{0}  {2}\n{3}", RNA),
    "4 20\n" + lines("{0} {2}") + "\n" + lines("   {3}"),
    "4 20\n" + lines("{0:10}{1}", SHORT),
    "4 20\n" + lines("{0:10}{2}\n{3}", SHORT),
    "4 20\n" + lines("{0:10}{2}", SHORT) + lines("{3}"),
]


@pytest.mark.parametrize("text", ALIGNMENTS, ids=range(len(ALIGNMENTS)))
def test_every_format_gives_the_same_model(text, tmp_path):
    tree = TREE.replace("_sapiens", "_sap") if "Homo sap " in text else TREE
    (path := tmp_path / "saved").write_text("\n" + text, "utf-8-sig", newline="\r\n")
    expected = Phylogeny(FOUR, TREE, "HKY85").energy({"lengths": 0.1})
    (zipped := tmp_path / "saved.gz").write_bytes(gzip.compress(path.read_bytes()))
    for source in text, path, str(path), zipped, io.StringIO(text):
        assert Phylogeny(source, tree, "HKY85").energy({"lengths": 0.1}) == pytest.approx(expected)


def test_every_form_of_tree_gives_the_same_model(tmp_path):
    (path := tmp_path / "tree").write_text(TREE.replace(",", ",\n"), "utf-8-sig", newline="\r\n")
    translated = (
        "#nexus\nbegin trees; translate 1 Homo_sapiens, 2 Pan, 3 Gorilla, 4 Pongo;\n"
        "tree one = [&R] (((1[&rate=1]:1,2:1):1,3:2):1,4:3); end;"
    )
    supported = "[&R] (Pongo:1e-1,(('Homo sapiens':0,Pan:-0.1)95/0.9:0.1,Gorilla)100:0.2):0.0;"
    matrix = dendropy.DnaCharacterMatrix.from_dict(FOUR)
    expected = Phylogeny(FOUR, TREE, clock=True).fit().log_likelihood
    for tree in path, TREE[:-1], translated, supported, parsed(TREE), f"({TREE[:-1]});":
        assert Phylogeny(matrix, tree, clock=True).fit().log_likelihood == pytest.approx(expected)
    named = Phylogeny(FOUR, "(((Homo_sapiens,Pan)Hominini,Gorilla)90,Pongo);", clock=True)
    assert named.nodes == ("Hominini", "Homo_sapiens+Gorilla", "Homo_sapiens+Pongo")
    twins = Phylogeny(dict.fromkeys(["a", "b", "a+b", "c"], "A"), "((a,b),(a+b,c));", clock=True)
    assert len(twins.condition().lengths) == 6
    assert Phylogeny({"3": "A", "1": "C", "2": "A"}, "(3,1,2);").branches == ("3", "1", "2")


PROTEIN = dict.fromkeys(FOUR, "MKVLAAGIFLEQPSTRDWYH")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"alignment": lines(">{0}\n{1}", PROTEIN)}, "looks like protein"),
        ({"alignment": "4 20\n" + lines("{0} {1}", PROTEIN)}, "looks like protein"),
        ({"alignment": nexus(lines("{0} {1}", PROTEIN), "datatype=protein")}, "protein data"),
        ({"alignment": nexus(lines("{0} {1}", PROTEIN))}, "NEXUS, at line 6"),
        ({"alignment": FOUR | {"Pan": "ACG"}}, "3 sites for 'Pan', but 20"),
        ({"alignment": FOUR | {"Pan": "ACé" + "A" * 17}}, "'é' at site 3 of 'Pan'"),
        ({"alignment": "4 21\n" + lines("{0} {1}")}, "20 sites for .* but 21"),
        ({"alignment": lines(">{0}\n{1}").replace("Pongo", "Pan")}, "'Pan' more than once"),
        ({"alignment": "4 20\n" + lines("{0} {1}").replace("Pongo", "Pan")}, "more than once"),
        ({"alignment": nexus(lines("{0} {1}").replace("Pongo", "Pan"))}, "name is used once"),
        ({"alignment": nexus(lines("{0} {2}"), "datatype=dna interleave")}, "10 sites .* but 20"),
        ({"alignment": nexus("", "datatype=mixed(dna:1-9,standard:10-20)")}, "standard data"),
        ({"alignment": PLAIN + "begin paup; exclude gapped; end;"}, "line 13 does not list"),
        ({"alignment": PLAIN + "begin paup; exclude 19-21; end;"}, "sites from 1 to 20"),
        ({"alignment": PLAIN + "begin assumptions; exset * a (vector) = 0 1; end;"}, "not list"),
        ({"alignment": PLAIN.replace("lset", "ss; exclude 1; ss; lset")}, "earlier block or"),
        ({"alignment": PLAIN + "begin a; exclude 1; end; begin b; exclude 2; end;"}, "earlier"),
        ({"alignment": "name,sequence\na,ACGT"}, "not FASTA"),
        ({"alignment": "absent.fasta"}, "no such file"),
        ({"tree": TREE.replace("Pongo", "Pango")}, "tree has 'Pango'.*alignment has 'Pongo'"),
        ({"tree": TREE.replace("Pongo", "Pan")}, "tree has 'Pan' more than once"),
        ({"tree": TREE[1:]}, "cannot be read as Newick"),
        ({"tree": TREE + "((Homo_sapiens,Pan),(Gorilla,Pongo));"}, "holds 2 trees"),
        ({"tree": "((Homo_sapiens,Pan),Gorilla,Pongo);", "clock": True}, "unrooted"),
        ({"tree": "[&U]" + TREE, "clock": True}, "unrooted"),
        ({"substitution": "GTR"}, "Choose from 'JC69', 'HKY85'"),
        ({"kappa": 2}, "needs substitution"),
        ({"clock": True, "lengths": 0.1}, "needs clock=False"),
        ({"clock": True, "age_ratios": Parameter(prior=stats.expon())}, "older than its parent"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        Phylogeny(**{"alignment": FOUR, "tree": TREE} | arguments)


@pytest.mark.parametrize(
    "text",
    [
        PLAIN.replace("lset", "exclude 1-3 5; exclude 14 - .\\3; lset"),
        PLAIN.replace(
            "lset", "charset a = 5 14-20\\3; charset b = 1-4 A; exclude b; include 4; lset"
        ),
        PLAIN.replace("lset", "exclude all; include 4 6-13 15-16 18 19; mcmc; lset"),
        PLAIN.replace("matrix", "eliminate 1-3 5 14 17 20; matrix"),
        PLAIN + "begin assumptions; exset other = 4; exset * bad = 1-3 5 14 17 .; end;",
    ],
    ids=range(5),
)
def test_the_sites_that_a_nexus_file_excludes_are_left_out(text):
    kept = {name: s[3] + s[5:13] + s[14:16] + s[17:19] for name, s in FOUR.items()}
    expected = Phylogeny(kept, TREE, "HKY85").energy({"lengths": 0.1})
    assert Phylogeny(text, TREE, "HKY85").energy({"lengths": 0.1}) == pytest.approx(expected)


def test_a_nexus_file_cut_anywhere_is_refused_or_whole():
    text = TAXA + PLAIN[7:] + f"begin trees; link taxa = apes; tree a = {TREE} end;"
    whole = text.index(TREE) + len(TREE)
    for end in range(1, whole):
        with pytest.raises(ValueError, match=r"^(alignment|tree) "):
            Phylogeny(text[:end] + "\n", text[:end] + "\n")
        with pytest.raises(ValueError, match=r"^tree "):
            Phylogeny(FOUR, text[:end] + "\n")
    expected = Phylogeny(FOUR, TREE).energy({"lengths": 0.1})
    for cut in (text[:end] for end in range(whole, len(text) + 1)):
        assert Phylogeny(cut, cut).energy({"lengths": 0.1}) == pytest.approx(expected)


def test_impossible_values_are_refused():
    model = Phylogeny(FOUR, TREE, "HKY85", clock=True)
    for verb in model.energy, model.condition:
        with pytest.raises(ValueError, match="older than its parent"):
            verb({"age_ratios": 1.2})
        with pytest.raises(ValueError, match="frequencies has a 0"):
            verb({"frequencies": [0, 0.5, 0, 0.5]})


def test_unrelated_sequences_leave_the_ages_without_errors():
    fit = Phylogeny(dict(zip(FOUR, "ACGT", strict=True)), TREE, clock=True).fit()
    assert fit.converged and not np.isfinite(list(fit.age_errors.values())).any()


def test_without_dendropy_the_error_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "dendropy", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[phylo\]"'):
        Phylogeny(FOUR, TREE)
