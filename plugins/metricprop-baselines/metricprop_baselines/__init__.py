"""The metric learners that the ISD and ISMETS papers compare with, and their experiments."""

from collections.abc import Iterator

from metricprop.hookspecs import Entry, hookimpl

METRICPROP_API = 4

_PARTS = {
    "basis": {
        "lmnn": "_lmnn:LmnnBasis",
        "dne": "_spectral:DneBasis",
        "sda": "_spectral:SdaBasis",
        "scml": "_scml:ScmlBasis",
    },
    "loss": {"mm-lmnn": "_lmnn:MmLmnnLoss", "scml-local": "_scml:ScmlLocalLoss"},
    "solver": {"descent": "_descent:DescentSolver"},
    "field": {"per-class": "_fields:PerClassField", "compositional": "_fields:CompositionalField"},
}

_KNN: dict[str, object] = {
    "preprocess": "minmax",
    "encode": "plain",
    "basis": "identity",
    "loss": "none",
    "graph": "identity",
    "graph__prior": 1.0,
    "predictor": "knn",
    "predictor__n_neighbors": 5,
    "predictor__weights": "uniform",
    "predictor__direction": "query",
}

_RECIPES: dict[str, tuple[str, dict[str, object]]] = {
    "lmnn": ("Large-margin nearest neighbours (Weinberger and Saul, 2009).", {"basis": "lmnn"}),
    "mm-lmnn": (
        "LMNN, then a metric for each class (Weinberger and Saul, 2009).",
        {
            "basis": "lmnn",
            "loss": "mm-lmnn",
            "solver": "descent",
            "predictor__direction": "reference",
        },
    ),
    "dne": ("Discriminant neighbourhood embedding (Zhang et al., 2007).", {"basis": "dne"}),
    "sda": ("Semi-supervised discriminant analysis (Cai et al., 2007).", {"basis": "sda"}),
    "scml-global": ("One sparse sum of rank-one metrics (Shi et al., 2014).", {"basis": "scml"}),
    "scml-local": (
        "A sparse sum of rank-one metrics that varies smoothly (Shi et al., 2014).",
        {"loss": "scml-local", "solver": "descent"},
    ),
}


@hookimpl
def metricprop_parts() -> Iterator[Entry]:
    for kind, targets in _PARTS.items():
        for name, target in targets.items():
            yield Entry(kind=kind, name=name, target=f"{__name__}.{target}")
    for name, (summary, parameters) in _RECIPES.items():
        yield Entry(kind="recipe", name=name, target=_KNN | parameters, summary=summary)


@hookimpl
def metricprop_commands() -> dict[str, object]:
    from metricprop_baselines.experiments.command import app

    return {"reproduce": app}
