"""Lay a model's group-level terms out as the flat arrays that one compiled sweep can take."""

from itertools import permutations

import numpy as np

from bayesreg.arrays import Array
from bayesreg.data.group_terms import stretches
from bayesreg.sample.multilevel.slope_variances import LOG_SCALE
from bayesreg.sample.multilevel.standard_terms import StandardTerm
from bayesreg.sample.multilevel.sweep_records import FACTOR, HEAVY, SCALE, SHAPE, VISIT, Factors


class PackedFactors:
    """Terms with the same groups, as those of `(x || g)`, make one factor. Smooths make none.

    Attributes
    ----------
    hypers, effects
        Where each term's parameters lie, and its (width, groups) effects; a smooth's lie among
        the coefficients, after the `size` fixed ones.
    owned : (visits, hyperparameters) of bool
        The parameters of each visit's factor.
    links
        For each nesting, the inner column of each outer one, then each inner group's outer group.
        None if there is no nesting.
    """

    def __init__(self, terms: tuple[StandardTerm, ...], size: int, rows: int) -> None:
        self.hypers = stretches([LOG_SCALE + 1, *(term.size for term in terms)])[1:]
        priors = np.zeros((3, self.hypers[-1].stop))
        members: list[list[int]] = []
        self.effects = dict[int, slice]()
        for k, term in enumerate(terms):
            own, sds = priors[:, self.hypers[k]], len(term.sd_priors)
            own[[SCALE, HEAVY], :sds] = np.transpose(
                [(x.scale, x.heavy_tailed) for x in term.sd_priors]
            )
            own[SHAPE, sds:] = term.shapes
            if term.term.smooth:
                self.effects[k] = slice(size, size := size + term.term.width)
            elif same := [x for x in members if _same_groups(terms[x[0]], term)]:
                same[0].append(k)
            else:
                members.append([k])

        # Without a factor, the coefficients are visited beside one that has no columns.
        layout, members = np.zeros(max(len(members), 1), FACTOR), members or [[]]
        widths = [sum(terms[k].term.width for k in own) for own in members]
        codes, columns = np.zeros((len(members), rows), np.uint32), np.empty((sum(widths), rows))
        places = np.full((sum(widths), max(widths)), -1)
        owned, column, effect, sums = np.zeros((len(members), priors.shape[1]), bool), 0, 0, 0
        for f, own_terms in enumerate(members):
            count, first = terms[own_terms[0]].term.count if own_terms else 1, column
            layout[f] = widths[f], count, column, effect, sums
            sums += widths[f] * (widths[f] + size) * count
            for k in own_terms:
                term, width = terms[k], terms[k].term.width
                codes[f], owned[f, self.hypers[k]] = term.codes, True
                columns[column : column + width] = (term.columns @ term.basis).T
                i, j = (np.r_[np.arange(width), side] for side in term.pairs)
                places[column + i, column - first + j] = self.hypers[k].start + np.arange(term.size)
                self.effects[k] = slice(effect, effect := effect + width * count)
                column += width

        visits, links = [(f, -1, 0, 0, 1.0) for f in range(len(members))], list[Array]()
        self.factors = Factors(layout, codes, columns, places, np.empty(sums), np.empty(0), priors)
        for outer, inner in permutations(range(len(members)), 2):
            if (link := self._link(outer, inner)) is not None:
                visits.append((outer, inner, sum(map(len, links)), 0, 1.0))
                links.append(link)
        self.links = np.concatenate(links) if links else None
        self.visits, self.effect_count = np.array(visits, VISIT), effect
        self.owned = owned[self.visits["factor"]]

    def columns(self, f: int) -> Array:
        layout = self.factors.layout[f]
        return self.factors.columns[layout["column"] :][: layout["width"]]

    def _link(self, outer: int, inner: int) -> Array | None:
        """None unless the inner factor can stand in for the outer. Empty groups may go anywhere."""
        codes, parents = self.factors.codes, np.zeros(self.factors.layout[inner]["count"], int)
        parents[codes[inner]] = codes[outer]
        if (parents[codes[inner]] != codes[outer]).any():
            return None
        same = np.array([(self.columns(inner) == x).all(axis=1) for x in self.columns(outer)])
        found = same.argmax(axis=1)
        return (
            np.r_[found, parents]
            if same.any(axis=1).all() and len({*found}) == len(found)
            else None
        )

    def weigh(self, columns: Array, bends: Array) -> None:
        """Sum the products of all columns, with each row's curvature as its weight."""
        factors = self.factors
        for f, (_, count, _, _, start) in enumerate(factors.layout.tolist()):
            own, codes = self.columns(f), factors.codes[f].astype(np.intp)
            for others in (own, columns):
                for weighted in own * bends:
                    for column in others:
                        sums = np.bincount(codes, weighted * column, count)
                        factors.sums[start : (start := start + count)] = sums
        self.factors = factors._replace(gram=(columns * bends) @ columns.T)


def _same_groups(one: StandardTerm, other: StandardTerm) -> bool:
    return one.term.count == other.term.count and np.array_equal(one.codes, other.codes)
