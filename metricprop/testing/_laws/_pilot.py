"""The laws of pilots."""

from dataclasses import replace

import numpy as np

from metricprop.interfaces import Pilot
from metricprop.testing import _strategies
from metricprop.testing._trial import Trial, only_if, require, require_close


def well_formed(pilot: Pilot, trial: Trial) -> None:
    """The guess has probabilities, and a number from 0 for each row and feature."""
    data = trial.weighed(trial.data(None))
    made, (count, width) = pilot.guess(data), data.X.shape
    for name, shape in (
        ("probabilities", (count, data.y.max() + 1)),
        ("relevance", (width,)),
        ("sensitivities", (count, width)),
    ):
        array = getattr(made, name)
        require(array.shape == shape, f"the shape of its {name} is {array.shape}, not {shape}")
        require(np.isfinite(array) & (array >= 0), f"one of its {name} is negative or not finite")
    require_close(made.probabilities.sum(axis=1), np.ones(count), "a row's total, and 1", tol=1e-5)


def renaming_classes(pilot: Pilot, trial: Trial) -> None:
    """Renumbering the classes only reorders the probabilities."""
    data = trial.data(None, _strategies.clusters())
    names = trial.draw("names", _strategies.orders(data.y.max() + 1))
    before, after = (pilot.guess(replace(data, y=y)) for y in (data.y, np.r_[names, -1][data.y]))
    what = "a probability after and before renumbering"
    require_close(after.probabilities[:, names], before.probabilities, what, tol=1e-4)


def near_labels_win(pilot: Pilot, trial: Trial) -> None:
    """In tight, distant clusters, the guess and any model give each row its cluster's class."""
    only_if("targets" not in pilot.capabilities.needs)
    data = trial.data(None, _strategies.clusters())
    made, truth = pilot.guess(data), _strategies.true_classes(data)
    require(made.probabilities.argmax(axis=1) == truth, "the guess gives a row another class")
    if made.model is not None:
        found = made.model.predict(data.X, data.backend).argmax(axis=1)
        require(found == truth, "the model gives a row another class")


def own_label_hidden(pilot: Pilot, trial: Trial) -> None:
    """Where the labels are noise, a labelled row's probabilities do not give its label away."""
    data = trial.data(None, _strategies.mixed_classes())
    right = pilot.guess(data).probabilities[data.labeled].argmax(axis=1) == data.y[data.labeled]
    require(right.mean() < 0.9, f"{right.sum()} of {len(right)} random labels are guessed")


LAWS = well_formed, renaming_classes, near_labels_win, own_label_hidden
