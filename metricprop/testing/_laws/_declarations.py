"""The laws that hold a part to its `capabilities`, which a fit takes on trust."""

from dataclasses import replace
from typing import Any

import numpy as np

from metricprop._runtime.errors import InputError
from metricprop.fields import DiagonalField
from metricprop.interfaces import Data, Graph, Loss, Part, Scheme, forms, spelled
from metricprop.testing import _scenes, _strategies
from metricprop.testing._laws import _graph, _loss
from metricprop.testing._snapshot import difference, snapshot
from metricprop.testing._trial import NotApplicableError, Trial, require


def gives(part: Part, trial: Trial) -> None:
    """It gives what it declares. Parts that need what it leaves out would be refused it."""
    if (declared := part.capabilities.gives) is None:
        raise NotApplicableError
    if isinstance(part, Graph):
        coupling = part.build(trial.data(part, _scenes.square()))
        found = {"neighbors": coupling.neighbors is not None, "edges": coupling.affinity.nnz > 0}
        for word, given in found.items():
            require(given or word not in declared, f"it declares {word!r}, but does not give that")
        return
    made: object = part  # a penalty is its own form
    if isinstance(part, Loss):
        made = part.problem(*_loss.inputs(part, trial))
    elif isinstance(part, Scheme):
        affinity, ridge, prior = _graph.scheme_inputs(trial)
        made = part.regularizer(affinity, ridge=ridge, prior=prior)
    for form in forms(declared):
        require(isinstance(made, form), f"it declares a {spelled(form)}, but does not give one")


def uses(part: Loss | Graph, trial: Trial) -> None:
    """An input that it leaves out of `uses` has no effect, and listed pairs and triplets have."""
    loss, graph = trial.assembly()
    data = trial.data(graph, _scenes.square())
    # A guess is made of the labels, so a part that uses one may read them too.
    changes: dict[str, dict[str, Any]] = {} if data.guess else {"labels": {"y": np.sort(data.y)}}
    for word, rows in {"pairs": [[0, 2, 1], [1, 5, -1]], "triplets": [[0, 2, 1]]}.items():
        if isinstance(part, Loss) and word in part.capabilities.uses:  # or a fit refuses them
            changes[word] = {word: np.array(rows)}
    coupling, capabilities = graph.build(data), part.capabilities
    if loss.unsupported(coupling):
        raise NotApplicableError

    def output(data: Data, field: DiagonalField | None = None) -> Any:
        if isinstance(part, Graph):
            return snapshot(part.build(data, field))
        problem = snapshot(part.problem(data, coupling))
        return {path: leaf for path, leaf in problem.items() if not path.startswith("data.")}

    plain = output(data)
    for word in sorted(changes):
        try:
            changed = difference(output(replace(data, **changes[word])), plain)
        except InputError:
            continue  # it drops nothing silently
        if word not in capabilities.uses:
            require(not changed, f"it does not declare {word!r}, but with other ones {changed}")
        elif word != "labels":
            require(changed, f"it declares {word!r}, but they leave its constraints as they were")
    if isinstance(part, Graph) and "metrics" not in capabilities.uses:
        weights = trial.draw("weights", _strategies.weights(data.X.shape))
        changed = difference(output(data, DiagonalField(points=data.X, weights=weights)), plain)
        require(not changed, f"it does not declare 'metrics', but in a refinement {changed}")
