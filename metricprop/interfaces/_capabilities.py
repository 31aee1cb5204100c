"""What a part says about itself, so that a fit drops nothing silently."""

from collections.abc import Set
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

from metricprop._runtime.errors import InputError, suggest

Form = tuple[type, ...]
Declared = Set[str | type | Form]

_WORDS = (
    *("labels", "targets", "pairs", "triplets", "affinity", "weights"),
    *("guess", "metrics", "penalty", "scheme"),
    *("neighbors", "edges", "regularizer"),
    *("exact search", "approximate search"),
)
_NAMED_FORMS = {
    "margin problem": ["problems:MarginProblem"],
    "mixture problem": ["problems:MixtureProblem"],
    "piecewise penalty": ["interfaces:PiecewisePenalty"],
    "quadratic scheme": ["problems:QuadraticRegularizer"],
    "proximal scheme": ["problems:QuadraticRegularizer", "problems:ProximalRegularizer"],
}


@dataclass(frozen=True, kw_only=True)
class Capabilities:
    """What a part works with. A fit compares its parts' declarations before it does any work.

    | Word | Stands for |
    |---|---|
    | `labels`, `pairs`, `triplets`, `affinity` | the arguments of `fit` |
    | `targets` | the numbers of a regression, in `data.targets` |
    | `weights` | those of labels (a predictor), pairs and triplets (a loss) or terms (a solver) |
    | `guess` | the pilot's first model of the labels, in `data.guess` |
    | `metrics` | the field that a graph receives in a refinement |
    | `penalty`, `scheme` | the part in a loss's or a graph's slot of that name |
    | `neighbors`, `edges`, `regularizer` | a coupling's neighbour lists, affinity and cost |
    | `exact search`, `approximate search` | whether a back end's searches can miss a point |

    A form of problem, regulariser or penalty is stated by its class, or by a tuple of classes of
    which any will do. The words `margin problem`, `mixture problem`, `piecewise penalty`,
    `quadratic scheme` and `proximal scheme` (which includes the quadratic) name built-in forms.

    Attributes:
        uses: What it reads. A fit refuses an input that it leaves out, and warns of a setting.
        needs: What it cannot work without. If that is missing, the fit is refused.
        gives: What it hands to later parts. None says nothing, and leaves the matter to those
            parts' `unsupported`.

    Examples:
        >>> mp.interfaces.Capabilities(uses={"labels", "pairs", "regularizer"}).needs
        frozenset()
    """

    uses: Declared = frozenset()
    needs: Declared = frozenset()
    gives: Declared | None = None

    def __post_init__(self) -> None:
        for entry in {*self.uses, *self.needs, *(self.gives or ())}:
            if entry not in _WORDS and not all(isinstance(cls, type) for cls in _form(entry)):
                words = suggest(entry, (*_WORDS, *_NAMED_FORMS))
                raise InputError(f"There is no capability {entry!r}. {words}")


def forms(declared: Declared | None) -> list[Form]:
    """Return the forms in a declaration, in a fixed order."""
    return sorted((_form(entry) for entry in declared or () if entry not in _WORDS), key=spelled)


def spelled(form: Form) -> str:
    """Name a form for a message."""
    return " or ".join(cls.__name__ for cls in form)


def in_words(form: Form) -> str:
    """Name a form, by its word too if it has one."""
    words = (f"{word}, a " for word in _NAMED_FORMS if _form(word) == form)
    return next(words, "") + spelled(form)


def _form(entry: Any) -> Form:
    if entry in _NAMED_FORMS:
        return tuple(resolve_name(f"metricprop.{name}") for name in _NAMED_FORMS[entry])
    return entry if isinstance(entry, tuple) and entry else (entry,)
