"""The built-in forms of problem, for authors of losses, schemes and solvers."""

from metricprop._methods.convex.candidates import nearest_pairs, signed_pairs
from metricprop._methods.convex.general.problem import ConvexProblem, ConvexSolution
from metricprop._methods.convex.margin.objective import MarginSolution
from metricprop._methods.convex.margin.problem import MarginProblem
from metricprop._methods.convex.margin.program import QuadraticProgram
from metricprop._methods.convex.rows import Rows
from metricprop._methods.mixture.ismets import MixtureProblem, MixtureSolution
from metricprop._methods.propagation.proximal import ProximalRegularizer, ProximalScheme
from metricprop._methods.propagation.quadratic import QuadraticRegularizer
from metricprop._methods.scatter import ScatterProblem, ScatterSolution
from metricprop.interfaces import Progress

__all__ = [
    "ConvexProblem",
    "ConvexSolution",
    "MarginProblem",
    "MarginSolution",
    "MixtureProblem",
    "MixtureSolution",
    "Progress",
    "ProximalRegularizer",
    "ProximalScheme",
    "QuadraticProgram",
    "QuadraticRegularizer",
    "Rows",
    "ScatterProblem",
    "ScatterSolution",
    "nearest_pairs",
    "signed_pairs",
]
