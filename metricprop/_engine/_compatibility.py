"""Refuses parts that do not fit together, and names whatever they would ignore."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, product

from scipy import sparse

from metricprop._engine._records import Assembly
from metricprop._engine._warm_start import equal
from metricprop._plugins import registry
from metricprop._plugins.registry import describe
from metricprop._runtime.errors import IncompatibleError, MetricPropError, warn
from metricprop.interfaces import (
    Coupling,
    Data,
    Part,
    Penalty,
    Problem,
    Regularizer,
    declined,
    forms,
    spelled,
)

_READERS = {"affinity": "graph", "pairs": "loss", "triplets": "loss"}
_COUPLING = "neighbors", "edges", "regularizer"
_FORM_BASES = {"loss": Problem, "penalty": Penalty, "scheme": Regularizer}
# The settings of a graph that shape only one of the things that it gives.
_SHAPED_BY = {"regularizer": ("scheme", "ridge", "prior"), "edges": ("bandwidth",)}


def check_assembly(assembly: Assembly, data: Data) -> None:
    """Hold the parts' declarations against each other and the inputs, before any work."""
    for name, slot in _READERS.items():
        _check_input(name, getattr(assembly, slot), given=getattr(data, name) is not None)
    _check_weights(assembly, data)
    for part in filter(None, assembly.parts.values()):
        _check_task(part, regression=data.targets is not None)
    if reason := _unmet(assembly, assembly.loss):
        graphs = _substitutes(assembly, "graph", assembly.loss)
        raise _refusal(assembly, "loss", reason + _use("graph", graphs))
    if reason := _unmet(assembly, assembly.solver):
        raise _refusal(
            assembly, "solver", reason + _use("solver", _substitutes(assembly, "solver"))
        )
    for message in _ignored(assembly, data):
        warn(message)


def check_shape(assembly: Assembly, data: Data) -> None:
    """Ask the shape about what no declaration can say, such as the number of points."""
    if reason := assembly.shape.unsupported(data):
        raise IncompatibleError(f"The {describe(assembly.shape)} cannot serve: {reason}.")


def check_coupling(assembly: Assembly, data: Data, coupling: Coupling) -> None:
    """Ask the shape and the loss, once there is a graph."""
    check_shape(assembly, data)
    if reason := assembly.loss.unsupported(coupling):
        raise _refusal(assembly, "loss", f"{reason}.")


def check_problem(assembly: Assembly, data: Data, problem: Problem) -> None:
    """Ask the solver about what no declaration can say, such as the problem's size."""
    if not isinstance(problem, Problem):
        raise _refusal(assembly, "solver", "a loss must return a metricprop.interfaces.Problem.")
    if reason := declined(assembly.solver, problem):
        able = registry.parts("solver", lambda solver: not declined(solver, problem))
        raise _refusal(assembly, "solver", f"{reason}.{_use('solver', able)}")
    if data.sample_weight is not None and data.constrained and not problem.weighted:
        _require_reader("weights", assembly.loss)  # unless its problem applies them itself


def warn_of_idle_parts(assembly: Assembly, data: Data, coupling: Coupling) -> None:
    """Name what the user chose, and has no effect since there is nothing to solve."""
    graph, loss, solver = assembly.graph, assembly.loss, assembly.solver
    has_cross_terms = sparse.csr_array(assembly.shape.operator(2))[:, [1]].count_nonzero()
    idle = {
        f"the {describe(solver)}": "solver" in assembly.named,
        f"the {describe(assembly.shape)}": has_cross_terms and coupling.prior_matrix is None,
        f"the {describe(graph)}": "graph" in assembly.named and coupling.affinity.nnz,
        _chosen(loss, loss.get_params(deep=False), loss): True,
        _chosen(graph, ("scheme", "ridge", "bandwidth"), loss): True,
        "n_refinements": assembly.n_refinements and "metrics" in graph.capabilities.uses,
    }
    if names := [name for name, is_idle in idle.items() if name and is_idle]:
        plain = "pair" if data.targets is None else "least-squares"
        warn(
            f"The {describe(loss)} has no constraint here, so there is nothing to solve, and the "
            f"fit ignores {', '.join(names)}. Name a loss that learns from the labels, such as "
            f"loss={plain!r}, or pass pairs or triplets."
        )


def _require_reader(name: str, part: Part) -> None:
    """Refuse an input that the part which should read it has not declared."""
    if name not in (uses := part.capabilities.uses):
        kind, words = registry.kind_of(part), ", ".join(sorted(map(repr, {*uses, name})))
        readers = registry.parts(kind, lambda other: name in other.capabilities.uses)
        raise IncompatibleError(
            f"The {describe(part)} cannot use the {name}. A {kind} that reads them declares "
            f"`capabilities = Capabilities(uses={{{words}}})`.{_use(kind, readers)}"
        )


def _check_weights(assembly: Assembly, data: Data) -> None:
    if data.pair_weight is not None or data.triplet_weight is not None:
        _require_reader("weights", assembly.loss)
    weights = () if data.sample_weight is None else data.sample_weight[data.labeled]
    if len(set(weights)) > 1 and "weights" not in assembly.predictor.capabilities.uses:
        piloted = assembly.guided and "weights" in assembly.pilot.capabilities.uses
        if not (data.constrained or piloted):
            _require_reader("weights", assembly.predictor)
        warn(f"The {describe(assembly.predictor)} ignores the weights.")


def _check_input(name: str, part: Part, *, given: bool) -> None:
    if given:
        _require_reader(name, part)
    if not given and name in part.capabilities.needs:
        raise IncompatibleError(f"The {describe(part)} needs your own {name}: pass {name}= to fit.")


def _check_task(part: Part, *, regression: bool) -> None:
    """Any part but a predictor can serve a regression by the slices of its targets."""
    kind = registry.kind_of(part)
    if not regression and "targets" in part.capabilities.needs:
        raise IncompatibleError(
            f"The {describe(part)} needs numeric targets. Use MetricPropagationRegressor, or "
            f"{kind}='auto'."
        )
    if regression and kind == "predictor" and "targets" not in part.capabilities.uses:
        able = registry.parts(kind, lambda other: "targets" in other.capabilities.uses)
        raise IncompatibleError(f"The {describe(part)} gives only classes.{_use(kind, able)}")


def _unmet(assembly: Assembly, part: Part) -> str | None:
    """Say what a part needs that another is known not to give."""
    parts: dict[str, Part] = {"graph": assembly.graph, "loss": assembly.loss}
    for outer, inner in (("graph", "scheme"), ("loss", "penalty")):
        if inner in parts[outer].capabilities.uses and getattr(parts[outer], inner, None):
            parts[inner] = parts[outer].part(inner)
    if not assembly.shape.plain or assembly.metric_penalty:
        del parts["loss"]  # they may change the form of its problem
    needs, gives = part.capabilities.needs, assembly.graph.capabilities.gives
    for word in _COUPLING:
        if word in needs and gives is not None and word not in gives:
            return f"it needs the {word} that the {describe(assembly.graph)} does not give."
    for (kind, base), form in product(_FORM_BASES.items(), forms(needs)):
        if kind in parts and issubclass(form[0], base) and not _may_give(parts[kind], form):
            return f"it needs a {spelled(form)}, which the {describe(parts[kind])} does not give."
    return None


def _may_give(part: Part, form: tuple[type, ...]) -> bool:
    """A part that declares nothing, or only a base class, is judged later by what it makes."""
    gives = part.capabilities.gives
    pairs = product(chain(*forms(gives)), form)
    return gives is None or any(issubclass(a, b) or issubclass(b, a) for a, b in pairs)


def _substitutes(
    assembly: Assembly, slot: str, served: Part | None = None
) -> Iterator[tuple[str, Part]]:
    """Yield the parts for a slot that would meet the needs of `served`, or have their own met."""
    return registry.parts(slot, lambda p: not _unmet(replace(assembly, **{slot: p}), served or p))


def _use(slot: str, parts: Iterable[tuple[str, Part]]) -> str:
    return next((f" Use {slot}={name!r}." for name, _ in parts), "")


def _refusal(assembly: Assembly, slot: str, reason: str) -> IncompatibleError:
    loss, graph, solver = map(describe, (assembly.loss, assembly.graph, assembly.solver))
    if slot == "loss":
        return IncompatibleError(f"The {loss} cannot use the {graph}: {reason}")
    return IncompatibleError(f"The {solver} cannot solve the {loss} over the {graph}: {reason}")


def _ignored(assembly: Assembly, data: Data) -> Iterator[str]:
    """Word each setting that would have no effect."""
    graph, loss = assembly.graph, assembly.loss
    pilot, predictor = assembly.pilot, assembly.predictor
    chosen = "pilot" in assembly.named or _chosen(pilot, pilot.get_params(deep=False), loss)
    if chosen and not assembly.guided:
        default = "ensemble" if data.targets is None else "gaussian-process"
        yield (
            f"No part asks the {describe(pilot)} for its guess, so it is ignored. "
            f"predictor={default!r} would."
        )

    uses = loss.capabilities.uses
    unread: Iterable[str] = graph.get_params(deep=False)
    if reads_graph := uses & {*_COUPLING}:
        # The regulariser is made from the edges.
        unread = () if "regularizer" in uses else _SHAPED_BY["regularizer"]
        unread = (*unread, *(() if uses & {*_SHAPED_BY} else _SHAPED_BY["edges"]))
    if names := _chosen(graph, unread, loss):
        yield f"The {describe(loss)} ignores {names}."
    refines = "metrics" in uses or (reads_graph and "metrics" in graph.capabilities.uses)
    if assembly.n_refinements and not refines:
        yield f"The {describe(graph if reads_graph else loss)} ignores n_refinements."
    if not len(data.labeled) and (names := _chosen(predictor, predictor.get_params(False), loss)):
        yield f"Without labels nothing is predicted, so the fit ignores {names}."


def _chosen(part: Part, names: Iterable[str], loss: Part) -> str:
    """List those parameters that the user set: they are no default, nor from the loss's recipe."""
    if not (names := [name for name in names if name in part.get_params(deep=False)]):
        return ""
    presets = []
    with suppress(MetricPropError, TypeError):  # a broken recipe, or a part without defaults
        defaults = type(part)().get_params().items()
        presets.append({f"{registry.kind_of(part)}__{name}": value for name, value in defaults})
        recipes = (registry.lookup("recipe", name) for name in registry.available("recipe"))
        presets += [recipe for recipe in recipes if recipe.get("loss") == registry.name_of(loss)]
    values = {f"{registry.kind_of(part)}__{name}": getattr(part, name) for name in names}
    preset = {k for each in presets for k in values.keys() & each if equal(each[k], values[k])}
    return ", ".join(key for key in values if key not in preset)
