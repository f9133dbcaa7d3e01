"""The entry point: choose the reader, and refuse a file that it cannot read."""

import os
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from bayesreg.atomic import local_path
from bayesreg.errors import InputError, unknown
from bayesreg.tables.delimited import read_delimited
from bayesreg.tables.labelled import read_spss, read_stata
from bayesreg.tables.options import Findings, Options
from bayesreg.tables.parquet import read_parquet
from bayesreg.tables.workbook import read_workbook

READERS = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), read_workbook),
    **dict.fromkeys((".sav", ".zsav"), read_spss),
    **dict.fromkeys((".parquet", ".pq"), read_parquet),
    ".dta": read_stata,
}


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
) -> pd.DataFrame:
    """Read a local CSV, TSV, Excel, SPSS, Stata or Parquet file.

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
    options = Options(sep, decimal, encoding, header, missing, sheet, labels, keep_empty_rows)
    file, findings = local_path(path), Findings()
    try:
        table = reader_for(file)(file, options, findings)
    except InputError as error:
        raise InputError(f"cannot read '{path}': {error}") from error.__cause__
    except MemoryError:
        raise InputError(f"cannot read '{path}': it does not fit in memory.") from None
    except (OSError, UnicodeError, pa.ArrowException) as error:
        raise InputError(f"cannot read '{path}': {error}") from error
    for name in missing if isinstance(missing, dict) else ():
        if name not in table:
            raise unknown("column in missing", name, table.columns)
    table.attrs = {"missing": findings.missing, "notes": findings.notes}
    return table


def reader_for(file: Path) -> Any:
    return read_parquet if file.is_dir() else READERS.get(file.suffix.lower(), read_delimited)
