"""What a part says about itself, so that a fit drops nothing silently."""

from collections.abc import Set
from dataclasses import dataclass

from metricprop._runtime.errors import InputError, suggest

_WORDS = (
    *("labels", "targets", "pairs", "triplets", "affinity", "weights"),
    *("guess", "metrics", "penalty", "scheme"),
    *("neighbors", "edges", "regularizer"),
    *("margin problem", "mixture problem", "piecewise penalty"),
    *("quadratic scheme", "proximal scheme"),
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
    | `guess` | a predictor's first model of the labels, in `data.guess` |
    | `metrics` | the field that a graph receives in a refinement |
    | `penalty`, `scheme` | the part in a loss's or a graph's slot of that name |
    | `neighbors`, `edges`, `regularizer` | a coupling's neighbour lists, affinity and cost |
    | `margin problem`, `mixture problem` | what a loss poses |
    | `piecewise penalty` | a `PiecewisePenalty` |
    | `quadratic scheme` | a scheme that returns a `QuadraticRegularizer` |
    | `proximal scheme` | a `ProximalScheme`; a quadratic scheme meets this need too |
    | `exact search`, `approximate search` | whether a back end's searches can miss a point |

    Attributes:
        uses: What it reads. An input or a setting that it would ignore gets a warning.
        needs: What it cannot work without. If that is missing, the fit is refused.
        refuses: Inputs that are an error to give it.
        gives: What it hands to later parts. None says nothing, and leaves the matter to those
            parts' `unsupported`.

    Examples:
        >>> class Pairless(mp.interfaces.Loss):
        ...     capabilities = mp.interfaces.Capabilities(uses={"labels"}, refuses={"pairs"})
        ...     def problem(self, data, coupling): ...
        >>> try:
        ...     mp.MetricPropagation(loss=Pairless()).fit([[0], [1]], pairs=[(0, 1, -1)])
        ... except mp.IncompatibleError as error:
        ...     print(error)
        The loss 'Pairless' cannot use the pairs. Use loss='pair'.
    """

    uses: Set[str] = frozenset()
    needs: Set[str] = frozenset()
    refuses: Set[str] = frozenset()
    gives: Set[str] | None = None

    def __post_init__(self) -> None:
        for word in {*self.uses, *self.needs, *self.refuses, *(self.gives or ())} - {*_WORDS}:
            raise InputError(f"There is no capability {word!r}. {suggest(word, _WORDS)}")
