"""What the commands print, and the check of the files that they are to write."""

import json
import math
import os
import sys
from argparse import Namespace
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.errors import InputError
from bayesreg.io.atomic import writable


def check_outputs(
    arguments: Namespace,
    inputs: Iterable[str | None],
    *outputs: tuple[str | None, Callable[[Path], bool]],
) -> None:
    """Refuse, before any work, an output that cannot be written or that would harm another file.

    Each output is a path, and the test for a file of its own kind.
    """
    sources = [Path(os.path.realpath(os.path.expanduser(path))) for path in inputs if path]
    targets: list[Path] = []
    for output, own in outputs:
        if output is None:
            continue
        target = writable(output, overwrite=True)
        for source in filter(Path.exists, sources):
            if source in target.parents or (target.exists() and target.samefile(source)):
                raise InputError(
                    f"'{output}' would change the input '{source}'. Choose another name."
                )
        if target in targets:
            raise InputError(f"two outputs are called '{output}'. Give each its own name.")
        targets.append(writable(output, arguments.overwrite, own))


def progress(text: str) -> None:
    if sys.stderr.isatty():
        print(f"{text} ...", file=sys.stderr, flush=True)


def show(arguments: Namespace, text: Any, record: Any) -> None:
    """Print a result, or with --json the record that the function `record` makes of it."""
    print(as_json(record()) if arguments.json else text)


def as_json(value: Any, indent: int | None = 2) -> str:
    """Strict JSON, in which a number that is missing or infinite is null."""
    return json.dumps(_plain(value), indent=indent, allow_nan=False, default=str)


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return (
        None if value is pd.NA or (isinstance(value, float) and not math.isfinite(value)) else value
    )
