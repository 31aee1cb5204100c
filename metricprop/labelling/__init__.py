"""What the commands do with a partly labelled table, as calls."""

from metricprop.labelling._arguments import make_model
from metricprop.labelling._evaluation import Evaluation, evaluate
from metricprop.labelling._regions import regions
from metricprop.labelling._tasks import Outcome, fit, label, predict, read, review
from metricprop.labelling._training import Training

__all__ = [
    "Evaluation",
    "Outcome",
    "Training",
    "evaluate",
    "fit",
    "label",
    "make_model",
    "predict",
    "read",
    "regions",
    "review",
]
