"""Estimates a model's error by hiding some labels at a time."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
import pandas as pd

from metricprop import _encode
from metricprop._encode import Values
from metricprop._estimator import (
    MetricPropagation,
    Model,
    assemble,
    encoding_of,
    fresh_copy,
    held_out_by,
    in_words,
)
from metricprop._methods.calibration import selection_weights
from metricprop._methods.holdout import Split
from metricprop._runtime.errors import InputError, diverted, without_warnings
from metricprop._runtime.progress import begin
from metricprop._runtime.threads import library_threads
from metricprop.interfaces import Certificate, Data, Floats, Ints
from metricprop.labelling._arguments import least_confidence
from metricprop.labelling._filling import answers
from metricprop.labelling._report import Figures, report
from metricprop.labelling._shift import Sampling, Shift, find_shift
from metricprop.model_selection import LabeledKFold, Task, cross_validate

_CONFUSIONS = 5
_CONFIDENCES = 0.6, 0.8, 0.9, 0.99


class TooFewLabelsError(InputError):
    """No labels can be hidden."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Evaluation:
    """What `evaluate` found. As text, it is the command's report.

    Attributes:
        model: The model's figures, and `euclidean` those of 5-NN. These, `shift` and, for classes,
            the last four hold what the [keys of the JSON](cli.md#what-the-commands-write) do.
        held_out: By position, each tested row's `truth` and `answer`, and `confidence` or else
            `low` and `high`.
        certificates: One for each fit.
        parts: Those that ran in the first fit, in words.
    """

    recipe: str = "Model"
    parts: str
    rows: int
    labeled: int
    folds: int
    model: Figures
    euclidean: Figures
    shift: Figures | None
    held_out: pd.DataFrame = field(repr=False)
    certificates: list[Certificate] = field(repr=False)
    majority: Figures | None = None
    classes: list[Figures] | None = None
    confusions: list[Figures] | None = None
    by_confidence: list[Figures] | None = None

    @property
    def error(self) -> float:
        """The share of the hidden labels that were guessed wrongly, or else the RMSE."""
        return float(self.model["error" if self.classes else "rmse"])

    def to_dict(self) -> Figures:
        """Return what `evaluate --json` prints."""
        figures = {f.name: getattr(self, f.name) for f in fields(self) if f.repr}
        return {key: value for key, value in figures.items() if value is not None or key == "shift"}

    def __str__(self) -> str:
        return report(self.to_dict())


def evaluate(
    model: Model, X: Any, y: Any, *, folds: int | Sequence[Ints] = 5, seed: int = 0,
    min_confidence: float | None = None, sample_weight: Any = None, groups: Any = None,
) -> Evaluation:  # fmt: skip
    """Hide each fold's labels in turn, with its rows kept in the fit of a copy of the model.

    `folds` is their number, or the positions of each one's labelled rows. Labels that are much
    nearer to each other than to the unlabelled rows are hidden together, and so are those of one of
    the `groups`. `sample_weight` goes to the fits, and every row counts once in the errors.

    Examples:
        >>> X, y = np.r_[:10, 50:60][:, None], np.repeat(["ash", "oak"], 10)
        >>> mp.labelling.evaluate(mp.MetricPropagation(), X, y).error
        0.0
    """
    _encode.check_order(X, y)
    table, least = _encode.as_table(X), least_confidence(min_confidence, model)
    if isinstance(model, MetricPropagation):
        classes, codes = _encode.encode_labels(y, table.shape[0], model.unlabeled, model.columns)
        target = _encode.Target.of_classes(y, codes)
        y = pd.Series(np.append(classes.astype(object), [None])[codes], dtype=object)
    else:
        numbers = _encode.read_targets(y, table.shape[0], model.unlabeled)
        target = _encode.Target.of_numbers(y, numbers)
        y = pd.Series(numbers)
        codes = _encode.slices(numbers)
    if not isinstance(folds, Sequence) and y.count() < folds:
        raise TooFewLabelsError(f"`folds` is {folds}, but only {y.count()} rows have a label.")
    target = replace(target, groups=_encode.read_groups(groups, X, codes))
    with without_warnings():  # the fits give the same ones
        encoder, features = _encode.fit_encoder(table, **encoding_of(model, table), target=target)
    data = Data(X=features, y=codes, layout=encoder.layout, groups=target.groups)
    with library_threads(model.n_jobs):
        targets = None if y.dtype == object else y.to_numpy()
        held = held_out_by(replace(data, targets=targets), model)
    hidden = folds if isinstance(folds, Sequence) else _deal(y, data, held, folds, seed)
    model = fresh_copy(model, {"unlabeled": None})
    given = {"sample_weight": sample_weight, "groups": data.groups}
    given = {name: np.asarray(value) for name, value in given.items() if value is not None}
    ours = _tested(model, table, y, hidden, given)
    baseline = _tested(_euclidean(model), table, y, hidden, given, sure=y.dtype != object)
    begin("Comparing the labelled rows with the others")
    shift = find_shift(data, held, encoder, seed, model.n_jobs)
    sampling = _sampling(data, held, shift, hidden, ours.chosen)
    figures = ours.figures(sampling)
    if sampling.chosen:
        # A chosen row is harder without its label than its confidence shows, so even the weighted
        # error is only an upper estimate. The calibrated confidence of a whole fit is not.
        whole = fresh_copy(model, {}).fit(table, y, **given)
        error, (low, high) = 1 - answers(whole)["confidence"][codes < 0].mean(), figures["interval"]
        low *= min(error / (figures["error"] or 1.0), 1)
        figures |= {"error": float(error), "interval": [min(low, error), max(high, error)]}
    return Evaluation(
        rows=len(y), labeled=int(y.count()), folds=len(hidden), model=figures,
        euclidean=baseline.figures(sampling), held_out=ours.rows, parts=ours.parts,
        shift=ours.allowing_for(shift, sampling, figures) if shift else None,
        certificates=ours.certificates,
        **({} if ours.numeric else ours.details(sampling, *[least] * bool(least))),
    )  # fmt: skip


@dataclass(frozen=True, kw_only=True, eq=False)
class _Tested:
    """The answers of several fits, as in an `Evaluation`, and the weights of `chosen` labels."""

    rows: pd.DataFrame
    certificates: list[Certificate]
    parts: str
    chosen: Floats | None

    @property
    def numeric(self) -> bool:
        """Whether it is of a regression."""
        return "low" in self.rows

    @property
    def losses(self) -> Floats:
        """For each row, 1 if it is wrong, or its squared error."""
        truth, answer = self.rows["truth"], self.rows["answer"]
        return np.asarray((answer - truth) ** 2 if self.numeric else answer != truth, float)

    def figures(self, sampling: Sampling) -> Figures:
        """Return the errors, and how many fits they come from."""
        count, mean = len(self.rows), self.losses.mean()
        certified = [certificate.ok for certificate in self.certificates]
        counts = {"tested": count, "certified": sum(certified), "fits": len(certified)}
        counts["solved"] = sum(bool(certificate.residuals) for certificate in self.certificates)
        if not self.numeric:
            return {**_mistakes(self.losses, sampling), **counts}
        truth = self.rows["truth"].astype(float)
        return {
            "rmse": mean**0.5,
            "interval": sampling.rmse_interval(self.losses),
            "mae": np.sqrt(self.losses).mean(),
            "r2": 1 - mean / truth.var(ddof=0) if truth.var(ddof=0) else None,
            "coverage": truth.between(self.rows["low"], self.rows["high"]).mean(),
            **counts,
        }

    def details(self, sampling: Sampling, *confidences: float) -> Figures:
        """Return a classifier's errors by class, by mistake and by confidence, and a baseline."""
        classes = self._by_class()
        confusions = self.rows[self.losses > 0].value_counts(["truth", "answer"]).head(_CONFUSIONS)
        return {
            "majority": _mistakes(
                np.asarray(self.rows["truth"] != classes[0]["label"], float), sampling
            ),
            "classes": classes,
            "confusions": confusions.reset_index().to_dict("records"),
            "by_confidence": list(map(self._above, sorted({*_CONFIDENCES, *confidences}))),
        }

    def allowing_for(self, shift: Shift, sampling: Sampling, figures: Figures) -> Figures:
        """Say whether the labelled rows are typical and, if not, estimate the others' error."""
        estimate: Figures | None = None
        if sampling.chosen or (shift.found and shift.correctable):
            mean = figures["error"] if sampling.chosen else sampling.mean(self.losses)
            estimate = {"rmse": mean**0.5} if self.numeric else {"error": mean}
            estimate["interval"] = figures["interval"]
        return {
            "found": shift.found or sampling.chosen,
            "chosen": sampling.chosen,
            "auc": shift.auc,
            "columns": shift.columns,
            "estimate": estimate,
        }

    def _by_class(self) -> list[Figures]:
        """Return each class's recall and precision, the largest class first."""
        truth, answer = self.rows["truth"], self.rows["answer"]
        right, named = Counter(truth[truth == answer]), Counter(answer)
        return [
            {
                "label": label,
                "tested": size,
                "wrong": size - right[label],
                "recall": right[label] / size,
                "precision": right[label] / named[label] if named[label] else None,
            }
            for label, size in Counter(truth).most_common()
        ]

    def _above(self, confidence: float) -> Figures:
        losses = self.losses[self.rows["confidence"] >= confidence]
        error = losses.mean() if len(losses) else None
        return {"confidence": confidence, "share": len(losses) / len(self.rows), "error": error}


def _deal(y: Values, data: Data, held: Split, count: int, seed: int) -> list[Ints]:
    """Return the positions of the rows to hide in turn."""
    groups = np.full(len(y), np.nan)
    groups[data.labeled] = held.groups
    splitter = LabeledKFold(min(count, held.groups.max() + 1), unlabeled=None, random_state=seed)
    hidden = [test for _, test in splitter.split(y.to_frame(), y, groups)]
    if y.dtype == object and min(y.drop(y.index[rows]).nunique() for rows in hidden) < 2:
        raise TooFewLabelsError(
            "Hiding a fold would leave one class. Label more rows of the others."
        )
    return hidden


def _sampling(
    data: Data, held: Split, shift: Shift | None, hidden: Sequence[Ints], chosen: Floats | None
) -> Sampling:
    tested = np.sort(np.concatenate(hidden))
    places, shift = np.searchsorted(data.labeled, tested), shift if shift and shift.found else None
    weights = shift.weights[places] if shift and shift.correctable else np.ones(len(tested))
    if chosen is not None:  # the confidence says more of the errors than the features do
        weights, shift = chosen, None
    return Sampling(
        groups=held.groups[places], n_others=len(data.y) - len(data.labeled), shift=shift,
        shown=1 - len(tested) / len(hidden) / len(data.labeled),
        weights=weights if weights.any() else np.ones(len(tested)), chosen=chosen is not None,
    )  # fmt: skip


def _tested(
    model: Model, X: Any, y: Any, hidden: Sequence[Ints], arguments: dict[str, Any], *,
    sure: bool = True,
) -> _Tested:  # fmt: skip
    """Fit a model as each set of rows loses its labels in turn, and perhaps ask how sure it is."""
    truth, rows = np.asarray(y, dtype=object), np.arange(len(y))
    codes = pd.factorize(truth)[0]
    whole = Task(X=X, y=codes, targets=truth, train=rows, test=rows[:0], arguments=arguments)

    def read(model: Model, task: Task) -> tuple[pd.DataFrame, Certificate, str, Any]:
        found = answers(model).drop(columns="prediction") if sure else pd.DataFrame(index=rows)
        found = found.assign(truth=truth, answer=model.transduction_.astype(object))
        parts = in_words(model.parts_)
        return found.iloc[task.test], model.certificate_, parts, found.get("confidence")

    # That is the doing of the folds, not a fact about the user's labels.
    with diverted(lambda warning: "of the classes have one labelled row" in str(warning)):
        fits = cross_validate([[model]], list(map(whole.hiding, hidden)), read)
    found, certificates, parts, confidences = zip(*fits, strict=True)
    tested: pd.DataFrame = pd.concat(found).sort_index()
    chosen = None
    if "confidence" in tested:
        others = np.concatenate([confidence[codes < 0] for confidence in confidences])
        chosen = selection_weights(tested["confidence"].to_numpy(), others)
    return _Tested(rows=tested, certificates=[*certificates], parts=parts[0], chosen=chosen)


def _euclidean(model: Model) -> Model:
    """Return Euclidean 5-NN, with a model's preprocessing and weights."""
    shared = {"preprocess", "encode", "columns", "n_jobs", "class_weight"} & vars(model).keys()
    settings = {name: getattr(model, name) for name in shared}
    return assemble(type(model)(), "euclidean", {**settings, "unlabeled": None})


def _mistakes(wrong: Floats, sampling: Sampling) -> Figures:
    error, count = sampling.mean(wrong) if sampling.chosen else float(wrong.mean()), len(wrong)
    return {
        "error": error, "standard_error": (error * (1 - error) / count) ** 0.5,
        "interval": sampling.error_interval(wrong), "wrong": int(wrong.sum()), "tested": count,
    }  # fmt: skip
