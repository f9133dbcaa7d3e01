"""Whether bayesreg installs without a compiler on each platform. It needs uv and a package index.

    python -m tests.validation.wheels [PYTHON ...]

An installer takes the newest release even if that has no wheel, so the ordinary resolution must
be the one that wheels alone allow.
"""

import re
import subprocess
import sys
from pathlib import Path

PROJECT = Path(__file__).parents[2] / "pyproject.toml"
PYTHONS = ("3.11", "3.13", "3.14", "3.15")
PLATFORMS = {
    "Windows, x86-64": "x86_64-pc-windows-msvc",
    "Windows, ARM": "aarch64-pc-windows-msvc",
    "macOS, Intel": "x86_64-apple-darwin",
    "macOS, ARM": "aarch64-apple-darwin",
    "Linux, x86-64": "x86_64-manylinux_2_28",
    "Linux, ARM": "aarch64-manylinux_2_28",
}
# No release of these has a wheel there, so no choice of versions helps.
KNOWN_GAPS = {
    *(("Windows, ARM", python) for python in PYTHONS),  # nutpie, PyArrow, CleverCSV
    *((name, "3.15") for name in PLATFORMS),  # nutpie, h5py, CleverCSV
    ("macOS, Intel", "3.14"),  # Numba
}


def resolve(target: list[str], *options: str, wanted: str = "") -> tuple[list[str], str]:
    """The pinned packages, and uv's complaint."""
    command = [sys.executable, "-m", "uv", "pip", "compile", "--quiet", "--no-header"]
    command += ["--no-annotate", "--python", sys.executable, *target, *options]
    done = subprocess.run(command, input=wanted, capture_output=True, text=True, check=False)
    return done.stdout.split(), done.stderr if done.returncode else ""


def faults(platform: str, python: str) -> list[str]:
    """The packages that an ordinary install would have to build, or would take as pre-releases."""
    target = ["--python-platform", platform, "--python-version", python]
    project, wheels = (str(PROJECT), "--extra", "sklearn", "--extra", "dask"), "--only-binary=:all:"
    pins, complaint = resolve(target, *project)
    if complaint:
        return [" ".join(complaint.split())]
    found = [pin for pin in pins if re.search(r"==.*\d(a|b|rc|\.dev)\d", pin)]
    if resolve(target, *project, wheels)[0] != pins:
        found += [pin for pin in pins if resolve(target, "-", "--no-deps", wheels, wanted=pin)[1]]
    return found


def main() -> int:
    failed = False
    for name, platform in PLATFORMS.items():
        for python in sys.argv[1:] or PYTHONS:
            found = faults(platform, python)
            failed |= bool(found) and (name, python) not in KNOWN_GAPS
            verdict = f"no wheel of {', '.join(found)}" if found else "ok"
            print(f"{name}, Python {python}: {verdict}", flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
