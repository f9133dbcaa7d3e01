"""Rewrite docs/benchmarks.md: `python -m tests.benchmarks.page [NAMES]`.

With names, only those sections are measured again. Each runs in a process of its own.
"""

import os
import platform
import re
import subprocess
import sys
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

import psutil
from llvmlite.binding import get_host_cpu_name

from bayesreg.machine import cores

PAGE = Path(__file__).parents[2] / "docs" / "benchmarks.md"
SECTIONS = {
    "posterior": "Sampling",
    "paths": "Cross-validation",
    "term_priors": "Priors for single terms",
    "grouped_lasso": "The group LASSO",
    "mle": "Maximum likelihood",
    "grouped_sampling": "Sampling with groups",
    "grouped_mle": "Maximum likelihood with groups",
    "subsets": "Selection",
    "interfaces": "Scripts, files and estimators",
    "results": "Working with a fit",
    "calls": "Every call, on real data",
    "beyond_memory": "Beyond memory",
}
PACKAGES = "numpy scipy numba pandas pymc nutpie arviz bambi scikit-learn statsmodels glum dask"
OPENING = """# Benchmarks

`python -m tests.benchmarks.page` measures everything here and writes this page, in about an hour.
It needs the extra `benchmarks`, and R with glmnet, doMC, grpreg, leaps, lme4, glmmTMB, projpred and
rstanarm. `RSCRIPT`, `RSCRIPT_PROJPRED` and `ADELIE_PYTHON` name the programs that have those peers.

`lead` is how many times better bayesreg is than the best peer in the same run: under 1, it loses.
`target` is the least lead that the project aims for. The simulated cases are drawn afresh for each
seed, and this page uses one that nothing was tuned to. Their shapes are in the last section.
"""
SEED = 2027


def setting():
    def printed(variable, *arguments):
        command = [os.environ.get(variable, "Rscript"), *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()

    found = [f"{name} {version(name)}" for name in PACKAGES.split()]
    for name in ("glmnet", "leaps", "projpred"):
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
    module = f"tests.benchmarks.{name}"
    # These pin OpenBLAS to another processor's kernels.
    environment = {k: v for k, v in os.environ.items() if not k.startswith("OPENBLAS_")}
    command = [sys.executable, "-m", module, "--seed", str(SEED)]
    done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True)
    return f"{import_module(module).__doc__.strip()}\n\n{done.stdout.strip()}\n"


def shapes():
    from tests.benchmarks.workloads import SHAPES

    lines = ["| case | rows | columns | neighbours' correlation | true slopes | prior (scale) |"]
    lines.append("|---" * 6 + "|")
    for name, s in SHAPES.items():
        cells = f"{s.rows:,}", f"{s.columns:,}", s.correlation or "questionnaire items", s.signals
        lines.append(f"| {name} | {' | '.join(map(str, cells))} | {s.prior} ({s.scale:g}) |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    for name in sys.argv[1:] or SECTIONS:
        body = measured(name)
        parts = re.split(r"\n## (.+)\n\n", PAGE.read_text("utf-8") if PAGE.exists() else "")
        bodies = dict(zip(parts[1::2], parts[2::2], strict=True)) | {SECTIONS[name]: body}
        bodies["Simulated cases"] = shapes()
        titles = [title for title in (*SECTIONS.values(), "Simulated cases") if title in bodies]
        sections = "".join(f"\n## {title}\n\n{bodies[title]}" for title in titles)
        PAGE.write_text(f"{OPENING}\n{setting()}{sections}", "utf-8")
