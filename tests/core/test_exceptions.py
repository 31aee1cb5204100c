"""Where some rows break a rule, the probabilities say so, and the rule is still what is learned."""

import numpy as np
import pandas as pd
import pytest

import metricprop as mp

LABELS, ROWS = 400, 800


def fitted(shares, rate, **settings):
    """One column decides the class, but for a share of the rows, which have any other."""
    rng, count = np.random.default_rng(0), len(shares)
    rule = rng.choice(count, ROWS, p=shares)
    y = (rule + (rng.random(ROWS) < rate) * rng.integers(1, count, ROWS)) % count
    X = (
        pd.DataFrame(rng.normal(size=(ROWS, 3)))
        .add_prefix("x")
        .assign(kind=[f"k{r}" for r in rule])
    )
    model = mp.MetricPropagation(subsample=100, random_state=0, **settings)
    return model.fit(X, np.where(np.arange(ROWS) < LABELS, y, np.nan)), X, rule, y


@pytest.mark.parametrize(
    ("shares", "rate"),
    [([0.5] * 2, 0.04), ([0.5] * 2, 0.1), ([0.85, 0.15], 0.1), ([0.2] * 5, 0.3), ([0.1] * 10, 0.1)],
)
def test_the_confidence_allows_for_exceptions_and_they_are_still_doubted(shares, rate):
    model, _, rule, y = fitted(shares, rate)
    broken, confidence = (y != rule)[:LABELS], model.label_distributions_[LABELS:].max(axis=1)
    assert 1 - confidence.mean() == pytest.approx(broken.mean(), rel=0.15)
    assert np.quantile(confidence, 0.9) < 1 - broken.mean() / 2
    assert np.mean(model.transduction_[LABELS:] == rule[LABELS:]) > 0.99
    doubt = model.review()["doubt"][:LABELS]
    assert doubt[broken].min() > doubt[~broken].max()


def test_new_rows_get_those_probabilities_warm_or_loaded():
    model, X, _, y = fitted([0.5] * 2, 0.1, warm_start=True)
    model.fit(X, np.where(np.arange(ROWS) < LABELS + 10, y, np.nan)).save("model")
    found = mp.load("model").predict_proba(X[-300:])
    np.testing.assert_allclose(found, model.label_distributions_[-300:], atol=1e-9)
    assert found.max(axis=1).mean() == pytest.approx(0.9, abs=0.03)
