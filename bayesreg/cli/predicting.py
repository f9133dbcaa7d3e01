"""The command `predict`, and its table as CSV, Parquet or JSON."""

import csv
import io
import re
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import IO, Any

import pandas as pd
import pyarrow.csv
import pyarrow.parquet

import bayesreg as br
from bayesreg.cli import inputs
from bayesreg.cli.outputs import as_json, check_outputs
from bayesreg.errors import InputError, unknown
from bayesreg.io.atomic import replacing
from bayesreg.machine import counted
from bayesreg.results.display import text_table

SEPARATORS = {".csv": ",", ".tsv": "\t"}
_PREDICTED = re.compile(r"(mean|median)(_lower|_upper)?(\[.*\])?|lower|upper|label")


def predict(arguments: Namespace) -> None:
    """Predict the rows of a file from a saved fit."""
    output = arguments.output
    if output and arguments.json:
        raise InputError("give either --json or --output.")
    if output not in (None, "-"):
        if Path(output).suffix.lower() not in (*SEPARATORS, ".parquet"):
            raise InputError(f"'{output}' must end in .csv, .tsv or .parquet.")
        own = partial(_holds_predictions, kept=arguments.keep)
        check_outputs(arguments, [arguments.fit, arguments.data], (output, own))
    saved = br.load(arguments.fit).at_time(arguments.time)
    if arguments.groups == "observed" and not saved.encoder.knows_groups:
        raise InputError(
            f"'{arguments.fit}' was saved without its groups. Pass --groups new or "
            "--groups typical, or fit it again with --save-groups."
        )
    used = {*saved.encoder.variables, *map(str, saved.encoder.sources.values())}
    used |= set(saved.imputation.request.using if saved.imputation else ())
    copied = [name for name in arguments.keep if name not in used]
    data = inputs.table(arguments.data, arguments, arguments.where, text=copied)
    for name in arguments.keep:
        if name not in data.columns:
            raise unknown("column in --keep", name, data.columns)
    for name, note in getattr(data, "attrs", {}).get("notes", {}).items():
        if not name or name in saved.encoder.variables:
            print(f"bayesreg: note: {note}", file=sys.stderr)
    parts = _predictions(saved, data, arguments)
    if arguments.json:
        _print_json_rows(parts)
    elif output == "-":
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")  # as in a file, whatever the system's own
        _write_csv(parts, sys.stdout)
    elif output:
        _write_table(parts, output)
    else:
        for part in parts:
            print(text_table(part, most=None))


def _predictions(saved: Any, data: Any, arguments: Namespace) -> Iterator[pd.DataFrame]:
    """One table for a DataFrame, and one for each partition of a Dask frame."""
    parts: Iterable[pd.DataFrame] = [data]
    if not isinstance(data, pd.DataFrame):
        parts = counted("Predicting", (p.compute() for p in data.partitions), data.npartitions)
    said = set()
    for part in parts:
        table = saved.predict(
            part,
            arguments.level,
            threshold=arguments.threshold,
            back_transform=arguments.back_transform,
            groups=arguments.groups,
        )
        for note in table.attrs.get("notes", ()):
            if note not in said:
                said.add(note)
                print(f"bayesreg: note: {note}", file=sys.stderr)
        kept = part[list(dict.fromkeys(arguments.keep))]
        if "reading" in part.attrs:
            kept = kept.assign(**{name: _numbers_if_exact(kept[name]) for name in kept})
        kept = kept.rename(columns={name: f"{name} (input)" for name in table.columns})
        yield pd.concat([kept, table], axis=1)


def _numbers_if_exact(column: pd.Series) -> pd.Series:
    """A copied column of text as numbers, unless they would be written in another way."""
    if column.dtype.kind != "O" or isinstance(column.dtype, pd.CategoricalDtype):
        return column
    cells = column.dropna().astype(str)
    if cells.str.fullmatch(r"0|-?[1-9]\d{0,14}").all():
        return column.astype("Int64")
    exact = cells.str.fullmatch(r"-?(0|[1-9]\d{0,14})(\.(0|\d*[1-9]))?").all()
    return (
        column.astype(float)
        if exact and cells.astype(float).nunique() == cells.nunique()
        else column
    )


def _print_json_rows(parts: Iterable[pd.DataFrame]) -> None:
    """A list with one object for each row, printed as the parts come."""
    print("[", end="")
    rows = (row for part in parts for row in part.to_dict("records"))
    for position, row in enumerate(rows):
        print("," * bool(position), as_json(row, None), sep="\n", end="")
    print("\n]")


def _holds_predictions(file: Path, kept: Iterable[str]) -> bool:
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


def _write_table(parts: Iterable[pd.DataFrame], path: str) -> None:
    """Write the parts of a table, one at a time, to a path that `check_outputs` has passed."""
    with replacing(path, overwrite=True) as draft:
        if sep := SEPARATORS.get(Path(path).suffix.lower()):
            with draft.open("w", encoding="utf-8", newline="") as file:
                _write_csv(parts, file, sep)
        else:
            _write_parquet(parts, draft)


def _write_csv(parts: Iterable[pd.DataFrame], file: IO[str], sep: str = ",") -> None:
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
