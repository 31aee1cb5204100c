"""The built-in parts and recipes, registered as any plugin's are."""

from collections.abc import Iterator

from metricprop.hookspecs import Entry, hookimpl

METRICPROP_API = 1

# Of a kind's parts, an earlier one is chosen or suggested before a later one.
_PARTS = {
    "loss": {
        "pair": "losses._pair:PairLoss",
        "self-training": "losses._self_training:SelfTrainingLoss",
        "triplet": "losses._triplet:TripletLoss",
        "least-squares": "losses._least_squares:LeastSquaresLoss",
        "ismets": "losses._ismets:IsmetsLoss",
        "none": "losses._none:NoLoss",
    },
    "penalty": {
        "hinge": "penalties._piecewise:Hinge",
        "squared-hinge": "penalties._piecewise:SquaredHinge",
        "huber-hinge": "penalties._piecewise:HuberHinge",
        "squared": "penalties._piecewise:Squared",
        "logistic": "penalties._logistic:Logistic",
    },
    "graph": {
        "knn": "graphs._knn:KnnGraph",
        "guided": "graphs._guided:GuidedGraph",
        "dense": "graphs._dense:DenseGraph",
        "precomputed": "graphs._precomputed:PrecomputedGraph",
        "identity": "graphs._identity:IdentityGraph",
    },
    "scheme": {
        "pairwise": "schemes._laplacian:Pairwise",
        "normalized": "schemes._laplacian:Normalized",
        "iterated": "schemes._laplacian:Iterated",
        "network-lasso": "schemes._network_lasso:NetworkLasso",
    },
    "solver": {
        "auto": "solvers._auto:AutoSolver",
        "native": "solvers._native:NativeSolver",
        "primal-dual": "solvers._primal_dual:PrimalDualSolver",
        "variational": "solvers._variational:VariationalSolver",
        "cvxpy": "solvers._cvxpy:CvxpySolver",
        "osqp": "solvers._osqp:OsqpSolver",
        "alternating": "solvers._alternating:AlternatingSolver",
    },
    "predictor": {
        "ensemble": "predictors._ensemble:EnsemblePredictor",
        "kernel": "predictors._kernel:KernelPredictor",
        "gaussian-process": "predictors._gaussian_process:GaussianProcess",
        "knn": "predictors._knn:KnnPredictor",
        "calibrated-vote": "predictors._calibrated:CalibratedVote",
    },
    "basis": {
        "identity": "bases._identity:IdentityBasis",
        "discriminant": "bases._discriminant:DiscriminantBasis",
        "relevance": "bases._relevance:RelevanceBasis",
        "pca": "bases._pca:PcaBasis",
    },
    "backend": {"cpu": "backends._cpu:CpuBackend"},
    "field": {"diagonal": "fields:DiagonalField", "mixture": "fields:MixtureField"},
}

_PAPER: dict[str, object] = {
    "preprocess": "minmax",
    "basis": "identity",
    "predictor": "knn",
    "predictor__n_neighbors": 5,
    "predictor__weights": "uniform",
    "predictor__direction": "query",
}
_PAPER_GRAPH = {"graph": "knn", "graph__n_neighbors": 10, "graph__bandwidth": "mean"}
_ISD = {
    **_PAPER,
    **_PAPER_GRAPH,
    "graph__ridge": 0.0,
    "loss": "pair",
    "loss__lam": 1000.0,
    "loss__margin": 0.0,
    "loss__n_same": 5,
}
_FROME: dict[str, object] = {
    "preprocess": "minmax",
    "basis": "identity",
    "graph": "identity",
    "loss": "triplet",
    "predictor": "calibrated-vote",
}

_RECIPES: dict[str, tuple[str, dict[str, object]]] = {
    "default": ("The most accurate assembly that we know; a release may improve it.", {}),
    "isd-l1": ("Instance-specific distances with the hinge (Zhan et al., 2009).", _ISD),
    "isd-l2": (
        "Instance-specific distances with the squared hinge and free margins.",
        {**_ISD, "loss__penalty": "squared-hinge", "loss__free_margin": True},
    ),
    "fsm": ("A metric for each labelled row, from triplets (Frome et al., 2006).", _FROME),
    "fssm": (
        "Globally consistent metrics from triplets (Frome et al., 2007).",
        {**_FROME, "loss__consistent": True},
    ),
    "ismets": (
        "A Bayesian mixture of full metrics (Ye et al., 2016).",
        {**_PAPER, **_PAPER_GRAPH, "loss": "ismets"},
    ),
    "euclidean": (
        "Plain Euclidean 5-NN, as a baseline.",
        {**_PAPER, "loss": "none", "graph": "identity", "graph__prior": 1.0},
    ),
}

AUTO = {
    "loss": "self-training",
    "graph": "guided",
    "predictor": "ensemble",
    "basis": "relevance",
    "backend": "cpu",
}
"""The default method's part for each slot that is left at "auto"."""


@hookimpl
def metricprop_parts() -> Iterator[Entry]:
    for kind, targets in _PARTS.items():
        for name, target in targets.items():
            yield Entry(kind=kind, name=name, target=f"metricprop.{target}")
    for name, (summary, parameters) in _RECIPES.items():
        yield Entry(kind="recipe", name=name, target=parameters, summary=summary)
