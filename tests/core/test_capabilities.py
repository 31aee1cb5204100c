"""What parts declare is checked before any work, and nothing that is given is dropped silently."""

import re
import warnings

import numpy as np
import pytest
from tables import blobs

import metricprop as mp
from metricprop.graphs import AffinityGraph, Edges
from metricprop.interfaces import Basis, Capabilities, Loss, Scheme

X, Y, _ = blobs(24)
PAIRS, TRIPLETS, ONES = [(0, 3, 1), (0, 1, -1)], [(0, 3, 1)], np.ones((24, 24))

pytestmark = pytest.mark.filterwarnings("error")


class Untouchable(Basis):
    def project(self, data):
        raise AssertionError("The fit began its work.")


class Kinked(Scheme):
    capabilities = Capabilities(gives=set())

    def regularizer(self, affinity, *, ridge, prior):
        raise AssertionError("The fit began its work.")


class Silent(Loss):
    """As written for 0.1, with a parameter that happens to have a slot's name."""

    penalty: float = 2.0

    def problem(self, data, coupling):
        return mp.create("loss", "pair", lam=self.penalty).problem(data, coupling)


class Complete(AffinityGraph):
    def edges(self, data, field):
        return Edges(affinity=np.ones((len(data.X),) * 2))


def answers(model):
    return np.append(model.pairwise_distances(), model.label_distributions_)


@pytest.mark.parametrize(
    ("recipe", "base", "name", "value"),
    [
        ("ismets", {}, "graph__ridge", 100.0),
        ("ismets", {}, "graph__prior", 3.0),
        ("ismets", {}, "graph__scheme", "iterated"),
        ("ismets", {}, "graph__bandwidth", 0.3),
        ("ismets", {"loss__variant": "printed"}, "graph__n_neighbors", 4),
        ("ismets", {"loss__variant": "pooled"}, "graph__n_neighbors", 4),
        ("euclidean", {}, "n_refinements", 1),
    ],
)
def test_a_setting_without_effect_is_named(recipe, base, name, value):
    plain = mp.recipe(recipe, **base).fit(X, Y)
    with pytest.warns(mp.DataWarning, match=f"ignores {name}") as caught:
        changed = mp.recipe(recipe, **base, **{name: value}).fit(X, Y)
    assert [warning.filename for warning in caught] == [__file__]
    np.testing.assert_array_equal(answers(changed), answers(plain))


@pytest.mark.parametrize(
    ("recipe", "name", "value"),
    [
        ("ismets", "graph__n_neighbors", 4),
        ("ismets", "n_refinements", 1),
        ("isd-l1", "graph__ridge", 100.0),
        ("isd-l1", "graph__bandwidth", 0.1),
        ("euclidean", "graph__prior", 3.0),
    ],
)
def test_a_setting_with_an_effect_gets_no_warning(recipe, name, value):
    plain, changed = mp.recipe(recipe).fit(X, Y), mp.recipe(recipe, **{name: value}).fit(X, Y)
    assert not np.array_equal(answers(changed), answers(plain))


@pytest.mark.parametrize("recipe", mp.available("recipe"))
def test_no_recipe_warns_of_itself(recipe):
    assert len(mp.recipe(recipe).fit(X, Y).transduction_) == len(X)


@pytest.mark.parametrize(("name", "given"), [("pairs", PAIRS), ("triplets", TRIPLETS)])
def test_an_input_without_effect_is_refused(name, given):
    with pytest.raises(mp.IncompatibleError, match=f"loss 'none' cannot use the {name}"):
        mp.recipe("euclidean").fit(X, Y, **{name: given})


def test_a_predictor_s_settings_need_labels():
    mp.recipe("isd-l1").fit(X, pairs=PAIRS)
    with pytest.warns(mp.DataWarning, match="ignores predictor__n_steps"):
        mp.recipe("default", predictor__n_steps=2).fit(X, pairs=PAIRS)


def test_an_affinity_that_no_row_can_use_is_refused():
    with pytest.raises(mp.InputError, match="affinity needs a model that was fitted on one"):
        mp.recipe("isd-l1").fit(X, Y).explain(X, affinity=ONES)
    model = mp.recipe("isd-l1", graph="precomputed").fit(X, Y, affinity=ONES)
    model.explain(X, affinity=ONES)
    with pytest.raises(mp.InputError, match="affinity is for new rows"):
        model.explain(affinity=ONES)


@pytest.mark.parametrize(
    ("settings", "given"),
    [
        ({"loss": "ismets", "solver": "native"}, {}),
        ({"loss": "ismets", "solver": "cvxpy"}, {}),
        ({"loss": "pair", "solver": "variational"}, {}),
        ({"loss": "pair", "loss__penalty": "logistic", "solver": "osqp"}, {}),
        ({"loss__penalty": "logistic", "solver": "native"}, {"pairs": PAIRS}),
        ({"loss": "ismets", "graph": "identity"}, {}),
        ({"loss": "ismets"}, {"pairs": PAIRS}),
        ({"loss": "ismets"}, {"triplets": TRIPLETS}),
        ({"graph": "knn"}, {"affinity": ONES}),
        ({"graph": Complete()}, {"affinity": ONES}),
    ],
)
def test_a_mismatch_is_refused_before_any_work_and_the_remedy_works(settings, given):
    model = mp.recipe("default", **settings)
    with pytest.raises(mp.IncompatibleError) as caught:
        model.set_params(basis=Untouchable()).fit(X, Y, **given)
    slot, name = re.search(r"Use (\w+)='(.+)'\.$", str(caught.value)).groups()
    model.set_params(**{"basis": "identity", slot: name}).fit(X, Y, **given)
    assert model.solution_.status in ("optimal", "fixed_sweeps")


def test_a_scheme_s_declaration_is_heeded():
    model = mp.recipe("default", basis=Untouchable(), graph__scheme=Kinked(), solver="native")
    with pytest.raises(mp.IncompatibleError, match=r"scheme 'Kinked'.*solver='cvxpy'"):
        model.fit(X, Y)


def test_a_part_that_declares_nothing_is_given_the_labels_and_the_graph():
    model = mp.recipe("default", loss=Silent(), graph=Complete(ridge=1.0), solver="native")
    assert model.set_params(n_refinements=1).fit(X, Y).certificate_.is_proof


def test_a_misspelt_capability_is_refused():
    with pytest.raises(mp.InputError, match="Did you mean 'neighbors'"):
        Capabilities(needs={"neighbours"})


@pytest.mark.parametrize(
    ("settings", "rows", "labels", "words"),
    [
        ({"solver__max_iter": 1}, X, Y, "stopped after"),
        ({"graph__n_neighbors": 2}, X + 9 * (Y[:, None] < 0), Y, "no path"),
        ({}, X, np.where(np.arange(24) == 0, 3, Y), "one labelled row"),
        ({}, X, Y.astype(str), "read as a class"),
    ],
)
def test_a_warning_points_at_the_user_s_line(settings, rows, labels, words):
    with warnings.catch_warnings(record=True, action="always") as caught:
        mp.recipe("isd-l1", **settings).fit(rows, labels)
    assert {w.filename for w in caught if words in str(w.message)} == {__file__}
