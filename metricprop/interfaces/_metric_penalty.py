"""A convex cost of the metrics themselves."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

from metricprop._runtime.arrays import Floats
from metricprop._runtime.checks import check_number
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

    Examples:
        >>> class Sparse(mp.interfaces.MetricPenalty):
        ...     def value(self, metrics, counts):
        ...         return counts @ np.abs(metrics).sum(axis=(1, 2))
        ...     def prox(self, metrics, counts, step):
        ...         return metrics - np.clip(metrics, -step, step)
        >>> model = mp.MetricPropagation(loss="pair", shape="full", metric_penalty=Sparse())
        >>> model.fit([[0, 1], [1, 0], [8, 1], [9, 0]], [0, 0, 1, 1]).certificate_.is_proof
        True
    """

    kind: ClassVar[str] = "metric_penalty"
    takes_diagonals: ClassVar[bool] = False
    strength: float = 0.01

    @property
    def has_prox(self) -> bool:
        """Whether its class has written `prox`."""
        return type(self).prox is not MetricPenalty.prox

    @property
    def has_expression(self) -> bool:
        """Whether its class has written `expression`."""
        return type(self).expression is not MetricPenalty.expression

    def validate(self) -> None:
        check_number(self, "strength", positive=True)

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
