"""What all parts share: parameters, slots for other parts, and what they say about themselves."""

import inspect
from abc import ABC
from collections.abc import Mapping, Set
from dataclasses import dataclass
from typing import Any, ClassVar, dataclass_transform

from metricprop._plugins.slots import HasSlots
from metricprop._runtime.checks import check_declared
from metricprop._runtime.errors import InputError, suggest

Form = tuple[type, ...]
Declared = Set[str | type | Form]

_WORDS = (
    *("labels", "targets", "pairs", "triplets", "affinity", "weights"),
    *("guess", "metrics", "penalty", "scheme"),
    *("neighbors", "edges", "regularizer"),
    *("exact search", "approximate search"),
)


@dataclass(frozen=True, kw_only=True)
class Capabilities:
    """What a part works with. A fit compares its parts' declarations before it does any work.

    | Word | Stands for |
    |---|---|
    | `labels`, `pairs`, `triplets`, `affinity` | the arguments of `fit` |
    | `targets` | the numbers of a regression, in `data.targets` |
    | `weights` | those of labels (a predictor), pairs and triplets (a loss) or terms (a solver) |
    | `guess` | the pilot's first model of the labels, in `data.guess` |
    | `metrics` | the field that a graph or a loss receives in a refinement |
    | `penalty`, `scheme` | the part in a loss's or a graph's slot of that name |
    | `neighbors`, `edges`, `regularizer` | a coupling's neighbour lists, affinity and cost |
    | `exact search`, `approximate search` | whether a back end's searches can miss a point |

    A form of problem, regulariser or penalty is stated by its class, or by a tuple of classes of
    which any will do.

    Attributes:
        uses: What it reads. A fit refuses an input that it leaves out, and warns of a setting.
        needs: What it cannot work without. If that is missing, the fit is refused.
        gives: What it hands to later parts. None says nothing, and leaves the matter to those
            parts' `unsupported`.
    """

    uses: Declared = frozenset()
    needs: Declared = frozenset()
    gives: Declared | None = None

    def __post_init__(self) -> None:
        for entry in {*self.uses, *self.needs, *(self.gives or ())}:
            if entry not in _WORDS and not all(isinstance(cls, type) for cls in _form(entry)):
                raise InputError(
                    f"There is no capability {entry!r}. Name a form by its class, such as "
                    f"problems.MarginProblem, or an input by its word. {suggest(entry, _WORDS)}"
                )


def forms(declared: Declared | None) -> list[Form]:
    """Return the forms in a declaration, in a fixed order."""
    return sorted((_form(entry) for entry in declared or () if entry not in _WORDS), key=spelled)


def overrides(part: object, method: str) -> bool:
    """Say whether a part has its own version of a method that its interface has too."""
    return sum(method in vars(cls) for cls in type(part).__mro__) > 1


def spelled(form: Form) -> str:
    """Name a form for a message."""
    return " or ".join(cls.__name__ for cls in form)


def _form(entry: Any) -> Form:
    return entry if isinstance(entry, tuple) and entry else (entry,)


@dataclass_transform(kw_only_default=True, eq_default=False)
class Part(HasSlots, ABC):
    """The base of every part. A part holds parameters only, each with a default.

    Declare them as annotated class attributes, as in a dataclass, or write a scikit-learn style
    `__init__`. Either way `get_params`, `set_params`, `clone` and `GridSearchCV` reach them.

    Attributes:
        per_row: The parameters that may be an array with an entry for each row, each with that
            array's number of axes. A fit on a sample or on a fold takes those rows' entries.
        waives: The laws of the testing kit that do not hold for it, each with the reason.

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
    waives: ClassVar[Mapping[str, str]] = {}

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
        """Raise `InputError` if a parameter cannot be used. Called before the part is used.

        By default it checks those annotated `Count`, `Positive`, `NonNegative` or `Literal`.
        """
        check_declared(self)

    def part(self, kind: str) -> Any:
        """Return the validated part in this part's slot, such as a loss's `"penalty"`."""
        return self._part(kind)
