"""The laws of predictors."""

from dataclasses import replace

import numpy as np
from hypothesis import strategies as st

from metricprop._plugins.registry import create
from metricprop.fields import DiagonalField
from metricprop.interfaces import Data, Floats, MetricField, Predictor, Queries, Record
from metricprop.testing import _strategies
from metricprop.testing._trial import Trial, only_if, require, require_close


def finite_scores(predictor: Predictor, trial: Trial) -> None:
    """There is a finite score of at least 0 for each query and class."""
    only_if("targets" not in predictor.capabilities.needs)
    field, data, queries = inputs(trial)
    found, shape = scores(predictor, field, data, queries), (len(queries.points), data.y.max() + 1)
    require(found.shape == shape, f"the scores' shape is {found.shape}, not {shape}")
    require(np.isfinite(found), "a score is not finite")
    require(found >= 0, f"a score is {found.min():.3g}")


def renaming_classes(predictor: Predictor, trial: Trial) -> None:
    """Renumbering the classes only reorders the scores, and never changes who wins a tie."""
    only_if("targets" not in predictor.capabilities.needs)
    field, data, queries = inputs(trial)
    names = trial.draw("names", _strategies.orders(data.y.max() + 1))
    before = scores(predictor, field, data, queries)
    after = scores(predictor, field, replace(data, y=np.append(names, -1)[data.y]), queries)
    require_close(after[:, names], before, "a score after and before renumbering", tol=1e-6)
    require(
        after.argmax(axis=1) == names[before.argmax(axis=1)],
        "classes tie, and the lower number wins; give the winner a slightly larger score",
    )


def any_batch(predictor: Predictor, trial: Trial) -> None:
    """A query gets the same scores alone as among others."""
    field, data, queries = inputs(trial)
    state = predictor.prepare(field, piloted(predictor, data))
    row = trial.draw("query", st.integers(0, len(queries.points) - 1))
    together = predictor.scores(field, data.y, queries, state)
    alone = predictor.scores(field, data.y, queries.take(np.array([row])), state)
    require_close(alone[0], together[row], "a score alone and in the batch", tol=1e-6)


def plain_state(predictor: Predictor, trial: Trial) -> None:
    """`prepare` returns a record, or numeric arrays and records by name, which can be saved."""
    field, data, _ = inputs(trial)
    state = predictor.prepare(field, piloted(predictor, data))
    for name, item in () if isinstance(state, Record) else state.items():
        plain = isinstance(item, np.ndarray) and item.dtype.kind in "biuf"
        plain = plain or isinstance(item, Record)
        require(isinstance(name, str) and plain, f"{name!r} is {item!r}")


def near_labels_win(predictor: Predictor, trial: Trial) -> None:
    """If each class is a tight, distant cluster, an unlabelled row gets its cluster's class."""
    only_if("targets" not in predictor.capabilities.needs)
    data = trial.data(None, _strategies.clusters())
    weights = trial.draw("weights", _strategies.weights(data.X.shape).map(lambda w: 1 + w / 4))
    found = transduced(predictor, DiagonalField(points=data.X, weights=weights), data)
    wrong = found.argmax(axis=1) != _strategies.true_classes(data)[data.y < 0]
    require(not wrong.any(), f"{wrong.sum()} of {len(wrong)} rows get another class")


def transduction(predictor: Predictor, trial: Trial) -> None:
    """`transduce` gives the unlabelled rows the scores that they get as queries."""
    field, data, _ = inputs(trial)
    only_if(len(unlabeled := np.flatnonzero(data.y < 0)))
    queries = field.take(unlabeled).as_queries(data.backend, data.X[unlabeled])
    expected = scores(predictor, field, data, queries)
    found = transduced(predictor, field, data)
    require_close(found, expected, "a score from `transduce` and from `scores`", tol=1e-4)


def weights_count(predictor: Predictor, trial: Trial) -> None:
    """If it uses weights, ones change nothing, and of two mixed classes a heavier one gains."""
    only_if("weights" in predictor.capabilities.uses)
    data = trial.data(None, _strategies.mixed_classes())
    field = DiagonalField(points=data.X, weights=np.ones(data.X.shape))
    plain, ones, heavy = (
        transduced(predictor, field, replace(data, sample_weight=weights))
        for weights in (None, np.ones(len(data.X)), np.where(data.y == 0, 10.0, 1.0))
    )
    require_close(ones, plain, "a score with weights of 1 and without", tol=1e-4)
    # Class 0 has the targets near 0, and class 1 those near 1.
    before, after = (
        (found[:, 0] / found.sum(axis=1) if data.targets is None else 1 - found[:, 0]).mean()
        for found in (plain, heavy)
    )
    require(after > before, f"at ten times the weight its share goes from {before} to {after}")


def regression(predictor: Predictor, trial: Trial) -> None:
    """If it uses targets, values are near those of their cluster, and follow a change of unit."""
    only_if("targets" in predictor.capabilities.uses)
    data = trial.draw("data", _strategies.clusters().map(_strategies.with_targets))
    field = DiagonalField(points=data.X, weights=np.ones(data.X.shape))
    assert data.targets is not None
    found, moved = (
        transduced(predictor, field, replace(data, targets=targets))
        for targets in (data.targets, 64 * data.targets - 8)
    )
    shape = int((data.y < 0).sum()), 2
    require(found.shape == shape, f"the scores' shape is {found.shape}, not {shape}")
    require(found[:, 1] >= 0, "a spread is negative or not a number")
    miss = np.abs(found[:, 0] - _strategies.true_classes(data)[data.y < 0]).max()
    require(miss < 0.5, f"a value is {miss:.3g} from its cluster's, which are 1 apart")
    require_close((moved[:, 0] + 8) / 64, found[:, 0], "a value in two units", tol=1e-3)


_FORM = finite_scores, renaming_classes, any_batch, plain_state, transduction
LAWS = *_FORM, near_labels_win, weights_count, regression


def inputs(trial: Trial) -> tuple[MetricField, Data, Queries]:
    """Draw a field, and query its own points, the midpoints between them, and far ones."""
    data = trial.weighed(trial.data(None))
    weights = trial.draw("weights", _strategies.weights(data.X.shape))
    field = DiagonalField(points=data.X, weights=weights)
    points = np.vstack([data.X, (data.X[:-1] + data.X[1:]) / 2, data.X[:1] + 1000])
    trial.example["queries"] = points
    return field, data, field.extend(points, data.backend).as_queries(data.backend, points)


def scores(predictor: Predictor, field: MetricField, data: Data, queries: Queries) -> Floats:
    """Prepare and score."""
    state = predictor.prepare(field, piloted(predictor, data))
    return predictor.scores(field, data.y, queries, state)


def transduced(predictor: Predictor, field: MetricField, data: Data) -> Floats:
    """Return the scores of the unlabelled rows."""
    return predictor.transduce(field, piloted(predictor, data))[1]


def piloted(predictor: Predictor, data: Data) -> Data:
    """Add the guess that a fit would give the predictor."""
    if "guess" not in predictor.capabilities.uses:
        return data
    return replace(data, guess=create("pilot", "auto").guess(data))
