"""Parquet, whose columns carry their own types."""

from pathlib import Path

import pandas as pd

from bayesreg.errors import InputError
from bayesreg.machine import require_memory
from bayesreg.tables.cells import without_tokens
from bayesreg.tables.options import Findings, Options


def size_in_memory(path: Path) -> int:
    """Roughly the bytes that a Parquet file or folder takes once it is read."""
    from pyarrow.dataset import dataset

    files = dataset(path, format="parquet")
    if not files.files:
        raise InputError("the folder holds no Parquet files.")
    return 8 * files.count_rows() * len(files.schema)


def read_parquet(path: Path, options: Options, findings: Findings) -> pd.DataFrame:
    require_memory(2 * size_in_memory(path), "it", "Give the model a Dask frame instead.")
    table = pd.read_parquet(path)
    for name in table if options.missing is not None else ():
        table[name], counts = without_tokens(table[name], options.tokens(name))
        findings.took_as_missing(name, counts)
    return table
