"""The laws of all parts, and those that hold a part to its `capabilities`."""

import pickle
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

from metricprop._estimator import MetricPropagation, MetricPropagationRegressor
from metricprop._plugins.registry import kind_of
from metricprop._runtime.errors import InputError
from metricprop.fields import DiagonalField
from metricprop.interfaces import Data, Graph, Loss, Part, Scheme, SolveOptions, forms, spelled
from metricprop.testing import _strategies
from metricprop.testing._laws import (
    _backend,
    _column,
    _graph,
    _loss,
    _metric_penalty,
    _predictor,
    _shape,
)
from metricprop.testing._trial import (
    NotApplicableError,
    Snapshot,
    Trial,
    difference,
    only_if,
    require,
    require_close,
    snapshot,
)


def parameters(part: Part, trial: Trial) -> None:
    """Every parameter has a valid default, and is kept just as it is given."""
    type(part)().validate()
    part.validate()
    for name in part.get_params(deep=False):
        marker = object()
        kept = type(part)().set_params(**{name: marker}).get_params(deep=False)[name]
        require(kept is marker, f"set_params turns {name} into {kept!r}")
    _require_same(snapshot(type(part)(**part.get_params(deep=False))), snapshot(part), "rebuilt")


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
    before = snapshot(watched)
    work(watched["part"])
    trial.example.update(pickle.loads(drawn))
    _require_same(snapshot(watched), before, "after the call")


def fits(part: Part, trial: Trial) -> None:
    """A model that holds it fits, gives probabilities or values, and the same after pickling."""
    if kind_of(part) == "column":
        X = (cells := _column.inputs(part, trial)[0]).to_frame("x")
        fitted = MetricPropagation(columns={"x": part}, n_jobs=1).fit(X, np.arange(len(cells)) % 2)
        found = pickle.loads(pickle.dumps(fitted)).predict_proba(X)
        require(np.isfinite(found), "it is not finite")
        return
    loss, graph = trial.assembly()
    slot = {"penalty": "loss__penalty", "scheme": "graph__scheme"}.get(kind_of(part), kind_of(part))
    regression = any("targets" in each.capabilities.needs for each in (part, loss, graph))
    model = MetricPropagationRegressor() if regression else MetricPropagation(unlabeled=-1)
    model.set_params(loss=clone(loss), graph=clone(graph), n_jobs=1).set_params(**{slot: part})
    data = trial.draw("data", _strategies.data_for(graph))
    y = _strategies.with_targets(data).targets if regression else data.y
    uses = loss.capabilities.uses
    read = {name: getattr(data, name) for name in ("pairs", "triplets") if name in uses}
    model.fit(data.X, y, affinity=data.affinity, **read)
    method = "predict" if regression else "predict_proba"
    models = model, pickle.loads(pickle.dumps(model))
    found, again = (getattr(each, method)(data.X, affinity=data.affinity) for each in models)
    require(np.isfinite(found), "an answer is not finite")
    if not regression:
        require(found >= 0, "a probability is negative")
        require_close(found.sum(axis=1), np.ones(len(found)), "a row's total probability, and 1")
    require_close(again, found, "an answer after and before pickling")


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
    if kind == "backend":
        held, asked = _backend.inputs(trial)
        return {"index": held, "search": asked}, lambda it: it.index(**held).nearest(k=3, **asked)
    if kind == "shape":
        weights, _ = _shape.inputs(part, trial)
        return {"weights": weights}, lambda it: it.project(weights)
    if kind == "metric_penalty":
        at = _metric_penalty.metrics(trial, "metrics")
        return {"metrics": at}, lambda it: _metric_penalty.work(it, at)
    if kind == "column":
        cells, targets = _column.inputs(part, trial)
        return {"targets": targets}, lambda it: it.transform(cells, it.fit(cells, targets, None))
    if kind == "graph":
        data = trial.data(part)
        return {"data": data}, lambda it: it.build(data)
    data = trial.data(None)
    return {"data": data}, lambda it: it.guess(data) if kind == "pilot" else it.project(data)


def _require_same_work(part: Part, other: Part, trial: Trial, when: str) -> None:
    _, work = _task(kind_of(part), trial)
    expected = snapshot({"output": work(part)})
    _require_same(snapshot({"output": work(other)}), expected, when)


def _require_same(found: Snapshot, expected: Snapshot, when: str) -> None:
    changed = difference(found, expected)
    require(not changed, f"{changed} {when}")


def gives(part: Part, trial: Trial) -> None:
    """It gives what it declares. Parts that need what it leaves out would be refused it."""
    if (declared := part.capabilities.gives) is None:
        raise NotApplicableError
    if isinstance(part, Graph):
        coupling = part.build(trial.data(part, _strategies.square()))
        found = {"neighbors": coupling.neighbors is not None, "edges": coupling.affinity.nnz > 0}
        for word, given in found.items():
            require(given or word not in declared, f"it declares {word!r}, but does not give that")
        return
    made: object = part  # a penalty is its own form
    if isinstance(part, Loss):
        made = part.problem(*_loss.inputs(part, trial))
    elif isinstance(part, Scheme):
        affinity, ridge, prior = _graph.scheme_inputs(trial)
        made = part.regularizer(affinity, ridge=ridge, prior=prior)
    for form in forms(declared):
        require(isinstance(made, form), f"it declares a {spelled(form)}, but does not give one")


def uses(part: Loss | Graph, trial: Trial) -> None:
    """An input that it leaves out of `uses` has no effect, and listed pairs and triplets have."""
    loss, graph = trial.assembly()
    data = trial.data(graph, _strategies.square())
    # A guess is made of the labels, so a part that uses one may read them too.
    changes: dict[str, dict[str, Any]] = {} if data.guess else {"labels": {"y": np.sort(data.y)}}
    for word, rows in {"pairs": [[0, 2, 1], [1, 5, -1]], "triplets": [[0, 2, 1]]}.items():
        if isinstance(part, Loss) and word in part.capabilities.uses:  # or a fit refuses them
            changes[word] = {word: np.array(rows)}
    coupling, capabilities = graph.build(data), part.capabilities
    only_if(not loss.unsupported(coupling))

    def output(data: Data, field: DiagonalField | None = None) -> Any:
        if isinstance(part, Graph):
            return snapshot(part.build(data, field))
        problem = snapshot(part.problem(data, coupling))
        return {path: leaf for path, leaf in problem.items() if not path.startswith("data.")}

    plain = output(data)
    for word in sorted(changes):
        try:
            changed = difference(output(replace(data, **changes[word])), plain)
        except InputError:
            continue  # it drops nothing silently
        if word not in capabilities.uses:
            require(not changed, f"it does not declare {word!r}, but with other ones {changed}")
        elif word != "labels":
            require(changed, f"it declares {word!r}, but they leave its constraints as they were")
    if isinstance(part, Graph) and "metrics" not in capabilities.uses:
        weights = trial.draw("weights", _strategies.weights(data.X.shape))
        changed = difference(output(data, DiagonalField(points=data.X, weights=weights)), plain)
        require(not changed, f"it does not declare 'metrics', but in a refinement {changed}")
