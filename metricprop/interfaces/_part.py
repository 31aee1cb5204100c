"""What all parts share: parameters, and slots that hold other parts by name or instance."""

import inspect
from abc import ABC
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, dataclass_transform

from metricprop._plugins.slots import HasSlots
from metricprop.interfaces._capabilities import Capabilities


@dataclass_transform(kw_only_default=True, eq_default=False)
class Part(HasSlots, ABC):
    """The base of every part. A part holds parameters only, each with a default.

    Declare them as annotated class attributes, as in a dataclass, or write a scikit-learn style
    `__init__`. Either way `get_params`, `set_params`, `clone` and `GridSearchCV` reach them.

    Attributes:
        per_row: The parameters that may be an array with an entry for each row, each with that
            array's number of axes. A fit on a sample or on a fold takes those rows' entries.

    Examples:
        >>> class Steep(mp.interfaces.PiecewisePenalty):
        ...     slope: float = 2.0
        ...     def pieces(self):
        ...         return [mp.interfaces.Piece(hi=self.slope)]
        >>> Steep().set_params(slope=3.0).get_params()
        {'slope': 3.0}
    """

    kind: ClassVar[str]
    per_row: ClassVar[Mapping[str, int]] = {}

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        declared = inspect.get_annotations(cls).values()
        if "__init__" not in vars(cls) and any("ClassVar" not in str(note) for note in declared):
            dataclass(kw_only=True, eq=False, repr=False)(cls)

    @property
    def capabilities(self) -> Capabilities:
        """What the part works with. Set it as a class attribute, or as a property if it varies."""
        return Capabilities()

    def validate(self) -> None:
        """Raise `InputError` if a parameter cannot be used. Called before the part is used."""

    def part(self, kind: str) -> Any:
        """Return the validated part in this part's slot, such as a loss's `"penalty"`."""
        return self._part(kind)
