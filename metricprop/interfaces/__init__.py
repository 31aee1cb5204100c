"""The contract with plugins: the abstract parts and the records that pass between them."""

from metricprop._runtime.arrays import Floats, Ints, Mask, Sparse
from metricprop._runtime.checks import check_choice, check_count, check_number
from metricprop.interfaces._backend import Backend, Index, Pairs
from metricprop.interfaces._backend import weighted_distances as weighted_distances
from metricprop.interfaces._capabilities import Capabilities
from metricprop.interfaces._capabilities import forms as forms
from metricprop.interfaces._capabilities import in_words as in_words
from metricprop.interfaces._capabilities import spelled as spelled
from metricprop.interfaces._cells import Cells, Placed, Solved
from metricprop.interfaces._field import Direction, MetricField, Queries
from metricprop.interfaces._guess import Guess, PilotModel
from metricprop.interfaces._layout import Layout
from metricprop.interfaces._part import Part
from metricprop.interfaces._parts import Basis, Graph, Loss, Pilot, Predictor, Scheme
from metricprop.interfaces._penalty import Penalty, Piece, PiecewisePenalty
from metricprop.interfaces._problem import Certificate, Problem, Solution, SolveOptions, Status
from metricprop.interfaces._records import Coupling, Data, Extension, Projection, Regularizer
from metricprop.interfaces._records import unit_length as unit_length
from metricprop.interfaces._shape import Shape
from metricprop.interfaces._solver import IterativeSolver, Progress, Solver
from metricprop.interfaces._solver import declined as declined
from metricprop.interfaces._solver import iterate as iterate
from metricprop.interfaces._solver import missing_forms as missing_forms
from metricprop.interfaces._state import Calibration, Record

__all__ = [
    "Backend",
    "Basis",
    "Calibration",
    "Capabilities",
    "Cells",
    "Certificate",
    "Coupling",
    "Data",
    "Direction",
    "Extension",
    "Floats",
    "Graph",
    "Guess",
    "Index",
    "Ints",
    "IterativeSolver",
    "Layout",
    "Loss",
    "Mask",
    "MetricField",
    "Pairs",
    "Part",
    "Penalty",
    "Piece",
    "PiecewisePenalty",
    "Pilot",
    "PilotModel",
    "Placed",
    "Predictor",
    "Problem",
    "Progress",
    "Projection",
    "Queries",
    "Record",
    "Regularizer",
    "Scheme",
    "Shape",
    "Solution",
    "SolveOptions",
    "Solved",
    "Solver",
    "Sparse",
    "Status",
    "check_choice",
    "check_count",
    "check_number",
]
