"""Hypothesis strategies. Numbers come from a seed, so that shrinking drops rows and quirks."""

from collections.abc import Callable
from dataclasses import replace
from itertools import product
from typing import Any, TypeVar

import numpy as np
from hypothesis import assume, strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import clone

from metricprop._plugins.registry import create
from metricprop._runtime.errors import InputError
from metricprop.interfaces import Data, Floats, Graph, Guess, Ints, Loss, Problem, Sparse

Value = TypeVar("Value")

# In two halves: hypothesis mixes numbers from 100 up that it finds in the program's source into
# its draws, so that any edit would change the examples.
seeds = st.builds(lambda high, low: 100 * high + low, st.integers(0, 99), st.integers(0, 99))
shapes = st.sampled_from(["diagonal", "full", "anchored", "global", "global-full"])
_now_and_then = st.sampled_from([False, False, False, True])
_CLUSTER = 40  # rows: more than a part is likely to take as one row's neighbours


@st.composite
def datasets(
    draw: st.DrawFn, *, max_rows: int = 24, ties: bool = True, wide_scales: bool = True
) -> Data:
    """Draw small, partly labelled data with two or three classes.

    Some have a class of one row, a far island of rows with or without labels, a constant column,
    or more columns than rows.

    Parameters:
        max_rows: The most rows; there are at least 2.
        ties: Whether there may be duplicate rows and equal distances.
        wide_scales: Whether the columns' units may run from 0.001 to 1000.

    Examples:
        >>> from hypothesis import given
        >>> @given(mp.testing.datasets(max_rows=8))
        ... def test_two_labels(data):
        ...     assert len(data.labeled) >= 2
        >>> test_two_labels()
    """
    count, width = draw(st.integers(2, max_rows)), draw(st.integers(1, 4))
    rng, n_classes = np.random.default_rng(draw(seeds)), draw(st.integers(2, 3))
    # All `max_rows` are made, so that a smaller example keeps the rows of a larger one.
    y = np.arange(max_rows) % n_classes
    X = rng.normal(0, 0.5, (n_classes, 4))[y] + rng.normal(0, 0.5, (max_rows, 4))
    y[2:][rng.random(max_rows - 2) < draw(st.sampled_from([0.0, 0.3, 0.7]))] = -1
    X, y = X[:count, :width].round(draw(st.sampled_from([2, 0])) if ties else 8), y[:count]

    if draw(_now_and_then):
        y[2:][y[2:] == 1] = -1
    if draw(_now_and_then):
        island = slice(max(2, count - count // 3), None)
        X[island] += 8
        y[island] = y[island] if draw(st.booleans()) else -1
    if ties and draw(_now_and_then):
        X[count // 2 :] = X[np.arange(count - count // 2) % draw(st.integers(1, count // 2))]
    if (ties or width > 1) and draw(_now_and_then):
        X[:, -1] = 1.0
    if wide_scales and draw(_now_and_then):
        X = X * 10.0 ** np.array([draw(st.integers(-3, 3)) for _ in range(width)])
    return Data(X=np.ascontiguousarray(X), y=y)


@st.composite
def affinities(draw: st.DrawFn, n_rows: int, *, wide_scales: bool = True) -> Sparse:
    """Draw a graph as a `csr_array`: symmetric and non-negative, with a zero diagonal.

    Some are complete, and some have two components, a row without edges, or no edges at all.

    Parameters:
        n_rows: The number of rows.
        wide_scales: Whether the edges' strengths may span six orders of magnitude.

    Examples:
        >>> from hypothesis import given
        >>> @given(mp.testing.affinities(4))
        ... def test_symmetric(affinity):
        ...     assert (affinity != affinity.T).nnz == 0
        >>> test_symmetric()
    """
    rng, shape = np.random.default_rng(draw(seeds)), (n_rows, n_rows)
    edges = rng.uniform(0.1, 1, shape).round(8)
    edges *= rng.random(shape) < draw(st.sampled_from([1.0, 0.5, 0.2]))
    if draw(_now_and_then):
        edges[: n_rows // 2, n_rows // 2 :] = 0
    if draw(_now_and_then):
        edges[:, -1] = 0
    if wide_scales and draw(_now_and_then):
        edges *= 10.0 ** rng.integers(-3, 4, shape)
    return sparse.csr_array(np.triu(edges, 1) + np.triu(edges, 1).T)


@st.composite
def problems(
    draw: st.DrawFn,
    *,
    loss: Loss | None = None,
    graph: Graph | None = None,
    wide_scales: bool = True,
) -> Problem:
    """Draw a problem that a loss poses over a graph, on one of the `datasets`.

    Parameters:
        loss: By default any built-in margin loss (pairs, free margins, triplets, consistent
            triplets), with any built-in penalty and `lam` from 0.1 to 100.
        graph: By default any built-in graph and scheme, with or without a ridge.
        wide_scales: As in `datasets`.

    Examples:
        >>> from hypothesis import given
        >>> @given(mp.testing.problems())
        ... def test_every_constraint_has_a_number(problem):
        ...     assert len(problem.numbers()) == problem.n_rows
        >>> test_every_constraint_has_a_number()
    """
    loss = loss or draw(st.sampled_from(margin_losses()).flatmap(with_any_lam))
    graph = graph or draw(st.sampled_from(graphs()))
    problem = pose(draw(data_for(graph, wide_scales=wide_scales)), loss, graph)
    assume(problem is not None)
    assert problem is not None
    return problem


@st.composite
def data_for(draw: st.DrawFn, graph: Graph, *, ties: bool = True, wide_scales: bool = True) -> Data:
    """Draw data with the affinity that a graph needs, and at times pairs and triplets."""
    data = draw(datasets(ties=ties, wide_scales=wide_scales))
    if "affinity" in graph.capabilities.uses:
        data = replace(data, affinity=draw(affinities(len(data.X), wide_scales=wide_scales)))
    if len(data.X) >= 3 and draw(_now_and_then):
        i, j, k = np.random.default_rng(draw(seeds)).permutation(len(data.X))[:3]
        pairs, triplets = np.array([[i, j, 1], [j, k, -1]]), np.array([[i, j, k]])
        data = replace(data, pairs=pairs, triplets=triplets)
    return data


def with_weights(data: Data) -> st.SearchStrategy[Data]:
    """Draw a weight from 0.25 to 4 for every row, pair and triplet."""

    def weighed(rng: np.random.Generator) -> Data:
        def each(things: Any) -> Floats | None:
            return None if things is None else rng.choice([0.25, 0.5, 1.0, 2.0, 4.0], len(things))

        rows, pairs, triplets = map(each, (data.y, data.pairs, data.triplets))
        return replace(data, sample_weight=rows, pair_weight=pairs, triplet_weight=triplets)

    return _seeded(weighed)


def with_targets(data: Data) -> Data:
    """Add numeric targets, of which the classes are slices."""
    targets = data.y + np.sin(data.X.sum(axis=1)).round(2) / 4
    return replace(data, targets=np.where(data.y < 0, np.nan, targets))


def guesses(data: Data) -> st.SearchStrategy[Guess]:
    """Draw a guess in which each row's nearest labelled row gives the likeliest class."""
    labels = data.y[data.labeled][cdist(data.X, data.X[data.labeled]).argmin(axis=1)]
    likeliest = np.eye(data.y.max() + 1)[labels]
    return _seeded(
        lambda rng: Guess(
            probabilities=0.6 * likeliest + 0.4 * rng.dirichlet(1 + likeliest[0], len(labels)),
            values=None if data.targets is None else labels + rng.uniform(-0.25, 0.25, len(labels)),
            relevance=np.ones(data.X.shape[1]),
            sensitivities=rng.uniform(0.5, 2, data.X.shape).round(2),
        )
    )


def weights(shape: tuple[int, ...]) -> st.SearchStrategy[Floats]:
    """Draw non-negative weights, a quarter of them 0."""
    return _seeded(lambda rng: np.maximum(rng.uniform(-1, 3, shape), 0).round(2))


def orders(count: int) -> st.SearchStrategy[Ints]:
    """Draw permutations, of which the simplest is the reversal."""
    return st.permutations(range(count)[::-1]).map(np.array)


def with_any_lam(loss: Loss) -> st.SearchStrategy[Loss]:
    """Vary a built-in loss's `lam`, if it has one."""
    if "lam" not in loss.get_params():
        return st.just(loss)
    return st.sampled_from([1.0, 0.1, 10.0, 100.0]).map(lambda v: clone(loss).set_params(lam=v))


def margin_losses() -> list[Loss]:
    """Return the built-in margin losses, in every form and with every penalty."""
    forms: tuple[tuple[str, dict[str, object]], ...] = (
        ("pair", {"n_same": 3}),
        ("pair", {"n_same": 3, "margin": 0.0, "free_margin": True}),
        ("triplet", {"n_neighbors": 3}),
        ("triplet", {"n_neighbors": 2, "selection": "nearest", "consistent": True}),
    )
    penalties = "hinge", "squared-hinge", "huber-hinge", "squared", "logistic"
    return [
        create("loss", name, penalty=penalty, **settings)
        for (name, settings), penalty in product(forms, penalties)
    ]


def graphs() -> list[Graph]:
    """Return the built-in graphs and schemes, with and without a ridge."""
    forms: tuple[tuple[str, dict[str, object]], ...] = (
        ("knn", {"n_neighbors": 3}),
        ("knn", {"n_neighbors": 3, "scheme": "normalized"}),
        ("knn", {"n_neighbors": 3, "scheme": "iterated"}),
        ("knn", {"n_neighbors": 3, "scheme": "network-lasso"}),
        ("dense", {}),
        ("precomputed", {}),
        ("identity", {}),
    )
    return [
        create("graph", name, **settings, **ridge)
        for ridge, (name, settings) in product(({}, {"ridge": 0.0}), forms)
    ]


def pose(data: Data, loss: Loss, graph: Graph) -> Problem | None:
    """Return the problem, or None if the parts refuse each other or the data."""
    if "targets" in loss.capabilities.needs and data.targets is None:
        data = with_targets(data)
    try:
        coupling = graph.build(data)
        return None if loss.unsupported(coupling) else loss.problem(data, coupling)
    except InputError:
        return None


def _seeded(make: Callable[[np.random.Generator], Value]) -> st.SearchStrategy[Value]:
    return seeds.map(lambda seed: make(np.random.default_rng(seed)))


@st.composite
def clusters(draw: st.DrawFn) -> Data:
    """Draw a tight, distant cluster for each class, with half of its rows labelled."""
    rng, n_classes = np.random.default_rng(draw(seeds)), draw(st.integers(2, 3))
    truth = np.arange(_CLUSTER * n_classes) % n_classes
    X = 4 * np.eye(n_classes)[truth] + rng.uniform(-0.4, 0.4, (len(truth), n_classes))
    y = np.where(np.arange(len(X)) < len(X) // 2, truth, -1)
    return Data(X=X.round(4), y=y)


def true_classes(data: Data) -> Ints:
    """Return the class of every row of `clusters`."""
    return np.asarray(data.X.argmax(axis=1))


@st.composite
def mixed_classes(draw: st.DrawFn) -> Data:
    """Draw one cloud, in which two classes and the unlabelled rows take turns."""
    X = np.random.default_rng(draw(seeds)).normal(size=(48, 2))
    return Data(X=X.round(4), y=np.arange(len(X)) % 3 - 1)


@st.composite
def square(draw: st.DrawFn) -> Data:
    """Draw two rows at each corner of a small square, whose class is their side of column 0.

    Swapping the columns gives the same points, so only the labels tell the columns apart.
    """
    rng, side = np.random.default_rng(draw(seeds)), draw(st.sampled_from([0.5, 0.75]))
    corners = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    X = (side * corners + rng.uniform(-0.05, 0.05, corners.shape)).round(4)
    return Data(X=np.vstack([X, X[:, ::-1]]), y=corners.T.ravel())


def with_affinity(data: Data) -> Data:
    """Add an affinity that falls with distance, for a graph that needs one."""
    squares = np.square(data.X[:, None] - data.X).sum(axis=2)
    return replace(data, affinity=sparse.csr_array(np.exp(-squares) - np.eye(len(squares))))
