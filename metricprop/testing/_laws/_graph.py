"""The laws of graphs, and of schemes, whose regularisers they share."""

from functools import partial

import cvxpy as cp
import numpy as np
from hypothesis import strategies as st
from scipy import sparse

from metricprop.fields import DiagonalField
from metricprop.graphs import AffinityGraph
from metricprop.interfaces import Data, Floats, Graph, Regularizer, Scheme, Sparse
from metricprop.problems import ProximalScheme, QuadraticRegularizer
from metricprop.testing import _strategies
from metricprop.testing._oracle import minimize
from metricprop.testing._trial import (
    NotApplicableError,
    Trial,
    only_if,
    require,
    require_below_chord,
    require_close,
    require_prox,
    require_same_form,
)

_TOL = 1e-4


def symmetric(graph: Graph, trial: Trial) -> None:
    """The affinity has a row and a column for each row, and equals its transpose."""
    data, affinity = _affinity(graph, trial)
    require(affinity.shape == (len(data.X),) * 2, f"the affinity's shape is {affinity.shape}")
    affinity = np.nan_to_num(affinity)
    affinity /= np.abs(affinity).max() or 1.0
    require_close(affinity, affinity.T, "an edge and its mirror image", tol=1e-6)


def non_negative(graph: Graph, trial: Trial) -> None:
    """Every edge is finite and at least 0, and no row is joined to itself."""
    _, affinity = _affinity(graph, trial)
    require(np.isfinite(affinity), "an edge is not finite")
    require(affinity >= 0, f"an edge is {affinity.min():.6g}")
    require(affinity.diagonal() == 0, "the diagonal is not 0")


def neighbors(graph: Graph, trial: Trial) -> None:
    """The neighbour lists name other rows, or hold -1."""
    data = trial.data(graph)
    if (lists := graph.build(data).neighbors) is None:
        raise NotApplicableError
    count = len(data.X)
    require(lists.ndim == 2 and len(lists) == count, f"the lists' shape is {lists.shape}")
    require((lists >= -1) & (lists < count), "a list names a row that does not exist")
    require(lists != np.arange(count)[:, None], "a row is its own neighbour")


def convex(part: Graph | Scheme, trial: Trial) -> None:
    """The regulariser is convex and non-negative; a quadratic's matrix is PSD."""
    cost, shape = _regularizer(part, trial)
    if isinstance(cost, QuadraticRegularizer):
        Q = cost.matrix.toarray()
        require(np.isfinite(Q), "an entry of the matrix is not finite")
        Q /= np.abs(Q).max() or 1.0
        least = np.linalg.eigvalsh(Q)[0]
        finding = f"the matrix, scaled to a largest entry of 1, has eigenvalue {least:.3g}"
        require(least >= -1e-9, finding)
    left, right = (trial.draw(name, _strategies.weights(shape)) for name in ("left", "right"))
    for end in (right, np.full(shape, cost.prior)):
        middle, chord = cost.value((left + end) / 2), (cost.value(left) + cost.value(end)) / 2
        require(middle >= -1e-9 * (1 + abs(chord)), f"the value is {middle:.8g}")
        require_below_chord(cost.value, left, end, "the value")


def cvxpy_form(part: Graph | Scheme, trial: Trial) -> None:
    """The regulariser's expression is convex by cvxpy's rules, and equals its value."""
    cost, shape = _regularizer(part, trial)
    weights = trial.draw("weights", _strategies.weights(shape))
    require_same_form(cost.expression(cp.Variable(shape, value=weights)), cost.value(weights))


def residuals(part: Graph | Scheme, trial: Trial) -> None:
    """The residuals pass at Clarabel's minimum and fail far from it, and a gap is a true bound."""
    cost, shape = _regularizer(part, trial, wide_scales=False)
    # Without a ridge, a force below 0 would leave no minimum.
    force = (trial.draw("force", _strategies.weights(shape)) - (cost.ridge > 0)) / 8
    trial.example["force"], variable = force, cp.Variable(shape, nonneg=True)
    only_if(minimize(cost.expression(variable) + cp.vdot(force, variable), accuracy=1e-11))
    best = np.maximum(np.asarray(variable.value), 0)
    other = best + trial.draw("shift", _strategies.weights(shape))

    least, value = (cost.value(w) + float((force * w).sum()) for w in (best, other))
    found = cost.residuals(best, force, max(1.0, abs(least)))
    require(max(found.values()) <= _TOL, f"at the minimum the residuals are {found}")
    scale = max(1.0, abs(value))
    found, excess = cost.residuals(other, force, scale), (value - least) / scale
    finding = f"{excess:.3g} above the minimum, the residuals are {found}"
    require(excess < 100 * _TOL or max(found.values()) > _TOL, finding)
    require(found.get("gap", np.inf) >= excess - 1e-8, finding)


def reordering_rows(part: Graph | Scheme, trial: Trial) -> None:
    """Where no distances tie, reordering the rows only reorders the edges and the cost."""
    if isinstance(part, Graph):
        data, moved, order = trial.reordered(part)
        first, second = part.build(data), part.build(moved)
        expected = first.affinity.toarray()[order][:, order]
        require_close(second.affinity.toarray(), expected, "an edge after and before reordering")
        costs, shape = [first.regularizer, second.regularizer], data.X.shape
    else:
        affinity, ridge, prior = scheme_inputs(trial)
        order = trial.draw("order", _strategies.orders(affinity.shape[0]))
        both = affinity, affinity[order][:, order]
        costs = [part.regularizer(each, ridge=ridge, prior=prior) for each in both]
        shape = len(order), 2
    weights = trial.draw("weights", _strategies.weights(shape))
    before, after = costs[0].value(weights), costs[1].value(weights[order])
    require_close(after, before, "the cost after and before reordering")


def lone_rows(scheme: Scheme, trial: Trial) -> None:
    """A row without edges pays `ridge * |w - prior|^2` and nothing else."""
    affinity, ridge, prior = scheme_inputs(trial)
    larger = sparse.csr_array(np.pad(affinity.toarray(), (0, 1)))
    weights = trial.draw("weights", _strategies.weights((larger.shape[0], 2)))
    without = scheme.regularizer(affinity, ridge=ridge, prior=prior).value(weights[:-1])
    found = scheme.regularizer(larger, ridge=ridge, prior=prior).value(weights)
    expected = without + ridge * np.square(weights[-1] - prior).sum()
    require_close(found, expected, "the cost with one more row, and that without it plus its ridge")


def joins_near_rows(graph: Graph, trial: Trial) -> None:
    """The edges within tight, distant clusters are stronger on average, also in a refinement."""
    data = trial.data(graph, _strategies.clusters())
    refining = trial.draw("refining", st.booleans())
    field = DiagonalField(points=data.X, weights=np.ones(data.X.shape)) if refining else None
    affinity, truth = graph.build(data, field).affinity.toarray(), _strategies.true_classes(data)
    only_if(affinity.any())
    within, between = (affinity[(truth[:, None] == truth) == same].mean() for same in (True, False))
    require(within > between, f"the means are {within:.3g} within and {between:.3g} between")


def smooth_is_cheaper(scheme: Scheme, trial: Trial) -> None:
    """Two metrics cost less if each has a clique to itself than if they alternate in both."""
    size = trial.draw("clique_size", st.sampled_from([2, 4, 6]))
    cliques = sparse.csr_array(np.kron(np.eye(2), 1 - np.eye(size)))
    metrics = trial.draw("metric", _strategies.weights((2,))) + np.array([[0.0], [3.0]])
    cost = scheme.regularizer(cliques, ridge=0.0, prior=1.0)
    smooth, rough = cost.value(metrics.repeat(size, 0)), cost.value(np.tile(metrics, (size, 1)))
    require(smooth < rough, f"they cost {smooth:.6g} apart and {rough:.6g} alternating")


def prox(scheme: Scheme, trial: Trial) -> None:
    """No gap costs nothing, and no point near what `prox` returns is better."""
    if not isinstance(scheme, ProximalScheme):
        raise NotApplicableError
    gaps = trial.draw("gaps", _strategies.weights((4, 3)).map(lambda w: w - 1))
    step = trial.draw("step", st.sampled_from([0.3, 1e-4, 1e4])) * np.array([[1.0], [2], [3], [4]])
    require_close(scheme.cost(0 * gaps), np.zeros(4), "the cost of no gap, and 0")
    found = scheme.prox(gaps.copy(), step.copy())

    def objective(x: Floats) -> Floats:
        return np.asarray(step[:, 0] * scheme.cost(x) + np.square(x - gaps).sum(axis=1) / 2)

    require_prox(objective, found, *np.eye(3), found, gaps - found)


_SHARED = convex, cvxpy_form, residuals, reordering_rows
GRAPH_LAWS = symmetric, non_negative, neighbors, joins_near_rows, *_SHARED
SCHEME_LAWS = prox, smooth_is_cheaper, *_SHARED, lone_rows


def scheme_inputs(trial: Trial, *, wide_scales: bool = True) -> tuple[Sparse, float, float]:
    """Draw an affinity, a ridge and a prior."""
    graphs = st.integers(2, 12).flatmap(partial(_strategies.affinities, wide_scales=wide_scales))
    affinity = trial.draw("affinity", graphs)
    ridge = trial.draw("ridge", st.sampled_from([0.0, 0.02, 0.5]))
    return affinity, ridge, trial.draw("prior", st.sampled_from([1.0, 0.0]))


def _affinity(graph: Graph, trial: Trial) -> tuple[Data, Floats]:
    data, field = trial.data(graph), None
    if trial.source.draw(st.booleans()):
        learned = trial.draw("refining_weights", _strategies.weights(data.X.shape))
        field = DiagonalField(points=data.X, weights=learned)
    if not isinstance(graph, AffinityGraph):
        return data, graph.build(data, field).affinity.toarray()
    # Its `build` would refuse bad edges as if they were the user's.
    edges = sparse.csr_array(graph.edges(data, field).affinity, dtype=float).toarray()
    np.fill_diagonal(edges, 0)
    return data, edges


def _regularizer(
    part: Graph | Scheme, trial: Trial, *, wide_scales: bool = True
) -> tuple[Regularizer, tuple[int, ...]]:
    if isinstance(part, Graph):
        data = trial.data(part, wide_scales=wide_scales)
        return part.build(data).regularizer, data.X.shape
    affinity, ridge, prior = scheme_inputs(trial, wide_scales=wide_scales)
    return part.regularizer(affinity, ridge=ridge, prior=prior), (affinity.shape[0], 2)
