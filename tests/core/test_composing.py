"""What the user names decides the answer, and a parameter changes only itself."""

import copy
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st
from sklearn.base import clone
from sklearn.datasets import load_wine
from sklearn.model_selection import GridSearchCV, KFold, cross_validate
from sklearn.pipeline import make_pipeline
from tables import blobs

import metricprop as mp
from metricprop._plugins.registry import name_of
from metricprop.interfaces import Capabilities, Loss

pytestmark = pytest.mark.filterwarnings("error::metricprop.DataWarning")

X, Y, TRUTH = blobs(45)
NUMBERS = np.where(Y < 0, np.nan, X[:, 0] + X[:, 1] ** 2)
PAIRS = [(0, 3, 1), (0, 1, -1)]
SLOTS = "pilot", "basis", "graph", "loss", "predictor"


class Contrast(Loss):
    """Holds classmates near and others away, or the reverse."""

    sign: int = 1
    push: float = 1.0

    def problem(self, data, coupling):
        pairs = np.array([(i, j) for i in data.labeled for j in data.labeled if i != j])
        near = 1.0 * (np.equal(*data.y[pairs.T]) == (self.sign > 0))

        def cost(D):
            short = self.push * (1 - near) * np.maximum(4 - D, 0)
            return near @ D + short @ short, near - 2 * self.push * short

        forms = {"pairs": pairs, "value_and_gradient": cost}
        return mp.problems.ConvexProblem(data=data, coupling=coupling, **forms)


def names(model):
    return " ".join(name_of(p) if (p := model.parts_[slot]) else "-" for slot in SLOTS)


def answers(model):
    own = model.predict_proba(X + 0.1) if hasattr(model, "classes_") else model.predict(X + 0.1)
    return np.r_[model.pairwise_distances().ravel(), own.ravel()]


@pytest.mark.parametrize(
    ("named", "expected"),
    [
        ({}, "kernel relevance guided given ensemble"),
        ({"shape": "global"}, "kernel relevance guided given ensemble"),
        ({"graph__n_neighbors": 5}, "kernel relevance guided given ensemble"),
        ({"predictor": "knn"}, "kernel relevance guided given knn"),
        ({"loss": "triplet"}, "- identity knn triplet knn"),
        ({"graph": "dense", "loss__n_same": 2}, "- identity dense pair knn"),
        ({"loss": "pair", "basis": "pca"}, "- pca knn pair knn"),
        ({"loss": "pair", "predictor": "ensemble"}, "kernel relevance guided pair ensemble"),
        ({"loss": "self-training"}, "kernel relevance guided self-training ensemble"),
    ],
)
def test_the_rule_for_auto(named, expected):
    model = mp.recipe("default", **named).fit(X, Y)
    model.save("model")
    assert names(model) == names(mp.load("model")) == expected


def test_the_rule_for_numbers_and_without_labels():
    plain = mp.MetricPropagationRegressor(graph="dense").fit(X, NUMBERS)
    assert names(plain) == "- identity dense least-squares knn"
    usual = mp.MetricPropagationRegressor().fit(X, NUMBERS)
    assert names(usual) == "kernel relevance guided given gaussian-process"
    assert names(mp.MetricPropagation().fit(X, pairs=PAIRS)) == "- relevance knn given -"


def test_a_nested_parameter_waits_for_the_rule_and_travels():
    model = mp.MetricPropagation().set_params(loss__lam=7.0, loss__penalty="squared-hinge")
    assert (model.loss, model.get_params()["loss__lam"]) == ("auto", 7.0)
    model.set_params(graph="knn").fit(X, Y).save("model")
    for twin in (clone(model), pickle.loads(pickle.dumps(model)), mp.load("model")):
        assert repr(twin.fit(X, Y).parts_["loss"]) == "PairLoss(lam=7.0, penalty='squared-hinge')"
    with pytest.raises(mp.InputError, match="loss 'pair' has no parameter 'lamb'"):
        model.set_params(loss__lamb=1).fit(X, Y)


def test_verbose_names_the_parts_that_ran(capsys):
    mp.MetricPropagation(loss="pair", verbose=True).fit(X, Y)
    line = "basis 'identity', graph 'knn', loss 'pair', shape 'diagonal', solver 'native'"
    assert line in capsys.readouterr().err


@pytest.mark.filterwarnings("ignore::metricprop.DataWarning")
@pytest.mark.parametrize(
    ("start", "y", "side"),
    [
        ({}, Y, {}),
        ({}, Y, {"pairs": PAIRS}),
        ({}, NUMBERS, {}),
        ({"shape": "global"}, Y, {}),
        ({"loss": "softmax"}, Y, {}),
        ({"graph": "dense"}, NUMBERS, {}),
        ({"loss": "pair", "predictor": "ensemble"}, Y, {}),
    ],
)
def test_setting_values_that_are_in_force_changes_no_bit(start, y, side):
    task = mp.MetricPropagation if y is Y else mp.MetricPropagationRegressor
    model = task(**start).fit(X, y, **side)
    expected, spellings = answers(model), {k: [v] for k, v in model.get_params().items()}
    for slot, part in model.parts_.items():
        if part is not None:
            spellings[slot] += [part, name_of(part)]
            spellings |= {f"{slot}__{name}": [value] for name, value in part.get_params().items()}
    for name in [name for name in spellings if name.startswith("solver__")]:
        del spellings[name]  # they are of the solver that "auto" chose

    def check(changes):
        changed = task(**start).set_params(**clone(changes, safe=False))
        np.testing.assert_array_equal(answers(changed.fit(X, y, **side)), expected, str(changes))

    for slot in model.parts_:
        check({slot: spellings[slot][-1]})
        check({key: values[0] for key, values in spellings.items() if key.startswith(f"{slot}__")})
    choices = {key: st.sampled_from(values) for key, values in spellings.items()}
    settings(max_examples=6)(given(st.fixed_dictionaries({}, optional=choices))(check))()


def test_a_part_replaces_a_recipe_s_however_it_is_spelled():
    by_name, whole = (mp.recipe("isd-l1", loss=v) for v in ("pair", mp.create("loss", "pair")))
    assert by_name.fit(X, Y).problem_.lam == whole.fit(X, Y).problem_.lam == 1.0


def test_the_predictor_s_settings_and_the_pilot_s_are_their_own():
    plain = mp.MetricPropagation().fit(X, Y)
    for change in ({"predictor__ridge": 2.0}, {"predictor__n_steps": 9}):
        changed = mp.recipe("default", **change).fit(X, Y)
        np.testing.assert_array_equal(changed.pairwise_distances(), plain.pairwise_distances())
        assert np.abs(changed.predict_proba(X) - plain.predict_proba(X)).max() > 1e-3


def test_the_scaling_and_the_encoding_are_two_parameters():
    days = pd.date_range("2024-01-01", periods=45, freq="31h")
    frame = pd.DataFrame({"a": np.where(TRUTH > 1, np.nan, X[:, 0]), "b": days, "c": X[:, 1]})
    for encoding, has_marks in (("auto", True), ("plain", False)):
        found = {
            tuple(mp.MetricPropagation(preprocess=p, encode=encoding).fit(frame, Y).features(frame))
            for p in ("auto", "rank", "shared", "minmax", None)
        }
        assert len(found) == 1
        assert ("a: missing" in (columns := found.pop())) == ("b: hour" in columns) == has_marks


def test_a_sample_takes_its_rows_entries():
    prior = 1.0 + np.arange(45)[:, None]
    model = mp.recipe("default", loss="pair", graph__prior=prior, subsample=20, preprocess=None)
    problem = model.fit(X, TRUTH).problem_
    rows = [np.flatnonzero((row == X).all(axis=1))[0] for row in problem.data.features]
    np.testing.assert_array_equal(problem.coupling.regularizer.prior[:, :1], prior[rows])


@pytest.fixture(scope="session")
def wines():
    rows, truth = load_wine(return_X_y=True)
    y = np.where(np.arange(178) % 4 == 0, truth, -1)
    models = [mp.MetricPropagation(loss=Contrast(sign=sign)).fit(rows, y) for sign in (1, -1)]
    return rows, y, truth, models


def test_a_loss_errs_far_less_than_its_reverse(wines):
    _, y, truth, models = wines
    right, reverse = ((model.transduction_ != truth)[y < 0].mean() for model in models)
    assert right < 0.1 < 0.25 < reverse


def test_review_and_evaluate_speak_of_the_model_that_they_were_given(wines, monkeypatch):
    monkeypatch.setattr(type(mp.create("pilot", "kernel")), "guess", None)
    rows, y, truth, models = wines
    for model in models:
        review = model.review()[y < 0]
        accuracy = (review["label"] == truth[y < 0]).mean()
        assert review["confidence"].mean() == pytest.approx(accuracy, abs=0.15)
        model.save("model")  # its loss has no name, so a loaded model could not be fitted again
        pd.testing.assert_frame_equal(mp.load("model").review()[y < 0], review)
    found = mp.labelling.evaluate(mp.MetricPropagation(loss="pair"), rows, y, folds=2)
    assert "loss 'pair'" in str(found)


def test_a_loaded_model_is_cross_validated_with_the_inputs_of_its_fit():
    model = mp.MetricPropagation(loss="pair")
    model.fit(X, Y, pairs=PAIRS, sample_weight=1 + np.arange(45) % 4, groups=np.arange(45) // 2)
    model.set_params(loss="none").save("model")
    pd.testing.assert_frame_equal(mp.load("model").review(), model.review(), atol=1e-3)


def test_a_calibration_that_was_made_is_saved_and_a_refit_drops_it(monkeypatch):
    model = mp.MetricPropagation(loss="pair", warm_start=True).fit(X, Y)
    review = model.review()
    model.save("model")
    monkeypatch.setattr("metricprop._estimator._metrics.cross_validated", lambda *_: 1 / 0)
    pd.testing.assert_frame_equal(mp.load("model").review(), review, atol=1e-12, rtol=0)
    with pytest.raises(ZeroDivisionError):
        model.fit(X, Y).review()


@pytest.mark.parametrize(
    ("name", "side"),
    [
        ("pairs", {"pairs": PAIRS}),
        ("triplets", {"triplets": [(0, 3, 1)]}),
        ("weights", {"sample_weight": 1 + np.arange(45) % 2}),
    ],
)
def test_an_input_that_the_loss_does_not_declare_is_refused(name, side):
    model = mp.MetricPropagation(loss=Contrast())
    with pytest.raises(mp.IncompatibleError, match=rf"use the {name}.*uses=\{{.*'{name}'"):
        model.fit(X, Y, **side)

    class Declared(Contrast):
        capabilities = Capabilities(uses={"labels", "regularizer", name})

    assert model.set_params(loss=Declared()).fit(X, Y, **side).certificate_.ok


def test_pairs_are_refused_where_rows_are_dropped_and_taken_where_none_are():
    model, loud = mp.MetricPropagation(), {"cv": KFold(3), "error_score": "raise"}
    with pytest.raises(mp.InputError, match="MetricSearchCV"):
        cross_validate(model, X, TRUTH, params={"pairs": PAIRS}, **loud)
    with pytest.raises(mp.InputError, match="MetricSearchCV"):
        GridSearchCV(make_pipeline(model), {}, **loud).fit(X, TRUTH, metricpropagation__pairs=PAIRS)
    expected = answers(copy.deepcopy(model).fit(X, Y, pairs=PAIRS))
    with pytest.warns(mp.DataWarning, match="is a clone"):
        np.testing.assert_array_equal(answers(clone(model).fit(X, Y, pairs=PAIRS)), expected)


@pytest.mark.parametrize(
    "idle",
    [
        {"solver": "osqp"},
        {"shape": "full"},
        {"loss__lam": 3.0},
        {"graph__ridge": 1.0},
        {"graph": "knn", "predictor": "ensemble"},
        {"n_refinements": 1},
    ],
    ids=str,
)
def test_a_part_with_nothing_to_do_gets_a_warning_and_the_remedy_works(idle):
    with pytest.warns(mp.DataWarning, match="nothing to solve.*loss='pair'"):
        mp.recipe("default", **idle).fit(X, Y)
    assert mp.recipe("default", **idle, loss="pair").fit(X, Y).certificate_.is_proof


@pytest.mark.parametrize("named", [{}, {"shape": "global"}, {"loss": "none"}], ids=str)
def test_with_nothing_to_solve_the_certificate_says_so(named):
    model = mp.MetricPropagation(**named).fit(X, Y)
    assert str(model.certificate_).startswith("nothing to solve")
    assert (model.certificate_.ok, model.certificate_.is_proof) == (True, False)
    assert model.parts_["solver"] is model.solver_ is None


def test_an_uneven_prior_on_a_graph_is_something_to_solve():
    model = mp.recipe("default", loss="none", graph__prior=1.0 + np.arange(45)[:, None] % 2)
    assert model.fit(X, Y).certificate_.is_proof
    assert np.ptp(model.field_.weights) < 0.5


def test_a_loss_that_is_not_convex_gets_no_proof():
    class Unsure(Contrast):
        convex = False

    certificate = mp.MetricPropagation(loss=Unsure()).fit(X, Y).certificate_
    assert (certificate.ok, certificate.is_proof) == (True, False)
    assert "stationary" in str(certificate)


def test_weights_that_all_fall_to_zero_are_an_error_and_small_distances_are_not():
    with pytest.raises(mp.InputError, match="pushes none apart"):
        mp.MetricPropagation(loss=Contrast(push=0.0)).fit(X, TRUTH)
    with warnings.catch_warnings(action="ignore"):
        model = mp.MetricPropagation(loss="pair", preprocess=None).fit(X / 1e4, Y)
    np.testing.assert_array_equal(model.field_.weights, model.solution_.weights)
