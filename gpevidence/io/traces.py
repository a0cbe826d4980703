"""What a sampler's output holds: a chain, chains at several powers, or stepping-stone terms."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np

from gpevidence.checks import Array
from gpevidence.checks.wording import counted
from gpevidence.io.log import Columns, Log

_TOTALS = {"likelihood", "lnl", "lnlike", "lnlikelihood", "loglikelihood", "loglik", "logl"}
_STEP = re.compile(r"step\d+")
# An alignment that is all gaps has a log likelihood of 0, but for rounding.
_NO_DATA = 1e-6
_RISING = "The first column must rise: if runs were joined or restarted, give each its own file"


class Chain(NamedTuple):
    """Log likelihoods in the order drawn, burn-in included."""

    log_likelihoods: Array
    column: str
    notices: tuple[str, ...]
    from_mrbayes: bool


class PowerChains(NamedTuple):
    """Log likelihoods drawn at each power, from 0 to 1. BEAST 1 logs no step's burn-in."""

    powers: Array
    chains: list[Array]
    column: str
    notices: tuple[str, ...]
    has_burnin: bool


class Terms(NamedTuple):
    """MrBayes' .ss file: each run's terms of log Z, and the lower power of each step."""

    powers: Array
    runs: dict[str, Array]
    notices: tuple[str, ...]


def read_trace(path: Path, columns: Sequence[str] = ()) -> Chain | PowerChains | Terms:
    """`columns` add up to a chain's log likelihood. With none, it is found by its name."""
    if path.is_dir():
        return _beast2_path(path, columns)
    log = Log(path)
    if log.names[:2] == ["Step", "Power"]:
        return _mrbayes_terms(log)
    for name in log.names:
        stem = name.removesuffix("theta")
        if name == "pathLikelihood.theta" or (stem != name and f"{stem}destination" in log.names):
            return _beast1_path(log, stem)
    _require_posterior(log)
    return _chain(log, columns)[0]


def _likelihood_columns(log: Log, given: Sequence[str]) -> Sequence[str]:
    names = list(dict.fromkeys(log.names[1:]))
    likely = [name for name in names if re.search("lik|lnl", name, re.IGNORECASE)]
    listed = ", ".join((likely or names)[:20]) + ", ..." * (len(likely or names) > 20)
    for name in given:
        if name not in names:
            raise ValueError(f"{log.path} has no column {name!r}. Its columns include {listed}.")
    totals = [name for name in names if re.sub(r"[\W_]", "", name).lower() in _TOTALS]
    # Other names with "likelihood" in them may be priors, such as the coalescent's.
    alone = len(likely) == 1 and "treelikelihood" in likely[0].lower()
    if given or len(totals) == 1 or alone:
        return given or totals or likely
    raise ValueError(
        f"{log.path} has no one column that is plainly the whole log likelihood, among {listed}. "
        "Name it with --column (column= in Python), or name each partition's to add them up."
    )


def _chain(log: Log, given: Sequence[str]) -> tuple[Chain, Array]:
    names = _likelihood_columns(log, given)
    read = log.read(names)
    steps = np.diff(read.states)
    _require_order(log, read, steps > 0)
    if np.abs(read.values).max() < _NO_DATA:
        raise ValueError(
            f"{log.path} has a log likelihood of 0 throughout, so it samples the prior and says "
            "nothing of the evidence. Give a run that used the data."
        )
    notices = read.notices
    # MrBayes may begin at 1, and logs its last state wherever that falls.
    for row in np.flatnonzero(steps[2:-1] != steps[1:-2])[:1]:
        notices += (f"the spacing of states changes at line {read.lines[row + 3]}",)
    if {"posterior", "joint", "prior", "lnpr"} & {name.lower() for name in names}:
        notices += ("the column named holds the prior, so the estimate is not of the evidence",)
    chain = Chain(read.values.sum(axis=0), " + ".join(names), notices, log.names[0] == "Gen")
    return chain, read.states


def _require_order(log: Log, read: Columns, in_order: Array, rule: str = "") -> None:
    for row in np.flatnonzero(~in_order)[:1]:
        earlier, later = read.states[row : row + 2]
        raise log.damage(
            read.lines[row + 1],
            f"{log.names[0]} {later:.15g} follows {earlier:.15g}. " + (rule or _RISING),
        )


def _require_posterior(log: Log) -> None:
    """Refuse a chain that the files beside it show to have been run at other powers."""
    folder = log.path.resolve().parent
    summary = log.path.with_name(re.sub(r"(\.run\d+)?\.p(\.gz)?$", "", log.path.name) + ".ss")
    if log.run_id and summary.is_file() and log.run_id.encode() in summary.read_bytes():
        raise ValueError(
            f"{log.path} is from a stepping-stone run. Its chain is not stationary, but moves "
            "between the posterior and the prior, so its harmonic mean means nothing. "
            f"Give {summary} instead or, if that is left from an earlier run with the same name "
            "and seed, move it away."
        )
    if _STEP.fullmatch(folder.name) and (folder / "beast.xml").is_file():
        raise ValueError(
            f"{log.path} is one step of a BEAST 2 path sampler, and no posterior sample. "
            f"Give the folder of all the steps, {folder.parent}, instead."
        )


def _powers(log: Log, read: Columns) -> Array:
    powers = read.values[0]
    turns = np.append(False, np.diff(powers) * (powers[-1] - powers[0]) < 0)
    for row in np.flatnonzero((powers < 0) | (powers > 1) | turns)[:1]:
        raise log.damage(read.lines[row], f"the power {powers[row]:g} is out of sequence")
    return powers


def _mrbayes_terms(log: Log) -> Terms:
    runs = [name for name in log.names if re.fullmatch(r"run\d+", name)]
    if not runs:
        raise ValueError(f"{log.path} has the steps of a .ss file, but no column such as run1.")
    read = log.read(["Power", *runs])
    rule = "The sum needs every step, once"
    if read.states[0] != 1:
        raise log.damage(read.lines[0], f"the first step is {read.states[0]:g}. {rule}")
    _require_order(log, read, np.diff(read.states) == 1, rule)
    return Terms(_powers(log, read), dict(zip(runs, read.values[1:], strict=True)), read.notices)


def _beast1_path(log: Log, stem: str) -> PowerChains:
    """`delta` is source − destination, whether that is the prior or a working distribution."""
    for names in ([f"{stem}delta"], [f"{stem}source", f"{stem}destination"]):
        if set(names) <= set(log.names):
            break
    else:
        raise ValueError(f"{log.path} has {stem}theta, but lacks the column {stem}delta.")
    read = log.read([f"{stem}theta", *names])
    _require_order(log, read, np.diff(read.states) >= 0)
    thetas, deltas = _powers(log, read), np.subtract.reduce(read.values[1:])
    starts = np.flatnonzero(np.diff(thetas, prepend=-1))
    chains, notices = np.split(deltas, starts[1:]), read.notices
    last, usual = len(chains[-1]), int(np.median([len(chain) for chain in chains]))
    shortfall = f"only {counted(last, 'sample')}, where the others have {usual:,}"
    if last < usual / 2:
        raise ValueError(
            f"{log.path} is unfinished: its last step, at power {thetas[-1]:.4g}, has {shortfall}. "
            "Wait for the run to end."
        )
    if last < usual - 1:
        notices += (f"the last step has {shortfall}",)
    return _path(log.path, thetas[starts], chains, " − ".join(names), notices, has_burnin=False)


def _beast2_path(folder: Path, columns: Sequence[str]) -> PowerChains:
    """Each step has a folder, whose beast.xml holds its power and likelihood.log its samples."""
    steps = [path for path in folder.iterdir() if _STEP.fullmatch(path.name)]
    steps.sort(key=lambda step: int(step.name[4:]))
    if not steps:
        raise ValueError(
            f"{folder} is a folder, but not a BEAST 2 path sampler's, with step0, step1 and so "
            "on. Give the log files themselves."
        )
    powers, chains = [], []
    for step in steps:
        power, length = _beast2_settings(step / "beast.xml")
        unfinished = f"{folder} is unfinished: {step.name} has not ended. Wait for it, or rerun it."
        if not (step / "likelihood.log").is_file():
            raise ValueError(unfinished)
        chain, states = _chain(Log(step / "likelihood.log"), columns)
        if np.ptp(states) < 0.99 * length - 2 * np.diff(states).max(initial=0):
            raise ValueError(unfinished)
        powers.append(power)
        chains.append(chain)
    notices = tuple(
        f"in {step.name}, {notice}"
        for step, chain in zip(steps, chains, strict=True)
        for notice in chain.notices
    )
    draws = [chain.log_likelihoods for chain in chains]
    return _path(folder, np.array(powers), draws, chains[0].column, notices, has_burnin=True)


def _beast2_settings(path: Path) -> tuple[float, float]:
    """A step's power, which is left out where it is 1, and its length."""
    try:
        run = ElementTree.parse(path).find("run")
        if run is not None and run.get("spec", "").split(".")[-1] == "PathSamplingStep":
            return float(run.get("beta", 1)), float(run.get("chainLength", 0))
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise ValueError(f"{path} cannot be read: {error}.") from None
    raise ValueError(
        f"{path} does not run a PathSamplingStep. For BEAST 2's paired and generalised samplers, "
        "use its own analysers."
    )


def _path(
    path: Path,
    powers: Array,
    chains: list[Array],
    column: str,
    notices: tuple[str, ...],
    has_burnin: bool,
) -> PowerChains:
    if powers.min() != 0 or powers.max() != 1:
        raise ValueError(
            f"{path} is unfinished: its powers run from {powers[0]:.4g} to {powers[-1]:.4g}, and "
            "the evidence needs the whole way between 1 and 0. Wait for the run to end."
        )
    order = np.argsort(powers)
    return PowerChains(powers[order], [chains[i] for i in order], column, notices, has_burnin)
