"""The laws of back ends. Their searches lie on a grid, where float64 makes no error at all."""

from dataclasses import replace
from typing import Any

import numpy as np
from hypothesis import strategies as st
from scipy.sparse import csr_array

from metricprop.interfaces import Backend, Cells, Floats, Placed
from metricprop.testing import _strategies
from metricprop.testing._trial import NotApplicableError, Trial, require, require_close

_FORMS = "laplacian", "matern", "linear"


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
    _skip_if_approximate(backend)
    found, _, allowed = _search(backend, trial)
    padded = np.pad(allowed, ((0, 0), (0, found.shape[1])), constant_values=np.inf)
    best = np.argsort(padded, axis=1, kind="stable")[:, : found.shape[1]]
    best[np.isinf(np.take_along_axis(padded, best, axis=1))] = -1
    require_close(found, best, "a position found and that of the nearest", tol=0)


def within(backend: Backend, trial: Trial) -> None:
    """Unless it declares `approximate search`, `within` yields each pair in the radius once."""
    _skip_if_approximate(backend)
    held, asked = inputs(trial, optional=False)
    allowed, batches = _allowed(held, asked), backend.index(**held).within(**asked)
    counts, squares = np.zeros(allowed.shape), np.full(allowed.shape, np.inf)
    for queries, points, distances in batches:
        np.add.at(counts, (queries, points), 1)
        squares[queries, points] = distances
    require_close(counts, np.isfinite(allowed), "the times that a pair is yielded, and should be")
    require_close(squares, allowed, "a squared distance and the true one", tol=1e-5)


def distances(backend: Backend, trial: Trial) -> None:
    """`weighted_distances`, `cityblock`, `euclidean` and `weighted_gaps` equal their formulas."""
    held, asked = inputs(trial, optional=False)
    points, others, weights = asked["queries"], held["points"], asked["weights"]
    pairs = trial.draw("pair_weights", _strategies.weights((len(points),) * 2))
    gaps, own_gaps = np.abs(points[:, None] - others), np.abs(points[:, None] - points)
    for name, arguments, expected in (
        ("weighted_distances", (weights, others), (weights[:, None] * gaps**2).sum(axis=2)),
        ("cityblock", (others,), gaps.sum(axis=2)),
        ("euclidean", (others,), np.sqrt((gaps**2).sum(axis=2))),
        ("weighted_gaps", (pairs,), (pairs[..., None] * own_gaps).sum(axis=(0, 1))),
    ):
        found = getattr(backend, name)(points, *arguments)
        require_close(found, expected, f"{name} and its formula", tol=1e-5)


def cells(backend: Backend, trial: Trial) -> None:
    """`solve_cells` and `apply_cells` give the regressions that `Cells` defines."""
    batch, targets, noises = _cells(trial, trial.draw("form", st.sampled_from(_FORMS)))
    groups = trial.draw("groups", st.sampled_from([None, np.arange(len(noises)) // 2]))
    core, homes = len(batch.members[0]) // 2, np.arange(len(noises)) % len(batch.members)
    solved = backend.solve_cells(batch, targets, noises, [core] * len(batch.members), groups)
    coefficients = np.array([own.coefficients for own in solved])
    values = backend.apply_cells(batch, coefficients, batch.anchors, homes)
    for cell, (own, found) in enumerate(zip(batch.members, solved, strict=True)):
        K = _kernel(batch, cell, np.arange(len(noises)))
        A, last = K[own] + np.diag(noises[own]), own[-1]
        require_close(A @ found.coefficients, targets[own], "a fitted target and its own", tol=1e-3)
        require_close(found.diagonal, np.linalg.inv(A).diagonal()[-core:], "a diagonal", tol=1e-3)
        rest = own != last if groups is None else groups[own] != groups[last]
        without = K[last, rest] @ np.linalg.solve(A[np.ix_(rest, rest)], targets[own[rest]])
        require_close(
            found.misses[-1], targets[last] - without, "a miss and the true one", tol=1e-3
        )
        expected = K[homes == cell] @ found.coefficients
        require_close(values[homes == cell], expected, "a value and its formula", tol=1e-4)


def tuning(backend: Backend, trial: Trial) -> None:
    """`tune_cells` gives the slopes of the likelihood, in all and by row."""
    batch, targets, noises = _cells(trial, "laplacian")
    own, factors = batch.members[0], batch.factors
    assert factors is not None
    offsets = [np.abs(np.subtract.outer(rows, rows)) / len(noises) for rows in batch.members]
    batch, centred = replace(batch, offsets=offsets), targets[own] - targets[own].mean(axis=0)

    def likelihood(logs: Floats) -> float:
        K = _kernel(replace(batch, factors=factors * np.exp(logs[:-1])), 0, own) * np.exp(
            -offsets[0]
        )
        A = K + np.diag(np.exp(logs[-1]) * noises[own])
        fit = (centred * np.linalg.solve(A, centred)).sum()
        return float(len(own) * np.log(fit) + np.linalg.slogdet(A)[1]) / 2

    steps = 1e-5 * np.eye(factors.shape[1] + 1)
    expected = np.array([likelihood(step) - likelihood(-step) for step in steps]) / 2e-5
    for by_row in (False, True):
        found = backend.tune_cells(
            batch, targets, [noises[m] for m in batch.members], by_row=by_row
        )
        total = found[0].sum(axis=0) if by_row else found[0]
        require_close(total, expected, "a slope and the likelihood's own", tol=1e-3)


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
    require_close(
        own.distances(weights), (weights[rows[:, 0]] * squares).sum(1), "a distance", tol=1e-5
    )
    expected = np.eye(len(points))[rows[:, 0]].T @ (slopes[:, None] * squares)
    require_close(own.gradient(slopes), expected, "a gradient and its formula", tol=1e-5)


LAWS = true_distances, exact_search, within, distances, cells, tuning, spreading, pairs


def _cells(trial: Trial, form: Any) -> tuple[Cells, Floats, Floats]:
    """Draw two cells on rows of numbers, a category, and a number with gaps."""
    count = trial.draw("count", st.sampled_from([8, 30, 200]))
    rng = np.random.default_rng(trial.draw("seed", _strategies.seeds))
    gaps = rng.random(count) < 0.2
    codes = np.c_[1e20 * rng.integers(3, size=count), np.where(gaps, 1e20, rng.random(count))]
    limits = np.c_[np.full(count, 0.5), np.where(gaps, 0.5, np.inf)]
    kept = {"laplacian": 2, "matern": 1, "linear": 0}[form]
    batch = Cells(
        anchors=Placed(rng.random((count, 3)), codes[:, :kept], limits[:, :kept]), form=form,
        members=[rng.permutation(count)[: 3 * count // 4] for _ in range(2)],
        factors=rng.uniform(0.5, 2, (2, 3 + kept)),
    )  # fmt: skip
    return batch, rng.normal(size=(count, 2)), rng.uniform(0.1, 1, count)


def _kernel(batch: Cells, cell: int, some: Any) -> Floats:
    rows, anchors = batch.placed(cell, some=some), batch.placed(cell)
    gaps, centre = rows.points[:, None] - anchors.points, anchors.points.mean(axis=0)
    if batch.form == "linear":
        return np.asarray((rows.points - centre) @ (anchors.points - centre).T)
    limits = np.minimum(rows.limits[:, None], anchors.limits)
    codes = np.minimum(np.abs(rows.codes[:, None] - anchors.codes), limits).sum(axis=2)
    if batch.form == "laplacian":
        return np.asarray(np.exp(-np.abs(gaps).sum(axis=2) - codes))
    lengths = np.sqrt(np.square(gaps).sum(axis=2) + codes)
    return np.asarray((1 + lengths) * np.exp(-lengths))


def inputs(trial: Trial, *, optional: bool = True) -> tuple[dict[str, Any], dict[str, Any]]:
    """Draw the arguments of `index`, and those of a search. At times they are far from 0."""
    draw = trial.source.draw
    count, n_queries = (
        draw(st.sampled_from([2, 1, 9, 70, 150])),
        draw(st.sampled_from([1, 3, 8, 500])),
    )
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


def _skip_if_approximate(backend: Backend) -> None:
    if "approximate search" in (backend.capabilities.gives or ()):
        raise NotApplicableError
