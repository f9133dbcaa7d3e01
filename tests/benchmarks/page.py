"""Measure everything, and write docs/benchmarks.md: `python -m tests.benchmarks.page`.

Each section runs in a process of its own. `--resume` goes on with a run that was interrupted.
"""

import argparse
import json
import os
import platform
import re
import shutil
import statistics
import subprocess
import sys
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

import psutil
from llvmlite.binding import get_host_cpu_name
from matplotlib.figure import Figure

from bayesreg.machine import cores
from tests.benchmarks.harness import figure
from tests.benchmarks.workloads import SHAPES

ROOT = Path(__file__).parents[2]
PAGE, RECORDS = ROOT / "docs" / "benchmarks.md", ROOT / "build" / "benchmarks"
SEED = 9103
SECTIONS = {
    "real_tables": "Sampling on real tables",
    "posterior": "Sampling",
    "grouped_sampling": "Sampling with groups",
    "term_priors": "Priors for single terms",
    "paths": "Cross-validation",
    "grouped_lasso": "The group LASSO",
    "mle": "Maximum likelihood",
    "grouped_mle": "Maximum likelihood with groups",
    "clinical_families": "Ordered answers and overdispersed counts",
    "survival": "Survival",
    "imputation": "Imputation",
    "validation": "Validation",
    "subsets": "Selection",
    "first_run": "The first run",
    "interfaces": "Scripts, files and estimators",
    "features": "Every feature, through every interface",
    "results": "Working with a fit",
    "calls": "Every call, on real data",
    "beyond_memory": "Beyond memory",
}
# The job and its peers; its section; and a pattern for the cases that count.
HEADLINES = {
    "sampling real tables, against nutpie": ("real_tables", "^(?!median)"),
    "sampling simulated data, against nutpie": ("posterior", ""),
    "sampling with groups, against nutpie": ("grouped_sampling", ""),
    "cross-validated LASSO, against glmnet, adelie or scikit-learn": ("paths", "^(?!.*frame)"),
    "group LASSO, against adelie": ("grouped_lasso", ""),
    "MLE, against statsmodels or glum": ("mle", ""),
    "MLE with groups, against lme4, glmmTMB or GPBoost": ("grouped_mle", ""),
    "a whole script, against Bambi": ("interfaces", "script"),
}
PACKAGES = "numpy scipy numba pandas pymc nutpie arviz bambi scikit-learn statsmodels glum dask"
R_PACKAGES = "glmnet leaps lme4 glmmTMB MASS ordinal survival mice rms"
OPENING = """# Benchmarks

![How many times as fast bayesreg is as the best peer, case by case](benchmarks.png)

{headlines}

`lead` is how many times better bayesreg is than the best peer in the same run: under 1, it loses.
`target` is the least lead that the project aims for. Simulated data and the choice of real tables
follow from a seed, and this page uses one that nothing was tuned to.

`python -m tests.benchmarks.page` measures everything here and writes this page, in about an hour.
It needs the extra `benchmarks`, and R with the packages below, doMC, grpreg and rstanarm.
`RSCRIPT`, `RSCRIPT_PROJPRED` and `ADELIE_PYTHON` name the programs that have those peers.

{setting}"""


def setting():
    def printed(variable, *arguments):
        command = [os.environ.get(variable, "Rscript"), *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()

    found = [f"{name} {version(name)}" for name in PACKAGES.split()]
    for name in (*R_PACKAGES.split(), "projpred"):
        variable = "RSCRIPT_PROJPRED" if name == "projpred" else "RSCRIPT"
        found.append(f"{name} " + printed(variable, "-e", f"cat(format(packageVersion('{name}')))"))
    if "ADELIE_PYTHON" in os.environ:
        code = "from importlib.metadata import version; print(version('adelie'))"
        found.append("adelie " + printed("ADELIE_PYTHON", "-c", code))
    memory = psutil.virtual_memory().total / 2**30
    return (
        f"Hardware: {cores()} cores ({platform.machine()}, {get_host_cpu_name()}) and {memory:.0f} "
        f"GB of memory, under {platform.system()}.\n\n"
        f"Versions: Python {platform.python_version()}, {', '.join(found)}.\n"
    )


def measured(name):
    """A section's record, or None if its benchmark fails. The others still run."""
    record = RECORDS / f"{name}.json"
    if not record.exists():
        print(f"Measuring {name}", flush=True)
        # These pin OpenBLAS to another processor's kernels.
        environment = {k: v for k, v in os.environ.items() if not k.startswith("OPENBLAS_")}
        module = "-m", f"tests.benchmarks.{name}", "--seed", str(SEED), "--record", record
        subprocess.run([sys.executable, *module], env=environment)
    return json.loads(record.read_text()) if record.exists() else None


def headlines(leads):
    lines = ["| job | cases | least lead | median | greatest |", "|---" * 5 + "|"]
    for job, found in leads.items():
        cells = map(figure, (min(found), statistics.median(found), max(found)))
        lines.append(f"| {job} | {len(found)} | {' | '.join(cells)} |")
    return "\n".join(lines)


def chart(leads):
    drawing = Figure((8, 0.5 * len(leads) + 0.7), layout="constrained")
    ax = drawing.add_subplot(xscale="log", xlabel="times as fast; the bar is the median")
    for k, found in enumerate(leads.values()):
        colours = ["#0072B2" if lead >= 1 else "#D55E00" for lead in found]
        ax.scatter(found, [k] * len(found), c=colours, alpha=0.55, linewidths=0)
        ax.plot(statistics.median(found), k, "k|", markersize=18)
    ax.set_yticks(range(len(leads)), [job.replace(", against", "\nagainst") for job in leads])
    ax.axvline(1, color="grey")
    ax.xaxis.set_major_formatter("{x:g}")
    ax.invert_yaxis()
    ax.grid(axis="x", alpha=0.3)
    ax.spines[["top", "right"]].set_visible(False)
    drawing.savefig(PAGE.with_suffix(".png"), dpi=100)


def shapes():
    lines = ["| case | rows | columns | neighbours' correlation | true slopes | prior (scale) |"]
    lines.append("|---" * 6 + "|")
    for name, s in SHAPES.items():
        cells = f"{s.rows:,}", f"{s.columns:,}", s.correlation or "questionnaire items", s.signals
        lines.append(f"| {name} | {' | '.join(map(str, cells))} | {s.prior} ({s.scale:g}) |")
    return "\n".join(lines) + "\n"


def write(records, machine):
    leads = {
        job: [lead for case, lead in records[name]["leads"] if re.search(pattern, case)]
        for job, (name, pattern) in HEADLINES.items()
    }
    chart(leads)
    parts = [OPENING.format(headlines=headlines(leads), setting=machine)]
    for name, title in SECTIONS.items():
        method = import_module(f"tests.benchmarks.{name}").__doc__.strip()
        parts.append(f"## {title}\n\n{method}\n\n{records[name]['table']}\n")
    PAGE.write_text("\n".join([*parts, f"## Simulated cases\n\n{shapes()}"]), "utf-8")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--resume", action="store_true")
    if not parser.parse_args().resume:
        shutil.rmtree(RECORDS, ignore_errors=True)
    RECORDS.mkdir(parents=True, exist_ok=True)
    machine, records = setting(), {name: measured(name) for name in SECTIONS}
    if failed := [name for name, record in records.items() if record is None]:
        sys.exit(f"These failed: {', '.join(failed)}. Mend them, and go on with --resume.")
    write(records, machine)
