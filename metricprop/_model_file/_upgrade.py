"""Turns what earlier formats hold into today's records. No other code knows of old files.

In formats 1 and 2 a built-in predictor's state is a dict of arrays, and format 1 lacks some keys.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.neighbors import kneighbors_graph

from metricprop._engine import Assembly, FitResult
from metricprop._methods.pilot.classes import Blend
from metricprop._methods.pilot.experts import Experts
from metricprop._methods.pilot.kernels import Kernel
from metricprop._methods.pilot.numbers import Processes
from metricprop._methods.pilot.regression import Regression
from metricprop._methods.pilot.spreads import Spreads
from metricprop._methods.predictors.calibrated import CalibratedVote, Lines
from metricprop._methods.predictors.ensemble import Ensemble, EnsemblePredictor
from metricprop._methods.predictors.gaussian_process import GaussianProcess, Posterior
from metricprop._methods.predictors.kernel import KernelPredictor, Walks
from metricprop._methods.predictors.knn import KnnPredictor, Voters
from metricprop._methods.propagation.graphs.guided import GuidedGraph
from metricprop._plugins import registry
from metricprop._tables.encode import Column, Encoder, fold
from metricprop.interfaces import Calibration, Capabilities, Floats, Ints, MetricField

Arrays = dict[str, Any]


def upgrade_parameters(parameters: Arrays, state: Arrays) -> Arrays:
    """Return parameters that mean today what these meant up to format 3."""
    found = {"encode": "plain" if parameters["preprocess"] in ("minmax", None) else "auto"}
    found = parameters | found | ({"graph": "guided"} if parameters["graph"] == "lazy" else {})
    if isinstance(graph := found["graph"], GuidedGraph) and vars(graph)["ridge"] is None:
        graph.ridge = 3.0 if state["y"].max() >= 0 else 0.02
    if found["loss"] != "auto" or graph != "auto":
        found |= {slot: name for slot, name in _defaults(state).items() if found[slot] == "auto"}
    return found


def assembly_of(parameters: Arrays, state: Arrays) -> Assembly:
    """Return the method of a file that has only its parameters."""
    names = _defaults(state) | {"pilot": "kernel", "shape": "diagonal", "solver": "auto"}
    names |= {slot: parameters[slot] for slot in names if parameters.get(slot, "auto") != "auto"}
    parts: Arrays = {
        slot: registry.create(slot, name) if name in registry.available(slot) else name
        for slot, name in names.items()
    }
    steps = {name: parameters[name] for name in parameters.keys() & {"n_refinements", "subsample"}}
    return Assembly(**parts, **steps)


def upgrade_encoder(encoder: Encoder) -> Encoder:
    """Give a command's columns their notation, which up to format 3 was kept with the reader's."""
    if not (reading := encoder.reading):
        return encoder

    def column(old: Column) -> Column:
        day_first, last_year = reading["dates"].get(fold(old.name), (None, None))
        return replace(
            old, decimal=reading["proven_decimal"], day_first=day_first,
            last_year=last_year or old.last_year, folds=old.folds or old.kind == "text",
        )  # fmt: skip

    kept = {name: reading[name] for name in ("decimal", "missing")}
    return replace(encoder, columns=tuple(map(column, encoder.columns)), reading=kept)


def inputs_of(assembly: Assembly, field: MetricField) -> Arrays:
    """Stand in for a user's graph, which these formats lack and a calibration needs."""
    if "affinity" not in getattr(assembly.graph, "capabilities", Capabilities()).needs:
        return {}
    edges = kneighbors_graph(field.points, min(10, len(field.points) - 1))
    return {"affinity": sparse.csr_array(edges.maximum(edges.T))}


def _defaults(state: Arrays) -> dict[str, str]:
    predictor = "ensemble" if "classes" in state else "gaussian-process"
    return {"basis": "relevance", "graph": "guided", "loss": "given", "predictor": predictor}


def upgrade(result: FitResult) -> FitResult:
    """Return the result with a typed state. A plugin's state stays as the plugin wrote it."""
    predictor = result.predictor
    if isinstance(predictor, KernelPredictor) and "n_voters" in result.state:
        # Format 1 holds a vote in its place if there were more than 2,500 labels.
        result = replace(result, predictor=KnnPredictor(direction=predictor.direction))
    convert = _CONVERTERS.get(type(result.predictor))
    if not (convert and result.state):
        return result
    return replace(result, state=convert(result.state, result.of_seen_rows()))


def upgrade_answers(answers: Arrays) -> Arrays:
    """Return the task's own arrays. A regressor's values had no limits."""
    return {**answers, "limits": np.array([-np.inf, np.inf])} if "estimates" in answers else answers


def _ensemble(state: Arrays, fit: FitResult) -> Ensemble:
    assert isinstance(fit.predictor, EnsemblePredictor)
    rates = state["scales"]
    second = Kernel(rates=rates[1], directions=state["directions"])
    second = replace(second, form="linear") if "linear" in state else second
    kernels, counts = (
        (Kernel(rates=rates[0]), second),
        np.bincount(fit.y[state["anchors"]]).astype(float),
    )
    experts = []
    for rows, prefix, shares in (("anchors", "", 1 / counts.sum()), ("added", "added ", 0.0)):
        if rows in state:
            anchors, on_points = _anchors(state, state[rows], fit)
            regressions = _regressions(state, kernels, anchors, prefix)
            experts.append(Experts(regressions=regressions, shares=shares * counts))
    blend = Blend(
        weights=state["weights"], shrinkage=state["caution"].item(), exceptions=0.0 * counts
    )
    return Ensemble(
        experts=experts, on_points=on_points, blend=blend, order=state["order"],
        calibration=Calibration(left_out=state["left out"], class_weights=state["class weights"]),
        measure=fit.predictor.direction or ("reference" if state["by reference"][0] else "query"),
        masses=state["spread"],
    )  # fmt: skip


def _posterior(state: Arrays, fit: FitResult) -> Posterior:
    anchors, on_points = _anchors(state, state["anchors"], fit)
    (rough, smooth), (centre, unit) = state["scales"], state["centre and unit"]
    kernels = Kernel(rates=rough), Kernel(rates=smooth, form="matern")
    spreads = Spreads(
        anchors=anchors, misses=state["misses"], scales=state["spread scales"],
        noise=state["noise"].item(),
    )  # fmt: skip
    processes = Processes(
        regressions=_regressions(state, kernels, anchors, ""), centre=centre, unit=unit,
        spreads=spreads, errors=state["errors"],
    )  # fmt: skip
    return Posterior(processes=processes, on_points=on_points)


def _anchors(state: Arrays, rows: Ints, fit: FitResult) -> tuple[Floats, bool]:
    """Return what a model knew of some rows, and whether those are points and not features."""
    columns, factors, projection = state["columns"], state["factors"], fit.projection
    points = fit.field.points[rows]
    if np.array_equal(columns, np.arange(points.shape[1])) and (factors == 1).all():
        return points, True
    return (points - projection.offset)[:, columns] / factors, False


def _regressions(
    state: Arrays, kernels: tuple[Kernel, Kernel], anchors: Floats, prefix: str
) -> list[Regression]:
    return [
        Regression(
            kernel=kernel, anchors=anchors, members=state[f"{prefix}members {number}"],
            coefficients=state[f"{prefix}coefficients {number}"],
            sites=state[f"{prefix}centres {number}"],
        )
        for number, kernel in enumerate(kernels)
    ]  # fmt: skip


def _walks(state: Arrays, fit: FitResult) -> Walks:
    kernel, anchors = Kernel(rates=1 / state["unit"]), fit.field.points[fit.y >= 0]
    regression = Regression.whole(kernel, anchors, state["coefficients"])
    if "members" in state:
        sites = state["centres"] - kernel.coordinates(anchors[0])
        cells = {name: state[name] for name in ("members", "coefficients")}
        regression = replace(regression, sites=sites, **cells)
    return Walks(
        regression=regression, walked=state["spread"],
        order=state.get("order", np.arange(len(fit.y))),
        class_weights=state.get("class weights", np.ones(1)),
    )  # fmt: skip


def _voters(state: Arrays, fit: FitResult) -> Voters:
    return Voters(
        rows=state.get("voters", np.flatnonzero(fit.y >= 0)), size=int(state["n_voters"][0]),
        weights=state.get("weights", np.ones(len(fit.y))), targets=state.get("targets"),
        errors=state.get("errors"),
    )  # fmt: skip


def _lines(state: Arrays, fit: FitResult) -> Lines:
    shares, weights = state.get("shares", np.zeros(1)), state.get("weights", np.ones(1))
    return Lines(coefficients=state["lines"], shares=shares, weights=weights)


_CONVERTERS: dict[type, Any] = {
    EnsemblePredictor: _ensemble,
    GaussianProcess: _posterior,
    KernelPredictor: _walks,
    KnnPredictor: _voters,
    CalibratedVote: _lines,
}
