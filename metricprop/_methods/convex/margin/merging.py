"""Carries duals between a problem and its `merged` twin, in which equal rows are one point.

An owner's implicit constraints on equal rows of one class are all the same constraint. Unmerged,
those that cannot be met grow with the square of the rows.
"""

from dataclasses import replace
from typing import TypeVar

import numpy as np
from scipy import sparse

from metricprop._methods.convex.margin.objective import (
    MarginSolution,
    MarginTerms,
    implicit,
    merged,
)

Answer = TypeVar("Answer")

_MOST_SHARED = 200_000  # duals, which take some milliseconds to certify


def gathered(problem: MarginTerms, solution: Answer) -> Answer:
    """Add up the duals of equal constraints, if the answer is a `MarginSolution`."""
    if merged(problem) is problem or not isinstance(solution, MarginSolution):
        return solution
    points = implicit(merged(problem))
    owners, others = points.ends(solution.rows)
    moved = points.number(owners, points.stand_ins[others])
    numbers, places = np.unique(np.where(owners < 0, solution.rows, moved), return_inverse=True)
    return replace(solution, rows=numbers, duals=np.bincount(places, solution.duals).astype(float))


def shared_out(problem: MarginTerms, solution: MarginSolution) -> MarginSolution:
    """Share each dual among the constraints that it stands for, unless they are very many."""
    if merged(problem) is problem:
        return solution
    points, shape = implicit(merged(problem)), (len(problem.data.X),) * 2
    rows, stand_ins = points.owners, points.stand_ins[points.owners]
    explicit = solution.rows < points.first
    ends = points.ends(solution.rows[~explicit])
    if np.bincount(stand_ins)[ends[1]].sum() > _MOST_SHARED:
        return solution
    shares = points.roots[rows] / points.masses[stand_ins]
    duals = sparse.csr_array((solution.duals[~explicit], ends), shape)
    duals = (duals @ sparse.csr_array((shares, (stand_ins, rows)), shape)).tocoo()
    return replace(
        solution,
        rows=np.r_[solution.rows[explicit], points.number(duals.row, duals.col)],
        duals=np.r_[solution.duals[explicit], duals.data],
    )
