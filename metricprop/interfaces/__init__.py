"""The contract with plugins: the abstract parts and the records that pass between them.

Beside `__all__`, it offers the array types and the checks of parameters, and what other modules
export under their own names.
"""

# ruff: noqa: F401

from metricprop._runtime.arrays import (
    Floats as Floats,
    Ints as Ints,
    Mask as Mask,
    Sparse as Sparse,
)
from metricprop._runtime.checks import (
    Count as Count,
    NonNegative as NonNegative,
    Positive as Positive,
    check_choice as check_choice,
    check_count as check_count,
    check_number as check_number,
)
from metricprop.interfaces._backend import Backend, Index, Pairs as Pairs, weighted_distances
from metricprop.interfaces._field import Direction, MetricField, Queries
from metricprop.interfaces._metric_penalty import MetricPenalty
from metricprop.interfaces._part import Capabilities, Part, forms, overrides, spelled
from metricprop.interfaces._parts import Basis, ColumnKind, Graph, Loss, Pilot, Predictor, Scheme
from metricprop.interfaces._penalty import Penalty, Piece, PiecewisePenalty
from metricprop.interfaces._problem import (
    Certificate,
    IterativeSolver,
    Problem,
    Progress,
    Solution,
    SolveOptions,
    Solver,
    Status,
    declined,
    iterate,
    missing_forms,
)
from metricprop.interfaces._records import (
    Calibration,
    Coupling,
    Data,
    Extension,
    Guess,
    Layout,
    PilotModel,
    Projection,
    Record,
    Regularizer,
    unit_length,
)
from metricprop.interfaces._shape import Shape

__all__ = [
    "Backend",
    "Basis",
    "Calibration",
    "Capabilities",
    "Certificate",
    "ColumnKind",
    "Coupling",
    "Data",
    "Graph",
    "Guess",
    "Index",
    "IterativeSolver",
    "Loss",
    "MetricField",
    "MetricPenalty",
    "Penalty",
    "Piece",
    "PiecewisePenalty",
    "Pilot",
    "Predictor",
    "Problem",
    "Projection",
    "Queries",
    "Record",
    "Regularizer",
    "Scheme",
    "Shape",
    "Solution",
    "SolveOptions",
    "Solver",
    "Status",
]
