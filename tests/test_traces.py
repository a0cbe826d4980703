"""Other programs' output: reading it, refusing it, and the evidences that it gives."""

import gzip
import json
import os
import pickle
import shutil

import numpy as np
import pytest
from scipy import optimize, signal, special, stats

from gpevidence import compare_traces
from gpevidence.cli import main
from gpevidence.inference.from_draws import harmonic_mean
from gpevidence.inference.stationarity import find_drift
from tests.support import DATA

RNG = np.random.default_rng
CHAIN = -500 - RNG(0).gamma(3, size=200)


def real(name):
    if not (DATA / "traces").exists():
        pytest.skip("the traces are not distributed; set GPEVIDENCE_DATA to a folder that has them")
    return DATA / "traces" / name


def text(columns, top="# BEAST\n", end="\n", form=""):
    rows = ["\t".join(format(x, form) for x in row) for row in zip(*columns.values(), strict=True)]
    return top + "".join(row + end for row in ["\t".join(columns), *rows])


def log(chain=CHAIN, names=("likelihood",), **options):
    columns = {"state": 10 * np.arange(len(chain)), "posterior": chain - 7}
    return text(columns | dict.fromkeys(names, chain) | {"kappa": chain / -99}, **options)


def ss(powers, terms):
    columns = {"Step": np.arange(len(powers)) + 1, "Power": np.round(powers, 4)}
    return text(columns | {f"run{i + 1}": run for i, run in enumerate(terms)}, "[ID: 12]\n")


@pytest.fixture
def save(tmp_path):
    def save(content, name="a.log"):
        (path := tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


def only(path, **options):
    (run,) = compare_traces(path, **options).runs.values()
    return run


def autoregression(rng, size, memory):
    shocks = rng.normal(size=size) * np.append(1, np.full(size - 1, np.sqrt(1 - memory**2)))
    return signal.lfilter([1], [1, -memory], shocks)


@pytest.mark.parametrize(
    ("name", "value", "samples"),
    [  # From BEAST 1.10.4's MarginalLikelihoodAnalysis, Tracer's code, which stops near the root.
        ("beast1_flu.log", -4373.3662, 1801),
        ("beast2_example.log", -60.9241, 10),
        ("mrbayes_primates.run1.p", -5728.3549, 901),
        ("primates_hky_clock.p", -5727.5919, 361),
        ("primates_hky_nonclock.p", -5731.8648, 361),
    ],
)
def test_the_smoothed_mean_is_tracers(name, value, samples):
    run = only(real(name))
    assert (run.log_evidence, run.samples) == (pytest.approx(value, abs=0.002), samples)


@pytest.mark.parametrize(
    ("name", "means"),
    [
        ("mrbayes_primates.run1.p", (-5730.479, -5718.328)),
        ("primates_hky_clock.p", (-5728.01, -5720.24)),
        ("primates_hky_nonclock.p", (-5740.00, -5721.50)),
    ],
)
def test_the_plain_mean_is_sumps(name, means):
    run = only(real(name), burnin=0.25, delta=0)
    assert (run.log_evidence, run.log_arithmetic_mean) == pytest.approx(means, abs=0.005)


def test_real_stepping_stone_runs(tmp_path):
    runs = compare_traces([real("primates_jc_clock.ss"), real("mrbayes_steppingstone.ss")]).runs
    sums = [-6456.675439, -6456.052030, -27387.216970, -27383.265982]
    assert [run.log_evidence for run in runs.values()] == pytest.approx(sums, abs=1e-6)
    for path in (real("primates_jc_clock.run1.p"), real("primates_jc_clock.run2.p")):
        with pytest.raises(ValueError, match=r"stepping-stone.*primates_jc_clock\.ss"):
            only(path)
        for burnin in (0, 0.1, 0.25, 0.5):
            with pytest.raises(ValueError, match=r"not stationary.*\.ss file"):
                only(shutil.copyfile(path, tmp_path / "alone.p"), burnin=burnin)


@pytest.mark.parametrize("delta", [0, 0.01])
def test_the_pooled_bootstrap_matches_brute_force(delta):
    def solve(x):
        def excess(z):
            return np.mean(1 / (delta + (1 - delta) * np.exp(x - z))) - 1

        return optimize.brentq(excess, x.min(), x.max())

    rng = RNG(1)
    x = -1e5 + rng.normal(size=4000)
    value, error = harmonic_mean(x, delta, rng)
    assert value == pytest.approx(solve(x), abs=1e-7)
    spread = np.std([solve(rng.choice(x, len(x))) for _ in range(400)])
    assert error == pytest.approx(spread, rel=0.15)


def test_the_error_allows_for_autocorrelation():
    rng = RNG(2)
    chains = [autoregression(rng, 3000, 0.9) / 2 for _ in range(40)]
    values, errors = np.transpose([harmonic_mean(chain, 0, rng) for chain in chains])
    assert errors.mean() == pytest.approx(values.std(), rel=0.3)


def test_drift_is_refused_and_slow_mixing_is_not(save):
    rng, time = RNG(3), np.linspace(0, 1, 1000)
    there_and_back = -5000 * np.sin(2 * np.pi * time) ** 2
    for trend in (4 * time, -4 * time, 5 * (time > 0.6), -300 * np.exp(-15 * time), there_and_back):
        with pytest.raises(ValueError, match="not stationary: likelihood moves from"):
            only(save(log(trend + rng.normal(size=1000))))
    for size, memory in [(5, 0), (10, 0.99), (100, 0.9), (1000, 0.99)]:
        assert sum(find_drift(autoregression(rng, size, memory)).plain for _ in range(100)) <= 1
    stuck = only(save(log(np.full(50, -3.1))))
    assert (stuck.log_evidence, stuck.effective_size) == (pytest.approx(-3.1), 1)


@pytest.mark.parametrize(
    "content",
    [
        log(top="#\n#model:\n#\n", end="\t\n"),
        log(top="[ID: 1]\n", names=["LnL"]),
        log(top="\ufeff", end="\r\n") + "\r\n",
        log(names=["lnLike"]),
        log(names=["treeLikelihood"]),
        log(names=["CP1.treeLikelihood", "likelihood", "speciationLikelihood"]),
        log(end="\tNaN\tHong Kong\n"),
    ],
    ids=range(7),
)
def test_every_dialect_gives_one_answer(save, content):
    run = only(save(content), delta=0)
    assert run.log_evidence == pytest.approx(np.log(180) - special.logsumexp(-CHAIN[20:]))
    assert only(save(gzip.compress(content.encode()), "a.log.gz"), delta=0)[1:] == run[1:]


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="this system has no named pipes")
def test_a_pipe_is_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(ValueError, match="is a pipe"):
        only(tmp_path / "pipe")


def test_an_unclear_column_must_be_named(save):
    for names in ([], ["coalescentLikelihood"], ["a.treeLikelihood", "b.treeLikelihood"]):
        with pytest.raises(ValueError, match="--column"):
            only(path := save(log(names=names)))
    expected = only(save(log(2 * CHAIN), "sum.log")).log_evidence
    assert only(path, column=names).log_evidence == expected
    assert "holds the prior" in only(path, column="posterior").notices[0]
    with pytest.raises(ValueError, match="no column 'c'"):
        only(path, column="c")


def test_a_last_line_cut_anywhere_is_left_out(save):
    content, expected = log(CHAIN[:30]), only(save(log(CHAIN[:29]))).log_evidence
    for cut in range(1, len(content.splitlines()[-1]), 4):
        run = only(save(content[:-cut]))
        assert run.log_evidence == expected
        assert "line 32, the last, is cut short" in run.notices[0]
    fixed = log(top="[ID: 1]\n", form=".6e")
    assert [only(save(fixed[:-cut])).samples for cut in (1, 2)] == [180, 180]
    assert ["cut short" in str(only(save(fixed[:-cut]))) for cut in (1, 2)] == [False, True]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("70\t-1.0\t-2.0", "has 4 fields, and this line has 3"),
        ("70\t-1.0\t-2.0\t1.0\t5.0", "this line has 5"),
        ("70\t-1.0\tNaN\t1.0", "likelihood is nan"),
        ("70\t-1.0\t-Infinity\t1.0", "likelihood is -inf"),
        ("70\t-1.0\t-2.0-3\t1.0", "likelihood is '-2.0-3'"),
        ("70\t\t-2.0\t1.0", "posterior is ''"),
        ("70\t-1.0\t-2.0\t1.0.5", "kappa is '1.0.5'"),
        ("70\t-1.0\t-2.0\t1.x", "kappa is '1.x'"),
        ("state\tposterior\tlikelihood\tkappa", "second header"),
        ("0\t-1.0\t-2.0\t1.0", "state 0 follows 60"),
    ],
)
def test_other_damage_is_an_error_with_its_line(save, line, message):
    lines = log().splitlines(keepends=True)
    with pytest.raises(ValueError, match=f"a.log, line 10: .*{message}"):
        only(save("".join([*lines[:9], line + "\n", *lines[10:]])))


@pytest.mark.parametrize("exponent", [1, 2.5, 10])
@pytest.mark.parametrize("way", [1, -1])
def test_only_a_finished_ss_file_is_summed(save, exponent, way):
    powers, terms = (np.arange(50)[::way] / 50) ** exponent, RNG(4).normal(-9, 0.1, (2, 50))
    runs = compare_traces(save(ss(powers, terms), "a.ss")).runs
    assert [run.log_evidence for run in runs.values()] == pytest.approx(terms.sum(axis=1))
    assert runs["a.ss run2"].error == pytest.approx(0.1 * np.sqrt(50), rel=0.5)
    for steps in range(1, 50):
        with pytest.raises(ValueError, match="unfinished"):
            only(save(ss(powers[:steps], terms[:, :steps])))
    lines = ss(powers, terms).splitlines(keepends=True)
    with pytest.raises(ValueError, match="line 6: Step 5 follows 3"):
        only(save("".join(lines[:5] + lines[6:])))


def test_a_p_file_is_refused_beside_its_own_ss_file_only(save):
    path = save(log(top="[ID: 12]\n"), "a.run1.p")
    save(ss([0.5, 0], [[-1, -2]]), "a.ss")
    with pytest.raises(ValueError, match=r"Give .*a\.ss"):
        only(path)
    assert only(save(log(top="[ID: 13]\n"), "a.run1.p")).samples == 180


def tempered(seed, size=400):
    """Exact draws at each power, for θ ~ N(0, 1) and one observation 1 ~ N(θ, 0.1²)."""
    powers = np.linspace(1, 0, 13)[:, None] ** (1 / 0.3)
    precisions = 1 + 100 * powers
    draws = RNG(seed).normal(100 * powers / precisions, precisions**-0.5, (13, size))
    return powers.ravel(), stats.norm.logpdf(1, draws, 0.1), stats.norm.logpdf(1, 0, 1.01**0.5)


def path_log(powers, chains, delta=True):
    columns = {"state": np.arange(chains.size)} | ({"p.delta": chains.ravel()} if delta else {})
    columns |= {"p.source": chains.ravel() - 2, "p.destination": np.full(chains.size, -2.0)}
    return text(columns | {"p.theta": np.repeat(powers, chains.shape[1])})


def test_a_beast1_path_log_gives_the_evidence_and_an_honest_error(save):
    misses = []
    for seed in range(20):
        powers, chains, truth = tempered(seed, 200)
        run = only(save(content := path_log(powers, chains, delta=seed % 2)))
        misses.append((run.log_evidence - truth) / run.error)
    assert run.method == "stepping stone"
    assert 0.6 < np.sqrt(np.mean(np.square(misses))) < 1.5
    for lost in (150, 200, 1000):
        with pytest.raises(ValueError, match="unfinished"):
            only(save("".join(content.splitlines(keepends=True)[:-lost])))


def test_a_beast2_path_sampler_is_read_as_a_folder(save):
    powers, chains, truth = tempered(0)
    chains[:, :150] -= 100
    for step, (power, chain) in enumerate(zip(powers, chains, strict=True)):
        beta = f'beta="{power}"' * (step > 0)
        run = f'<run spec="modelselection.inference.PathSamplingStep" chainLength="3990" {beta}/>'
        save(f"<beast>{run}</beast>", f"ps/step{step}/beast.xml")
        last = save(log(chain, end="\t\n"), f"ps/step{step}/likelihood.log")
    run = only(last.parents[1])
    assert abs(run.log_evidence - truth) < 3 * run.error < 0.5
    with pytest.raises(ValueError, match="one step of a BEAST 2"):
        only(last)
    last.write_text(log(chains[-1, :300]))
    with pytest.raises(ValueError, match="unfinished: step12"):
        only(last.parents[1])


def test_treatments_labels_and_json(save, capsys):
    a, b, c = (save(log(CHAIN + k * np.log(10)), f"{k}/run.log") for k in (0, 1, 3))
    stones = save(ss([0.5, 0], [[-1, -2]]), "a.ss")
    result = compare_traces({"slow": [a, b], "fast": c, "other": stones})
    assert result.best_runs == {"slow": "1/run.log", "fast": "3/run.log", "other": "a.ss"}
    assert result.log10_bayes_factor("fast", "slow")[0] == pytest.approx(2)
    with pytest.raises(ValueError, match="stepping-stone sampling for both"):
        result.log10_bayes_factor("fast", "other")
    assert "No Bayes factor is given" in str(result)
    assert str(pickle.loads(pickle.dumps(result))) == str(result)
    assert result.to_frame().loc["0/run.log", "treatment"] == "slow"
    assert result._repr_html_().count("<table>") == 2

    groups = ["--group", "slow", a, b, "--group", "fast", c, "--group", "other", stones]
    main(["traces", *map(str, groups), "--json"])
    printed = json.loads(capsys.readouterr().out, parse_constant=pytest.fail)
    assert printed == json.loads(result.to_json())
    assert printed["log10_bayes_factors"][0] == [0, pytest.approx(-2), None]
    main(["traces", str(a), str(c), "--plain", "--burnin", "0.25"])
    assert capsys.readouterr().out == f"{compare_traces([a, c], burnin=0.25, delta=0)}\n"


@pytest.mark.parametrize(
    ("content", "arguments", "message"),
    [
        ("", ["a.log"], "no header"),
        ("state\tlikelihood\n", ["a.log"], "no samples"),
        ("state,likelihood\n0,1\n", ["a.log"], "line 1"),
        (log(CHAIN[:2]), ["a.log"], "too few samples"),
        (log(), ["b.log"], "b.log: No such file"),
        (log(), ["a.log", "./a.log"], "twice"),
        (log(), ["a.log", "--burnin", "10"], "burnin is 10.0"),
        (log(), ["--group", "clock"], "has no files"),
        (log(), ["--group", "a.log", "b.log"], "a.log is a file"),
        (log(0 * CHAIN), ["a.log"], "samples the prior"),
        (log(1e-16 * CHAIN), ["a.log"], "samples the prior"),
        (log(), ["."], "is a folder"),
        (log(), [], "no files"),
    ],
    ids=range(13),
)
def test_a_mistake_is_one_message(save, capsys, monkeypatch, content, arguments, message):
    monkeypatch.chdir(save(content).parent)
    with pytest.raises(SystemExit, match="1"):
        main(["traces", *arguments])
    printed = capsys.readouterr()
    assert (printed.out, printed.err.count("\n")) == ("", 1)
    assert message in printed.err
