"""How large a model may be. Past these sizes the input is a mistake, and is refused at once."""

from bayesreg.errors import InputError

LIMITS = {
    "characters in a formula": 500_000,
    "characters in one transform": 10_000,
    "operations in one transform": 250,
    "products in a formula": 500_000,
    "factors in one interaction": 10,
    "columns in one transform": 1_000,
    "knots in a smooth": 200,
    "effects for each group": 50,
    "levels of a factor": 200_000,
    "levels under contrasts other than Treatment": 1_000,
    "columns": 2_000_000,
    "classes": 200,
}


def within_limit(what: str, size: float, culprit: str, remedy: str) -> None:
    """Refuse a size past its entry in `LIMITS`."""
    if size > LIMITS[what]:
        raise InputError(
            f"too many {what}: {culprit} has {size:,}, and the limit is {LIMITS[what]:,}. {remedy}"
        )
