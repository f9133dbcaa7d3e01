"""The search of `subset_search` for least squares, where a node costs one pivot and no fit.

Each node has two matrices with a last row for y (Furnival and Wilson, 1974). `forward` is the Gram
matrix with the terms that are in swept out, so its corner is their RSS. `backward` is the inverse
Gram matrix of the terms that are not out, bordered by their coefficients and minus their RSS.
The same pivot adds a column to the first and takes one from the second.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayesreg.arrays import Array, kernel, step
from bayesreg.select.subset_search import Best, Terms, compiled_record

NODES_BETWEEN_PAUSES = 300_000


class Node(NamedTuple):
    """A row of the stack."""

    inside: int  # the set of terms that are in
    undecided: int  # and of those that are open
    size: int  # the number of columns that are in
    forward: int  # where the parent's two matrices are
    backward: int
    place: int  # where this node may write its own
    term: int  # the one just decided; -1 at the root
    taken: int  # whether it is in


def sweep_search(triangle: Array, terms: Terms, best: Best) -> Iterator[None]:
    """Fill `best`, given the triangle of [Z, y] with independent Z. Pause now and then."""
    count = len(terms.needs)
    inverse = np.linalg.inv(triangle[:-1, :-1])
    coef, squares = inverse @ triangle[:-1, -1], triangle[-1, -1] ** 2
    matrices = np.zeros((count + 2, *triangle.shape))
    matrices[0] = triangle.T @ triangle
    matrices[1] = np.block([[inverse @ inverse.T, coef[:, None]], [coef, -squares]])
    stack = np.zeros((2 * count + 2, len(Node._fields)), np.int64)
    everything = (1 << count) - 1
    stack[0] = Node(0, everything, size=0, forward=0, backward=1, place=1, term=-1, taken=1)
    height = 1
    while height := _advance(matrices, stack, height, terms, best, NODES_BETWEEN_PAUSES):
        yield


@kernel
def _advance(
    matrices: Array, stack: Array, height: int, terms: Terms, best: Best, nodes: int
) -> int:
    """Visit some nodes, depth first, and return the height of the stack."""
    starts, needs, y = terms.starts, terms.needs, matrices.shape[1] - 1
    rows = np.empty(y + 1, np.int64)
    for _ in range(nodes):
        if height == 0:
            break
        height -= 1
        inside, undecided, size, forward, backward, place, term, taken = stack[height]
        bound = -matrices[backward, y, y]
        if not taken:
            j = starts[term]
            bound += matrices[backward, j, y] ** 2 / matrices[backward, j, j]
        # The parent has tried adding each single column, so only larger additions are left.
        smallest = size if taken else size + 2
        if smallest >= len(best.losses) or bound >= best.losses[smallest]:
            continue
        count = _open_rows(starts, undecided, rows)
        if term >= 0:
            _pivot(matrices, forward if taken else backward, place, starts, term, rows, count)
            forward, backward = (place, backward) if taken else (forward, place)
        if taken:
            _record_additions(matrices, forward, terms, best, inside, undecided, size)
        bound = -matrices[backward, y, y]
        compiled_record(best, needs, inside | undecided, size + count - 1, bound)
        if undecided == 0 or size + 2 >= len(best.losses) or bound >= best.losses[size + 2]:
            continue
        term = _most_harmful(matrices, backward, starts, undecided)
        rest, wider = undecided & ~(1 << term), size + starts[term + 1] - starts[term]
        if not _needed(needs, inside, term):
            _push(stack, height, (inside, rest, size, forward, backward, place + 1, term, 0))
            height += 1
        more = inside | 1 << term
        _push(stack, height, (more, rest, wider, forward, backward, place + 1, term, 1))
        height += 1
    return height


@step
def _push(stack: Array, height: int, node: tuple[int, ...]) -> None:
    for field in range(len(node)):
        stack[height, field] = node[field]


@step
def _open_rows(starts: Array, undecided: int, rows: Array) -> int:
    """List the columns of the open terms, then y; return how many that is."""
    count = 0
    for term in range(len(starts) - 1):
        if undecided >> term & 1:
            for j in range(starts[term], starts[term + 1]):
                rows[count] = j
                count += 1
    rows[count] = starts[-1]
    return count + 1


@step
def _pivot(
    matrices: Array, source: int, target: int, starts: Array, term: int, rows: Array, count: int
) -> None:
    """Eliminate a term's columns from the listed rows. No other row is read again."""
    end = starts[term + 1]
    for j in range(starts[term], end):
        old, new = matrices[source], matrices[target]
        pivot, inverse = old[j], 1 / old[j, j]
        for k in range(count + end - j - 1):
            i = rows[k] if k < count else j + 1 + k - count
            _subtract(old[i], old[i, j] * inverse, pivot, new[i])
        source = target


@step
def _subtract(row: Array, share: float, pivot: Array, result: Array) -> None:
    for k in range(len(row)):
        result[k] = row[k] - share * pivot[k]


@step
def _record_additions(
    matrices: Array, forward: int, terms: Terms, best: Best, inside: int, undecided: int, size: int
) -> None:
    """Try the terms that are in, alone and with each open term of one column."""
    gram, y = matrices[forward], terms.starts[-1]
    compiled_record(best, terms.needs, inside, size, gram[y, y])
    if size + 1 == len(best.losses):
        return
    for term in range(len(terms.needs)):
        j = terms.starts[term]
        if undecided >> term & 1 and terms.starts[term + 1] == j + 1:
            squares = gram[y, y] - gram[y, j] ** 2 / gram[j, j]
            if squares < best.losses[size + 1]:
                compiled_record(best, terms.needs, inside | 1 << term, size + 1, squares)


@step
def _most_harmful(matrices: Array, backward: int, starts: Array, undecided: int) -> int:
    inverse, y, worst, chosen = matrices[backward], starts[-1], -1.0, -1
    for term in range(len(starts) - 1):
        if undecided >> term & 1:
            harm = 0.0
            for j in range(starts[term], starts[term + 1]):
                harm += inverse[y, j] ** 2 / inverse[j, j]
            if chosen < 0 or harm > worst:
                worst, chosen = harm, term
    return chosen


@step
def _needed(needs: Array, inside: int, term: int) -> bool:
    needed = 0
    for other in range(len(needs)):
        needed |= needs[other] * (inside >> other & 1)
    return needed >> term & 1 == 1
