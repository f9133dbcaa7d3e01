"""The outcome of one check."""

from typing import Literal, NamedTuple

Status = Literal["ok", "caution", "problem", "skipped"]

# How often chance alone may set off one check on data that the model describes exactly.
FALSE_ALARM = 0.001


class Check(NamedTuple):
    """What was checked, how it went, what was found and, if it went badly, what to do."""

    name: str
    status: Status
    finding: str
    advice: str = ""


def rows_in_words(count: int) -> str:
    return "1 row" if count == 1 else f"{count:,} rows"
