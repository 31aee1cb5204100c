"""Answers new rows a batch at a time, and those of a Dask frame only when they are wanted."""

import inspect
from collections.abc import Callable, Sequence
from functools import partial, wraps
from typing import Any, TypeVar, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from metricprop._encode import is_dask_frame
from metricprop._estimator._base import calibrate, fitted, listening, portable
from metricprop._estimator._metrics import MetricEstimator
from metricprop._runtime.arrays import batches
from metricprop._runtime.checks import check_affinity
from metricprop._runtime.errors import InputError, RowError
from metricprop._runtime.progress import counted

Method = TypeVar("Method", bound=Callable[..., NDArray[Any]])


def streamed(columns: Callable[[Any], Sequence[Any]] | None = None) -> Callable[[Method], Method]:
    """Make a method's working memory the same for any number of rows in its argument X.

    Its result has one value for each row, or else the `columns` that this names for a model.
    """

    def decorate(method: Method) -> Method:
        signature = inspect.signature(method)

        @wraps(method)
        def run(model: MetricEstimator, /, *arguments: Any, **named: Any) -> Any:
            given = signature.bind(model, *arguments, **named).arguments
            del given["self"]
            X = given.pop("X", None)
            if is_dask_frame(X):
                return _lazily(model, method.__name__, X, given, columns)
            if len(parts := _parts(model, X)) < 2:
                return method(model, X, **given)
            with listening(model):
                return _in_batches(partial(method, model), model, X, given, parts)

        return cast(Method, run)

    return decorate


def _in_batches(
    answer: Callable[..., NDArray[Any]], model: MetricEstimator, X: Any, given: dict[str, Any],
    parts: list[slice],
) -> NDArray[Any]:  # fmt: skip
    count, X = X.shape[0], X.tocsr() if sparse.issparse(X) else getattr(X, "iloc", X)
    edges = check_affinity(given.get("affinity"), (count, len(fitted(model)[1].source.points)))
    for rows in counted(parts, "block"):
        try:
            found = answer(X[rows], **given | {"affinity": None if edges is None else edges[rows]})
        except RowError as error:
            raise error.moved(rows.start) from None
        if not rows.start:
            answers = np.empty((count, *found.shape[1:]), found.dtype)
        answers[rows] = found
    return answers


def _parts(model: MetricEstimator, X: Any) -> list[slice]:
    shape: Sequence[Any] = getattr(X, "shape", [])
    result = fitted(model)[1]
    if len(shape) != 2 or not isinstance(shape[0], int):
        return []
    return batches(shape[0], result.source.points.shape[1] + len(getattr(model, "classes_", ())))


def _lazily(
    model: MetricEstimator,
    name: str,
    X: Any,
    given: dict[str, Any],
    columns: Callable[[Any], Any] | None,
) -> Any:
    from dask.dataframe.dispatch import make_meta
    from dask.delayed import delayed

    if given.get("affinity") is not None:
        raise InputError("An affinity names rows by position, so X cannot be a Dask frame.")
    if name == "predict_interval":
        calibrate(model)
    model = portable(model)
    kind = getattr(model, "classes_", np.empty(0)).dtype
    empty: Any = pd.Series(np.empty(0, kind), name="prediction")
    if columns:
        empty = pd.DataFrame(columns=columns(model), dtype=float)
    # As a task of its own, the model travels to each worker once.
    task, meta = delayed(model, traverse=False), empty.set_axis(make_meta(X).index)
    return X.map_partitions(_partition, task, name, given, empty, meta=meta)


def _partition(
    rows: pd.DataFrame, model: MetricEstimator, name: str, given: Any, empty: Any
) -> Any:
    if not len(rows):
        return empty.set_axis(rows.index)
    found = getattr(model, name)(rows, **given)
    if isinstance(empty, pd.Series):
        return pd.Series(found, rows.index, empty.dtype, empty.name)
    return pd.DataFrame(found, rows.index, empty.columns)
