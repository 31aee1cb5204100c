"""What a law works with: the part on trial, named values drawn for it, and the requirements."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, fields, is_dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any, TypeVar

import numpy as np
from hypothesis import strategies as st
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import clone

from metricprop._engine import take
from metricprop._plugins import registry
from metricprop._runtime.errors import InputError
from metricprop.interfaces import Data, Graph, Ints, Loss, Part, Problem, Solver, declined
from metricprop.problems import ConvexProblem
from metricprop.testing import _strategies

Value = TypeVar("Value")
Snapshot = dict[str, NDArray[Any]]


class ViolationError(AssertionError):
    """What a law found on one example."""


class NotApplicableError(Exception):
    """The law says nothing about this example."""


def only_if(applies: object) -> None:
    """Pass over an example of which the law says nothing."""
    if not applies:
        raise NotApplicableError


def require(holds: object, finding: str) -> None:
    """Report a finding unless something holds everywhere."""
    if not np.all(np.asarray(holds)):
        raise ViolationError(finding)


def require_close(found: Any, expected: Any, what: str, *, tol: float = 1e-8) -> None:
    """Require equal shapes, and values that agree to `tol`, relatively where they exceed 1."""
    found, expected = np.asarray(found, float), np.asarray(expected, float)
    require(found.shape == expected.shape, f"{what}: shapes {found.shape} and {expected.shape}")
    apart = ~np.isclose(found, expected, rtol=tol, atol=tol)
    if apart.any():
        raise ViolationError(f"{what}: {found[apart][0]:.10g} and {expected[apart][0]:.10g}")


def require_below_chord(function: Callable[[Any], float], left: Any, right: Any, what: str) -> None:
    """Require Jensen's inequality midway between two arrays."""
    middle, chord = function((left + right) / 2), (function(left) + function(right)) / 2
    finding = f"{what} is {middle:.8g}, and the chord only {chord:.8g}"
    require(middle <= chord + 1e-9 * (1 + abs(chord)), finding)


def require_same_form(expression: Any, value: Any) -> None:
    """Require a cvxpy expression that is convex by its rules, and has a value."""
    require(expression.is_convex(), "cvxpy does not accept the expression as convex")
    require_close(expression.value, value, "the expression and the value")


def require_prox(objective: Callable[[Any], Any], found: Any, *directions: Any) -> None:
    """Require that no short step from a prox's answer lowers its objective."""
    least = objective(found)
    for direction, length in product(directions, (-0.1, -1e-3, -1e-5, 1e-5, 1e-3, 0.1)):
        gain = least - objective(found + length * direction)
        finding = f"a point near the prox is better by {np.max(gain):.3g}"
        require(gain <= 1e-10 * (1 + abs(least)), finding)


@dataclass(frozen=True, eq=False)
class Subject:
    """A part on trial, and the loss and graph to try it with, if its author chose them."""

    part: Any
    loss: Loss | None = None
    graph: Graph | None = None

    @cached_property
    def partners(self) -> list[tuple[Loss, list[Graph]]]:
        """Return the losses, each with its graphs, whose problems a solver takes."""
        if self.loss is not None:
            return self._accepted([self.loss])
        variants = "exact", "printed", "pooled"
        builtin = [
            *_strategies.margin_losses(),
            registry.create("loss", "none"),
            registry.create("loss", "softmax", n_neighbors=3),
            *(registry.create("loss", "ismets", n_bases=3, variant=v) for v in variants),
        ]
        installed = registry.parts("loss", bool)
        return self._accepted(builtin) or self._accepted([loss for _, loss in installed])

    def _accepted(self, losses: list[Loss]) -> list[tuple[Loss, list[Graph]]]:
        solver: Solver = self.part
        rng, accepted = np.random.default_rng(0), dict[Loss, list[Graph]]()
        probe = Data(X=rng.random((8, 2)), y=np.arange(8) % 2, affinity=1 - np.eye(8))
        for loss, graph in product(losses, [self.graph] if self.graph else _strategies.graphs()):
            problem = _strategies.pose(probe, loss, graph)
            if problem is not None and not declined(solver, problem):
                accepted.setdefault(loss, []).append(graph)
        return list(accepted.items())


@dataclass(frozen=True, eq=False)
class Trial:
    """One example of one law. It remembers what was drawn, for the report."""

    subject: Subject
    source: st.DataObject
    example: dict[str, object] = field(default_factory=dict)

    def draw(self, name: str, strategy: st.SearchStrategy[Value]) -> Value:
        """Draw a value."""
        value = self.example[name] = self.source.draw(strategy)
        return value

    def assembly(self) -> tuple[Loss, Graph]:
        """Draw a loss and a graph that suit the part, or hold it."""
        part, loss, graph = self.subject.part, self.subject.loss, self.subject.graph
        if registry.kind_of(part) == "solver":
            if not self.subject.partners:
                raise InputError("it takes no problem that the kit can pose. Pass loss= and graph=")
            chosen, graphs = self.source.draw(st.sampled_from(self.subject.partners))
            loss = loss or self.draw("loss", _strategies.with_any_lam(chosen))
            return loss, self.draw("graph", st.sampled_from(graphs))
        if registry.kind_of(part) == "loss":
            return part, graph or self.draw("graph", st.sampled_from(_strategies.graphs()[:7]))
        loss = loss or registry.create("loss", "pair")
        graph = graph or registry.create("graph", "knn", n_neighbors=3)
        return loss, part if registry.kind_of(part) == "graph" else graph

    def data(
        self, graph: Graph | None, scene: st.SearchStrategy[Data] | None = None, **options: bool
    ) -> Data:
        """Draw data with what the graph needs, and any targets or guess that the part needs."""
        if scene is None:
            scene = _strategies.data_for(graph, **options) if graph else _strategies.datasets()
        elif graph and "affinity" in graph.capabilities.uses:
            scene = scene.map(_strategies.with_affinity)
        data, uses = self.source.draw(scene), self.subject.part.capabilities.uses
        if "targets" in self.subject.part.capabilities.needs:
            data = _strategies.with_targets(data)
        if "guess" in uses and registry.kind_of(self.subject.part) != "predictor":
            data = replace(data, guess=self.source.draw(_strategies.guesses(data)))
        self.example["data"] = data
        return data

    def reordered(
        self, graph: Graph, scene: st.SearchStrategy[Data] | None = None
    ) -> tuple[Data, Data, Ints]:
        """Draw data without ties, and return it, the same in another order, and that order."""
        data = self.data(graph, scene, ties=False, wide_scales=False)
        data = replace(data, pairs=None, triplets=None)
        order = self.draw("order", _strategies.orders(len(data.X)))
        moved = take(replace(data, affinity=None), order)
        given = None if data.affinity is None else data.affinity[order][:, order]
        return data, replace(moved, affinity=given), order

    def weighed(self, data: Data) -> Data:
        """At times give the data weights, if the part uses them."""
        if "weights" in self.subject.part.capabilities.uses and self.source.draw(st.booleans()):
            return self.draw("data", _strategies.with_weights(data))
        return data

    def problem(self, scene: st.SearchStrategy[Data] | None = None, **options: bool) -> Problem:
        """Draw a problem that the part, a solver, takes."""
        loss, graph = self.assembly()
        data = self.weighed(self.data(graph, scene, **options))
        if scene is None and "prior" in graph.get_params() and self.source.draw(st.booleans()):
            prior = self.draw("prior", _strategies.weights(data.X.shape)) + 0.5
            graph = clone(graph).set_params(prior=prior)  # as the default's graph has
        problem = _strategies.pose(data, loss, graph)
        if problem is None or declined(self.subject.part, problem):
            raise NotApplicableError
        return problem


Law = Callable[[Any, Trial], None]
"""Takes a part and a trial. Its name is the law's name, and its docstring is the law."""


def snapshot(value: object) -> Snapshot:
    """Copy every number and string that a value holds, by its path."""
    return {path.lstrip("."): np.array(leaf) for path, leaf in _leaves(value, "")}


def difference(found: Snapshot, expected: Snapshot) -> str | None:
    """Word the first difference beyond rounding."""
    if odd := sorted(found.keys() ^ expected.keys()):
        return f"{', '.join(odd)} comes or goes"
    for path, array in expected.items():
        same = array.shape == found[path].shape and (
            np.allclose(found[path], array, rtol=1e-9, atol=1e-12, equal_nan=True)
            if array.dtype.kind == found[path].dtype.kind == "f"
            else np.array_equal(found[path], array)
        )
        if not same:
            return f"{path} is different"
    return None


def _leaves(value: Any, path: str) -> Iterator[tuple[str, object]]:
    if isinstance(value, ConvexProblem):  # only their values show what its functions hold
        yield f"{path}.loss", value.terms.value(value.terms.quadratic.prior)
    if isinstance(value, Part):
        value = vars(value)
    elif is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in fields(value)}
    elif isinstance(value, list | tuple):
        value = dict(enumerate(value))
    if isinstance(value, Mapping):
        for name, inner in value.items():
            yield from _leaves(inner, f"{path}.{name}")
    elif isinstance(value, np.ndarray | np.generic | int | float | str):
        yield path, value
    else:
        yield path, value.toarray() if sparse.issparse(value) else type(value).__name__
