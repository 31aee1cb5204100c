"""The methods that read a fit's metrics, whatever its task."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from metricprop._encode import Encoder, as_sparse
from metricprop._engine import FitResult
from metricprop._estimator._base import listening, shares
from metricprop._estimator._neighbors import Neighbors
from metricprop._estimator._resampling import cross_validated, fitted_features, halves
from metricprop._runtime.checks import check_affinity, require_count
from metricprop._runtime.errors import InputError
from metricprop._runtime.memo import remembered
from metricprop._runtime.threads import library_threads
from metricprop.interfaces import Calibration, Data, Floats, MetricField, Projection, Queries

_OUTPUT_VARIANCE = 2.0  # against the coordinates' 1: classes part, and keep their inner shape
_ROUNDING = 1e-20  # of a squared distance


class MetricEstimator(TransformerMixin, Neighbors):
    """Gives the metrics as matrices, as shares of the columns, and as coordinates."""

    def metrics(self, X: Any = None, *, affinity: Any = None) -> Floats:
        """Return each row's matrix M: its squared distance is `d' M d` in preprocessed features."""
        with self._asking(X, affinity) as (result, queries):
            basis = result.projection.matrix
            basis = basis if isinstance(basis, np.ndarray) else basis.toarray()
            return np.asarray(basis @ queries.field().matrices() @ basis.T)

    def explain(
        self, X: Any = None, *, words: int = 0, return_std: bool = False, affinity: Any = None
    ) -> Any:
        """Return a frame of the share that each of your columns has in each row's metric.

        A feature counts by the metric's diagonal times its variance, and a row's shares sum to 1.

        Parameters:
            X: New rows; None asks about the fitted ones.
            words: Adds, for each column of text, a list of up to so many of the row's own words,
                those that count most first. It needs X.
            return_std: Whether to return a second frame, of how much each share would vary with
                other labels. That takes eight more fits, each on half of the labels.
            affinity: As in `predict_proba`.
        """
        require_count("words", words, 0)
        with self._asking(X, affinity) as (result, queries):
            names, by_column = column_weights(self._encoder, result.projection, queries.field(), X)
        found = own = pd.DataFrame(shares(by_column), columns=names, index=self._index_of(X))
        found = found.assign(**telling_words(self._encoder, X, words)) if words else found
        if not return_std:
            return found
        # A half's distance from the whole has its bias too, and that between two halves misses
        # what both shrink away.
        pairs = self._explained_by_halves(X, affinity)
        squares = np.square(pairs - own.to_numpy()).mean(axis=1) / 2 + pairs.var(axis=1) / 2
        return found, pd.DataFrame(np.sqrt(np.mean(squares, axis=0)), own.index, own.columns)

    def transform(self, X: Any, *, affinity: Any = None) -> Floats:
        """Return Euclidean coordinates, for a model that takes no metric.

        The first are those of the basis under the mean of the fitted rows' metrics. One metric
        cannot bend as they do, so coordinates for the outputs follow: `class_<label>` for each
        class's probability, or `value`. A labelled row's are made without its own label.
        """
        return self._coordinates(X, affinity, are_fitted=False)

    def fit_transform(self, X: Any, y: Any = None, **arguments: Any) -> Floats:
        """Fit, and return the rows' `transform`."""
        self.fit(X, y, **arguments)
        return self._coordinates(X, None, are_fitted=True)

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[Any]:
        """Return the names of `transform`'s columns: `coordinate0`, ..., then the outputs'."""
        check_is_fitted(self)
        if input_features is not None:
            if len(input_features) != self.n_features_in_:
                raise InputError(
                    f"input_features should have length equal to {self.n_features_in_}."
                )
            expected = getattr(self, "feature_names_in_", input_features)
            if not np.array_equal(expected, input_features):
                raise InputError("input_features is not equal to feature_names_in_.")
        names = [f"coordinate{f}" for f in range(self.field_.points.shape[1])]
        return np.array(names + self._output_names(), dtype=object)

    def _coordinates(self, X: Any, affinity: Any, *, are_fitted: bool) -> Floats:
        with self._asking(X, affinity) as (result, queries):
            fitted = np.arange(len(result.y) - result.n_added)  # so that `add` moves no row
            field = result.field.take(fitted) if result.n_added else result.field
            root, (known, new) = field.mean_root(), self._outputs(result, queries)
            labeled, points, known = np.flatnonzero(result.y >= 0), field.points, known[fitted]
            if are_fitted and len(labeled):
                new[labeled] = self._held_out(result)
            elif len(labeled):
                found, squares = result.backend.index(points[labeled]).nearest(queries.points, 1)
                if (same := squares[:, 0] < _ROUNDING).any():
                    new[same] = self._held_out(result)[found[same, 0]]
            ratio = (points @ root).var(axis=0).sum() / (known.var(axis=0).sum() or 1)
            return np.hstack([queries.points @ root, np.sqrt(_OUTPUT_VARIANCE * ratio) * new])

    def _explained_by_halves(self, X: Any, affinity: Any = None) -> Floats:
        """Return the shares of `explain` by fits on halves of the labels: by split, and by half."""
        with self._asking(X, affinity) as (result, queries), listening(self):
            encoder, data = self._encoder, self._data(result)
            rows = fitted_features(encoder, result) if X is None else queries.features
            assert rows is not None
            size, found = (len(rows), len(data.X)), []
            edges = data.affinity if X is None else check_affinity(affinity, size)
            for half in halves(data, result.refittable, self._options()):
                whole = X is None and len(half.y) == len(rows)
                field = half.field if whole else half.queries(rows, edges).field()
                found.append(shares(column_weights(encoder, half.projection, field, X)[1]))
        return np.reshape(found, (-1, 2, *found[0].shape))

    def _data(self, result: FitResult) -> Data:
        """Return what the fit was given, for the rows that it saw."""
        rows, targets = slice(None) if result.seen is None else result.seen, self._targets()
        inputs = result.inputs
        if "X" not in inputs:
            inputs = inputs | {"X": fitted_features(self._encoder, result)[rows]}
        return Data(
            y=result.y[rows], targets=None if targets is None else targets[rows],
            layout=self._encoder.layout, backend=result.backend, **inputs,
        )  # fmt: skip

    def _calibration(self, result: FitResult) -> Calibration:
        """Return the predictor's own, or else cross-validate the model, once for each fit."""
        if known := result.calibration or result.predictor.calibration(result.state):
            return known
        if not (made := remembered(result.assembly, "calibrations", list[Calibration])):
            with library_threads(self.n_jobs), listening(self):
                made.append(cross_validated(self._data(result), result.refittable, self._options()))
        return made[0]

    def _with_calibration(self, result: FitResult, *, make: bool = True) -> FitResult:
        needed = make and result.y.max() >= 0 and not result.predictor.calibration(result.state)
        wanted = needed or remembered(result.assembly, "calibrations", list[Calibration])
        return replace(result, calibration=self._calibration(result)) if wanted else result

    def _outputs(self, result: FitResult, queries: Queries) -> tuple[Floats, Floats]:
        """Return the task's answers as coordinates, for the fitted rows and for some queries."""
        raise NotImplementedError

    def _held_out(self, result: FitResult) -> Floats:
        """Return the same for the labelled rows, each without its label."""
        raise NotImplementedError

    def _targets(self) -> Floats | None:
        """Return the numbers of a regression."""
        return None

    def _output_names(self) -> list[str]:
        raise NotImplementedError


def column_weights(
    encoder: Encoder, projection: Projection, field: MetricField, X: Any
) -> tuple[list[str], Floats]:
    """Return the columns' names, and for each row their metric's diagonal times their variance."""
    by_feature = field.diagonals(projection) * encoder.variances
    if not (reduction := encoder.reduction):
        by_column = by_feature @ sparse.eye_array(len(encoder.columns)).tocsr()[encoder.sources]
        return [column.name for column in encoder.columns], by_column
    by_column, first = np.zeros((len(by_feature), reduction.width)), len(reduction.kept)
    by_column[:, reduction.kept] = by_feature[:, encoder.sources.searchsorted(np.arange(first))]
    if len(reduction.merged):
        matrix = reduction.axes @ projection.matrix[-reduction.axes.shape[1] :]
        through = replace(projection, matrix=matrix)
        diagonals = field.diagonals(through)
        by_column[:, reduction.merged] = usual = diagonals * reduction.variances
        if (rows := reduction.rows) is not None:  # a row's share goes to the words that it has
            rows = rows if X is None else reduction.weighted(as_sparse(encoder.arranged(X)))
            own = (rows**2).multiply(diagonals).toarray()
            some = np.flatnonzero(own.any(axis=1))
            factors = usual[some].sum(axis=1) / own[some].sum(axis=1)
            by_column[np.ix_(some, reduction.merged)] = own[some] * factors[:, None]
    return [f"x{f}" for f in range(reduction.width)], by_column


def telling_words(encoder: Encoder, X: Any, count: int) -> dict[str, Any]:
    """Return each row's words that count most, for each column of text."""
    if X is None:
        raise InputError("A model does not keep its texts, so `words` needs the rows as X.")
    table = pd.DataFrame(encoder.arranged(X))
    texts = ((c, table.iloc[:, f]) for f, c in enumerate(encoder.columns) if c.kind == "text")
    return {
        f"{column.name}: words": column.state.words(cells.astype("string").fillna(""), count)
        for column, cells in texts
    }
