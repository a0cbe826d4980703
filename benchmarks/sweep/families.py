"""Hidden Markov models, ODEs and phylogenies."""

import re
import shutil
import tempfile
from functools import partial

import dendropy
import dynesty
import numpy as np
from scipy import integrate, optimize, special, stats
from statsmodels.regression.mixed_linear_model import MixedLM

from benchmarks import hmm, phylogeny
from benchmarks.sweep.case import Case, process
from gpevidence import Parameter, compare
from gpevidence.models import ODE, MixedHMM, Phylogeny
from tests.problems import switching_panel

RATES = {"a": 0.7, "b": 0.03, "c": 0.6, "d": 0.02}
COLD = {
    "HMM": "MixedHMM(np.random.default_rng(0).poisson(np.arange(500) // 50 % 2 * 5 + 1), 2).fit()",
    "ODE": "ODE([0, 1, 2], [9, 4, 1.5], lambda t, y, k: (-k * y[0],), {'k': 1}, {'y': 9}).fit()",
    "tree": "Phylogeny({'a': 'ACGT', 'b': 'ACGA', 'c': 'TCGA'}, '(a,b,c);').fit()",
}
COLD_PEERS = {
    "HMM": "from hmmlearn.hmm import GaussianHMM; GaussianHMM(2).fit(np.random.rand(500, 1))",
    "ODE": "import scipy.integrate, scipy.optimize",
    "tree": "import dendropy, scipy.stats",
}


def chain_fit(emission, states, units, steps):
    """The peer makes one start: the first of its seeds that reaches our peak."""
    y = hmm.simulated(emission, states, units, steps, seed=11)
    ours = lambda: MixedHMM(y, states, emission).fit()  # noqa: E731
    peers, peak = [partial(hmm.peer_fit, y, emission, states, seed) for seed in range(5)], ours()
    return ours, next((job for job in peers if job() > peak.log_likelihood - hmm.SAME_PEAK), None)


def chain_at_values(verb, steps):
    y = hmm.simulated("gaussian", 3, 1, steps, seed=12)[0]
    model = MixedHMM(y, 3)
    values, peer = model.fit().parameters, hmm.PEERS["gaussian"](3, implementation="scaling")
    peer.startprob_, peer.transmat_ = values["initial"], values["transition"]
    peer.means_, peer.n_features = values["mean"][:, None], 1
    peer.covars_ = values["noise"][:, None]
    if verb == "score":
        return lambda: model.energy(values), lambda: peer.score(y[:, None])
    own = "path" if verb == "predict" else "state_probabilities"
    return lambda: getattr(model.condition(values), own), partial(getattr(peer, verb), y[:, None])


def binomial_chain(steps):
    y = hmm.simulated("poisson", 2, 1, steps, seed=13).clip(max=30)
    return lambda: MixedHMM(y, 2, "binomial", trials=30).fit(), None


def mixed_model(units):
    rng, unit, t = (
        np.random.default_rng(14),
        np.repeat(np.arange(units), 8),
        np.tile(range(8), units),
    )
    y = (
        rng.normal(5, 2, units)[unit]
        + rng.normal(1, 0.5, units)[unit] * t
        + rng.normal(size=len(t))
    )
    design, options = np.c_[np.ones(len(t)), t], {"units": unit, "covariates": {"t": t}}
    return (
        lambda: MixedHMM(y, 1, "gaussian", ["emission", "t"], **options).fit(),
        lambda: MixedLM(y, design, unit, design).fit(reml=False),
    )


def switching(verb, effects, units):
    y = switching_panel(units, 30, seed=15)[0]
    return lambda: getattr(MixedHMM(y, 2, random_effects=effects), verb)(), None


def chain_comparison(steps):
    y = hmm.simulated("poisson", 2, 1, steps, seed=16)
    return lambda: str(compare({f"{k}": MixedHMM(y, k, "poisson") for k in (1, 2)})), None


def predation(t, y, a, b, c, d):
    return [(a - b * y[1]) * y[0], (d * y[0] - c) * y[1]]


def by_scipy(rates, t):
    return integrate.odeint(predation, [30, 8], t, tuple(rates), rtol=1e-7, tfirst=True)


def predators(verb, rows):
    t, truth = np.linspace(0, 20, rows), np.array(list(RATES.values()))
    y = by_scipy(truth, t) + np.random.default_rng(17).normal(0, 2, (rows, 2))
    rates = {name: Parameter(prior=stats.lognorm(0.3, scale=1.1 * r)) for name, r in RATES.items()}
    known = partial(Parameter, fixed=True)
    model = ODE(t, y, predation, rates, {"hare": known(30), "lynx": known(8)}, noise=known(4))
    fit = model.condition(RATES)

    def residuals(scores):
        return (by_scipy(1.1 * truth * np.exp(0.3 * scores), t) - y).ravel() / 2

    def descents(count):
        starts = (
            np.random.default_rng(0).normal(size=(count, 4)) * np.arange(count).clip(max=1)[:, None]
        )
        return [optimize.least_squares(residuals, start) for start in starts]

    def nested():
        options = {"nlive": 100, "rstate": np.random.default_rng(0)}
        likelihood = lambda scores: -0.5 * np.sum(residuals(scores) ** 2)  # noqa: E731
        dynesty.NestedSampler(likelihood, special.ndtri, 4, **options).run_nested(
            print_progress=False
        )

    return {
        "energy": (lambda: model.energy(RATES), lambda: residuals(np.zeros(4))),
        "predict": (lambda: fit.predict(t).mean, lambda: by_scipy(truth, t)),
        "one descent": (lambda: model.fit(starts=1), lambda: descents(1)),
        "fit": (model.fit, lambda: descents(96)),
        "evidence": (model.evidence, nested),
    }[verb]


def evolved(taxa, sites=1000):
    """FASTA and Newick text, from a random tree."""
    rng = np.random.default_rng(18)
    rows, newick = [rng.integers(4, size=sites)], "t0"
    for new in range(1, taxa):
        old = rng.integers(new)
        both = np.where(rng.random((2, sites)) < 0.04, rng.integers(4, size=(2, sites)), rows[old])
        rows[old], newick = both[0], re.sub(rf"t{old}\b", f"(t{old},t{new})", newick)
        rows.append(both[1])
    letters = ("".join(np.array(list("ACGT"))[row]) for row in rows)
    return "".join(f">t{tip}\n{row}\n" for tip, row in enumerate(letters)), newick + ";"


def tree_reading(schema, taxa):
    fasta, newick = evolved(taxa)
    text = dendropy.DnaCharacterMatrix.get(data=fasta, schema="fasta").as_string(schema)
    return (
        lambda: Phylogeny(text, newick),
        lambda: dendropy.DnaCharacterMatrix.get(data=text, schema=schema),
    )


def tree(verb, options, taxa):
    model = Phylogeny(*evolved(taxa), *options)
    jobs = {"gradient": lambda: model.energy(gradient=True), "fit": model.fit}
    return jobs[verb], model.energy if verb == "gradient" else None


def tree_evidence(options, taxa):
    fasta, newick = evolved(taxa)
    nexus = dendropy.DnaCharacterMatrix.get(data=fasta, schema="fasta").as_string(
        "nexus", simple=True
    )
    peer = partial(phylogeny.mrbayes, options, 0, nexus, newick)
    slow = taxa > 8 or options[1] or not shutil.which("mb")
    return lambda: Phylogeny(fasta, newick, *options).evidence(), None if slow else peer


def first_fits(families, **environment):
    code = "; ".join(COLD[family] for family in families)
    return process(
        "-c", f"import numpy as np; from gpevidence.models import *; {code}", **environment
    )


def cold(family, size):
    return first_fits([family]), process("-c", f"import numpy as np; {COLD_PEERS[family]}")


def compiling(size):
    def ours():
        with tempfile.TemporaryDirectory() as empty:
            first_fits(COLD, NUMBA_CACHE_DIR=empty)()

    return ours, first_fits(COLD)


def cases():
    def case(feature, beside, sizes, *job, **options):
        return Case(feature, "script", beside, sizes, partial(*job), **options)

    steps = (500, 5000, 50_000)
    for emission in hmm.PEERS:
        yield case(f"HMM fit, {emission}, by steps", "hmmlearn", steps, chain_fit, emission, 2, 1)
    yield case("HMM fit, binomial", "none", steps, binomial_chain)
    yield case("HMM fit, 4 states", "hmmlearn", steps[:2], chain_fit, "gaussian", 4, 1)
    yield case("HMM fit, 100 units", "hmmlearn", (10, 100), chain_fit, "poisson", 3, 100)
    for name, verb in {"energy": "score", "path": "predict", "states": "predict_proba"}.items():
        yield case(f"HMM {name}", "hmmlearn", steps, chain_at_values, verb)
    yield case("HMM fit, one state, two effects", "statsmodels", (20, 200, 2000), mixed_model)
    yield case("HMM fit, two effects on moves", "none", (20, 200), switching, "fit", "transitions")
    yield case("HMM evidence, one effect", "none", (20,), switching, "evidence", "up")
    yield case("HMM compare", "none", (100, 1000), chain_comparison)

    peers = {"energy": "odeint", "predict": "odeint", "one descent": "least_squares"}
    for verb, peer in peers.items():
        yield case(f"ODE {verb}", peer, (20, 200, 2000), predators, verb)
    yield case("ODE fit", "least_squares, 96 starts", (20,), predators, "fit")
    yield case("ODE evidence", "dynesty", (20,), predators, "evidence")

    for schema in ("fasta", "nexus", "phylip"):
        yield case(f"tree from {schema}", "floor: DendroPy", (5, 30, 300), tree_reading, schema)
    models = {"JC69": ("JC69", None, False), "HKY85+Γ4, clock": ("HKY85", 4, True)}
    for name, options in models.items():
        taxa = (5, 30, 300)
        yield case(f"tree gradient, {name}", "floor: the value", taxa, tree, "gradient", options)
        yield case(f"tree fit, {name}", "none", taxa, tree, "fit", options, needs=(2, 2))
        yield case(
            f"tree evidence, {name}", "MrBayes", (6, 24), tree_evidence, options, needs=(3, 2)
        )

    for family in COLD:
        peer = "hmmlearn" if family == "HMM" else "floor: importing SciPy"
        yield case(f"{family} cold", peer, (1,), cold, family)
    yield case("all three cold, no cache", "floor: with a cache", (1,), compiling)
