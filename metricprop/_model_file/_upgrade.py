"""Turns what earlier formats hold into today's records. No other code knows of old files.

In formats 1 and 2 a built-in predictor's state is a dict of arrays, and format 1 lacks some keys.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.neighbors import kneighbors_graph

from metricprop._encode import Column, Encoder, fold
from metricprop._engine import Assembly, FitResult
from metricprop._methods.calibration import class_sizes
from metricprop._plugins import registry
from metricprop.interfaces import Capabilities, Floats, Ints, MetricField, Part

Arrays = dict[str, Any]

# Format 3's names of records, and of their fields.
_RECORDS = {
    "experts": "class-model", "processes": "number-model", "spreads": "deviations",
    "reach": "labelled-range", "reading": "field-factors", "blend": "stacking",
}  # fmt: skip
_FIELDS = {
    "kernel": {"rates": "inverse_lengths"},
    "regression": {"stretches": "factors"},
    "experts": {"shares": "frequencies"},
    "processes": {"spreads": "deviations"},
    "spreads": {"misses": "residuals"},
    "reach": {"usual": "threshold", "shares": "importance"},
    "trend": {"reach": "labelled_range"},
    "reading": {"variances": "weights"},
    "local": {"reading": "keys", "rival": "mix", "share": "weight"},
    "posterior": {"processes": "model"},
    "ensemble": {
        "experts": "models", "blend": "stacking", "reach": "labelled_range", "homes": "cells",
        "neglect": "unreached",
    },
}  # fmt: skip


def record(y: Ints, name: str, /, **old: Any) -> Any:
    """Return today's record for one of format 3, in a model with these labels."""
    if name == "blend":
        weights, counts, kept = old["weights"], np.bincount(y[y >= 0]), 1 - old["exceptions"].sum()
        sizes = np.maximum(class_sizes(y) / counts.sum(), 1e-300)
        old = {
            "weights": weights[:3],
            "intercepts": weights[:2].sum() * counts / counts.sum() + weights[3] * np.log(sizes),
            "floor": kept * old["shrinkage"] * sizes + old["exceptions"],
        }
    elif name == "ensemble":
        old["ignorance"] = old["calibration"].class_weights / old["masses"].shape[1]
        old["neglect"] = None if old.get("neglect") is None else old["neglect"] / 2
    elif name == "trend":
        old["growth"] = old["slopes"] / (old.pop("level") or np.inf)
    elif name == "reading":
        old["means"] = np.ones(1)
    elif name == "local":
        old["reading"] = replace(old["reading"], means=old.pop("means"))
    fields = {_FIELDS.get(name, {}).get(key, key): value for key, value in old.items()}
    return registry.lookup("record", _RECORDS.get(name, name))(**fields)


def intervals(answers: Arrays) -> Arrays:
    """Return a regressor's limits. They held everywhere, and up to format 2 there were none."""
    if "estimates" not in answers:
        return {}
    ends = answers.pop("limits", np.array([-np.inf, np.inf]))
    intervals = registry.lookup("record", "intervals")
    return {"intervals": intervals(limits=ends, values=ends, beyond=ends)}


def parameters(parameters: Arrays, state: Arrays) -> Arrays:
    """Return parameters that mean today what these meant up to format 3."""
    found = {"encode": "plain" if parameters["preprocess"] in ("minmax", None) else "auto"}
    found = parameters | found | ({"graph": "guided"} if parameters["graph"] == "lazy" else {})
    graph: Any = found["graph"]
    guided = isinstance(graph, Part) and registry.name_of(graph) == "guided"
    if guided and vars(graph).get("ridge", 0) is None:
        graph.set_params(ridge=3.0 if state["y"].max() >= 0 else 0.02)
    if found["loss"] != "auto" or graph != "auto":
        found |= {slot: name for slot, name in _defaults(state).items() if found[slot] == "auto"}
    return found


def assembly(parameters: Arrays, state: Arrays) -> Assembly:
    """Return the method of a file that has only its parameters."""
    names = _defaults(state) | {"pilot": "kernel", "shape": "diagonal", "solver": "auto"}
    names |= {slot: parameters[slot] for slot in names if parameters.get(slot, "auto") != "auto"}
    parts: Arrays = {
        slot: registry.create(slot, name) if name in registry.available(slot) else name
        for slot, name in names.items()
    }
    steps = {name: parameters[name] for name in parameters.keys() & {"n_refinements", "subsample"}}
    return Assembly(**parts, **steps)


def encoder(encoder: Encoder) -> Encoder:
    """Give a command's columns their notation, which up to format 3 was kept with the reader's."""
    reading = encoder.reading

    def column(old: Column) -> Column:
        if old.part and (old.folds or reading):
            old = replace(old, state=replace(old.state, spelling="tidy"))
        if not reading:
            return old
        day_first, last_year = reading["dates"].get(fold(old.name), (None, None))
        return replace(
            old, decimal=reading["proven_decimal"], day_first=day_first,
            last_year=last_year or old.last_year, folds=old.folds or old.kind == "text",
        )  # fmt: skip

    kept = {name: reading[name] for name in ("decimal", "missing") if reading}
    return replace(encoder, columns=tuple(map(column, encoder.columns)), reading=kept)


def inputs(assembly: Assembly, field: MetricField) -> Arrays:
    """Stand in for a user's graph, which these formats lack and a calibration needs."""
    if "affinity" not in getattr(assembly.graph, "capabilities", Capabilities()).needs:
        return {}
    edges = kneighbors_graph(field.points, min(10, len(field.points) - 1))
    return {"affinity": sparse.csr_array(edges.maximum(edges.T))}


def _defaults(state: Arrays) -> dict[str, str]:
    predictor = "ensemble" if "classes" in state else "gaussian-process"
    return {"basis": "relevance", "graph": "guided", "loss": "given", "predictor": predictor}


def state(result: FitResult) -> FitResult:
    """Return the result with a typed state. A plugin's state stays as the plugin wrote it."""
    name = registry.name_of(result.predictor)
    if name == "kernel" and "n_voters" in result.state:
        # Format 1 holds a vote in its place if there were more than 2,500 labels.
        name, direction = "knn", result.predictor.get_params()["direction"]
        result = replace(result, predictor=registry.create("predictor", name, direction=direction))
    if not (name in _CONVERTERS and result.state):
        return result
    convert, new = _CONVERTERS[name], partial(record, result.y)
    return replace(result, state=convert(new, result.state, result.of_seen_rows()))


def _ensemble(new: Any, state: Arrays, fit: FitResult) -> Any:
    (first, second), form = state["scales"], "linear" if "linear" in state else "laplacian"
    kernels = (
        new("kernel", rates=first),
        new("kernel", rates=second, directions=state["directions"], form=form),
    )
    experts, counts = [], np.bincount(fit.y[state["anchors"]]).astype(float)
    for rows, prefix, shares in (("anchors", "", 1 / counts.sum()), ("added", "added ", 0.0)):
        if rows in state:
            anchors, on_points = _anchors(state, state[rows], fit)
            regressions = _regressions(new, state, kernels, anchors, prefix)
            experts.append(new("experts", regressions=regressions, shares=shares * counts))
    blend = new(
        "blend", weights=state["weights"], shrinkage=state["caution"].item(), exceptions=0 * counts
    )
    left_out, weights = state["left out"], state["class weights"]
    calibration = new("calibration", left_out=left_out, class_weights=weights)
    direction = "reference" if state["by reference"][0] else "query"
    return new(
        "ensemble", experts=experts, on_points=on_points, blend=blend, order=state["order"],
        calibration=calibration, measure=fit.predictor.get_params()["direction"] or direction,
        masses=state["spread"],
    )  # fmt: skip


def _posterior(new: Any, state: Arrays, fit: FitResult) -> Any:
    anchors, on_points = _anchors(state, state["anchors"], fit)
    (rough, smooth), (centre, unit) = state["scales"], state["centre and unit"]
    kernels = new("kernel", rates=rough), new("kernel", rates=smooth, form="matern")
    spreads = new(
        "spreads", anchors=anchors, misses=state["misses"], scales=state["spread scales"],
        noise=state["noise"].item(),
    )  # fmt: skip
    processes = new(
        "processes", regressions=_regressions(new, state, kernels, anchors, ""), centre=centre,
        unit=unit, spreads=spreads, errors=state["errors"],
    )  # fmt: skip
    return new("posterior", processes=processes, on_points=on_points)


def _anchors(state: Arrays, rows: Ints, fit: FitResult) -> tuple[Floats, bool]:
    """Return what a model knew of some rows, and whether those are points and not features."""
    columns, factors, projection = state["columns"], state["factors"], fit.projection
    points = fit.field.points[rows]
    if np.array_equal(columns, np.arange(points.shape[1])) and (factors == 1).all():
        return points, True
    return (points - projection.offset)[:, columns] / factors, False


def _regressions(new: Any, state: Arrays, kernels: Any, anchors: Floats, prefix: str) -> list[Any]:
    return [
        new(
            "regression", kernel=kernel, anchors=anchors,
            members=state[f"{prefix}members {number}"],
            coefficients=state[f"{prefix}coefficients {number}"],
            sites=state[f"{prefix}centres {number}"],
        )
        for number, kernel in enumerate(kernels)
    ]  # fmt: skip


def _walks(new: Any, state: Arrays, fit: FitResult) -> Any:
    kernel, anchors = new("kernel", rates=1 / state["unit"]), fit.field.points[fit.y >= 0]
    members = state.get("members", np.arange(len(anchors))[None])
    regression = new(
        "regression", kernel=kernel, anchors=anchors, members=members,
        coefficients=state["coefficients"].reshape(*members.shape, -1),
        sites=state.get("centres", anchors[:0]) - kernel.embed(anchors[0]),
    )  # fmt: skip
    return new(
        "walks", regression=regression, walked=state["spread"],
        order=state.get("order", np.arange(len(fit.y))),
        class_weights=state.get("class weights", np.ones(1)),
    )  # fmt: skip


def _voters(new: Any, state: Arrays, fit: FitResult) -> Any:
    return new(
        "voters", rows=state.get("voters", np.flatnonzero(fit.y >= 0)),
        size=int(state["n_voters"][0]), weights=state.get("weights", np.ones(len(fit.y))),
        targets=state.get("targets"), errors=state.get("errors"),
    )  # fmt: skip


def _lines(new: Any, state: Arrays, fit: FitResult) -> Any:
    shares, weights = state.get("shares", np.zeros(1)), state.get("weights", np.ones(1))
    return new("lines", coefficients=state["lines"], shares=shares, weights=weights)


_CONVERTERS = {
    "ensemble": _ensemble,
    "gaussian-process": _posterior,
    "kernel": _walks,
    "knn": _voters,
    "calibrated-vote": _lines,
}
