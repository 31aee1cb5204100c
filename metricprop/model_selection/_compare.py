"""A fair comparison in one call, and what it found."""

import json
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, stats
from sklearn.base import clone, is_regressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.semi_supervised import LabelPropagation, LabelSpreading, SelfTrainingClassifier

from metricprop import _encode
from metricprop._estimator import (
    MetricEstimator,
    MetricPropagation,
    Model,
    fresh_copy,
    planned_parts,
)
from metricprop._runtime.atomic import PathLike
from metricprop._runtime.checks import require_choice, require_count
from metricprop._runtime.errors import InputError, warn
from metricprop.interfaces import Capabilities, Coupling, Data, Graph, MetricField
from metricprop.model_selection._folds import LabeledKFold, Split
from metricprop.model_selection._runs import Answer, Cell, Dataset, Runner, failures
from metricprop.model_selection._search import MetricSearchCV
from metricprop.model_selection._statistics import holm, win_tie_loss
from metricprop.model_selection._task import (
    ERROR,
    NAMED,
    RMSE,
    Scoring,
    Task,
    certified,
    innermost,
    of_scorer,
)
from metricprop.problems import QuadraticRegularizer

_SEMI_SUPERVISED = (
    MetricEstimator, MetricSearchCV, LabelPropagation, LabelSpreading, SelfTrainingClassifier,
)  # fmt: skip
_HELD_OUT = 0.5  # of the rows without a label, so that as many are left to learn from


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Comparison:
    """The runs of `compare`. Printing it gives the summary.

    Attributes:
        scores: A row for each run: `dataset`, `method`, `repeat`, `error` and `seconds`, which
            cover fitting and predicting. A run that failed has NaN for both. With another
            `scoring`, `score` takes the place of `error`. `certified` is the fit's
            `certificate_.ok`, also inside a pipeline or as a search's `best_estimator_`. It is
            missing if there is no certificate.
        failures: A sentence for each method and set on which runs failed.
    """

    scores: pd.DataFrame
    failures: Sequence[str] = ()
    _sizes: Mapping[str, tuple[int, int]]  # for each set, the rows that a split labels and tests
    _scoring: Scoring = ERROR

    @property
    def wins(self) -> pd.DataFrame:
        """On how many sets each row's method wins, ties and loses against each column's.

        The test is two-sided at 95%, and allows for the rows that the splits share.
        """
        methods = self.scores["method"].unique()
        losses = self.scores.assign(error=self._sign * self.scores[self._column])
        tally = partial(win_tie_loss, losses, sizes=self._sizes, rates=self._scoring == ERROR)
        cells = [[tally(a, b) * (a != b) for b in methods] for a in methods]
        return pd.DataFrame(cells, methods, methods)

    @property
    def ranks(self) -> "pd.Series[float]":
        """Each method's mean rank over the sets; 1 is best, and one that always failed is last."""
        return self._ranks.mean()

    @property
    def friedman(self) -> float:
        """The p-value of Friedman's test that all methods rank alike over the sets (Demšar, 2006).

        It is NaN with fewer than three methods or two sets.
        """
        ranks = self._ranks.to_numpy()
        if ranks.shape[1] < 3 or len(ranks) < 2:
            return np.nan
        return float(stats.friedmanchisquare(*ranks.T).pvalue) if np.ptp(ranks) else 1.0

    @property
    def wilcoxon(self) -> pd.DataFrame:
        """For each two methods, the p-value of Wilcoxon's signed-rank test over the sets.

        They are two-sided, with Holm's correction for the number of tests.
        """
        return holm(self._losses)

    @property
    def _losses(self) -> pd.DataFrame:
        return (self._sign * self._table("mean")).round(12)

    @property
    def _ranks(self) -> pd.DataFrame:
        return self._losses.rank(axis=1, na_option="bottom")

    def __repr__(self) -> str:
        means, spreads = self._table("mean"), self._table("std")
        margins = spreads.map(" ± {:.3f}".format).where(spreads.notna(), "")
        table = means.map("{:.3f}".format) + margins
        seconds = self.scores.groupby("method")["seconds"].mean()[means.columns]
        overall = means.mean(skipna=False)
        totals = {
            f"mean {self._column}": overall.map("{:.3f}".format, na_action="ignore"),
            "mean rank": self.ranks.map("{:.2f}".format),
            "seconds": seconds.map("{:.3g}".format, na_action="ignore"),
        }
        table = pd.concat([table.where(means.notna(), "failed"), pd.DataFrame(totals).T])
        title = self._scoring.title + " (higher is better)" * self._scoring.higher_is_better
        sections = [
            f"{title} over {self.scores['repeat'].nunique()} splits: mean ± standard deviation",
            table.rename_axis(index=None, columns=None).to_string(na_rep=""),
            "Wins/ties/losses of each row against each column (corrected paired t-test, 95%)",
            self.wins.to_string(),
        ]
        if min(means.shape) > 1:
            friedman = f" (Friedman's for all: {self.friedman:.3g})" * (means.shape[1] > 2)
            sections.append(f"P-values of Wilcoxon's test over the sets, after Holm{friedman}")
            sections.append(self.wilcoxon.to_string(float_format="{:.3g}".format, na_rep=""))
        remarks = *self.failures, *uncertified(self.scores)
        return "\n\n".join([*sections[: 2 if means.shape[1] == 1 else None], *remarks])

    @property
    def _column(self) -> str:
        return "error" if "error" in self.scores else "score"

    @property
    def _sign(self) -> int:
        """The factor that makes a lower score the better one."""
        return -1 if self._scoring.higher_is_better else 1

    def _table(self, statistic: str) -> pd.DataFrame:
        table = self.scores.groupby(["dataset", "method"])[self._column].agg(statistic).unstack()
        order = {"index": "dataset", "columns": "method"}
        return pd.DataFrame(table.reindex(**{k: self.scores[v].unique() for k, v in order.items()}))


def uncertified(scores: pd.DataFrame) -> list[str]:
    """Count the fits that were not certified, in a line for each method and set that has any."""
    return [
        f"{method} was not certified on {dataset} in {(~ok).sum()} of {len(ok)} runs."
        for (dataset, method), ok in scores.groupby(["dataset", "method"], sort=False)["certified"]
        if not ok.all()
    ]


def compare(
    estimators: Mapping[str, Any],
    datasets: Mapping[str, tuple[Any, Any]],
    labeled: float = 0.3,
    n_repeats: int = 30,
    *,
    scoring: str | Callable[[Any, Any, Any], float] = "error",
    inductive: bool = False,
    preprocess: str | None = None,
    semi_supervised: Collection[str] = (),
    pairs: Any = None,
    triplets: Any = None,
    controls: Collection[str] | bool = (),
    store: PathLike | None = None,
    n_jobs: int | None = None,
    scheduler: str | None = None,
    random_state: int = 0,
    verbose: bool = True,
) -> Comparison:
    """Hide most labels of each set at random, and score every estimator on those rows.

    All estimators get the same stratified splits. A supervised one sees only the labelled rows. A
    run that fails is reported with a warning, and the others go on. One `ConvergenceWarning`
    counts the fits whose certificate did not pass, which are scored like the rest.

    Parameters:
        estimators: scikit-learn classifiers, or else regressors, by name. They are cloned, and a
            `random_state` of None becomes the split's seed.
        datasets: (X, y) by name. Rows that have no label in y are never tested. With pairs or
            triplets, y may be None.
        labeled: The share of the labels that is shown or, as a whole number, the count per class;
            for regressors, the count in all.
        n_repeats: The number of splits of each set.
        scoring: `"error"`; `"log-loss"`; `"neighbors"`, the share of a test row's 10 nearest
            fitted rows that have its class; or a function `(estimator, X, y)` of the test rows that
            is higher for a better fit, as scikit-learn's scorers are. Classes are numbered from 0.
            `"pairs"` shows only the share `labeled` of the pairs and triplets too, and gives how
            often a hidden alike pair is no nearer than an unlike one. Without labels, `"error"` is
            that.
        inductive: Whether to test on rows that no fit has seen: half of those whose labels are
            hidden. Otherwise all of those are tested, and semi-supervised estimators see them.
        preprocess: If not None, all estimators get X as numbers, filled and scaled as
            `MetricPropagation` does it. Use `"auto"` for a frame with categories or gaps.
        semi_supervised: The names of further estimators that read -1, or NaN, as no label. Ours
            and scikit-learn's are known, also at the end of a pipeline.
        pairs: Those of `fit` for each set, by name, or one table if there is one set. They go to
            our models, but for baselines that learn nothing. A transformer can be scored on them.
        triplets: Likewise.
        controls: The names of our models, or True for all, that also run as "NAME, shuffled graph"
            and "NAME, no edges". The first pools as much as the real graph, but knows no place.
        store: A folder that keeps every finished run. The same call then resumes, and runs again
            only those whose data, settings, own code or library versions have changed.
        n_jobs: How many joblib workers share the runs. Each run gets one thread.
        scheduler: The address of a Dask scheduler, whose workers are used instead.
        random_state: Chooses the series of splits.
        verbose: Whether to show progress on standard error.

    Examples:
        >>> from sklearn.datasets import load_iris
        >>> from sklearn.dummy import DummyClassifier
        >>> methods = {"isd-l1": mp.recipe("isd-l1"), "majority": DummyClassifier()}
        >>> sets = {"iris": load_iris(return_X_y=True)}
        >>> found = mp.model_selection.compare(methods, sets, n_repeats=5, verbose=False)
        >>> found.wins.loc["isd-l1", "majority"]
        '1/0/0'
    """
    _check(estimators, datasets, semi_supervised)
    require_count("n_repeats", n_repeats)
    require_count("random_state", random_state, 0)
    require_choice("preprocess", preprocess, None, "auto", "rank", "shared", "minmax")
    asked, cells, sizes = _split(labeled, inductive, random_state), [], {}
    tasks = {hasattr(e, "__sklearn_tags__") and is_regressor(e) for e in estimators.values()}
    regression, *others = tasks
    if others:
        raise InputError("estimators mixes classifiers and regressors. Compare them apart.")
    estimators, constraints = _with_controls(estimators, controls), {}
    for kind, tables in (("pairs", pairs), ("triplets", triplets)):
        if not isinstance(tables, Mapping | None) and len(datasets) > 1:
            raise InputError(f"With several sets, {kind} must be a dict by their names.")
        named = tables if isinstance(tables, Mapping) else dict.fromkeys(datasets, tables)
        for name in named:
            require_choice(kind, name, *datasets)
        constraints[kind] = named
    loaded = [_dataset(*item, preprocess, constraints, regression) for item in datasets.items()]
    unlabeled = all(dataset.constraints and dataset.y.max() < 0 for dataset, _ in loaded)
    by_pairs = scoring == "pairs" or (scoring == "error" and unlabeled)
    if by_pairs and (inductive or asked.per_class):
        raise InputError("To score pairs, labeled must be a share, and inductive False.")
    measure = _scoring("pairs" if by_pairs else scoring, estimators, regression=regression)
    for set_name, (dataset, classes) in zip(datasets, loaded, strict=True):
        split = asked
        if regression and asked.per_class:
            split = replace(asked, train=min(labeled / (dataset.y >= 0).sum(), 1), per_class=False)
        task = split.task(dataset.X, dataset.y, 0)
        shown, tested = len(task.labeled), len(task.test)
        if by_pairs:
            count = sum(len(table) for table, _ in dataset.constraints.values())
            shown, tested = round(count * labeled), count - round(count * labeled)
        if not tested or shown < 2:
            what = ("pairs or triplets", "to test") if by_pairs else ("labels", "test rows")
            raise InputError(
                f"labeled={labeled} leaves {shown} {what[0]} and {tested} {what[1]} in "
                f"{set_name!r}."
            )
        sizes[set_name] = shown, tested
        for name, estimator in estimators.items():
            semi = name in semi_supervised or _is_semi_supervised(estimator)
            method = partial(_answer, _numbered(estimator, classes), measure.ask, semi, inductive)
            cell = Cell(dataset=dataset, name=name, method=method, split=split, scoring=measure)
            cells.append(cell)
    folder = None if store is None else Path(store)
    runner = Runner(store=folder, jobs=n_jobs, scheduler=scheduler, verbose=verbose)
    results = runner(cells, lambda cell: n_repeats)
    for failure in (failed := failures(results)):
        warn(failure)
    verdicts = pd.array([json.loads(n).get("certified") for n in results["notes"]], "boolean")
    scores = results[["dataset", "method", "repeat", "error", "seconds"]].assign(certified=verdicts)
    if lines := uncertified(scores):
        warn(" ".join(lines), ConvergenceWarning)
    scores = scores if scoring == "error" else scores.rename(columns={"error": "score"})
    return Comparison(scores=scores, failures=failed, _sizes=sizes, _scoring=measure)


def _answer(
    estimator: Any, ask: Callable[[Any, Task], Any], semi: bool, inductive: bool, task: Task
) -> Answer:
    if not takes_constraints(estimator):
        task = replace(task, arguments={})
    if not semi and len(task.labeled):
        task = replace(task, train=task.labeled)
    elif inductive:
        task = task.inductive()
    start = time.perf_counter()
    found = ask(model := task.fit(estimator), task)
    seconds = time.perf_counter() - start
    return Answer(found=found, seconds=seconds, notes={"certified": certified(model)})


def takes_constraints(estimator: Any) -> bool:
    """Say whether it is one of our models, and no baseline that learns nothing."""
    model = estimator.estimator if isinstance(estimator, MetricSearchCV) else estimator
    learning = {"labels", "targets", "pairs", "triplets"}
    uses = planned_parts(model)["loss"].capabilities.uses if isinstance(model, Model) else ()
    return not learning.isdisjoint(uses)


def _with_controls(estimators: Mapping[str, Any], controls: Any) -> dict[str, Any]:
    found, ours = dict(estimators), [n for n, e in estimators.items() if isinstance(e, Model)]
    for name in ours if controls is True else controls or ():
        require_choice("controls", name, *ours)
        for control in ("shuffled graph", "no edges"):
            parts = planned_parts(estimators[name])
            parts["graph"] = Control(graph=parts["graph"], shuffled=control != "no edges")
            found[f"{name}, {control}"] = fresh_copy(estimators[name], parts)
    return found


class Control(Graph):
    """A graph that is built on the rows in a random order, or else loses its edges."""

    graph: Graph
    shuffled: bool = True

    @property
    def capabilities(self) -> Capabilities:
        return replace(self.graph.capabilities, gives=None)

    def build(self, data: Data, field: MetricField | None = None) -> Coupling:
        real, count = self.graph.build(data, field), len(data.X)
        if self.shuffled:
            order = np.random.default_rng(data.seed).permutation(count)
            given = None if data.affinity is None else data.affinity[order][:, order]
            moved = replace(data, X=data.X[order], affinity=given)
            coupling = self.graph.build(moved, field and field.take(order))
            return replace(coupling, extension=real.extension)
        cost, empty = real.regularizer, sparse.csr_array((count, count))
        # With neither edges nor a ridge, nothing would choose among the many optima.
        cost = QuadraticRegularizer(matrix=empty, ridge=cost.ridge or 1e-3, prior=cost.prior)
        alone = np.setdiff1d(np.arange(count), np.flatnonzero(data.supervised))
        return replace(real, affinity=empty, regularizer=cost, stranded=alone)


def _numbered(estimator: Any, classes: list[Any]) -> Any:
    """Return a copy for classes that are numbered from 0, with -1 or NaN for no label."""
    estimator = clone(estimator)
    for name, value in estimator.get_params().items():
        if name.rpartition("__")[2] == "class_weight" and isinstance(value, Mapping):
            estimator.set_params(**{name: {i: value.get(c, 1.0) for i, c in enumerate(classes)}})
    for part in (estimator, *estimator.get_params().values()):
        if isinstance(part, MetricEstimator):
            marker = -1 if isinstance(part, MetricPropagation) else None
            part.set_params(unlabeled=marker, n_jobs=part.n_jobs or 1)
    return estimator


def _scoring(scoring: Any, estimators: Mapping[str, Any], *, regression: bool) -> Scoring:
    if callable(scoring):
        return of_scorer(scoring)
    require_choice("scoring", scoring, "error", *NAMED)
    if scoring == "error":
        return RMSE if regression else ERROR
    if regression and scoring != "pairs":
        raise InputError(f"scoring={scoring!r} needs classes. For regressors, pass a function.")
    needs = NAMED[scoring].needs
    for name, estimator in estimators.items():
        last = innermost(estimator)[0]
        if hasattr(last, "refit") and hasattr(last, "estimator"):  # a search
            last = innermost(last.estimator)[0]
        if not any(hasattr(last, method) for method in needs):
            raise InputError(
                f"scoring={scoring!r} needs {' or '.join(needs)}, which {name!r} lacks. "
                "Leave it out, or choose another scoring."
            )
    return NAMED[scoring]


def _check(estimators: Any, datasets: Any, semi_supervised: Collection[str]) -> None:
    for what, given in (("estimators", estimators), ("datasets", datasets)):
        if not isinstance(given, Mapping) or not given:
            raise InputError(f"{what} must be a dict with a name for each, and at least one.")
    for name, estimator in estimators.items():
        if isinstance(estimator, type) or not hasattr(estimator, "get_params"):
            raise InputError(f"{name!r} must be an instance of an estimator, not {estimator!r}.")
    for name in semi_supervised:
        require_choice("semi_supervised", name, *estimators)


def _split(labeled: Any, inductive: bool, seed: int) -> Split:
    whole = isinstance(labeled, Integral) and not isinstance(labeled, bool)
    if not (labeled >= 1 if whole else isinstance(labeled, Real) and 0 < float(labeled) < 1):
        raise InputError(
            f"labeled must be a share between 0 and 1, or a count per class: {labeled!r}"
        )
    return Split(train=labeled, per_class=whole, tested=_HELD_OUT if inductive else 1.0, seed=seed)


def _dataset(
    name: str, given: Any, preprocess: str | None, constraints: Mapping[str, Any], regression: bool
) -> tuple[Dataset, list[Any]]:
    if not isinstance(given, tuple | list) or len(given) != 2:
        raise InputError(f"The set {name!r} must be a pair (X, y).")
    X, y = given
    if not isinstance(X, pd.DataFrame | pd.Series):
        X = X.tocsr() if sparse.issparse(X) else np.asarray(X)
    try:
        checks = {"pairs": _encode.check_pairs, "triplets": _encode.check_triplets}
        tables = {kind: checks[kind](by.get(name), X.shape[0]) for kind, by in constraints.items()}
        tables = {kind: checked for kind, checked in tables.items() if checked[0] is not None}
        if y is None and tables:
            classes, dataset = np.empty(0), Dataset(name=name, X=X, y=np.full(X.shape[0], -1))
        elif regression:
            classes, targets = np.empty(0), _encode.read_targets(y, X.shape[0])
            if not np.nanstd(targets) > 0:
                raise InputError("all targets are equal.")
            dataset = Dataset(name=name, X=X, y=_encode.slices(targets), targets=targets)
        else:
            classes, codes = _encode.encode_labels(y, X.shape[0], "auto")
            dataset = Dataset(name=name, X=X, y=codes)
        dataset = replace(dataset, constraints=tables)
        return dataset.preprocessed(preprocess) if preprocess else dataset, classes.tolist()
    except InputError as error:
        raise InputError(f"In the set {name!r}: {error}") from None


def _is_semi_supervised(estimator: Any) -> bool:
    last = innermost(estimator)[0]
    # A search with any other folds would score -1 as a class.
    if isinstance(getattr(last, "cv", None), LabeledKFold) and hasattr(last, "estimator"):
        return _is_semi_supervised(last.estimator)
    return isinstance(last, _SEMI_SUPERVISED)
