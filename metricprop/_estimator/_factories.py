"""The ways to get a model other than by its constructor."""

from copy import deepcopy
from typing import Any

import numpy as np
from sklearn.base import clone

from metricprop import _model_file, _registry
from metricprop._atomic import PathLike
from metricprop._estimator._classifier import MetricPropagation
from metricprop._host import SLOTS
from metricprop._typing import Ints


def recipe(name: str, /, **parameters: Any) -> MetricPropagation:
    """Return a named assembly, unfitted, with any changes to its parameters.

    Examples:
        >>> model = mp.recipe("isd-l1", loss__lam=100)
        >>> model.loss.lam, model.graph.ridge
        (100, 0.0)
    """
    settings = dict(_registry.lookup("recipe", name))
    # A part that the caller replaces takes the recipe's settings for that part with it.
    slots = parameters.keys() & SLOTS
    replaced = tuple(f"{key}__" for key in slots if parameters[key] != settings.get(key))
    kept = {key: value for key, value in settings.items() if not key.startswith(replaced)}
    return MetricPropagation().set_params(**{**deepcopy(kept), **parameters})


def load(path: PathLike) -> MetricPropagation:
    """Read a model that `MetricPropagation.save` wrote. No code named by the file is run.

    Examples:
        >>> mp.recipe("isd-l1").fit([[0], [1], [8], [9]], [0, 0, 1, 1]).save("small.model")
        >>> mp.load("small.model").kneighbors([[8.9]], 1, return_distance=False)
        array([[3]])
    """
    return _model_file.read(path, MetricPropagation()._restore)  # noqa: SLF001 (our own class)


def fresh_copy(model: MetricPropagation, changes: dict[str, Any]) -> MetricPropagation:
    """Return an unfitted copy that, unlike a clone, takes pairs and triplets without a warning."""
    copy = type(model)(**clone(model).get_params(deep=False))
    return copy.set_params(**clone(changes, safe=False))


def for_rows(model: MetricPropagation, rows: Ints, count: int) -> MetricPropagation:
    """Return an unfitted copy for some of `count` rows, with their part of any setting by row."""
    settings, cut = model.get_params(), {}
    for name, axes in {"loss__margin": 1, "loss__threshold": 1, "graph__prior": 2}.items():
        if np.ndim(value := settings.get(name)) == axes and len(value) == count:
            cut[name] = np.asarray(value)[rows]
    return fresh_copy(model, cut)
