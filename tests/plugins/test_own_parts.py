"""The built-in parts, through the kit that plugins get."""

import pytest
from tables import blobs

import metricprop as mp
from metricprop._plugins import registry
from metricprop._plugins.host import SLOTS
from metricprop.testing import check, suite

DEFAULTS = [
    mp.create(kind, entry.name)
    for kind in SLOTS
    for entry, plugin in registry.claims(kind)
    if plugin.package == "metricprop" and entry.name != "primal-dual"
]
VARIANTS = [
    mp.create("loss", "pair", free_margin=True, penalty="squared-hinge"),
    mp.create("loss", "triplet", consistent=True, selection="nearest"),
    mp.create("graph", "knn", n_neighbors=3, bandwidth="mean", ridge=0.0),
    mp.create("predictor", "knn", n_neighbors=4, weights="uniform", direction="query"),
]
HEAVY = [part for part in DEFAULTS if part.kind in ("solver", "predictor", "shape", "pilot")]
test_laws = suite(*(part for part in DEFAULTS if part not in HEAVY), *VARIANTS, max_examples=8)
test_laws_that_take_many_fits = pytest.mark.slow(suite(*HEAVY, max_examples=8))
# Without a ridge its steps may end at their limit, and then `auto` turns to `cvxpy`.
test_primal_dual_with_a_ridge = suite(
    mp.create("solver", "primal-dual"), graph=mp.create("graph", "knn"), max_examples=8
)
test_least_squares_is_solved = suite(
    mp.create("solver", "native"), loss=mp.create("loss", "least-squares"), max_examples=8
)


@pytest.mark.parametrize("variant", ["exact", "printed", "pooled"])
def test_every_mixture_field_keeps_the_laws(variant):
    check(mp.recipe("ismets", loss__variant=variant).fit(*blobs()[:2]).field_, max_examples=8)
