"""Checks that a model which was read can answer."""

from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from metricprop._encode import Encoder
from metricprop._engine import FitResult
from metricprop.fields import DiagonalField
from metricprop.interfaces import Backend, Certificate, MetricField, Predictor, Solution


def check_shapes(encoder: Encoder, result: FitResult) -> None:
    """Check what compiled kernels take on trust."""
    for kind in (Solution, Certificate, Predictor, Backend):
        name = kind.__name__.lower()
        require(isinstance(getattr(result, name), kind), name)
    require(isinstance(result.field, MetricField), "field")
    field, projection, y = result.field, result.projection, result.y
    (count, width), n_features = field.points.shape, len(encoder.sources)
    require(all(map(_is_finite, (field, encoder, projection))), "numbers")
    require(y.shape == (count,) and y.dtype.kind == "i" and y.min() >= -1, "labels")
    require(projection.matrix.shape == (n_features, width), "basis")
    require(projection.offset.shape == (width,), "basis")
    require(encoder.variances.shape == (n_features,), "variances")
    removed = result.removed
    require(np.array_equal(np.intersect1d(removed, np.arange(count)), removed), "rows")
    result.predictor.validate()
    _check_field(field, width)
    if result.sample is not None:
        require(isinstance(result.sample, MetricField) and _is_finite(result.sample), "sample")
        _check_field(result.sample, width)


def _check_field(field: MetricField, width: int) -> None:
    count = len(field.points)
    shaped = field.points.shape == (count, width) and field.points.dtype == np.float64
    require(shaped and count > 0 and width > 0, "points")
    if isinstance(field, DiagonalField):
        weights, scales = field.weights, field.extension.scales
        require(weights.shape == (count, width) and weights.min() >= 0, "weights")
        require(weights.dtype == np.float64, "weights")
        require(scales is None or (scales.shape == (count,) and scales.min() > 0), "scales")
        require(field.extension.n_neighbors > 0, "extension")


def try_out(encoder: Encoder, result: FitResult) -> None:
    """Take one made-up row through everything that a prediction uses."""
    row = sparse.csr_array((1, encoder.width))
    if not encoder.reduction:
        row = pd.DataFrame(np.full((1, encoder.width), np.nan if len(encoder.fill) else 0.0))
        row.columns = pd.Index([c.name for c in encoder.columns]) if encoder.named else row.columns
    with np.errstate(all="ignore"):
        features = encoder.transform(row)
        edges = sparse.csr_array(np.ones((1, len(result.source.points))))
        queries = result.queries(features, edges)
        distances = result.field.nearest(queries, 1, "symmetric")[1]
        answers = [np.sqrt(distances), queries.field().diagonals(result.projection)]
        if result.y.max() >= 0:
            answers.append(result.predict(queries))
    require(all(np.isfinite(answer).all() for answer in answers), "answers")


def has_nan(value: Any) -> bool:
    """Whether NaN is anywhere in a record."""
    return any(np.isnan(numbers).any() for numbers in _floats(value))


def _is_finite(value: Any) -> bool:
    return all(np.isfinite(numbers).all() for numbers in _floats(value))


def _floats(value: Any) -> Iterator[Any]:
    if is_dataclass(value):
        value = [getattr(value, f.name) for f in fields(value)]
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _floats(item)
    elif sparse.issparse(value):
        yield from _floats(value.data)
    elif isinstance(value, float) or (isinstance(value, np.ndarray) and value.dtype.kind == "f"):
        yield value


def require(condition: object, what: str) -> None:
    """Report damage unless something holds."""
    if not condition:
        raise ValueError(f"inconsistent {what}")
