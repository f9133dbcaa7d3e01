"""Four public tables to learn with. `docs/data.md` describes and credits them."""

from importlib.resources import files

import pandas as pd


def _read(name: str) -> pd.DataFrame:
    with (files(__name__) / f"{name}.csv").open("rb") as file:
        return pd.read_csv(file)


def titanic() -> pd.DataFrame:
    """1,309 passengers. The outcome is `survived`; `split` is "train" or "test".

    Examples
    --------
    >>> titanic().split.value_counts().to_dict()
    {'train': 891, 'test': 418}
    """
    return _read("titanic")


def depression() -> pd.DataFrame:
    """3,890 adults from NHANES 2017-2018, with 53 predictors of `treated` (for depression).

    `seqn` numbers the respondents and `split` is "study", "test" or "rest". Neither is a predictor.
    """
    return _read("depression")


def diabetes() -> pd.DataFrame:
    """442 patients, with ten predictors of the disease's `progression` after one year."""
    return _read("diabetes")


def houses() -> pd.DataFrame:
    """2,930 house sales in Ames, Iowa, with `price` in dollars and `area` in square feet."""
    return _read("houses")
