"""From what users say about single terms, by name, to settings for the design's columns."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayesreg.arrays import Array
from bayesreg.data.encoder import Encoder
from bayesreg.errors import InputError, number, unknown
from bayesreg.priors import Flat, Gaussian, Laplace, Prior


def term_settings(encoder: Encoder, factors: Any, priors: Any, focus: Any) -> dict[str, Any]:
    """The fields of `Settings`. A column with its own prior, or in focus, has no common penalty."""
    if factors is None and priors is None and focus is None:
        return {}
    names = _Names(encoder)
    factors, own, focused = _factors(factors, names), _priors(priors, names), _focus(focus, names)
    factors[[*own, *focused, *_relatives(focused, encoder)]] = 0
    proper = tuple((j, prior) for j, prior in sorted(own.items()) if not isinstance(prior, Flat))
    if proper:
        encoder.outcome.family.require("term_priors")
    return {"penalty_factors": factors, "term_priors": proper, "focus": focused}


class _Names:
    """A term, one of its coefficients, or the column that a term in `C()` is about."""

    def __init__(self, encoder: Encoder) -> None:
        self.size = len(encoder.columns)
        factors = (term for term in encoder.terms if term.startswith("C("))
        about = ((encoder.term_variables[term], encoder.terms[term]) for term in factors)
        self.places = {names[0]: at for names, at in about if len(names) == 1}
        self.places |= {name: (j,) for j, name in enumerate(encoder.columns)} | dict(encoder.terms)

    def columns(self, name: Any, argument: str) -> list[int]:
        if name == "Intercept" and name not in self.places:
            raise InputError(f"{argument} is for slopes. Give the intercept's prior as intercept=.")
        if not isinstance(name, str) or (name := name.strip("`")) not in self.places:
            raise unknown(f"name in {argument}", name, self.places)
        return list(self.places[name])

    def assigned(self, given: Mapping[Any, Any], argument: str) -> dict[int, tuple[str, Any]]:
        """Each named column's key and value. A single coefficient outranks its term."""
        found = [(self.columns(name, argument), name, value) for name, value in given.items()]
        found.sort(key=lambda entry: -len(entry[0]))
        return {j: (name, value) for columns, name, value in found for j in columns}


def _factors(given: Any, names: _Names) -> Array:
    factors = np.ones(names.size)
    if hasattr(given, "items"):
        for j, (name, factor) in names.assigned(given, "penalty_factors").items():
            factors[j] = number(f"the penalty factor of {name!r}", factor, low=0)
    elif given is not None:
        if np.shape(given) != factors.shape:
            raise InputError(
                f"penalty_factors needs one number for each of the {factors.size} columns, "
                "or a dict from names to numbers."
            )
        factors[:] = [number("a penalty factor", factor, low=0) for factor in given]
    return factors


def _priors(given: Any, names: _Names) -> dict[int, Prior]:
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        raise InputError(
            'priors must be a dict, such as {"treatment": br.Gaussian(loc=-2, scale=3)}. '
            "One prior for all slopes is prior=."
        )
    for name, prior in given.items():
        complete = isinstance(prior, Gaussian | Laplace) and prior.scale and not prior.grouped
        if not (complete or isinstance(prior, Flat)):
            raise InputError(
                f"the prior of {name!r} must be br.Gaussian(loc=, scale=), "
                f"br.Laplace(loc=, scale=) or br.Flat(), in the units of the data, not {prior!r}."
            )
    return {j: prior for j, (_, prior) in names.assigned(given, "priors").items()}


def _focus(given: Any, names: _Names) -> tuple[int, ...]:
    if given is None:
        return ()
    wanted = given if isinstance(given, list | tuple | set) else [given]
    return tuple(sorted({j for name in wanted for j in names.columns(name, "focus")}))


def _relatives(focus: tuple[int, ...], encoder: Encoder) -> list[int]:
    """A term's slope has its meaning only beside those of the interactions that it is part of."""
    terms = {term for term, at in encoder.terms.items() if not set(at).isdisjoint(focus)}
    above = {term for term, lower in encoder.contains.items() if terms & {term, *lower}}
    related = above | {lower for term in above for lower in encoder.contains[term]}
    return [j for term in related for j in encoder.terms[term]]
