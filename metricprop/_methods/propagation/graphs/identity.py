"""No graph at all."""

from typing import ClassVar, final

from scipy import sparse

from metricprop._methods.propagation.graphs.prior import shaped
from metricprop._methods.propagation.regularizers.quadratic import QuadraticRegularizer
from metricprop._runtime.checks import check_number, check_numbers
from metricprop.interfaces import Capabilities, Coupling, Data, Floats, Graph, MetricField


@final
class IdentityGraph(Graph):
    """Has no edges, so that each row learns alone, as in Frome's methods.

    Formula:
        regulariser = ridge * sum_i |w_i - prior|^2

    Attributes:
        ridge: How strongly every weight is drawn to the prior.
        prior: The weights when nothing is known: one number, or an array of rows by coordinates,
            or of one row or one column.
    """

    ridge: float = 0.5
    prior: float | Floats = 0.0
    per_row: ClassVar = {"prior": 2}
    capabilities = Capabilities(gives={"regularizer"})

    def validate(self) -> None:
        check_number(self, "ridge")
        check_numbers(self, "prior")

    def build(self, data: Data, field: MetricField | None = None) -> Coupling:
        empty = sparse.csr_array((len(data.X), len(data.X)))
        prior = shaped(self.prior, data.X.shape)
        cost = QuadraticRegularizer(matrix=empty, ridge=float(self.ridge), prior=prior)
        return Coupling(affinity=empty, regularizer=cost)
