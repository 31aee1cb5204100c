"""The search kernel beside its plain NumPy twin."""

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from scipy.spatial.distance import cdist

import metricprop as mp
from metricprop._methods.cpu import _index
from metricprop.interfaces import Backend


@pytest.fixture(autouse=True, scope="module", params=[0, 10**9], ids=["tiles", "scan"])
def way(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_index, "_FEW_QUERIES", request.param)
        patch.setattr(_index, "_FEW_PAIRS", request.param)
        yield


def twin(points, queries, theirs, ours, skipped, radius, k):
    both = 1.0 if theirs is None and ours is None else 0.0
    both = both + (0 if theirs is None else theirs[:, None]) + (0 if ours is None else ours)
    distances = (both * (queries[:, None] - points) ** 2).sum(axis=2)
    distances[skipped | (distances >= radius[:, None])] = np.inf
    distances = np.hstack([distances, np.full((len(queries), k), np.inf)])
    found = np.argsort(distances, axis=1, kind="stable")[:, :k]
    nearest = np.take_along_axis(distances, found, axis=1)
    return np.where(np.isinf(nearest), -1, found), nearest


@settings(max_examples=150)
@given(
    seed=st.integers(0, 2**32 - 1),
    count=st.sampled_from([1, 5, 64, 65, 700, 4500]),
    width=st.sampled_from([1, 3, 8, 17, 40]),
    k=st.sampled_from([1, 4, 70]),
    shift=st.sampled_from([0.0, 2.0**31]),
    outlier=st.sampled_from([0.0, 2.0**20]),
    scale=st.sampled_from([2.0**-60, 1.0, 2.0**60]),
    sides=st.tuples(st.booleans(), st.booleans()),
)
def test_nearest_matches_its_twin(seed, count, width, k, shift, outlier, scale, sides):
    # Small whole numbers: ties abound, and both sides' sums are exact.
    rng = np.random.default_rng(seed)
    points, queries = (rng.integers(-4, 5, (rows, width)) + shift for rows in (count, 40))
    points[0] += outlier
    points, queries = points * scale, queries * scale
    theirs, ours = (
        rng.integers(0, 4, rows.shape).astype(float) if wanted else None
        for rows, wanted in zip((queries, points), sides, strict=True)
    )
    groups, exclude = rng.integers(0, 3, count), rng.integers(-1, 3, 40)
    radius = rng.choice([0.0, 12.0 * width, 30.0 * width, np.inf], 40) * scale**2
    index = mp.create("backend", "cpu").index(points, weights=ours, groups=groups)
    found, distances = index.nearest(queries, k, weights=theirs, exclude=exclude, radius=radius)
    expected = twin(points, queries, theirs, ours, exclude[:, None] == groups, radius, k)
    np.testing.assert_array_equal(found, expected[0])
    np.testing.assert_array_equal(distances, expected[1])


def test_differences_below_float32_are_told_apart():
    rng = np.random.default_rng(0)
    points = np.vstack([0.7 + 1e-10 * rng.normal(size=(300, 4)), [[0.0] * 4, [1.0] * 4]])
    found, _ = mp.create("backend", "cpu").neighbors(points, 3)
    expected = np.argsort(cdist(points, points), axis=1)[:, 1:4]
    np.testing.assert_array_equal(found[:300], expected[:300])


def test_within_lists_every_pair_of_a_crowded_radius():
    rng = np.random.default_rng(0)
    points, weights, groups = rng.random((400, 3)), rng.random((400, 3)), np.arange(400) % 2
    radius = rng.random(400) / 2
    index = mp.create("backend", "cpu").index(points, groups=groups)
    listed = np.zeros((400, 400), int)
    for rows, found, _ in index.within(points, radius, weights=weights, exclude=groups):
        np.add.at(listed, (rows, found), 1)
    distances = (weights[:, None] * (points[:, None] - points) ** 2).sum(axis=2)
    expected = (distances < radius[:, None]) & (groups[:, None] != groups)
    assert expected.sum(axis=1).max() > 100
    np.testing.assert_array_equal(listed, expected)


@pytest.mark.parametrize("shape", [(1, 1, 1), (7, 9, 3), (20, 16, 33), (701, 500, 40)])
def test_distances_match_their_twins(shape):
    rng, backend = np.random.default_rng(0), mp.create("backend", "cpu", n_jobs=2)
    points, others = rng.normal(size=(shape[0], shape[2])), rng.normal(size=shape[1:])
    gaps, weights = points[:, None] - others, rng.random(points.shape)
    np.testing.assert_allclose(backend.cityblock(points, others), abs(gaps).sum(axis=2))
    np.testing.assert_allclose(Backend.cityblock(backend, points, others), abs(gaps).sum(axis=2))
    expected = (weights[:, None] * gaps**2).sum(axis=2)
    np.testing.assert_allclose(backend.weighted_distances(points, weights, others), expected)
