"""What the commands print and write."""

import csv
import io
import json
import math
import os
import re
import sys
from argparse import Namespace
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow.csv
import pyarrow.parquet

from bayesreg.errors import InputError
from bayesreg.io.atomic import replacing, writable

SEPARATORS = {".csv": ",", ".tsv": "\t"}
_PREDICTED = re.compile(r"(mean|median)(_lower|_upper)?(\[.*\])?|lower|upper|label")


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


def print_json_rows(parts: Iterable[pd.DataFrame]) -> None:
    """A list with one object for each row, printed as the parts come."""
    print("[", end="")
    rows = (row for part in parts for row in part.to_dict("records"))
    for position, row in enumerate(rows):
        print("," * bool(position), as_json(row, None), sep="\n", end="")
    print("\n]")


def check_table_name(path: str) -> None:
    if Path(path).suffix.lower() not in (*SEPARATORS, ".parquet"):
        raise InputError(f"'{path}' must end in .csv, .tsv or .parquet.")


def holds_predictions(file: Path, kept: Iterable[str]) -> bool:
    """Whether a table has no columns but those of predictions and the `kept` ones."""
    if sep := SEPARATORS.get(file.suffix.lower()):
        with file.open(encoding="utf-8", newline="") as text:
            names = next(csv.reader([text.readline(100_000)], delimiter=sep))
    else:
        names = pyarrow.parquet.read_schema(file).names
    own = {
        name
        for name in names
        if name.removesuffix(" (input)") not in kept or _PREDICTED.fullmatch(name)
    }
    return any(name.startswith("me") for name in own) and all(map(_PREDICTED.fullmatch, own))


def write_table(parts: Iterable[pd.DataFrame], path: str) -> None:
    """Write the parts of a table, one at a time, to a path that `check_outputs` has passed."""
    with replacing(path, overwrite=True) as draft:
        if sep := SEPARATORS.get(Path(path).suffix.lower()):
            with draft.open("w", encoding="utf-8", newline="") as file:
                write_csv(parts, file, sep)
        else:
            _write_parquet(parts, draft)


def write_csv(parts: Iterable[pd.DataFrame], file: IO[str], sep: str = ",") -> None:
    for position, part in enumerate(parts):
        if not position:
            csv.writer(file, delimiter=sep, lineterminator="\n").writerow(
                _inert(pd.Series(part.columns))
            )
        text = {k: _inert(part[k]) for k in part if part[k].dtype.kind not in "iuf"}
        rows, options = io.BytesIO(), pyarrow.csv.WriteOptions(include_header=False, delimiter=sep)
        pyarrow.csv.write_csv(_arrow(part.assign(**text)), rows, options)
        lines = rows.getvalue().decode()
        # Most readers skip a blank line, which is what a lone missing value would be.
        file.write(lines if part.shape[1] > 1 else re.sub(r"(?m)^\n", '""\n', lines))


def _arrow(part: pd.DataFrame) -> pyarrow.Table:
    return pyarrow.Table.from_pandas(part, preserve_index=False)


def _inert(column: pd.Series) -> pd.Series:
    """An apostrophe keeps a spreadsheet from running text as a formula. Numbers get none."""
    text = column.astype("string").str.replace("\r", " ")
    risky = text.str.match(r"\s*[-=+@]|[\t\n]") & ~text.str.fullmatch(r"-\d+\.?\d*")
    return text.mask(risky.fillna(False), "'" + text)


def _write_parquet(parts: Iterable[pd.DataFrame], path: Path) -> None:
    tables = map(_arrow, parts)
    first = next(tables)
    with pyarrow.parquet.ParquetWriter(path, first.schema) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table.cast(first.schema))
