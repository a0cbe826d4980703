"""The evidence for a molecular clock on the primates, beside MrBayes' stepping stone.

Errors are against reference values that are themselves good to 0.01 or 0.02, so ours cannot show
as less than that. "Spread" over "claimed" says whether our error bar holds.
"""

import re
import resource
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.common import DATA, report
from gpevidence.models import Phylogeny

ALIGNMENT, TREE = DATA / "primates.nex", DATA / "primates.nwk"
REFERENCES = {
    ("JC69", None, False): -6468.91,
    ("JC69", None, True): -6455.18,
    ("HKY85", 4, False): -5773.36,
    ("HKY85", 4, True): -5756.00,
}
SEEDS, PEER_RUNS = 20, 5
COMMANDS = """
begin trees; tree given = {rooting} {tree} end;
begin mrbayes;
    set autoclose=yes nowarnings=yes seed={seed} swapseed={seed};
    lset {substitution};
    prset {frequencies} brlenspr={lengths} topologypr=fixed(given);
    ss ngen=255000 nsteps=50 burninss=-1 alpha=0.4 samplefreq=50 nruns=1 nchains=1
        printfreq=255000 diagnfreq=255000 filename=run;
end;
"""


def ours(options, seed):
    start = time.process_time()
    found = Phylogeny(ALIGNMENT, TREE, *options).evidence(seed=seed, progress=False)
    return found.log_evidence, found.error, time.process_time() - start


def mrbayes(options, seed, nexus, tree):
    """One run of 50 stones × 5,000 generations, with the same priors, and its CPU seconds."""
    _, gamma, clock = options
    commands = COMMANDS.format(
        rooting="[&R]" if clock else "[&U]",
        tree=re.sub(r":[^,)]+", "", Phylogeny(nexus, tree, clock=clock).condition().tree),
        seed=seed + 1,
        substitution="nst=2 rates=gamma ngammacat=4" if gamma else "nst=1",
        frequencies="shapepr=exponential(1)" if gamma else "statefreqpr=fixed(equal)",
        lengths="clock:uniform treeagepr=gamma(1,1)" if clock else "unconstrained:exponential(10)",
    )
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "job.nex").write_text(nexus + commands)
        start = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
        subprocess.run(
            ["mb", "job.nex"], cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, check=True
        )
        seconds = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - start
        return np.loadtxt(Path(folder, "run.ss"), comments=("[", "Step"), usecols=2).sum(), seconds


def row(options, reference):
    ours(options, 0)  # loads the compiled code
    values, claimed, seconds = np.transpose([ours(options, seed) for seed in range(SEEDS)])
    runs = [mrbayes(options, seed, ALIGNMENT.read_text(), TREE) for seed in range(PEER_RUNS)]
    peer, peer_seconds = np.transpose(runs)
    error, peer_error = (np.linalg.norm(v - reference) / len(v) ** 0.5 for v in (values, peer))
    return (
        options[0] + "+Γ4" * bool(options[1]) + (", clock" if options[2] else ", no clock"),
        *(f"{each:.3f}" for each in (error, values.std(ddof=1), claimed.mean())),
        *(f"{each:.2f}" for each in (seconds.mean(), peer_error, peer_seconds.mean())),
        f"{peer_error / error:.0f}×",
        f"{peer_seconds.mean() / seconds.mean():.0f}×",
    )


if __name__ == "__main__":
    if not shutil.which("mb"):
        print("Skipped: MrBayes is not on the path as mb. Debian's package is mrbayes.")
    elif not ALIGNMENT.exists():
        print(f"Skipped: {ALIGNMENT} is absent. Set GPEVIDENCE_DATA to the reference data.")
    else:
        ourselves = ("model", "RMS error", "spread", "claimed", "CPU s")
        header = (*ourselves, "MrBayes error", "CPU s", "more exact", "faster")
        report(header, [row(*each) for each in REFERENCES.items()])
