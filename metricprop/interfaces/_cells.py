"""A batch of kernel regressions, as a back end gets it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np

from metricprop._runtime.arrays import Floats, Ints


class Placed(NamedTuple):
    """Rows as a kernel sees them.

    Attributes:
        points: Coordinates that differ as numbers do.
        codes: More coordinates, for categories and for numbers with gaps.
        limits: Two rows differ in a code by at most the lower of their two limits.

    Examples:
        >>> none = np.empty((3, 0))
        >>> mp.interfaces.Placed(np.eye(3), none, none).take(np.array([2])).points
        array([[0., 0., 1.]])
    """

    points: Floats
    codes: Floats
    limits: Floats

    def astype(self, kind: type) -> Self:
        """Return the rows in another precision."""
        return type(self)(*(np.asarray(own, kind) for own in self))

    def take(self, rows: Ints, factors: Floats | None = None) -> Self:
        """Return some rows, perhaps with a factor for each coordinate and then each code."""
        if factors is None:
            return type(self)(*(own[rows] for own in self))
        first, last = factors[: self.points.shape[1]], factors[self.points.shape[1] :]
        return type(self)(
            self.points[rows] * first, self.codes[rows] * last, self.limits[rows] * last
        )


@dataclass(frozen=True, kw_only=True, eq=False)
class Cells:
    """Regressions that are independent of one another, each on some of the same anchors.

    With c the sum of two rows' limited differences in their codes, the kernel is

    | `form` | Kernel |
    |---|---|
    | `"laplacian"` | `exp(-d)`, with d the points' city-block distance plus c |
    | `"matern"` | `(1 + d) exp(-d)`, with d the root of their squared distance plus c |
    | `"linear"` | the points' inner product about the mean of the cell's anchors |

    Attributes:
        members: Each cell's anchors, by position.
        factors: Each cell's factors, as `Placed.take` has them.
        offsets: For tuning: distances to add to each cell's own, from coordinates that are fixed.

    Examples:
        >>> none = np.empty((2, 0))
        >>> anchors = mp.interfaces.Placed(np.array([[0.0], [50.0]]), none, none)
        >>> cells = mp.interfaces.Cells(anchors=anchors, members=[np.arange(2)])
        >>> backend, targets = mp.create("backend", "cpu"), np.array([[2.0], [-2.0]])
        >>> backend.solve_cells(cells, targets, np.ones(2), [2])[0].coefficients.round(9)
        array([[ 1.],
               [-1.]])
    """

    anchors: Placed
    members: Sequence[Ints]
    form: Literal["laplacian", "matern", "linear"] = "laplacian"
    factors: Floats | None = None
    offsets: Sequence[Floats] | None = None

    def placed(self, cell: int, rows: Placed | None = None, some: Ints | None = None) -> Placed:
        """Return a cell's anchors, or else some other rows, under the cell's factors."""
        factors = None if self.factors is None else self.factors[cell]
        return (rows or self.anchors).take(self.members[cell] if some is None else some, factors)


class Solved(NamedTuple):
    """One cell's regression, with A its kernel plus the noises.

    Attributes:
        coefficients: `A^-1 targets`.
        diagonal: That of `A^-1`, at the anchors of its core.
        misses: Their targets less the predictions from the cell's other anchors, or other groups.

    Examples:
        >>> mp.interfaces.Solved._fields
        ('coefficients', 'diagonal', 'misses')
    """

    coefficients: Floats
    diagonal: Floats
    misses: Floats
