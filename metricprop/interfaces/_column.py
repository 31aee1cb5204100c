"""A way to turn a column into numbers."""

from abc import abstractmethod
from typing import Any, ClassVar

from metricprop._runtime.arrays import Floats, Ints
from metricprop.interfaces._part import Part


class ColumnKind(Part):
    """Turns cells into vectors, whose numbers keep their proportions when they are scaled.

    It is named in a model's `columns`. The cells come as a pandas series, without missing ones, and
    a cell's index is that of a row which has it.

    Examples:
        >>> import pandas as pd
        >>> class Length(mp.interfaces.ColumnKind):
        ...     def transform(self, cells, state):
        ...         return cells.str.len().to_numpy(float)[:, None]
        >>> X = pd.DataFrame({"word": ["a", "an", "through", "thorough"]})
        >>> model = mp.MetricPropagation(columns={"word": Length()}).fit(X, [0, 0, 1, 1])
        >>> model.predict(pd.DataFrame({"word": ["although"]}))
        array([1])
    """

    kind: ClassVar[str] = "column"

    def fit(self, cells: Any, targets: Floats, groups: Ints | None) -> Any:
        """Return what `transform` needs: arrays, numbers, strings or records, if it is to be saved.

        `targets` has a row for each cell, with NaN where there is no label. No label may shape the
        numbers of its own row or group, or the confidence would be too high.
        """
        return None

    @abstractmethod
    def transform(self, cells: Any, state: Any) -> Floats:
        """Return a row of numbers for each cell, or of NaN for one that cannot be read."""

    def sections(self, state: Any, width: int) -> dict[str, int]:
        """Name the runs of numbers that are each scaled as one vector, with their lengths."""
        return {"number": width}
