import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import metricprop as mp
from metricprop._default import regression as cells
from metricprop.testing import check
from metricprop_torch._index import TorchIndex
from metricprop_torch._tensors import pieces

BACKEND = mp.create("backend", "torch", device=os.environ.get("METRICPROP_TORCH_DEVICE", "cpu"))
RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(500, 3)), columns=[*"abc"]).assign(d=RNG.choice([*"xyz"], 500))
TRUTH = np.where(X["d"] == "x", X["a"], X["b"]) + RNG.normal(size=500) / 5
X.loc[RNG.random(500) < 0.1, "c"] = np.nan


def test_it_keeps_the_laws():
    check(BACKEND, max_examples=15)


@pytest.mark.parametrize("groups", [None, np.arange(450) // 3])
@pytest.mark.parametrize("kind", [mp.MetricPropagation, mp.MetricPropagationRegressor])
def test_a_fit_answers_as_on_the_built_in_back_end(kind, groups, monkeypatch):
    monkeypatch.setattr(cells, "_MOST_IN_ONE", 100)
    monkeypatch.setattr(cells, "_CELL", 120)
    # In single precision, rounding can choose between two cuts of a region that are equally good.
    for backend in (mp.create("backend", "cpu"), BACKEND):
        monkeypatch.setattr(type(backend), "single_precision", False)
    numeric = kind is mp.MetricPropagationRegressor
    y = np.where(np.arange(450) < 300, (TRUTH if numeric else TRUTH > 0)[:450], np.nan)
    ours, usual = (kind(backend=own).fit(X[:450], y, groups=groups) for own in (BACKEND, "cpu"))
    for method in ("predict_interval" if numeric else "predict_proba", "explain"):
        found, expected = (np.asarray(getattr(model, method)(X[450:])) for model in (ours, usual))
        np.testing.assert_allclose(found, expected, atol=1e-6)


def test_in_single_precision_it_labels_as_the_built_in_back_end_does():
    y = np.where(np.arange(500) < 300, TRUTH > 0, np.nan)
    ours, usual = (mp.MetricPropagation(backend=own).fit(X, y) for own in (BACKEND, "cpu"))
    assert np.mean(ours.transduction_ == usual.transduction_) > 0.99


def test_pieces_follow_a_gpu_s_free_memory(monkeypatch):
    for name in ("memory_reserved", "memory_allocated"):
        monkeypatch.setattr(torch.cuda, name, lambda device: 0)
    for free in (10**8, 10**10):
        monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device, free=free: (free, 10**11))
        assert free / 100 < 8 * 1_000 * pieces(10**7, 1_000, "cuda:0")[0].stop < free / 10


def test_a_second_query_sends_no_fitted_row_to_the_device(monkeypatch):
    model = mp.MetricPropagation(backend=BACKEND).fit(X, TRUTH > 0)
    model.kneighbors(X[:1].assign(a=0.1))
    monkeypatch.setattr(TorchIndex, "__init__", None)
    assert model.kneighbors(X[:1].assign(a=0.2))[1].size


@pytest.mark.parametrize("shape", ["diagonal", "full", "anchored", "global-full"])
def test_a_convex_loss_reaches_the_same_optimum(shape):
    ours, usual = (
        mp.MetricPropagation(loss="softmax", shape=shape, backend=own).fit(X[:100], TRUTH[:100] > 0)
        for own in (BACKEND, "cpu")
    )
    assert ours.certificate_.is_proof
    assert ours.solution_.objective == pytest.approx(usual.solution_.objective, rel=1e-4)


def test_a_missing_device_is_named():
    with pytest.raises(mp.InputError, match="device 'abacus'"):
        mp.MetricPropagation(backend="torch").set_params(backend__device="abacus").fit(X, TRUTH > 0)


def test_the_manual_s_loss_in_torch_finds_the_two_columns_that_decide():
    if not (page := Path(__file__).parents[3] / "docs" / "plugins" / "loss.md").exists():
        pytest.skip("the manual is not distributed")
    names = {}
    exec(page.read_text("utf-8").split("```{ .python }")[1].split("```")[0], names)
    assert names["model"].certificate_.ok
    assert names["model"].explain().mean().iloc[:2].sum() > 0.8
