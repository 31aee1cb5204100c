"""What a row's metric may be."""

from abc import abstractmethod
from typing import Any, ClassVar

from metricprop._runtime.arrays import Floats, Sparse
from metricprop.interfaces._part import Part
from metricprop.interfaces._records import Coupling, Data


class Shape(Part):
    """A linear map from a row's weights to its matrix, and the convex set of allowed weights.

    Attributes:
        plain: Whether each row has its own weights, which are its matrix's diagonal.
    """

    kind: ClassVar[str] = "shape"
    plain: ClassVar[bool] = False

    @abstractmethod
    def operator(self, width: int) -> Floats | Sparse:
        """Return the map: a row for each weight, holding its width by width matrix, flattened."""

    @abstractmethod
    def project(self, weights: Floats) -> Floats:
        """Return the nearest allowed weights to each row. Their matrices must be semidefinite."""

    def constraints(self, weights: Any, width: int) -> list[Any]:
        """Return that set for a cvxpy variable. By default it is all semidefinite matrices."""
        import cvxpy as cp

        flat = weights @ self.operator(width)
        rows = range(weights.shape[0])
        return [cp.reshape(flat[row], (width, width), order="C") >> 0 for row in rows]

    def mixing(self, data: Data, coupling: Coupling) -> Sparse | None:
        """Return each row's shares in a few sets of weights, or None if each has its own."""
        return None

    def unsupported(self, data: Data) -> str | None:
        """Say why it cannot serve these points, such as their number, and what would do."""
        return None
