"""The laws of predictors."""

from dataclasses import replace

import numpy as np
from hypothesis import strategies as st

from metricprop.fields import DiagonalField
from metricprop.interfaces import Data, Floats, MetricField, Predictor, Queries
from metricprop.testing import _strategies
from metricprop.testing._trial import Trial, require, require_close


def finite_scores(predictor: Predictor, trial: Trial) -> None:
    """There is a finite score of at least 0 for each query and class."""
    field, data, queries = inputs(trial)
    found, shape = scores(predictor, field, data, queries), (len(queries.points), data.y.max() + 1)
    require(found.shape == shape, f"the scores' shape is {found.shape}, not {shape}")
    require(np.isfinite(found), "a score is not finite")
    require(found >= 0, f"a score is {found.min():.3g}")


def renaming_classes(predictor: Predictor, trial: Trial) -> None:
    """Renumbering the classes only reorders the scores, and never changes who wins a tie."""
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
    state = predictor.prepare(field, data)
    row = trial.draw("query", st.integers(0, len(queries.points) - 1))
    together = predictor.scores(field, data.y, queries, state)
    alone = predictor.scores(field, data.y, queries.take(np.array([row])), state)
    require_close(alone[0], together[row], "a score alone and in the batch", tol=1e-6)


def plain_state(predictor: Predictor, trial: Trial) -> None:
    """`prepare` returns numeric arrays by name, which a model file can hold."""
    field, data, _ = inputs(trial)
    for name, array in predictor.prepare(field, data).items():
        plain = isinstance(array, np.ndarray) and array.dtype.kind in "biuf"
        require(isinstance(name, str) and plain, f"{name!r} is {array!r}")


LAWS = finite_scores, renaming_classes, any_batch, plain_state


def inputs(trial: Trial) -> tuple[MetricField, Data, Queries]:
    """Draw a field, and query its own points, the midpoints between them, and far ones."""
    data = trial.draw("data", _strategies.datasets())
    weights = trial.draw("weights", _strategies.weights(data.X.shape))
    field = DiagonalField(points=data.X, weights=weights)
    points = np.vstack([data.X, (data.X[:-1] + data.X[1:]) / 2, data.X[:1] + 1000])
    trial.example["queries"] = points
    return field, data, field.extend(points, data.backend).as_queries(data.backend)


def scores(predictor: Predictor, field: MetricField, data: Data, queries: Queries) -> Floats:
    """Prepare and score."""
    return predictor.scores(field, data.y, queries, predictor.prepare(field, data))
