"""How a fit was made, as plain data, so that it can be saved and repeated on other rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from bayesreg.priors import Prior


@dataclass(frozen=True)
class Recipe:
    """A method of `Model` by name, with its arguments.

    `prior` is the one that the model was given, before any lambda was cross-validated.
    """

    method: str
    prior: Prior | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
