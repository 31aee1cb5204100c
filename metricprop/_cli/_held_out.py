"""A model's answers for labelled rows whose labels were hidden, and the figures that they give."""

import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import binomtest

from metricprop._cli._answers import confidences
from metricprop._cli._report import Figures
from metricprop._cli._shift import find_shift
from metricprop._errors import InputError
from metricprop._estimator import MetricPropagation, Model, assemble, fitted
from metricprop._io import Column
from metricprop._progress import within
from metricprop._typing import Floats, Ints
from metricprop.model_selection import LabeledKFold

_CONFUSIONS = 5
_CONFIDENCES = 0.6, 0.8, 0.9, 0.99


@dataclass(frozen=True, kw_only=True, eq=False)
class HeldOut:
    """The answers of several fits.

    Attributes:
        rows: In the table's order: `truth`, `answer`, and `confidence` or else `low` and `high`.
    """

    rows: pd.DataFrame
    fits: int
    certified: int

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
        counts = {"tested": count, "certified": self.certified, "fits": self.fits}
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

    def allowing_for_shift(self, model: Model, X: Any, y: Column, seed: int) -> Figures | None:
        """Say whether the labelled rows are typical and, if not, estimate the others' error."""
        encoder, known = fitted(model)[0], y.notna().to_numpy()
        if not (shift := find_shift(encoder.transform(X), encoder, known, seed, model.n_jobs)):
            return None
        estimate: Figures | None = None
        if shift.found and shift.correctable:
            mean, size = np.average(self.losses, weights=shift.weights), round(shift.effective_size)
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


def folds(y: Column, count: int, seed: int) -> list[Ints]:
    """Return the positions of the rows to hide in turn."""
    if y.count() < count:
        raise InputError(f"--folds is {count}, but only {y.count()} rows have a label.")
    splitter = LabeledKFold(count, unlabeled=None, random_state=seed)
    hidden = [test for _, test in splitter.split(y.to_frame(), y)]
    if y.dtype == object and min(y.drop(y.index[rows]).nunique() for rows in hidden) < 2:
        raise InputError("Hiding a fold would leave one class. Label more rows of the others.")
    return hidden


def hold_out(model: Model, X: Any, y: Any, hidden: Sequence[Ints]) -> HeldOut:
    """Fit a model as each set of rows loses its labels in turn."""
    truth, answers, certified = np.asarray(y, dtype=object), [], 0
    for number, rows in enumerate(hidden, 1):
        labels = truth.copy()
        labels[rows] = None
        with warnings.catch_warnings(), within(f"Fit {number} of {len(hidden)}"):
            # That is the doing of the folds, not a fact about the user's labels.
            warnings.filterwarnings("ignore", ".* of the classes have one labelled row")
            model.fit(X, labels)
        found = {"truth": truth, "answer": model.transduction_.astype(object)}
        if isinstance(model, MetricPropagation):
            found["confidence"] = confidences(model, model.label_distributions_)
        else:
            found["low"], found["high"] = model.predict_interval().T
        answers.append(pd.DataFrame(found).iloc[rows])
        certified += model.certificate_.ok
    return HeldOut(rows=pd.concat(answers).sort_index(), fits=len(hidden), certified=certified)


def euclidean(model: Model) -> Model:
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
