"""A grid search that keeps whatever names rows true to them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, is_regressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import check_scoring
from sklearn.model_selection import ParameterGrid
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from metricprop import _encode
from metricprop._estimator import MetricPropagationRegressor, Model, fresh_copy, scored_rows
from metricprop._runtime.arrays import Floats, Mask, Sparse
from metricprop._runtime.checks import check_affinity, check_weights
from metricprop._runtime.errors import InputError, warn, without_warnings
from metricprop.model_selection._folds import LabeledKFold
from metricprop.model_selection._task import Task, cross_validate, misordered

_LAM = "loss__lam"
_FOLDS = 5  # what None means in scikit-learn


@dataclass(eq=False, repr=False)
class MetricSearchCV(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):
    """A grid search that keeps `pairs`, `triplets` and `affinity` true to their rows.

    Candidates that differ only in `loss__lam` or in the predictor are warm starts of one model:
    in each fold they share a basis and a graph, and each starts at the next lower `lam`'s answer.
    One `ConvergenceWarning` names the candidates with uncertified fits, which are ranked as usual.

    Parameters:
        estimator: A `MetricPropagation` or a `MetricPropagationRegressor`.
        param_grid: Lists of values by parameter name, or several such grids.
        scoring: The name of a scikit-learn scorer, or a scorer; None is accuracy, or R².
            `"pairs"` holds out the pairs and triplets in `cv` folds, and gives how often an alike
            pair is nearer than an unlike one. Without labels, None is that.
        cv: A number of folds for `LabeledKFold` (None is 5), a splitter, or a list of (train, test)
            positions. Unlabelled test rows are not scored.
        refit: Whether to fit the best candidate on all rows.
        n_jobs: How many joblib workers share the folds.

    Attributes:
        cv_results_: `params`, `param_<name>`, `split<k>_test_score` and the `mean_`, `std_` and
            `rank_test_score` of every candidate, as in `GridSearchCV`. `split<k>_certified` is
            each fit's `certificate_.ok`.
        best_index_: The best candidate's position in `cv_results_`; the first, in a tie.
        best_params_: Its parameters.
        best_score_: Its mean score.
        best_estimator_: It, fitted on all rows.

    Examples:
        >>> from sklearn.datasets import load_iris
        >>> grid = {"loss__lam": [1, 10]}
        >>> search = mp.model_selection.MetricSearchCV(mp.recipe("isd-l1"), grid, cv=2)
        >>> search.fit(*load_iris(return_X_y=True)).best_score_ > 0.9
        True
    """

    estimator: Model
    param_grid: Mapping[str, Sequence[Any]] | Sequence[Mapping[str, Sequence[Any]]]
    _: KW_ONLY
    scoring: str | Callable[..., float] | None = None
    cv: Any = 5
    refit: bool = True
    n_jobs: int | None = None

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        groups: Any = None,
        sample_weight: Any = None,
        affinity: Any = None,
        pairs: Any = None,
        triplets: Any = None,
    ) -> Self:
        """Score every candidate on every fold. `groups` goes to the splitter and the fits.

        The other arguments are those of the model's `fit`. A fold trains without the pairs and
        triplets that name one of its test rows, and `sample_weight` weighs its score too.
        """
        if not isinstance(self.estimator, Model):
            raise InputError(
                "estimator must be a MetricPropagation or a MetricPropagationRegressor, not a "
                f"{type(self.estimator).__name__}. "
                "For a Pipeline, use GridSearchCV with cv=LabeledKFold()."
            )
        if not (self.scoring is None or isinstance(self.scoring, str) or callable(self.scoring)):
            raise InputError("scoring must be one scorer. For several, use GridSearchCV.")
        candidates = list(ParameterGrid(self.param_grid))
        given = {
            "sample_weight": sample_weight, "affinity": affinity, "pairs": pairs,
            "triplets": triplets, "groups": groups,
        }  # fmt: skip
        tasks, truth, marker = self._tasks(X, y, given)
        fixed = {"unlabeled": marker, "warm_start": True}
        paths = _paths(candidates)
        models = [[fresh_copy(self.estimator, candidates[i] | fixed) for i in p] for p in paths]
        usual = "r2" if is_regressor(self) else "accuracy"
        scorer = None if tasks[0].hidden else check_scoring(self.estimator, self.scoring or usual)
        found = cross_validate(models, tasks, partial(_score, scorer, truth), self.n_jobs)
        order = np.argsort(np.concatenate(paths))
        scores, ok = np.reshape(np.transpose(found), (2, len(tasks), -1))[..., order]
        results = _results(candidates, scores, ok == 1)
        best = int(results["rank_test_score"].argmin())
        counts = zip(candidates, (ok == 0).sum(axis=0), strict=True)
        uncertified = [f"{params} in {n} of {len(tasks)} folds" for params, n in counts if n]
        if self.refit:
            model = fresh_copy(self.estimator, candidates[best])
            with without_warnings(ConvergenceWarning):
                self.best_estimator_ = model.fit(X, y, **given)
            uncertified += [f"{candidates[best]} on all rows"] * (not model.certificate_.ok)
        if uncertified:
            remedy = "Raise solver__max_iter, or graph__ridge, which makes the problem easier."
            warn(f"Fits were not certified: {'; '.join(uncertified)}. {remedy}", ConvergenceWarning)
        self.cv_results_, self.best_index_, self.best_params_ = results, best, candidates[best]
        self.best_score_ = float(results["mean_test_score"][best])
        return self

    @property
    def classes_(self) -> NDArray[Any]:
        return np.asarray(self._best().classes_)

    def predict(self, X: Any, *, affinity: Any = None) -> NDArray[Any]:
        """Return the best model's labels or values for new rows."""
        return np.asarray(self._best().predict(X, affinity=affinity))

    @available_if(lambda self: not is_regressor(self))  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any, *, affinity: Any = None) -> Floats:
        """Return the best model's probabilities for new rows."""
        return np.asarray(self._best().predict_proba(X, affinity=affinity))

    @available_if(is_regressor)  # type: ignore[untyped-decorator]
    def predict_interval(self, X: Any, coverage: float = 0.9, *, affinity: Any = None) -> Floats:
        """Return the best regressor's intervals for new rows."""
        return np.asarray(self._best().predict_interval(X, coverage, affinity=affinity))

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, affinity: Any = None) -> float:
        """Return the best model's score, by `scoring`, on the labelled rows of X."""
        model = self._best()
        if self.scoring in (None, "pairs"):
            return float(model.score(X, y, sample_weight, affinity=affinity))
        table = _encode.as_table(X)
        labels = _encode.as_labels(y, table.shape[0])
        rows = np.flatnonzero(scored_rows(model, labels))
        edges = check_affinity(affinity, (table.shape[0], len(model.field_.points)))
        view = model if edges is None else _TestView(model, edges[rows])
        weighted = {} if sample_weight is None else {"sample_weight": np.take(sample_weight, rows)}
        truth = np.array(labels[rows].tolist())  # without the gaps, they need not be objects
        scorer = check_scoring(model, self.scoring)
        return float(scorer(view, getattr(table, "iloc", table)[rows], truth, **weighted))

    def __sklearn_tags__(self) -> Any:
        regression = isinstance(self.estimator, MetricPropagationRegressor)
        return get_tags(self.estimator) if regression else super().__sklearn_tags__()

    def _best(self) -> Any:
        check_is_fitted(self, "best_estimator_", msg="Fit this %(name)s first, with refit=True.")
        return self.best_estimator_

    def _tasks(
        self, X: Any, y: Any, given: Mapping[str, Any]
    ) -> tuple[Sequence[Task], NDArray[Any], Any]:
        """Return the folds, y in its own type, and the marker that the whole of y settles."""
        for name, values in (("y", y), ("sample_weight", given["sample_weight"])):
            _encode.check_order(X, values, name)
        table, X = X, _encode.as_table(X)
        count, unlabeled = X.shape[0], self.estimator.unlabeled
        y = _encode.as_labels(np.full(count, np.nan) if y is None else y, count)
        if is_regressor(self):
            truth = _encode.read_targets(y, count, unlabeled)
            codes = _encode.slices(truth)
        else:
            classes, codes = _encode.encode_labels(y, count, unlabeled, self.estimator.columns)
            truth = classes[codes] if len(classes) else y
        marker = next(iter(y[(codes < 0) & _encode.labeled_mask(y, None)]), None)
        weights = check_weights("sample_weight", given["sample_weight"], count)
        codes = np.where(weights > 0, codes, -1)
        checked = {
            "sample_weight": weights,
            "groups": (groups := _encode.read_groups(given["groups"], table, codes)),
            "affinity": check_affinity(given["affinity"], (count, count)),
            "pairs": _encode.check_pairs(given["pairs"], count),
            "triplets": _encode.check_triplets(given["triplets"], count),
        }
        arguments = {name: value for name, value in checked.items() if given[name] is not None}
        task = partial(_Fold, X=X, y=codes, targets=y, arguments=arguments)

        cv = _FOLDS if self.cv is None else self.cv
        constrained = arguments.keys() & {"pairs", "triplets"}
        if self.scoring == "pairs" or (constrained and self.scoring is None and codes.max() < 0):
            if not (constrained and isinstance(cv, int | np.integer) and cv > 1):
                raise InputError("Scoring pairs needs pairs or triplets, and a number as cv.")
            whole, ends = task(train=np.arange(count), test=np.arange(0)), np.arange(cv + 1) / cv
            return [whole.hiding_constraints(*fold, 0) for fold in pairwise(ends)], truth, marker
        if isinstance(cv, int | np.integer):
            cv = LabeledKFold(int(cv), unlabeled=marker)
        # Other splitters cannot sort gaps among labels, so they see the classes' numbers.
        strata = y if isinstance(cv, LabeledKFold) else codes
        if isinstance(cv, LabeledKFold) and is_regressor(self):
            strata = np.where(codes < 0, np.nan, codes + 0.5)  # never taken for a marker
        rows, grouped = np.arange(count), () if groups is None else (groups,)
        splits = cv.split(X, strata, *grouped) if hasattr(cv, "split") else cv
        tasks = [task(train=rows[fit], test=rows[test][codes[test] >= 0]) for fit, test in splits]
        if not all(len(each.test) for each in tasks):
            raise InputError("A test set has no labelled row. Use cv=LabeledKFold().")
        return tasks, truth, marker


class _Fold(Task):
    """A task that holds back an uncertified fit's warning, since the search gives one for all."""

    fit = without_warnings(ConvergenceWarning)(Task.fit)


class _TestView(BaseEstimator):
    """A fitted model that knows the test rows' edges, which a scorer cannot pass."""

    def __init__(self, model: Any, edges: Sparse) -> None:
        self.model, self.edges, self.classes_ = model, edges, getattr(model, "classes_", None)

    def __sklearn_tags__(self) -> Any:
        return get_tags(self.model)

    def predict(self, X: Any) -> Any:
        return self.model.predict(X, affinity=self.edges)

    def predict_proba(self, X: Any) -> Any:
        return self.model.predict_proba(X, affinity=self.edges)


def _paths(candidates: list[dict[str, Any]]) -> list[list[int]]:
    """Group the candidates that pose one problem up to lam, in order of lam."""
    paths: dict[frozenset[tuple[str, object]], list[int]] = {}
    for position, candidate in enumerate(candidates):
        key = frozenset(
            (name, value if isinstance(value, str | int | float) else id(value))
            for name, value in candidate.items()
            if name != _LAM and name.partition("__")[0] != "predictor"
        )
        paths.setdefault(key, []).append(position)
    return [sorted(path, key=lambda i: candidates[i].get(_LAM, 0)) for path in paths.values()]


def _score(scorer: Any, truth: NDArray[Any], model: Model, task: Task) -> tuple[float, bool]:
    if task.hidden:
        return 1 - misordered(model, task), model.certificate_.ok
    edges, weights = task.arguments.get("affinity"), task.arguments.get("sample_weight")
    view = model if edges is None else _TestView(model, edges[task.test][:, task.train])
    weighted = {} if weights is None else {"sample_weight": weights[task.test]}
    score = scorer(view, task.features(task.test), truth[task.test], **weighted)
    return float(score), model.certificate_.ok


def _results(candidates: list[dict[str, Any]], scores: Floats, ok: Mask) -> dict[str, Any]:
    means = scores.mean(axis=0)
    if np.isnan(means).all():
        raise InputError("Every candidate scored NaN. Use fewer folds, or another scorer.")
    names = sorted({name for candidate in candidates for name in candidate})
    return {
        "params": candidates,
        **{f"param_{name}": [candidate.get(name) for candidate in candidates] for name in names},
        **{f"split{fold}_test_score": row for fold, row in enumerate(scores)},
        **{f"split{fold}_certified": row for fold, row in enumerate(ok)},
        "mean_test_score": means,
        "std_test_score": scores.std(axis=0),
        "rank_test_score": rankdata(np.where(np.isnan(means), np.inf, -means), "min").astype(int),
    }
