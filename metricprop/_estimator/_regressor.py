"""The regressor: targets go in as numbers, and scores come out as values and intervals."""

from dataclasses import replace
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_is_fitted

from metricprop import _encode
from metricprop._engine import FitResult
from metricprop._estimator._metrics import MetricEstimator
from metricprop._estimator._resampling import fitted_features
from metricprop._estimator._streaming import streamed
from metricprop._methods.conformal import Intervals
from metricprop._model_file import SavedModel, require
from metricprop._plugins.registry import describe
from metricprop._runtime.checks import check_weights
from metricprop._runtime.errors import IncompatibleError, InputError
from metricprop.interfaces import Floats, Queries


class MetricPropagationRegressor(RegressorMixin, MetricEstimator):
    """Learns a metric for every row from a few numeric targets, and gives the other rows values.

    It has the parameters of `MetricPropagation`, but for `class_weight`. Here the default's
    predictor is `gaussian-process`, the plain loss is `least-squares`, and -1 is a target like any
    other.

    Attributes:
        transduction_: A value for every fitted row; given targets are kept.
        field_: As in `MetricPropagation`, and so are `parts_`, `problem_`, `solution_`, `solver_`,
            `certificate_`, `scaling_` and `columns_`.

    Examples:
        >>> X = np.linspace(0, 3, 31)[:, None]
        >>> y = np.where(np.arange(31) % 2, np.nan, 10 * X[:, 0])
        >>> model = mp.MetricPropagationRegressor().fit(X, y)
        >>> model.transduction_[14:17].round()
        array([14., 15., 16.])
        >>> low, high = model.predict_interval([[1.5]])[0]
        >>> bool(low < 15 < high)
        True
    """

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        sample_weight: Any = None,
        affinity: Any = None,
        pairs: Any = None,
        triplets: Any = None,
        groups: Any = None,
    ) -> Self:
        """Learn the metrics. NaN or None in y is unlabelled; the rest is as for the classifier."""
        assembly, table = self._assembly(), _encode.as_table(X)
        targets = _encode.read_targets(y, table.shape[0], self.unlabeled)
        targets, weights = _encode.weigh_targets(targets, sample_weight)
        _encode.check_order(X, y)
        _encode.check_order(X, sample_weight, "sample_weight")
        slices = _encode.slices(targets)
        target = _encode.Target.of_numbers(y, targets, _encode.read_groups(groups, X, slices))
        encoder, data = self._read(table, target, affinity, pairs, triplets)
        data = replace(data, y=slices, targets=targets, sample_weight=weights)
        scores = self._fit(X, encoder, data, assembly).scores
        self._estimates = np.column_stack([targets, np.zeros(len(targets))])
        self._estimates[data.y < 0], self._intervals = scores, Intervals.of(data)
        self._estimates[:, 0] = self._estimates[:, 0].clip(*self._intervals.values)
        return self

    @property
    def transduction_(self) -> Floats:
        check_is_fitted(self)
        return self._estimates[:, 0]

    @streamed()
    def predict(self, X: Any, *, affinity: Any = None) -> Floats:
        """Return new rows' values."""
        with self._asking(X, affinity) as (result, queries):
            return result.predict(queries)[:, 0].clip(*self._intervals.values)

    @streamed(lambda model: ["low", "high"])
    def predict_interval(
        self, X: Any = None, coverage: float = 0.9, *, affinity: Any = None
    ) -> Floats:
        """Return a low and a high for each row, between which that share of the targets should lie.

        Parameters:
            X: New rows. None asks about the fitted rows, where a given target is both ends.
            coverage: The share. If the labels are too few to show it, the ends are infinite, or the
                target's limits.
            affinity: As in the classifier's `predict_proba`.

        If the predictor has no held-out errors, the first call fits the model four more times.
        """
        if not (isinstance(coverage, Real) and 0 < float(coverage) < 1):
            raise InputError(f"coverage must be between 0 and 1, not {coverage!r}.")
        with self._asking(X, affinity) as (result, queries):
            if (errors := result.predictor.errors(result.state)) is None:
                errors = self._calibration(result).errors
            if errors is None:
                raise IncompatibleError(f"The {describe(result.predictor)} gives no intervals.")
            values, deviations = (self._estimates if X is None else result.predict(queries)).T
        limits = np.tile(self._intervals.limits, (len(values), 1))
        if self._intervals.labelled_range:
            rows = fitted_features(self._encoder, result) if X is None else queries.features
            limits = self._intervals.limits_at(np.asarray(rows))
        given = (result.y >= 0) if X is None else np.zeros(len(values), bool)
        factors = np.where(given[:, None], 0.0, self._intervals.margins(errors, coverage))
        ends = factors * np.where(np.isinf(factors), 1.0, deviations[:, None])
        values = values.clip(*self._intervals.values)[:, None]
        # An interval that stops just short of where the targets pile up would miss all of them.
        piled = np.isin(limits, self.transduction_[result.y >= 0])
        near = piled & (np.abs(limits - values) <= 2 * np.abs(ends))
        return np.asarray(np.where(near, limits, values + ends).clip(limits[:, :1], limits[:, 1:]))

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, affinity: Any = None) -> float:
        """Return R² on the labelled rows of X."""
        _encode.check_order(X, y)
        predicted = np.asarray(self.predict(X, affinity=affinity))
        targets = _encode.read_targets(y, len(predicted), self.unlabeled)
        if not (known := ~np.isnan(targets)).any():
            raise InputError("No row of y has a target to score. Use metricprop.model_selection.")
        weights = check_weights("sample_weight", sample_weight, len(known))[known]
        return float(r2_score(targets[known], predicted[known], sample_weight=weights))

    def _outputs(self, result: FitResult, queries: Queries) -> tuple[Floats, Floats]:
        centre = np.median(self.transduction_)
        return self._estimates[:, :1] - centre, result.predict(queries)[:, :1] - centre

    def _held_out(self, result: FitResult) -> Floats:
        return self._calibration(result).left_out - np.median(self.transduction_)

    def _targets(self) -> Floats:
        return np.where(self._result.y < 0, np.nan, self.transduction_)

    def _append_answers(self, scores: Floats | None, count: int) -> None:
        assert scores is not None
        new = np.column_stack([scores[:, 0].clip(*self._intervals.values), scores[:, 1]])
        self._estimates = np.vstack([self._estimates, new])

    def _output_names(self) -> list[str]:
        return ["value"]

    def _answers(self) -> dict[str, Any]:
        return {"estimates": self._estimates, "intervals": self._intervals}

    def _restore(self, saved: SavedModel) -> Self:
        self._estimates = saved.answers["estimates"]
        self._intervals = saved.answers["intervals"]
        require(self._estimates.shape == (len(saved.result.y), 2), "estimates")
        return super()._restore(saved)
