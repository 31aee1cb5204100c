"""Estimates a model's error by hiding some labels at a time."""

import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import binomtest

from metricprop._estimator import MetricPropagation, Model, assemble, fitted, fresh_copy
from metricprop._runtime.arrays import Floats, Ints
from metricprop._runtime.errors import InputError
from metricprop._runtime.progress import begin
from metricprop._tables import encode
from metricprop._tables.read import Column
from metricprop.interfaces import Certificate
from metricprop.labelling._arguments import least_confidence
from metricprop.labelling._filling import answers
from metricprop.labelling._report import Figures, report
from metricprop.labelling._shift import find_shift
from metricprop.model_selection import LabeledKFold, Task, cross_validate

_CONFUSIONS = 5
_CONFIDENCES = 0.6, 0.8, 0.9, 0.99


@dataclass(frozen=True, kw_only=True, eq=False)
class Evaluation:
    """What `evaluate` found. As text, it is the command's report.

    Attributes:
        model: The model's figures, and `euclidean` those of 5-NN. These, `shift` and, for classes,
            the last four hold what the [keys of the JSON](cli.md#what-the-commands-write) do.
        held_out: By position, each tested row's `truth` and `answer`, and `confidence` or else
            `low` and `high`.
        certificates: One for each fit.

    Examples:
        >>> X, y = np.arange(20)[:, None], np.repeat(["ash", "oak"], 10)
        >>> mp.labelling.evaluate(mp.MetricPropagation(), X, y, folds=2).majority["error"]
        0.5
    """

    recipe: str = "Model"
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
    min_confidence: float | None = None, sample_weight: Any = None,
) -> Evaluation:  # fmt: skip
    """Hide each fold's labels in turn, with its rows kept in the fit of a copy of the model.

    `folds` is their number, or the positions of each one's labelled rows. `sample_weight` goes to
    the fits, and every row counts once in the errors.

    Examples:
        >>> X, y = np.r_[:10, 50:60][:, None], np.repeat(["ash", "oak"], 10)
        >>> mp.labelling.evaluate(mp.MetricPropagation(), X, y).error
        0.0
    """
    encode.check_order(X, y)
    X = encode.as_table(X)
    least, count = least_confidence(min_confidence, model), X.shape[0]
    if isinstance(model, MetricPropagation):
        classes, codes = encode.encode_labels(y, count, model.unlabeled, model.columns)
        y = pd.Series(np.append(classes.astype(object), [None])[codes], dtype=object)
    else:
        y = pd.Series(encode.read_targets(y, count, model.unlabeled))
    hidden = folds if isinstance(folds, Sequence) else deal(y, folds, seed)
    model = fresh_copy(model, {"unlabeled": None})
    given = {} if sample_weight is None else {"sample_weight": np.asarray(sample_weight)}
    ours, baseline = (_hold_out(each, X, y, hidden, given) for each in (model, _euclidean(model)))
    begin("Comparing the labelled rows with the others")
    return Evaluation(
        rows=count, labeled=int(y.count()), folds=len(hidden), model=ours.figures(),
        euclidean=baseline.figures(), shift=ours.allowing_for_shift(X, y, seed, model.n_jobs),
        held_out=ours.rows, certificates=ours.certificates,
        **({} if ours.numeric else ours.details(*[least] * bool(least))),
    )  # fmt: skip


@dataclass(frozen=True, kw_only=True, eq=False)
class _HeldOut:
    """The answers of several fits, as in an `Evaluation`."""

    rows: pd.DataFrame
    certificates: list[Certificate]
    encoder: encode.Encoder

    @property
    def numeric(self) -> bool:
        """Whether it is of a regression."""
        return "low" in self.rows

    @property
    def losses(self) -> Floats:
        """For each row, 1 if it is wrong, or its squared error."""
        truth, answer = self.rows["truth"], self.rows["answer"]
        return np.asarray((answer - truth) ** 2 if self.numeric else answer != truth, float)

    def figures(self) -> Figures:
        """Return the errors, and how many fits they come from."""
        count, mean = len(self.rows), self.losses.mean()
        certified = [certificate.ok for certificate in self.certificates]
        counts = {"tested": count, "certified": sum(certified), "fits": len(certified)}
        if not self.numeric:
            return {**_mistakes(int(self.losses.sum()), count), **counts}
        truth = self.rows["truth"].astype(float)
        return {
            "rmse": mean**0.5,
            "mae": np.sqrt(self.losses).mean(),
            "r2": 1 - mean / truth.var(ddof=0) if truth.var(ddof=0) else None,
            "coverage": truth.between(self.rows["low"], self.rows["high"]).mean(),
            **counts,
        }

    def details(self, *confidences: float) -> Figures:
        """Return a classifier's errors by class, by mistake and by confidence, and a baseline."""
        classes, count = self._by_class(), len(self.rows)
        confusions = self.rows[self.losses > 0].value_counts(["truth", "answer"]).head(_CONFUSIONS)
        return {
            "majority": _mistakes(count - classes[0]["tested"], count),
            "classes": classes,
            "confusions": confusions.reset_index().to_dict("records"),
            "by_confidence": list(map(self._above, sorted({*_CONFIDENCES, *confidences}))),
        }

    def allowing_for_shift(self, X: Any, y: Column, seed: int, jobs: int | None) -> Figures | None:
        """Say whether the labelled rows are typical and, if not, estimate the others' error."""
        encoder, known = self.encoder, y.notna().to_numpy()
        if not (shift := find_shift(encoder.transform(X), encoder, known, seed, jobs)):
            return None
        estimate: Figures | None = None
        if shift.found and shift.correctable:
            weights = pd.Series(shift.weights, np.flatnonzero(known))[self.rows.index]
            mean, size = np.average(self.losses, weights=weights), round(shift.effective_size)
            if self.numeric:
                estimate = {"rmse": mean**0.5}
            else:
                low, high = np.multiply(_interval(round(mean * size), size), 1 - shift.uncovered)
                # The rows that no label stands for may be all right or all wrong.
                estimate = {"error": mean, "interval": [low, high + shift.uncovered]}
        return {
            "found": shift.found,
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


def deal(y: Column, count: int, seed: int) -> list[Ints]:
    """Return the positions of the rows to hide in turn."""
    if y.count() < count:
        raise InputError(f"`folds` is {count}, but only {y.count()} rows have a label.")
    splitter = LabeledKFold(count, unlabeled=None, random_state=seed)
    hidden = [test for _, test in splitter.split(y.to_frame(), y)]
    if y.dtype == object and min(y.drop(y.index[rows]).nunique() for rows in hidden) < 2:
        raise InputError("Hiding a fold would leave one class. Label more rows of the others.")
    return hidden


def _hold_out(
    model: Model, X: Any, y: Any, hidden: Sequence[Ints], arguments: dict[str, Any] | None = None
) -> _HeldOut:
    """Fit a model as each set of rows loses its labels in turn."""
    truth, rows = np.asarray(y, dtype=object), np.arange(len(y))
    codes = pd.factorize(truth)[0]
    whole = Task(X=X, y=codes, targets=truth, train=rows, test=rows[:0], arguments=arguments or {})

    def read(model: Model, task: Task) -> tuple[pd.DataFrame, Certificate, encode.Encoder]:
        found = answers(model).assign(truth=truth, answer=model.transduction_.astype(object))
        tested = found.drop(columns="prediction").iloc[task.test]
        return tested, model.certificate_, fitted(model)[0]

    with warnings.catch_warnings():
        # That is the doing of the folds, not a fact about the user's labels.
        warnings.filterwarnings("ignore", ".* of the classes have one labelled row")
        fits = cross_validate([[model]], list(map(whole.hiding, hidden)), read)
    parts, certificates, encoders = zip(*fits, strict=True)
    found = pd.concat(parts).sort_index()
    return _HeldOut(rows=found, certificates=list(certificates), encoder=encoders[-1])


def _euclidean(model: Model) -> Model:
    """Return Euclidean 5-NN, with a model's preprocessing and weights."""
    shared = {"preprocess", "n_jobs", "class_weight"} & model.get_params(deep=False).keys()
    settings = {name: getattr(model, name) for name in shared}
    return assemble(type(model)(), "euclidean", {**settings, "unlabeled": None})


def _mistakes(wrong: int, count: int) -> Figures:
    error = wrong / count
    spread = (error * (1 - error) / count) ** 0.5
    return {
        "error": error, "standard_error": spread, "interval": _interval(wrong, count),
        "wrong": wrong, "tested": count,
    }  # fmt: skip


def _interval(wrong: int, count: int) -> list[float]:
    return list(binomtest(wrong, count).proportion_ci(method="wilson"))
