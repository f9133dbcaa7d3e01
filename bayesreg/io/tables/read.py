"""The entry point: choose the reader, and refuse a file that it cannot read."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from bayesreg.data.reading import without_missing
from bayesreg.errors import InputError, unknown
from bayesreg.io.atomic import local_path
from bayesreg.io.tables.delimited import read_delimited
from bayesreg.io.tables.labelled import FORMATS, read_labelled
from bayesreg.io.tables.options import Findings, Options, as_list
from bayesreg.io.tables.workbook import read_workbook
from bayesreg.machine import require_memory

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def read_table(
    path: str | os.PathLike[str],
    *,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    header: int | None = None,
    missing: Any = None,
    sheet: str | None = None,
    labels: bool = True,
    keep_empty_rows: bool = False,
    skip_rows: Any = (),
    text: Any = (),
) -> pd.DataFrame:
    """Read a local CSV, TSV, Excel, SPSS, Stata, SAS or Parquet file.

    Parameters
    ----------
    path
        The extension picks the format; any other file is delimited text, and a folder is Parquet.
    sep, decimal, encoding
        The separator, the decimal mark ("." or ",") and the encoding, if the file leaves doubt.
    header
        The row that holds the column names, counted from 1.
    missing
        The tokens that mean "missing", or a dict of them by column. They replace the defaults.
        An empty cell is always missing.
    sheet
        The name of a workbook's sheet. The default is the first visible one that holds a table.
    labels
        False keeps the codes of an SPSS or Stata file in place of their value labels.
    keep_empty_rows
        Keep the rows whose cells are all missing, so that predictions line up with the file.
    skip_rows, text
        The rows to leave out, counted from 1, and the columns to keep as they are written.

    Returns
    -------
    DataFrame
        `attrs["missing"]` counts the tokens taken as missing in each column. `attrs["notes"]`
        says what else was done; a model's summary repeats the notes on the columns that it uses.

    Examples
    --------
    >>> file = getfixture("tmp_path") / "trial.csv"
    >>> _ = file.write_text("Trial of May\\n\\nDosis;Region\\n1,5;NA\\nn/a;EU\\n")
    >>> table = read_table(file)
    >>> table
       Dosis Region
    0    1.5     NA
    1    NaN     EU
    >>> table.attrs["missing"]
    {'Dosis': {'n/a': 1}}
    """
    rest = keep_empty_rows, as_list(skip_rows), as_list(text)
    options = Options(sep, decimal, encoding, header, missing, sheet, labels, *rest)
    file, findings = local_path(path), Findings()
    try:
        table = reader_for(file)(file, options, findings)
    except InputError as error:
        raise InputError(f"cannot read '{path}': {error}") from error.__cause__
    except MemoryError:
        raise InputError(f"cannot read '{path}': it does not fit in memory.") from None
    except (OSError, UnicodeError, pa.ArrowException) as error:
        raise InputError(f"cannot read '{path}': {error}") from error
    for name in [*(missing if isinstance(missing, Mapping) else ()), *options.text]:
        if name not in table:
            raise unknown("column", name, table.columns)
    for name, dtype in table.dtypes.items():
        tokens = [*findings.missing.get(name, ()), *(options.tokens(name) or ())]
        findings.describe(name, missing=sorted(set(tokens) - {""}))
        findings.reading[name]["numbers"] = dtype.kind in "iuf"
    table.attrs = vars(findings)
    return table


def reader_for(file: Path) -> Any:
    if file.is_dir() or (suffix := file.suffix.lower()) in (".parquet", ".pq"):
        return read_parquet
    if suffix in FORMATS:
        return read_labelled
    return read_workbook if suffix in WORKBOOKS else read_delimited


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
        table[name], counts = without_missing(table[name], options.tokens(name) or ())
        findings.took_as_missing(name, counts)
    return table
