"""What a part learns, in a form that a model file can hold."""

from dataclasses import dataclass
from typing import ClassVar

from metricprop._runtime.arrays import Floats


@dataclass(frozen=True, kw_only=True, eq=False)
class Record:
    """Fitted state: a frozen dataclass of arrays, numbers, strings and other records.

    Registered under the kind `record`, a subclass can be saved in a model file.

    Examples:
        >>> from dataclasses import dataclass
        >>> @dataclass(frozen=True)
        ... class Centres(mp.interfaces.Record):
        ...     means: np.ndarray
        >>> mp.register("record", "centres", Centres)
    """

    kind: ClassVar[str] = "record"


@dataclass(frozen=True, kw_only=True, eq=False)
class Calibration(Record):
    """What makes a predictor's scores usable as probabilities, and its labels open to doubt.

    Attributes:
        left_out: Each labelled row's probabilities, or its value, made without its label.
        class_weights: The factors that the scores have beside the probabilities.

    Examples:
        >>> data = mp.interfaces.Data(X=np.arange(6.0)[:, None], y=np.array([0, 0, -1, 1, 1, 1]))
        >>> field = mp.fields.DiagonalField(points=data.X, weights=np.ones((6, 1)))
        >>> ensemble = mp.create("predictor", "ensemble")
        >>> ensemble.calibration(ensemble.prepare(field, data)).left_out.shape
        (5, 2)
    """

    left_out: Floats
    class_weights: Floats
