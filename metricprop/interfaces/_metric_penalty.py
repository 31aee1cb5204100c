"""A convex cost of the metrics themselves."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

from metricprop._runtime.arrays import Floats
from metricprop._runtime.checks import Positive
from metricprop._runtime.errors import InputError
from metricprop.interfaces._part import Part


class MetricPenalty(Part):
    """A convex function of all rows' matrices, which is added to the objective.

    Write `value`, and `gradient` if it is smooth or else `prox`. Each takes the distinct `metrics`,
    as a stack of positive semidefinite matrices, and the `counts` of the rows that have each.

    Attributes:
        strength: A factor on the value. The library applies it.
        takes_diagonals: Whether the methods also take a stack of diagonals, which is what they
            then get in a shape without cross terms.
    """

    kind: ClassVar[str] = "metric_penalty"
    takes_diagonals: ClassVar[bool] = False
    strength: Positive = 0.01

    @abstractmethod
    def value(self, metrics: Floats, counts: Floats) -> float:
        """Return the penalty of all rows, which may be infinite."""

    def gradient(self, metrics: Floats, counts: Floats) -> Floats:
        """Return the gradient in one row's matrix, for each of the metrics."""
        raise InputError(f"{type(self).__name__} needs the method `gradient` or `prox`.")

    def prox(self, metrics: Floats, counts: Floats, step: float) -> Floats:
        """Return the X that minimises `step * value(X) + sum(counts * |X - metrics|^2) / 2`.

        These metrics are symmetric, but need not be semidefinite, and nor need X.
        """
        raise NotImplementedError

    def expression(self, metrics: Sequence[Any], counts: Floats) -> Any:
        """Return `value` of a list of cvxpy matrices, for the solver `cvxpy` and for tests."""
        raise InputError(f"{type(self).__name__} needs the method `expression` for cvxpy.")
