"""What a model with group-level terms must satisfy, and the priors that users give their sds."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np

from bayesreg.arrays import Array
from bayesreg.data.encoder import Encoder
from bayesreg.data.group_codes import nested
from bayesreg.data.group_terms import GroupTerm, stretches
from bayesreg.errors import InputError, unknown
from bayesreg.priors import ScalePrior
from bayesreg.priors.lkj import LKJ
from bayesreg.problem.problem import Problem


def group_settings(encoder: Encoder, given: Any) -> tuple[tuple[str, Any], ...]:
    """`Settings.group_priors`. The name of one sd outranks that of its factor."""
    if given is None:
        return ()
    if not isinstance(given, Mapping):
        raise InputError('group_priors must be a dict, such as {"clinic": br.HalfNormal(2)}.')
    if given and not encoder.groups:
        raise InputError("group_priors needs a term such as (1 | g) or s(x) in the formula.")
    factors: dict[str, list[str]] = {}
    for term in encoder.groups:
        factors.setdefault(term.name, []).extend(term.sd_names)
    corrs = [f"corr({term.name})" for term in encoder.groups if term.corr_names]
    names = factors | {sd: [sd] for own in factors.values() for sd in own} | {c: [c] for c in corrs}
    for key, prior in given.items():
        if key not in names:
            raise unknown("name in group_priors", key, names)
        if not isinstance(prior, LKJ if key in corrs else ScalePrior):
            kinds = "br.LKJ(eta)" if key in corrs else "br.HalfNormal(s) or br.HalfCauchy(s)"
            raise InputError(f"the prior of {key!r} must be {kinds}, not {prior!r}.")
    found = {name: given[key] for key, own in names.items() if key in given for name in own}
    return tuple(found.items())


def check_groups(problem: Problem) -> None:
    """Refuse group-level terms that no engine serves, or that the rows cannot tell apart."""
    if not (terms := problem.design.encoder.groups):
        return
    problem.family.require("groups")
    if problem.settings.sampling_weights:
        raise InputError(
            "group-level terms and s() do not take sampling weights. Leave those terms out and use "
            "mle(cluster=), or pass br.Frequencies(...) if the weights count repeated rows."
        )
    block: Any = problem.design.rows.collect()
    places = stretches(term.width for term in terms)
    real = [
        (term, block.groups[:, k], block.Z[:, places[k]])
        for k, term in enumerate(terms)
        if not term.smooth
    ]
    for term, codes, _ in real:
        if term.count < 2:
            raise InputError(
                f"{term.name} has only one group in the usable rows, so nothing can vary between "
                "its groups. Take the term out."
            )
        _refuse_lone_rows(problem, term, codes)
    for (first, codes, _), (second, others, _) in combinations(real, 2):
        shared = [name for name in first.columns if name in second.columns]
        if shared and first.count == second.count and nested(codes, others):
            why = (
                f"the formula lets {shared[0]} vary by {first.name} twice"
                if first.name == second.name
                else f"{first.name} and {second.name} part the rows into the same groups"
            )
            hint = " (x | g) has an intercept, and (0 + x | g) has none." * (
                shared[0] == "Intercept" and first.width + second.width > 2
            )
            raise InputError(f"{why}, so two sds cannot be told apart. Keep one of them.{hint}")
    for term, codes, Z in real:
        siblings = [name for other in terms if other.name == term.name for name in other.columns]
        _refuse_fixed_slopes(term, codes, Z, "Intercept" in siblings)
        if problem.fits_sigma and term.width > 1 and term.count * term.width >= len(block):
            raise InputError(
                f"{term.name} has {term.count * term.width:,} effects for {len(block):,} rows, so "
                "they cannot be told from the residuals. Use fewer slopes."
            )


def _refuse_lone_rows(problem: Problem, term: GroupTerm, codes: Array) -> None:
    """An effect for each row serves overdispersed counts, and outcomes with a known sigma."""
    block = problem.design.rows.collect()
    if term.count < len(codes):
        return
    binary = problem.design.encoder.outcome.classes is not None and (block.exposure <= 1).all()
    if problem.fits_sigma or binary:
        raise InputError(
            f"each of the {term.count:,} groups of {term.name} has one row, so their effects "
            "cannot be told from the residuals. Take the term out, or give each measurement a row."
        )


def _refuse_fixed_slopes(term: GroupTerm, codes: Array, Z: Array, intercept: bool) -> None:
    """A lone indicator may be constant: `(0 + treated | therapist)` groups just one arm."""
    one_row = np.zeros(term.count, int)
    one_row[codes] = np.arange(len(codes))
    for name, column in zip(term.columns, Z.T, strict=True):
        varies = np.abs(column - column[one_row][codes]).max() > 1e-12 * np.ptp(column)
        if name == "Intercept" or varies:
            continue
        if intercept or term.width > 1 or not np.array_equal(np.unique(column), [0, 1]):
            raise InputError(
                f"{name} never varies within a group of {term.name}, so it has no slope there. "
                f"Keep it outside the brackets, and write (1 | {term.name})."
            )
