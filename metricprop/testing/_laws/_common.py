"""The laws of all parts."""

import pickle
from collections.abc import Callable, Iterator, Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import clone

from metricprop._estimator import MetricPropagation
from metricprop._registry import kind_of
from metricprop.interfaces import Part, SolveOptions
from metricprop.testing import _strategies
from metricprop.testing._laws import _graph, _loss, _predictor
from metricprop.testing._trial import Trial, require, require_close

Snapshot = dict[str, NDArray[Any]]


def parameters(part: Part, trial: Trial) -> None:
    """Every parameter has a valid default, and is kept just as it is given."""
    type(part)().validate()
    part.validate()
    for name in part.get_params(deep=False):
        marker = object()
        kept = type(part)().set_params(**{name: marker}).get_params(deep=False)[name]
        require(kept is marker, f"set_params turns {name} into {kept!r}")
    _require_same(_snapshot(type(part)(**part.get_params(deep=False))), _snapshot(part), "rebuilt")


def repeatable(part: Part, trial: Trial) -> None:
    """The same input gives the same output; any randomness comes from `data.seed`."""
    _require_same_work(part, part, trial, "the second time")


def cloning(part: Part, trial: Trial) -> None:
    """A clone does the same as the original."""
    _require_same_work(part, clone(part), trial, "from the clone")


def pickling(part: Part, trial: Trial) -> None:
    """A pickled copy does the same as the original."""
    _require_same_work(part, pickle.loads(pickle.dumps(part)), trial, "from the pickled copy")


def inputs_unchanged(part: Part, trial: Trial) -> None:
    """It changes neither its inputs nor itself."""
    inputs, work = _task(kind_of(part), trial)
    # Taken first, so that the report shows the example as it was drawn.
    watched, drawn = {"part": clone(part), **inputs}, pickle.dumps(trial.example)
    before = _snapshot(watched)
    work(watched["part"])
    trial.example.update(pickle.loads(drawn))
    _require_same(_snapshot(watched), before, "after the call")


def fits(part: Part, trial: Trial) -> None:
    """A model that holds it fits, gives probabilities, and gives the same after pickling."""
    loss, graph = trial.assembly()
    slot = {"penalty": "loss__penalty", "scheme": "graph__scheme"}.get(kind_of(part), kind_of(part))
    model = MetricPropagation(loss=clone(loss), graph=clone(graph), unlabeled=-1, n_jobs=1)
    data = trial.draw("data", _strategies.data_for(graph))
    model.set_params(**{slot: part})
    model.fit(data.X, data.y, affinity=data.affinity, pairs=data.pairs, triplets=data.triplets)
    shares = model.predict_proba(data.X, affinity=data.affinity)
    require(shares >= 0, "a probability is negative or not a number")
    require_close(shares.sum(axis=1), np.ones(len(shares)), "a row's total probability, and 1")
    again = pickle.loads(pickle.dumps(model)).predict_proba(data.X, affinity=data.affinity)
    require_close(again, shares, "a probability after and before pickling")


LAWS = parameters, repeatable, cloning, pickling, inputs_unchanged, fits


def _task(kind: str, trial: Trial) -> tuple[dict[str, object], Callable[[Any], object]]:
    """Draw inputs for a part of this kind, and return them with its work on them."""
    part = trial.subject.part
    if kind == "penalty":
        z = trial.draw("z", _strategies.weights((4,)).map(lambda w: w - 1))
        return {"z": z}, lambda it: {"value": it.value(z), "derivative": it.derivative(z)}
    if kind == "loss":
        data, coupling = _loss.inputs(part, trial)
        return {"data": data, "coupling": coupling}, lambda it: it.problem(data, coupling)
    if kind == "scheme":
        affinity, ridge, prior = _graph.scheme_inputs(trial)
        return {"affinity": affinity}, lambda it: it.regularizer(affinity, ridge=ridge, prior=prior)
    if kind == "solver":
        problem = trial.problem(wide_scales=False)
        return {"problem": problem}, lambda it: it.solve(problem, SolveOptions())
    if kind == "predictor":
        field, data, queries = _predictor.inputs(trial)
        inputs: dict[str, object] = {"field": field, "data": data, "queries": queries}
        return inputs, lambda it: _predictor.scores(it, field, data, queries)
    if kind == "graph":
        data = trial.draw("data", _strategies.data_for(part))
        return {"data": data}, lambda it: it.build(data)
    data = trial.draw("data", _strategies.datasets())
    return {"data": data}, lambda it: it.project(data)


def _require_same_work(part: Part, other: Part, trial: Trial, when: str) -> None:
    _, work = _task(kind_of(part), trial)
    expected = _snapshot({"output": work(part)})
    _require_same(_snapshot({"output": work(other)}), expected, when)


def _require_same(found: Snapshot, expected: Snapshot, when: str) -> None:
    odd = sorted(found.keys() ^ expected.keys())
    require(not odd, f"{', '.join(odd)} comes or goes {when}")
    for path, array in expected.items():
        same = array.shape == found[path].shape and (
            np.allclose(found[path], array, rtol=1e-9, atol=1e-12, equal_nan=True)
            if array.dtype.kind == found[path].dtype.kind == "f"
            else np.array_equal(found[path], array)
        )
        require(same, f"{path} is different {when}")


def _snapshot(value: object) -> Snapshot:
    """Copy every number and string that a value holds, by its path."""
    return {path.lstrip("."): np.array(leaf) for path, leaf in _leaves(value, "")}


def _leaves(value: Any, path: str) -> Iterator[tuple[str, object]]:
    if isinstance(value, Part):
        value = vars(value)
    elif is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in fields(value)}
    elif isinstance(value, list | tuple):
        value = dict(enumerate(value))
    if isinstance(value, Mapping):
        for name, inner in value.items():
            yield from _leaves(inner, f"{path}.{name}")
    elif isinstance(value, np.ndarray | np.generic | int | float | str):
        yield path, value
    else:
        yield path, value.toarray() if sparse.issparse(value) else type(value).__name__
