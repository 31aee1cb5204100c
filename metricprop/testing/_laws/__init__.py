"""The laws of each kind, the more specific first."""

from metricprop.testing._laws import (
    _backend,
    _basis,
    _column,
    _common,
    _field,
    _graph,
    _loss,
    _metric_penalty,
    _penalty,
    _pilot,
    _predictor,
    _shape,
    _solver,
)
from metricprop.testing._laws._common import gives, uses
from metricprop.testing._trial import Law

_OWN: dict[str, tuple[Law, ...]] = {
    "loss": (*_loss.LAWS, gives, uses),
    "penalty": (*_penalty.LAWS, gives),
    "graph": (*_graph.GRAPH_LAWS, gives, uses),
    "scheme": (*_graph.SCHEME_LAWS, gives),
    "solver": _solver.LAWS,
    "predictor": _predictor.LAWS,
    "pilot": _pilot.LAWS,
    "shape": _shape.LAWS,
    "metric_penalty": _metric_penalty.LAWS,
    "column": _column.LAWS,
    "basis": _basis.LAWS,
    "backend": _backend.LAWS,
}
LAWS = {kind: (*laws, *_common.LAWS) for kind, laws in _OWN.items()} | {"field": _field.LAWS}
