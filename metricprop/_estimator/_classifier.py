"""The classifier: labels go in as classes, and scores come out as probabilities."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from metricprop import _encode
from metricprop._engine import FitResult
from metricprop._estimator._base import shares
from metricprop._estimator._metrics import MetricEstimator
from metricprop._estimator._resampling import class_chances, fitted_features
from metricprop._estimator._review import nearest_of_class, novelty, suggestions
from metricprop._estimator._streaming import streamed
from metricprop._model_file import SavedModel, require
from metricprop._runtime.arrays import Floats, Ints, Mask, spans
from metricprop._runtime.checks import check_weights, require_count
from metricprop._runtime.errors import InputError
from metricprop.interfaces import Queries


@dataclass(kw_only=True, eq=False, repr=False)
class MetricPropagation(ClassifierMixin, MetricEstimator):
    """Learns a metric for every row from a few labels, and labels the other rows with them.

    Each slot takes a registered name or a part. With all at `"auto"`, the model is a Gaussian
    process with automatic relevance determination, stacked with label spreading, whose regional
    length scales are each row's metric. Name a loss or a graph, and `"auto"` is the plain part: the
    basis `identity`, the graph `knn`, the loss `pair` and the predictor `knn`. That holds unless a
    named part asks for the pilot's guess, as `predictor="ensemble"` does.

    Parameters:
        loss: What the labels ask of the metrics.
        graph: Who is near whom, and what it costs their metrics to differ.
        solver: What solves the problem; `"auto"` picks one that can.
        predictor: How metrics give labels.
        basis: The coordinates of the metrics. A linear scikit-learn transformer also serves.
        pilot: What makes the first guess, if another part asks for one. `"auto"` is `kernel`.
        shape: What a row's metric may be: `"diagonal"`, `"full"` or `"anchored"`, or one for all
            rows, `"global"` or `"global-full"`.
        metric_penalty: A cost of the metrics themselves: `"logdet"`, `"trace"` or `"group-lasso"`.
        backend: Where the searches and regressions run; `"auto"` is `cpu`.
        preprocess: How to scale numbers. `"rank"` takes the mean of each one's [0, 1] range and
            its rank, and `"shared"` one factor for all, as suits pixels and embeddings. `"auto"`
            chooses between those. `"minmax"` takes the range alone, and None scales nothing.
        encode: `"plain"` imputes missing values, and gives a date one feature and a category one
            for each value, as the papers do. `"auto"` keeps what is missing, and a date's cycles.
        columns: The kinds of some columns by name, in place of what would be decided: `"number"`,
            `"date"`, `"category"`, `"ordered"`, `"text"`, `"embedding"` or `"ignored"`. A `"code"`
            is a category whose letter case matters, and `{"y": "code"}` says so of the labels.
            It also takes a plugin's kind, by name or as a part, and any scikit-learn transformer.
        unlabeled: The label that marks unlabelled rows, beside None, NaN and empty text. `"auto"`
            takes -1 unless it looks like a class; None takes nothing more.
        class_weight: How much each class's labels count, as a dict. `"balanced"` makes all classes
            count equally.
        n_refinements: How many times to solve again, with a graph and a loss that see the metrics.
        subsample: For how many rows the problem is solved; the others get their metrics as new
            rows do. `"auto"` draws up to 10,000 from a large table, if the graph and the loss
            are the default's. None solves for all rows, and spreads the labels over all.
        warm_start: Whether a refit on the same rows reuses what still holds of the last fit.
        n_jobs: The most threads, BLAS's included; None is all cores. It never changes the result.
        random_state: The seed for parts that draw at random; None is 0, so that fits repeat.
        verbose: Whether to report progress on standard error.

    Attributes:
        classes_: The classes, sorted.
        transduction_: A label for every fitted row; given labels are kept.
        label_distributions_: Each fitted row's probabilities, by class.
        parts_: The part that ran in each slot, or None.
        scaling_: The `preprocess` that was applied, as `"auto"` decided it.
        columns_: Each column's `kind`, its number of `features`, and any `reason` for the kind.
        field_: The fitted rows' metrics, in the basis's coordinates.
        problem_: What was solved. A loaded model does not have it.
        solution_: The solver's answer, with `objective`, `status` and `history`.
        solver_: The registered name of the solver that gave it; None if none ran.
        certificate_: The problem's verdict on it, with `ok` and `residuals`.

    Examples:
        >>> heights = [[1.0], [1.2], [1.1], [5.0], [5.3], [5.1]]
        >>> model = mp.MetricPropagation().fit(heights, ["ash", "ash", None, "oak", "oak", None])
        >>> model.transduction_.tolist()
        ['ash', 'ash', 'ash', 'oak', 'oak', 'oak']
        >>> model.predict([[5.2]]).tolist()
        ['oak']
    """

    class_weight: Mapping[Any, float] | str | None = None

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        sample_weight: Any = None,
        affinity: Any = None,
        pairs: Any = None,
        triplets: Any = None,
        groups: Any = None,
    ) -> Self:
        """Learn the metrics. If it fails, the model stays as it was.

        Parameters:
            X: An array, a data frame or a sparse matrix, with the labelled and unlabelled rows.
            y: A label for each row, or None where there is none.
            sample_weight: How much each label counts. A weight of 0 makes its row unlabelled.
            affinity: Your own graph, rows by rows, for `graph="precomputed"`.
            pairs: Rows of (i, j, +1 for alike or -1 for unlike), by position. A fourth number
                is the pair's weight.
            triplets: Rows of (anchor, near, far), by position, and perhaps a weight.
            groups: Each row's patient, site or the like. A group's labels are held out together, so
                that the confidence is that for other groups.
        """
        table = _encode.as_table(X)
        classes, codes = _encode.encode_labels(y, table.shape[0], self.unlabeled, self._kinds())
        weighed = _encode.weigh_labels(classes, codes, sample_weight, self.class_weight)
        classes, codes, weights = weighed
        _encode.check_order(X, sample_weight, "sample_weight")
        _encode.check_order(X, y)
        target = _encode.Target.of_classes(y, codes, _encode.read_groups(groups, X, codes))
        assembly = self._assembly(labeled=len(classes) > 0)
        encoder, data = self._read(table, target, affinity, pairs, triplets)
        data = replace(data, y=codes, sample_weight=weights, ranks=_encode.ranks(y, classes))
        _encode.check_spellings(y, data, self._kinds())
        if len(classes) > 1 or assembly.loss.capabilities.uses & {"labels", "pairs", "triplets"}:
            _encode.check_supervision(y, classes, data)
        scores = self._fit(X, encoder, data, assembly).scores

        self.classes_: NDArray[Any] = classes
        self.label_distributions_: Floats = np.zeros((len(codes), len(classes)))
        self.label_distributions_[data.labeled, codes[data.labeled]] = 1.0
        if scores is not None:
            unlabeled = np.flatnonzero(codes < 0)
            for rows in spans(*scores.shape):  # a copy of all would be a fit's largest array
                self.label_distributions_[unlabeled[rows]] = shares(scores[rows])
        return self

    @property
    def transduction_(self) -> NDArray[Any]:
        self._need_labels()
        return np.asarray(self.classes_[self.label_distributions_.argmax(axis=1)])

    @streamed(lambda model: model.classes_)
    def predict_proba(self, X: Any, *, affinity: Any = None) -> Floats:
        """Return new rows' probabilities, by class.

        With `graph="precomputed"`, `affinity` holds their edges to the fitted rows; it is needed
        here and in the other methods wherever the new rows' own metrics are.
        """
        self._need_labels()
        with self._asking(X, affinity) as (result, queries):
            return shares(result.predict(queries))

    @streamed()
    def predict(self, X: Any, *, affinity: Any = None) -> NDArray[Any]:
        """Return new rows' labels; for a Dask frame, as a Dask series that is computed later."""
        best = self.predict_proba(X, affinity=affinity).argmax(axis=1)
        return np.asarray(self.classes_[best])

    def review(self, X: Any = None, *, affinity: Any = None) -> pd.DataFrame:
        """Return how far to trust each row's label, for new rows or else the fitted ones.

        | Column | Holds |
        |---|---|
        | `label` | the given or predicted class |
        | `confidence` | the chance that it is right |
        | `runner_up` | the likeliest of the other classes |
        | `doubt` | for a given label, the chance that it is wrong, by the other rows; else NaN |
        | `novelty` | higher where labels are scarce or far, or a text's words are rare |
        | `like` | the index of the nearest other labelled row of that class, or None |

        If the predictor's scores are not calibrated, as a vote's are not, the first call fits the
        model four more times, to see how it does on labels that it was not given.

        Examples:
            >>> heights = np.r_[np.arange(20), np.arange(100, 120)][:, None]
            >>> species = ["ash"] * 20 + ["oak"] * 19 + [None]
            >>> species[7] = "oak"
            >>> review = mp.MetricPropagation().fit(heights, species).review()
            >>> review.query("doubt > 0.5")[["label", "runner_up"]]
              label runner_up
            7   oak       ash
        """
        self._need_labels()
        if len(self.classes_) < 2:
            raise InputError("All labels are of one class. Label a row of another, and fit again.")
        with self._asking(X, affinity) as (result, queries):
            new = None if X is None else queries
            scores = self.label_distributions_ if X is None else result.predict(queries)
            labels, chances = scores.argmax(axis=1), self._chances(result, scores, X is None)
            like, novel = nearest_of_class(result, new, labels), novelty(result, new)
            if len(rare := self._encoder.rare_words):  # one feature of many, but it says the most
                rows = fitted_features(self._encoder, result) if new is None else new.features
                ratios = np.asarray(rows)[:, rare] / np.sqrt(4 * self._encoder.variances[rare])
                novel = novel + np.log(np.hypot(1, ratios.max(axis=1)))
        own = labels[:, None] == np.arange(len(self.classes_))
        doubt = np.where(X is None and result.y >= 0, (chances * ~own).sum(axis=1), np.nan)
        columns = {
            "label": self.classes_[labels],
            "confidence": chances[own],
            "runner_up": self.classes_[np.where(own, -1, chances).argmax(axis=1)],
            "doubt": doubt,
            "novelty": novel,
            "like": _names(like, self._index),
        }
        return pd.DataFrame(columns, self._index_of(X))

    def suggest(self, n: int) -> Ints:
        """Return the positions of the `n` unlabelled fitted rows most worth labelling next.

        They are uncertain or far from all labels, typical of many others, and unlike one another.
        Every tenth is drawn at random, so that confidence and `evaluate` can allow for how the
        others were chosen. The best come first. If fewer than `n` rows are unlabelled, all of them
        are returned. With no labels yet, or one class, fit the recipe `euclidean`, whose
        suggestions then cover the table.

        Examples:
            >>> heights = np.r_[np.arange(20), np.arange(100, 120), np.arange(200, 220)][:, None]
            >>> species = ["ash"] * 19 + [None] + ["oak"] * 19 + [None] * 21
            >>> bool(mp.MetricPropagation().fit(heights, species).suggest(1)[0] >= 40)
            True
        """
        require_count("n", n, 0)
        with self._asking(None, None) as (result, _):
            if len(self.classes_) < 2:  # no row is in doubt, so only the lack of labels counts
                return suggestions(result, np.tile([0.0, 1.0], (len(result.y), 1)), n)
            return suggestions(result, self._chances(result, self.label_distributions_, True), n)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, affinity: Any = None) -> float:
        """Return the accuracy on the labelled rows of X."""
        _encode.check_order(X, y)
        predicted = np.asarray(self.predict(X, affinity=affinity))
        labels = _encode.as_labels(y, len(predicted))
        known = scored_rows(self, labels)
        weights = check_weights("sample_weight", sample_weight, len(known))[known]
        right = predicted[known].astype(object) == _encode.spelled_as(self.classes_, labels[known])
        return float(np.average(right, weights=weights))

    def _outputs(self, result: FitResult, queries: Queries) -> tuple[Floats, Floats]:
        known = len(self.classes_)
        new = shares(result.predict(queries)) if known else np.empty((len(queries.points), 0))
        return self.label_distributions_, new

    def _held_out(self, result: FitResult) -> Floats:
        calibration = self._calibration(result)
        return shares(calibration.left_out * calibration.class_weights)

    def _chances(self, result: FitResult, scores: Floats, are_fitted: bool) -> Floats:
        y = result.y if are_fitted else None
        return class_chances(self._calibration(result), scores, y, self.classes_)

    def _append_answers(self, scores: Floats | None, count: int) -> None:
        new = np.empty((count, 0)) if scores is None else shares(scores)
        self.label_distributions_ = np.vstack([self.label_distributions_, new])

    def _output_names(self) -> list[str]:
        return [f"class_{label}" for label in self.classes_]

    def _answers(self) -> dict[str, NDArray[Any]]:
        return {"classes": self.classes_, "label_distributions": self.label_distributions_}

    def _restore(self, saved: SavedModel) -> Self:
        y, classes = saved.result.y, saved.answers["classes"]
        self.classes_, self.label_distributions_ = classes, saved.answers["label_distributions"]
        require(classes.shape == (y.max() + 1,), "classes")
        require(self.label_distributions_.shape == (len(y), len(classes)), "label distributions")
        return super()._restore(saved)

    def _need_labels(self) -> None:
        check_is_fitted(self)
        if not len(self.classes_):
            raise _NoLabelsError(
                "The model was fitted without labels, so it gives only distances and neighbours. "
                "Pass y to fit."
            )


def guesses(model: MetricPropagation, X: Any) -> tuple[Ints, Floats]:
    """Return the labels of `review`, as positions among the classes, and their confidence."""
    model._need_labels()  # noqa: SLF001
    with model._asking(X, None) as (result, queries):  # noqa: SLF001
        scores = model.label_distributions_ if X is None else result.predict(queries)
        labels, chances = scores.argmax(axis=1), model._chances(result, scores, X is None)  # noqa: SLF001
    return labels, chances[np.arange(len(labels)), labels]


def scored_rows(model: MetricEstimator, labels: NDArray[Any]) -> Mask:
    """Say which test rows have a label."""
    marker = model.unlabeled
    known = _encode.labeled_mask(labels, None if marker == "auto" else marker)
    for value in (-1, "-1") if marker == "auto" else ():
        # The fit has settled whether -1 is a class, which a few test labels could not.
        if isinstance(model, MetricPropagation) and value not in model.classes_.tolist():
            known &= _encode.labeled_mask(labels, value)
    if not known.any():
        raise InputError("No row of y has a label to score. Use metricprop.model_selection.")
    return known


def _names(rows: Ints, index: "pd.Index[Any] | None") -> Any:
    """Return fitted rows by their index, and None for -1, without making integers floats."""
    names = pd.Index(rows) if index is None else index.to_flat_index()[rows]
    return names.astype(object).where(rows >= 0, None) if (rows < 0).any() else names


class _NoLabelsError(InputError, AttributeError):
    """Also an AttributeError, so that `hasattr(model, "transduction_")` has an answer."""
