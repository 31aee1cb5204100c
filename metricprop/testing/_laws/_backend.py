"""The laws of back ends. Their searches lie on a grid, where float64 makes no error at all."""

from typing import Any

import numpy as np
from hypothesis import strategies as st
from scipy.sparse import csr_array

from metricprop.interfaces import Backend, Floats
from metricprop.testing import _strategies
from metricprop.testing._trial import Trial, only_if, require, require_close


def true_distances(backend: Backend, trial: Trial) -> None:
    """A search gives allowed points, once each and nearest first, with their true distances."""
    found, squares, allowed = _search(backend, trial)
    true = np.where(found < 0, np.inf, np.take_along_axis(allowed, found, axis=1))
    require(np.isfinite(true) | (found < 0), "a point is in the excluded group or past the radius")
    require_close(squares, true, "a squared distance and the true one", tol=1e-5)
    require(squares[:, :-1] <= squares[:, 1:], "a farther point comes before a nearer one")
    listed = np.sort(found, axis=1)
    require((np.diff(listed) > 0) | (listed[:, 1:] < 0), "a point is listed twice")


def exact_search(backend: Backend, trial: Trial) -> None:
    """Unless it declares `approximate search`, it misses no point, and ties go by position."""
    only_if(_is_exact(backend))
    found, _, allowed = _search(backend, trial)
    padded = np.pad(allowed, ((0, 0), (0, found.shape[1])), constant_values=np.inf)
    best = np.argsort(padded, axis=1, kind="stable")[:, : found.shape[1]]
    best[np.isinf(np.take_along_axis(padded, best, axis=1))] = -1
    require_close(found, best, "a position found and that of the nearest", tol=0)


def within(backend: Backend, trial: Trial) -> None:
    """Unless it declares `approximate search`, `within` yields each pair in the radius once."""
    only_if(_is_exact(backend))
    held, asked = inputs(trial, optional=False)
    allowed, batches = _allowed(held, asked), backend.index(**held).within(**asked)
    counts, squares = np.zeros(allowed.shape), np.full(allowed.shape, np.inf)
    for queries, points, distances in batches:
        np.add.at(counts, (queries, points), 1)
        squares[queries, points] = distances
    require_close(counts, np.isfinite(allowed), "the times that a pair is yielded, and should be")
    require_close(squares, allowed, "a squared distance and the true one", tol=1e-5)


def distances(backend: Backend, trial: Trial) -> None:
    """The distances, their weighted sums and the kernel's product equal their formulas."""
    held, asked = inputs(trial, optional=False)
    points, others, weights = asked["queries"], held["points"], asked["weights"]
    pairs = trial.draw("pair_weights", _strategies.weights((len(points),) * 2))
    gaps, own_gaps = np.abs(points[:, None] - others), np.abs(points[:, None] - points)
    for name, arguments, expected in (
        ("weighted_distances", (weights, others), (weights[:, None] * gaps**2).sum(axis=2)),
        ("cityblock", (others,), gaps.sum(axis=2)),
        ("euclidean", (others,), np.sqrt((gaps**2).sum(axis=2))),
        ("kernel_product", (others, others), np.exp(-gaps.sum(axis=2)) @ others),
        ("weighted_gaps", (pairs,), (pairs[..., None] * own_gaps).sum(axis=(0, 1))),
    ):
        found = getattr(backend, name)(points, *arguments)
        require_close(found, expected, f"{name} and its formula", tol=1e-5)


def spreading(backend: Backend, trial: Trial) -> None:
    """`spread` takes the steps that it says."""
    edges = trial.draw("edges", _strategies.weights((6, 6))) / 12
    sources, edges = trial.draw("sources", _strategies.weights((6, 9))), edges + edges.T
    first = 1.5 * (edges @ sources + sources)
    found = backend.spread(csr_array(edges), sources, np.array([1.5, 1.25]))
    require_close(found, 1.25 * (edges @ first + sources) - sources / 4, "a mass", tol=1e-5)


def pairs(backend: Backend, trial: Trial) -> None:
    """`pairs` gives their distances, and the adjoint of that map."""
    asked = inputs(trial, optional=False)[1]
    points, weights, rng = asked["queries"], asked["weights"], np.random.default_rng(0)
    rows, slopes = rng.integers(len(points), size=(20, 2)), rng.normal(size=20)
    own, squares = backend.pairs(points, rows), np.square(points[rows[:, 0]] - points[rows[:, 1]])
    expected = (weights[rows[:, 0]] * squares).sum(axis=1)
    require_close(own.distances(weights), expected, "a distance", tol=1e-5)
    expected = np.eye(len(points))[rows[:, 0]].T @ (slopes[:, None] * squares)
    require_close(own.gradient(slopes), expected, "a gradient and its formula", tol=1e-5)


def matrices(backend: Backend, trial: Trial) -> None:
    """`matrix_pairs` does the same for mixtures of matrices, and `semidefinite` projects."""
    points, rng = inputs(trial, optional=False)[1]["queries"], np.random.default_rng(0)
    width, n_bases = points.shape[1], trial.draw("n_bases", st.sampled_from([1, 3]))
    rows, slopes = rng.integers(len(points), size=(20, 2)), rng.normal(size=20)
    mixing, roots = rng.dirichlet([1] * n_bases, len(points)), rng.normal(size=(3, width, width))
    gaps, bases = points[rows[:, 0]] - points[rows[:, 1]], (roots + roots.mT)[:n_bases]
    operator = np.einsum("pk,pf,pg->pkfg", mixing[rows[:, 0]], gaps, gaps).reshape(20, -1)
    found, flat = backend.matrix_pairs(points, rows, csr_array(mixing)), bases.reshape(n_bases, -1)
    require_close(found.distances(flat), operator @ bases.ravel(), "a distance", tol=1e-5)
    require_close(found.gradient(slopes).ravel(), slopes @ operator, "a gradient", tol=1e-5)
    values, vectors = np.linalg.eigh(bases)
    nearest = vectors * values.clip(0)[:, None] @ vectors.mT
    require_close(backend.semidefinite(flat), nearest.reshape(flat.shape), "a projection")


LAWS = true_distances, exact_search, within, distances, spreading, pairs, matrices


def inputs(trial: Trial, *, optional: bool = True) -> tuple[dict[str, Any], dict[str, Any]]:
    """Draw the arguments of `index`, and those of a search. At times they are far from 0."""
    draw = trial.source.draw
    count = draw(st.sampled_from([2, 1, 9, 70, 150]))
    n_queries = draw(st.sampled_from([1, 3, 8, 500]))
    width, offset = draw(st.integers(1, 5)), draw(st.sampled_from([0.0, 1e4]))
    rng = np.random.default_rng(draw(_strategies.seeds))

    def perhaps(array: Any) -> Any:
        return array if not optional or draw(st.booleans()) else None

    held = {
        "points": offset + rng.integers(0, 8, (count, width)) / 2,
        "weights": rng.integers(0, 8, (count, width)) / 4 if draw(st.booleans()) else None,
        "groups": rng.integers(0, 3, count) if draw(st.booleans()) else None,
    }
    asked = {
        "queries": offset + rng.integers(0, 8, (n_queries, width)) / 2,
        "weights": perhaps(rng.integers(0, 8, (n_queries, width)) / 4),
        "exclude": perhaps(rng.integers(0, min(count, 3), n_queries)),
        "radius": perhaps(rng.integers(1, 16 * width, n_queries) / 4),
    }
    for prefix, arguments in (("index", held), ("search", asked)):
        trial.example.update({f"{prefix}_{k}": v for k, v in arguments.items() if v is not None})
    return held, asked


def _search(backend: Backend, trial: Trial) -> tuple[Any, Floats, Floats]:
    held, asked = inputs(trial)
    k = trial.draw("k", st.sampled_from([1, 3, 40]))
    found, squares = backend.index(**held).nearest(k=k, **asked)
    shape = len(asked["queries"]), k
    require(found.shape == shape, f"the positions' shape is {found.shape}, not {shape}")
    return found, squares, _allowed(held, asked)


def _allowed(held: dict[str, Any], asked: dict[str, Any]) -> Floats:
    """Return all squared distances, with infinity for the pairs that a search must skip."""
    sides = held["weights"], None if asked["weights"] is None else asked["weights"][:, None]
    weights = sum([side for side in sides if side is not None] or [1.0])
    squares = (weights * np.square(asked["queries"][:, None] - held["points"])).sum(axis=2)
    if asked["exclude"] is not None:
        groups = np.arange(len(held["points"])) if held["groups"] is None else held["groups"]
        squares[asked["exclude"][:, None] == groups] = np.inf
    if asked["radius"] is not None:
        squares[squares >= asked["radius"][:, None]] = np.inf
    return np.asarray(squares)


def _is_exact(backend: Backend) -> bool:
    return "approximate search" not in (backend.capabilities.gives or ())
