"""The ways to get a model other than by its constructor."""

from copy import deepcopy
from typing import Any

from sklearn.base import clone

from metricprop import _model_file
from metricprop._estimator._base import Same
from metricprop._estimator._classifier import MetricPropagation
from metricprop._estimator._metrics import MetricEstimator
from metricprop._estimator._regressor import MetricPropagationRegressor
from metricprop._estimator._resampling import held_out
from metricprop._methods.holdout import Split
from metricprop._model_file import SavedModel
from metricprop._plugins import registry
from metricprop._plugins.slots import updated
from metricprop._runtime.atomic import PathLike
from metricprop.interfaces import Data, Ints, Loss

Model = MetricPropagation | MetricPropagationRegressor


def recipe(name: str, /, **parameters: Any) -> Any:
    """Return a named assembly, unfitted, with any changes to its parameters.

    A part that you pass, by name or as an instance, replaces the recipe's and all its settings.
    The model is a `MetricPropagation`, or the regressor if its loss needs numeric targets.

    Examples:
        >>> model = mp.recipe("isd-l1", loss__lam=100)
        >>> model.loss.lam, model.graph.ridge
        (100, 0.0)
    """
    model = assemble(MetricPropagation(), name, parameters)
    named = isinstance(model.loss, str) and model.loss in registry.available("loss")
    loss = registry.create("loss", str(model.loss)) if named else model.loss
    if isinstance(loss, Loss) and "targets" in loss.capabilities.needs:
        return assemble(MetricPropagationRegressor(), name, parameters)
    return model


def assemble(model: Same, name: str, parameters: dict[str, Any]) -> Same:
    """Set a new model to a recipe, with changes."""
    settings = dict(registry.lookup("recipe", name))
    return model.set_params(**updated(deepcopy(settings), parameters))


def load(path: PathLike) -> Any:
    """Read a classifier or a regressor that `save` wrote. No code named by the file is run.

    Examples:
        >>> mp.recipe("isd-l1").fit([[0], [1], [8], [9]], [0, 0, 1, 1]).save("small.model")
        >>> mp.load("small.model").kneighbors([[8.9]], 1, return_distance=False)
        array([[3]])
    """

    def restore(saved: SavedModel) -> MetricEstimator:
        model = MetricPropagation() if "classes" in saved.answers else MetricPropagationRegressor()
        return model._restore(saved)  # noqa: SLF001 (our own classes)

    return _model_file.read(path, restore)


def fresh_copy(model: Same, changes: dict[str, Any]) -> Same:
    """Return an unfitted copy that, unlike a clone, takes pairs and triplets without question."""
    copy = type(model)(**clone(model).get_params(deep=False))
    return copy.set_params(**clone(changes, safe=False))


def for_rows(model: Same, rows: Ints, count: int) -> Same:
    """Return an unfitted copy for some of `count` rows, with their part of any setting by row."""
    entries = model._assembly().entries(rows, count).items()  # noqa: SLF001
    changes = {f"{slot}__{name}": cut for slot, own in entries for name, cut in own.items()}
    return fresh_copy(model, changes)


def planned_parts(model: Model) -> dict[str, Any]:
    """Return the part that a fit would take for each slot."""
    return dict(model._assembly().parts)  # noqa: SLF001


def held_out_by(data: Data, model: Model) -> Split:
    """Say which labels a model would hide together."""
    return held_out(data, model._assembly())  # noqa: SLF001
