"""The built-in parts and recipes, registered as any plugin's are."""

from collections.abc import Iterator

from metricprop.hookspecs import Entry, hookimpl

METRICPROP_API = 1

# Of a kind's parts, an earlier one is chosen or suggested before a later one.
PARTS = {
    "loss": {
        "pair": "_methods.convex.losses:PairLoss",
        "self-training": "_methods.convex.losses:SelfTrainingLoss",
        "triplet": "_methods.convex.losses:TripletLoss",
        "least-squares": "_methods.convex.losses:LeastSquaresLoss",
        "softmax": "_methods.convex.softmax:SoftmaxLoss",
        "scatter": "_methods.scatter:ScatterLoss",
        "ismets": "_methods.mixture.ismets:IsmetsLoss",
        "none": "_methods.convex.losses:NoLoss",
        "given": "_default.parts:GivenLoss",
    },
    "penalty": {
        "hinge": "_methods.convex.penalties:Hinge",
        "squared-hinge": "_methods.convex.penalties:SquaredHinge",
        "huber-hinge": "_methods.convex.penalties:HuberHinge",
        "squared": "_methods.convex.penalties:Squared",
        "logistic": "_methods.convex.penalties:Logistic",
    },
    "graph": {
        "knn": "_methods.propagation.graphs:KnnGraph",
        "guided": "_default.parts:GuidedGraph",
        "dense": "_methods.propagation.graphs:DenseGraph",
        "precomputed": "_methods.propagation.graphs:PrecomputedGraph",
        "identity": "_methods.propagation.graphs:IdentityGraph",
    },
    "scheme": {
        "pairwise": "_methods.propagation.schemes:Pairwise",
        "normalized": "_methods.propagation.schemes:Normalized",
        "iterated": "_methods.propagation.schemes:Iterated",
        "network-lasso": "_methods.propagation.schemes:NetworkLasso",
    },
    "solver": {
        "auto": "_methods.convex.solvers.auto:AutoSolver",
        "native": "_methods.convex.solvers.native:NativeSolver",
        "primal-dual": "_methods.convex.solvers.primal_dual:PrimalDualSolver",
        "gradient": "_methods.convex.solvers.gradient:GradientSolver",
        "variational": "_methods.mixture.ismets:VariationalSolver",
        "conjugate-gradient": "_methods.scatter:ConjugateGradientSolver",
        "cvxpy": "_methods.convex.solvers.cvxpy:CvxpySolver",
        "osqp": "_methods.convex.solvers.osqp:OsqpSolver",
        "alternating": "_methods.convex.solvers.alternating:AlternatingSolver",
    },
    "predictor": {
        "ensemble": "_default.classes:EnsemblePredictor",
        "kernel": "_default.walks:KernelPredictor",
        "gaussian-process": "_default.numbers:GaussianProcess",
        "knn": "_methods.predictors:KnnPredictor",
        "calibrated-vote": "_methods.predictors:CalibratedVote",
    },
    "basis": {
        "identity": "_methods.geometry.bases:IdentityBasis",
        "discriminant": "_methods.geometry.bases:DiscriminantBasis",
        "relevance": "_default.parts:RelevanceBasis",
        "pca": "_methods.geometry.bases:PcaBasis",
    },
    "pilot": {"kernel": "_default.parts:KernelPilot"},
    "shape": {
        "diagonal": "_methods.geometry.shapes:Diagonal",
        "full": "_methods.geometry.shapes:Full",
        "anchored": "_methods.geometry.shapes:Anchored",
        "global": "_methods.geometry.shapes:Global",
        "global-full": "_methods.geometry.shapes:GlobalFull",
    },
    "metric_penalty": {
        "logdet": "_methods.convex.metric_penalties:LogDet",
        "trace": "_methods.convex.metric_penalties:Trace",
        "group-lasso": "_methods.convex.metric_penalties:GroupLasso",
    },
    "column": {"text": "_encode._text:TextKind"},
    "backend": {"cpu": "_methods.cpu:CpuBackend"},
    "field": {
        "diagonal": "fields:DiagonalField",
        "matrix": "fields:MatrixField",
        "low-rank": "fields:LowRankField",
        "mixture": "fields:MixtureField",
    },
    "record": {
        "kernel": "_default.kernels:Kernel",
        "gower": "_default.kernels:Gower",
        "regression": "_default.regression:Regression",
        "regions": "_default.ard:Regions",
        "local": "_default.processes:Local",
        "field-factors": "_default.processes:FieldFactors",
        "class-model": "_default.classes:ClassModel",
        "ensemble": "_default.classes:Ensemble",
        "number-model": "_default.numbers:NumberModel",
        "deviations": "_default.numbers:Deviations",
        "posterior": "_default.numbers:Posterior",
        "walks": "_default.walks:Walks",
        "layout": "interfaces:Layout",
        "calibration": "interfaces:Calibration",
        "cross-validated": "_estimator._resampling:CrossValidated",
        "stacking": "_methods.calibration:Stacking",
        "intervals": "_methods.conformal:Intervals",
        "labelled-range": "_methods.extrapolation:LabelledRange",
        "trend": "_methods.extrapolation:Trend",
        "voters": "_methods.predictors:Voters",
        "lines": "_methods.predictors:Lines",
    },
}

_FEATURES: dict[str, object] = {"preprocess": "minmax", "encode": "plain", "basis": "identity"}
_PAPER = _FEATURES | {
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
_FROME = _FEATURES | {"graph": "identity", "loss": "triplet", "predictor": "calibrated-vote"}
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
    "plml": (
        "Full metrics mixed from a few anchors', from triplets (after Wang et al., 2012).",
        {
            **_PAPER,
            "shape": "anchored",
            "graph": "knn",
            "graph__n_neighbors": 6,
            "loss": "triplet",
            "loss__selection": "nearest",
            "loss__n_neighbors": 3,
        },
    ),
    "scatter": (
        "Whole matrices from the classes' local scatter, propagated over the graph.",
        {
            **_PAPER,
            "basis": "discriminant",
            "loss": "scatter",
            "graph": "knn",
            "graph__n_neighbors": 10,
            "graph__ridge": 0.15,
            "subsample": 5_000,
        },
    ),
    "search": (
        "The default, with scatters from its guess: the best neighbours that we know.",
        {
            "loss": "scatter",
            "loss__self_training": True,
            "loss__lam": 2.0,
            "loss__between": 0.3,
            "loss__tangent": 0.7,
            "loss__n_candidates": 200,
        },
    ),
    "euclidean": (
        "Plain Euclidean 5-NN, as a baseline.",
        {**_PAPER, "loss": "none", "graph": "identity", "graph__prior": 1.0},
    ),
}

AUTO = {
    "loss": "given",
    "graph": "guided",
    "predictor": "ensemble",
    "basis": "relevance",
    "pilot": "kernel",
    "shape": "diagonal",
    "backend": "cpu",
}
"""The default method's part for each slot that is left at "auto"."""

PLAIN = {"basis": "identity", "graph": "knn", "loss": "pair", "predictor": "knn"}
"""What "auto" is beside a loss or a graph that the user has named."""

FOR_NUMBERS = {"ensemble": "gaussian-process", "pair": "least-squares"}
"""What a regressor takes in place of those that need classes."""


@hookimpl
def metricprop_parts() -> Iterator[Entry]:
    for kind, targets in PARTS.items():
        for name, target in targets.items():
            yield Entry(kind=kind, name=name, target=f"metricprop.{target}")
    for name, (summary, parameters) in _RECIPES.items():
        yield Entry(kind="recipe", name=name, target=parameters, summary=summary)
