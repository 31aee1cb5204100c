"""The pilot's guess of classes: two regressions and label spreading, stacked."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from scipy.special import softmax

from metricprop._methods.geometry.walks import plain_steps
from metricprop._methods.pilot.experts import Experts, centred, fit_experts
from metricprop._methods.pilot.label_noise import doubts, exceptions
from metricprop._methods.pilot.reach import neglect
from metricprop._methods.pilot.relevance import believed
from metricprop._methods.pilot.spreading import class_sizes, spread_left_out, walk_length
from metricprop._methods.pilot.stacking import shrinkage, stack
from metricprop._methods.pilot.tuning import Tuning, skill
from metricprop._methods.pilot.weights import discounted, trust
from metricprop._runtime.progress import update
from metricprop.interfaces import Data, Floats, Guess, Ints, Record, Sparse

_ROWS_PER_LABEL = 40  # with more, most rows are far from any label, and the spreading leads
_SHARPNESS, _LONG_WALKS, _SIZES = 2.1, 1.5, 0.1  # in the prior of the stacking weights
_IF_LINEAR = np.array([0.25, 2.0, 0.25, 1.0])  # factors on that prior: a linear regression leads
# Chances of neglect over which a metric turns plain. It loses more in a new class than it gains.
_PLAIN = 0.05, 0.25
_MANY_WRONG = 0.003  # of the labels: fewer change too few answers to pay for a second fit
_ESCAPED = 20  # groups' worth of evidence that is put down to copies which were not found
_LEAST_DISCOUNT = 0.003  # of a doubted label: it keeps the regressions well conditioned


@dataclass(frozen=True, kw_only=True, eq=False)
class Blend(Record):
    """Turns the regressions' values and the spread labels into probabilities.

    Attributes:
        weights: Those of the two regressions, the spreading and the classes' sizes.
        shrinkage: The share of each probability that is left to the classes' sizes.
        exceptions: By class, the share of all rows that are of it whatever their features say.
    """

    weights: Floats
    shrinkage: float = 0.0
    exceptions: Floats

    def probabilities(self, values: Floats, spreading: Floats, y: Ints) -> Floats:
        """Return some rows' probabilities, given the labels of the fit."""
        constants = _lined_up(np.zeros((2, 1, y.max() + 1)), np.zeros((1, y.max() + 1)), y)
        logits = np.tensordot(self.weights[:2], values, 1) + self.weights[2] * spreading
        chances = softmax(logits + np.tensordot(self.weights, constants, 1), axis=1)
        chances += self.shrinkage * (np.exp(constants[-1]) - chances)
        chances += self.exceptions - self.exceptions.sum() * chances
        return np.asarray(chances / chances.sum(axis=1, keepdims=True))


@dataclass(frozen=True, kw_only=True, eq=False)
class Evidence:
    """What the predictor `ensemble` carries on from.

    Attributes:
        y: The labels that the guess had.
        values: Both regressions' values at every row, a labelled one's without its label.
        discounts: The factor on each label's weight, which is lower where it is doubted.
        neglect: Each row's chance of being where the labelling did not go.
        spreading: The `n_neighbors` and `n_steps` for which the blend was fitted.
    """

    y: Ints
    tuning: Tuning
    experts: Experts
    blend: Blend
    values: Floats
    discounts: Floats
    neglect: Floats
    spreading: tuple[int, int | None]
    roughness: ClassVar[float] = 1.0  # the second is no model of the same kind as the first

    def lessons(self, data: Data) -> tuple[Floats, Floats, Ints]:
        """Return the first regression's targets, noises and groups, for these or more labels."""
        shares, trusted = self.experts.shares, trust(discounted(data, self.discounts))
        hot = np.eye(len(shares))[data.y[data.labeled]]
        held, old = self.tuning.held, self.y[data.labeled] >= 0
        noises, groups = self.tuning.ridges[0] / trusted[data.labeled], np.cumsum(~old)
        noises[old], groups[old] = noises[old] / held.weights, held.groups + groups[-1] + 1
        return hot - shares, noises, groups - 1


def guess_classes(data: Data, tuning: Tuning, n_neighbors: int, n_steps: int | None) -> Guess:
    """Make the guess from centred `data.X`, with a model of `data.features`."""
    X, y, labeled = data.X, data.y, data.labeled
    update("the neighbours")
    # The spreading is weighed on plain neighbours: learned ones have seen the label left out.
    steps = plain_steps(X * tuning.relevance, min(n_neighbors + 1, len(X)), y, data.backend)
    values, discounts = np.empty((2, len(X), y.max() + 1)), np.ones(len(X))

    experts, values[:, labeled], spreading, blend = _fit(data, tuning, steps, n_steps)
    answers, own = blend, (values[:, labeled], spreading[labeled], y)
    doubt = doubts(blend.probabilities(*own), y[labeled])
    if np.mean(doubt > 1 / 2) > _MANY_WRONG:  # once more, so that they do not spoil others
        discounts[labeled] = np.maximum((1 - doubt) ** 2, _LEAST_DISCOUNT)
        trusted, data = trust(data)[labeled], discounted(data, discounts)
        experts, values[:, labeled], spreading, blend = _fit(data, tuning, steps, n_steps)
        # Other rows break the rule as often as these did. Only the answers allow for that,
        # since the guess is what labels are doubted against.
        left_out = blend.probabilities(values[:, labeled], spreading[labeled], y)
        answers = replace(blend, exceptions=exceptions(left_out, y[labeled], trusted))

    sure = skill(
        blend.probabilities(values[:, labeled], spreading[labeled], y),
        centred(y[labeled]),
        tuning.held,
    )
    answers = replace(answers, shrinkage=1 - (1 - answers.shrinkage) * (1 + sure) / 2)
    update("the unlabelled rows")
    values[:, y < 0] = experts.values(data.features[y < 0], data.backend)
    # Whole sets of copies are without a label in any case, which holding them out allows for.
    lonely = neglect(steps, data) if tuning.held.weights.mean() > 3 / 4 else np.zeros(len(X))
    # Chance leaves bare patches too, but then the unlabelled rows are no further off than labels.
    return Guess(
        probabilities=blend.probabilities(values, spreading, y),
        relevance=believed(data, tuning.relevance, sure),
        skill=sure,
        neglect=np.interp(lonely, _PLAIN, [0, 1]) if tuning.held.is_grouped else None,
        sensitivities=np.broadcast_to(1.0, X.shape),
        model=experts,
        state=Evidence(
            y=y,
            tuning=tuning,
            experts=experts,
            blend=answers,
            values=values,
            discounts=discounts,
            neglect=lonely,
            spreading=(n_neighbors, n_steps),
        ),
    )


def _fit(
    data: Data, tuning: Tuning, steps: Sparse, n_steps: int | None
) -> tuple[Experts, Floats, Floats, Blend]:
    """Return the regressions, their left-out values, the spread labels, and how to blend them."""
    update("the regressions")
    y, labeled, (experts, values) = data.y, data.labeled, fit_experts(data, tuning)
    update("spreading the labels")
    spreading = spread_left_out(steps, data, tuning.held.folds, n_steps or walk_length(y))
    spreading *= 1 - experts.unknown(data.features)  # its neighbours are those of a gap's mean
    scores = _lined_up(values, spreading[labeled], y)
    prior = _prior(y) * (_IF_LINEAR if tuning.kernels[1].form == "linear" else 1.0)
    # A row whose class has no other label was left with nothing to be told from.
    counts = trust(data)[labeled] * tuning.held.weights * tuning.held.comparable
    weights, given = stack(scores, y[labeled], counts, prior), (np.arange(len(labeled)), y[labeled])
    if len(tuning.held.originals) < len(labeled):  # some copies escape, and flatter the others
        weights[:3] /= 1 + _ESCAPED / (tuning.held.groups.max() + 1 + _ESCAPED)
    lifts = softmax(np.tensordot(weights, scores, 1), axis=1)[given] / np.exp(scores[-1][given])
    share = shrinkage(lifts, counts, len(tuning.held.originals))
    blend = Blend(weights=weights, shrinkage=share, exceptions=np.zeros(y.max() + 1))
    return experts, values, spreading, blend


def _lined_up(values: Floats, spreading: Floats, y: Ints) -> Floats:
    """Stack the two regressions, the spreading, and the log of the classes' shares."""
    counts = np.bincount(y[y >= 0])
    sizes = np.log(np.maximum(class_sizes(y) / counts.sum(), 1e-300))
    return np.stack(
        [*(values + counts / counts.sum()), spreading, np.broadcast_to(sizes, spreading.shape)]
    )


def _prior(y: Ints) -> Floats:
    """Return the stacking weights before any row is left out, near those that tables lead to."""
    far = len(y) / (len(y) + _ROWS_PER_LABEL * np.count_nonzero(y >= 0))
    kernel = (1 - far) * _SHARPNESS * (1 + np.log(y.max() + 1))  # more classes need a sharper one
    spreading = far + _LONG_WALKS * far**2  # long walks flatten the shares
    return np.array([kernel / 3, kernel, spreading, _SIZES])
