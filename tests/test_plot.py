import io
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import load_iris
from sklearn.preprocessing import minmax_scale

import metricprop as mp
from metricprop import plot
from metricprop.fields import DiagonalField

pyplot = pytest.importorskip("matplotlib.pyplot")

RNG = np.random.default_rng(0)
TRUTH = np.arange(50) % 2
X = pd.DataFrame(RNG.normal(size=(50, 3)) * [1, 100, 1], columns=["a", "$b_$", "c"])
X["a"] += 3 * TRUTH
Y = np.where(np.arange(50) < 30, np.array(["_x", "$^$"])[TRUTH], None)


@pytest.fixture(scope="session")
def model():
    return mp.MetricPropagation().fit(X, Y)


def test_an_outline_is_at_one_distance_from_its_row():
    flat = X[["a", "$b_$"]]
    model = mp.recipe("euclidean").fit(flat, Y)
    model._result = replace(
        model._result,
        metrics=DiagonalField(points=model.field_.points, weights=RNG.uniform(1, 9, (50, 2))),
    )
    patches = plot.ellipses(model, flat, n_rows=5).patches
    assert len(patches) == 5
    for patch in patches:
        outline = patch.get_xy()[:60]
        row = cdist([outline.mean(axis=0)], flat).argmin()
        distances = model.pairwise_distances(outline, direction="reference")[:, row]
        np.testing.assert_allclose(distances, distances[0], rtol=1e-6)


def test_the_legend_names_every_class(model):
    legend = plot.ellipses(model, X, columns=["a", "c"]).get_legend()
    assert [text.get_text() for text in legend.get_texts()][:2] == [r"\$^\$", "_x"]


def test_neighbours_before_and_after():
    plain = mp.recipe("isd-l1").fit(X, Y)
    before, after = plot.neighbors(plain, X, 7, columns=["c", 0], n_neighbors=4)
    scaled = minmax_scale(X)
    expected = cdist(scaled[7:8], scaled)[0].argsort()[1:5], plain.kneighbors(None, 4)[1][7]
    for ax, rows in zip((before, after), expected, strict=True):
        ends = [line.get_xydata()[1] for line in ax.lines]
        np.testing.assert_allclose(ends, X.iloc[rows][["c", "a"]])


def test_weights_show_what_explain_returns(model):
    shares = model.explain()
    order = shares.mean().sort_values(ascending=False).index[:2]
    by_class = shares.groupby(model.transduction_).mean()[order]
    ax = plot.weights(model, by="class", n_columns=2)
    np.testing.assert_allclose(ax.images[0].get_array(), by_class.T)
    assert ax.get_yticklabels()[0].get_text() == "a"
    first = plot.weights(model, n_columns=2).images[0].get_array()[:, 0]
    np.testing.assert_allclose(
        first, shares[model.transduction_ == model.classes_[0]][order].iloc[0]
    )


def test_convergence_shows_the_history():
    model = mp.MetricPropagation(loss="pair").fit(*load_iris(return_X_y=True))
    ax = plot.convergence(model)
    first, final = model.solution_.history[0], model.solution_.objective
    assert ax.lines[1].get_ydata()[0] == pytest.approx(abs(first - final) / max(1, final))
    assert ax.get_title().endswith(", certified")


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("kind", ["default", "ismets", "euclidean", "no labels"])
def test_every_picture_renders_whatever_the_names_and_the_model(kind):
    if kind == "no labels":
        model = mp.MetricPropagation().fit(X, pairs=[(0, 2, 1), (0, 1, -1)])
    else:
        model = mp.recipe(kind).fit(X, Y)
    figure, axes = pyplot.subplots(1, 5)
    plot.ellipses(model, X, ax=axes[0])
    plot.neighbors(model, X, 0, columns=["a", "$b_$"], axes=axes[1:3])
    plot.weights(model, ax=axes[3])
    plot.convergence(model, ax=axes[4])
    figure.savefig(io.BytesIO(), dpi=20)
    assert all(ax.has_data() for ax in axes)
    assert len(pyplot.get_fignums()) == 1


def test_mistakes_are_named(model, monkeypatch):
    for draw, message in [
        (lambda: plot.ellipses(model, X[::-1]), "fitted on, in the same order"),
        (lambda: plot.ellipses(model, X, columns=["a", "z"]), "two numeric columns"),
        (lambda: plot.ellipses(model, X, n_rows=0), "n_rows"),
        (lambda: plot.neighbors(model, X, 50), "from 0 to 49"),
        (lambda: plot.weights(model, by="column"), "by cannot be"),
    ]:
        with pytest.raises(mp.InputError, match=message):
            draw()
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "matplotlib", None)
        with pytest.raises(ImportError, match="pip install matplotlib"):
            plot.convergence(model)


@pytest.mark.parametrize("shape", ["full", "anchored", "global"])
def test_every_shape_is_drawn(shape):
    model = mp.MetricPropagation(loss="softmax", shape=shape).fit(X, Y)
    assert len(plot.ellipses(model, X, columns=["a", "c"], n_rows=5).patches) == 5
    assert plot.weights(model).images[0].get_array().size == X.size
