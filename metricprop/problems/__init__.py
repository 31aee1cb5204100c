"""The built-in forms of problem, for authors of losses, schemes and solvers.

The names that are not in `__all__` serve the built-in solvers, and are not public.
"""

from metricprop.problems._aggregation import levels as levels
from metricprop.problems._edges import EdgeTerms as EdgeTerms
from metricprop.problems._forms import PIECEWISE_QUADRATIC as PIECEWISE_QUADRATIC
from metricprop.problems._forms import obstacle as obstacle
from metricprop.problems._margin import MarginProblem
from metricprop.problems._merging import gathered as gathered
from metricprop.problems._merging import shared_out as shared_out
from metricprop.problems._mixture import MixtureProblem, MixtureSolution
from metricprop.problems._objective import MarginSolution
from metricprop.problems._objective import dense as dense
from metricprop.problems._objective import is_dense as is_dense
from metricprop.problems._objective import merged as merged
from metricprop.problems._objective import valid_numbers as valid_numbers
from metricprop.problems._program import QuadraticProgram
from metricprop.problems._program import constraint_matrix as constraint_matrix
from metricprop.problems._program import unpack as unpack
from metricprop.problems._proximal import ProximalRegularizer as ProximalRegularizer
from metricprop.problems._proximal import ProximalScheme
from metricprop.problems._quadratic import QuadraticRegularizer
from metricprop.problems._quadratic import diagonal_curvature as diagonal_curvature
from metricprop.problems._quadratic import gradient as gradient
from metricprop.problems._rows import Rows

__all__ = [
    "MarginProblem",
    "MarginSolution",
    "MixtureProblem",
    "MixtureSolution",
    "ProximalScheme",
    "QuadraticProgram",
    "QuadraticRegularizer",
    "Rows",
]
