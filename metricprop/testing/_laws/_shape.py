"""The laws of shapes."""

import numpy as np
from scipy import sparse

from metricprop._plugins.registry import create
from metricprop.interfaces import Data, Floats, Problem, Shape, SolveOptions
from metricprop.testing import _strategies
from metricprop.testing._laws import _field
from metricprop.testing._oracle import minimize
from metricprop.testing._trial import NotApplicableError, Trial, only_if, require, require_close


def semidefinite(shape: Shape, trial: Trial) -> None:
    """Projected weights give symmetric matrices with no negative eigenvalue."""
    weights, width = inputs(shape, trial)
    matrices = (shape.project(weights) @ shape.operator(width)).reshape(-1, width, width)
    require_close(matrices, matrices.transpose(0, 2, 1), "an entry and its mirror image")
    least = np.linalg.eigvalsh(matrices).min()
    require(least >= -1e-9, f"a matrix has the eigenvalue {least:.3g}")


def nearest(shape: Shape, trial: Trial) -> None:
    """`project` gives the nearest weights that `constraints` allows, as Clarabel finds them."""
    import cvxpy as cp

    weights, width = inputs(shape, trial)
    variable, projected = cp.Variable(weights.shape), shape.project(weights)
    flat, mirror = variable @ shape.operator(width), np.arange(width**2).reshape(width, -1).T
    allowed = [*shape.constraints(variable, width), flat == flat[:, mirror.ravel()]]
    only_if(minimize(cp.sum_squares(variable - weights), allowed, accuracy=1e-10))
    require_close(projected, variable.value, "a projected weight and Clarabel's", tol=1e-3)


def shares(shape: Shape, trial: Trial) -> None:
    """If it mixes, each row's shares are at least 0 and sum to 1, and no column is empty."""
    data = trial.data(None)
    if (mixing := shape.mixing(data, trial.assembly()[1].build(data))) is None:
        raise NotApplicableError
    found = sparse.csr_array(mixing).toarray()
    require(found.min() >= 0 and found.any(axis=0).all(), "a share is negative, or a column empty")
    require_close(found.sum(axis=1), np.ones(len(data.X)), "a row's total share, and 1")


def solved(shape: Shape, trial: Trial) -> None:
    """Two solvers certify the same optimum in it, whose metrics keep the laws of fields."""
    data = trial.draw("data", _strategies.datasets(wide_scales=False))
    problem = _problem(shape, data, trial)
    solvers = create("solver", "gradient"), create("solver", "cvxpy")
    found = [solver.solve(problem, SolveOptions()) for solver in solvers]
    require(problem.certify(found[0]).ok, f"the answer is {problem.certify(found[0])}")
    require_close(found[0].objective, found[1].objective, "the two solvers' objectives", tol=2e-4)
    for law in _field.LAWS:
        law(problem.field(found[0]), trial)


LAWS = semidefinite, nearest, shares, solved


def inputs(shape: Shape, trial: Trial) -> tuple[Floats, int]:
    """Draw a width, and two rows of weights of either sign."""
    width = trial.data(None).X.shape[1]
    size = 2, shape.operator(width).shape[0]
    return trial.draw("weights", _strategies.weights(size).map(lambda w: w - 1)), width


def _problem(shape: Shape, data: Data, trial: Trial) -> Problem:
    problem: Problem = create("loss", "softmax").problem(data, trial.assembly()[1].build(data))
    return problem.in_shape(shape)
