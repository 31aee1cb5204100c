"""Published metric learners, and the experiments of the ISD and ISMETS papers."""

from collections.abc import Iterator

from metricprop.hookspecs import Entry, hookimpl

METRICPROP_API = 4

# --8<-- [start:recipes]
_GLOBAL = {"shape": "global-full", "basis": "pca", "graph": "knn", "graph__ridge": 1e-4}
_LOGDET = {"metric_penalty": "logdet"}
_REFINED = {"graph__ridge": 0.0, "n_refinements": 1}  # it finds the neighbours again
_CLASSICS: dict[str, tuple[str, dict[str, object]]] = {
    "itml": ("Information-theoretic metric learning (Davis et al., 2007).", {**_LOGDET}),
    "mmc": ("The Mahalanobis metric for clustering (Xing et al., 2002).", {}),
    "lsml": ("Least-squares metric learning (Liu et al., 2012).", {**_LOGDET}),
    "mcml": ("Metric learning by collapsing classes (Globerson and Roweis, 2005).", {}),
    "ldml": ("Logistic discriminant metric learning (Guillaumin et al., 2009).", {}),
    "nca": ("Neighbourhood components analysis (Goldberger et al., 2004).", {**_REFINED}),
    "mlkr": ("Metric learning for kernel regression (Weinberger and Tesauro, 2007).", {**_REFINED}),
}
# --8<-- [end:recipes]

_PARTS = {
    "basis": {
        "lmnn": "_lmnn:LmnnBasis",
        "dne": "_spectral:DneBasis",
        "sda": "_spectral:SdaBasis",
        "scml": "_scml:ScmlBasis",
    },
    "loss": {
        "mm-lmnn": "_lmnn:MmLmnnLoss",
        "scml-local": "_scml:ScmlLocalLoss",
        **{name: f"_classics:{name.title()}" for name in _CLASSICS},
    },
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
    for name, (summary, parameters) in _CLASSICS.items():
        settings = _KNN | _GLOBAL | {"loss": name} | parameters
        yield Entry(kind="recipe", name=name, target=settings, summary=summary)


@hookimpl
def metricprop_commands() -> dict[str, object]:
    from metricprop_baselines.experiments.command import app

    return {"reproduce": app}
