"""A loss that is written in cvxpy, with its gradient by reverse-mode differentiation of the tree.

The tree is cut at every atom that is not affine. The Jacobians of the affine stretches between are
found once, so that a step only evaluates those atoms. A hinge at the top has a kink, and becomes a
term with a prox. Any other kink leaves the prox of the whole loss to Clarabel.

The loss's *inputs* are the distances D, followed by its author's own variables.
"""

from collections.abc import Callable
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse
from scipy.special import softmax

from metricprop._methods.convex.general.objective import PieceCost, Split, Term
from metricprop._runtime.conic import minimize_exactly
from metricprop._runtime.errors import InputError
from metricprop.interfaces import Floats, Piece

_HINGE = PieceCost(Piece())
_FLAT = type(cp.huber(0)), cp.quad_over_lin  # at 0, like the powers above 1


class ExpressionLoss:
    """The author's function, called once. Its `cost` and `prox` take one row of inputs.

    Attributes:
        variables: D, and then the author's own.
        lower: The least value of each entry of the author's.
    """

    def __init__(self, function: Callable[[Any], Any], count: int, *, convex: bool) -> None:
        D = cp.Variable(count, nonneg=True)
        self.tree, self._convex = function(D), convex
        if not (isinstance(self.tree, cp.Expression) and self.tree.is_scalar()):
            raise InputError("The expression must be a cvxpy scalar.")
        if convex and not self.tree.is_convex():
            raise InputError(
                "cvxpy's rules do not show that the expression is convex. Rewrite it, give a "
                "value_and_gradient in its place, or declare convex = False."
            )
        others = [variable for variable in self.tree.variables() if variable is not D]
        if any(on and name != "nonneg" for v in others for name, on in v.attributes.items()):
            raise InputError("A variable of the loss's own takes no attribute but nonneg=True.")
        self.variables = [D, *others]
        bounds = [0.0 if variable.is_nonneg() else -np.inf for variable in others]
        self.lower = np.repeat(bounds, [variable.size for variable in others])

    def inputs(self) -> Floats:
        """Return the inputs' present values."""
        return np.concatenate([np.ravel(v.value, "F") for v in self.variables])

    def named(self, free: Floats) -> dict[str, Floats]:
        """Return the author's variables by name, from their part of the inputs."""
        others = self.variables[1:]
        return dict(zip((v.name() for v in others), _shaped(others, free), strict=True))

    def cost(self, gaps: Floats) -> Floats:
        for variable, value in zip(self.variables, _shaped(self.variables, gaps[0]), strict=True):
            variable.value = variable.project(value)
        return np.array([self.tree.value], float).ravel()

    def prox(self, gaps: Floats, step: Floats) -> Floats:
        flat = cp.hstack([cp.vec(variable, order="F") for variable in self.variables])
        minimize_exactly(step[0, 0] * self.tree + cp.sum_squares(flat - gaps[0]) / 2)
        return self.inputs()[None]

    def conic(self) -> Split:
        """Return the loss as one term, whose prox Clarabel finds."""
        return Split(None, [Term(function=self, prices=np.ones(1), exact=False)], self.lower)

    def split(self) -> Split:
        """Return the loss as a smooth part and hinges, if it is that."""
        with np.errstate(all="ignore"):
            tape = _Tape(self.tree, self.variables)
            probe = np.random.default_rng(0).uniform(1, 2, tape.n_inputs)
            hinges = sum(term.value(term.argument(probe, probe)) for term in tape.hinges)
            # An affine atom whose gradient cvxpy gets wrong would show in the value.
            sound = np.isclose(tape(probe)[0] + hinges, self.cost(probe[None]), equal_nan=True)
        if self._convex and (tape.has_kinks or not sound):
            return self.conic()
        return Split(tape, tape.hinges, self.lower)


class _Affine:
    """An affine expression as `offset + matrix @ values`, for the variables' values in a row."""

    def __init__(self, expression: Any, variables: list[Any]) -> None:
        for variable in expression.variables():
            variable.value = np.zeros(variable.shape)
        self.offset, size = np.ravel(expression.value, "F").astype(float), expression.size
        found = {variable.id: jacobian for variable, jacobian in expression.grad.items()}
        blocks = [_matrix(found.get(v.id), v.size, size) for v in variables]
        self.transposed = sparse.vstack(blocks, format="csr")
        self.matrix = self.transposed.T.tocsr()

    def __call__(self, values: Floats) -> Floats:
        return np.asarray(self.offset + self.matrix @ values[: self.matrix.shape[1]])


class _Tape:
    """The atoms in the order of evaluation. Each appends its output to the values."""

    def __init__(self, tree: Any, inputs: list[Any]) -> None:
        self._variables, self.n_inputs = list(inputs), sum(v.size for v in inputs)
        self._atoms: list[tuple[Any, list[tuple[Any, _Affine]], slice]] = []
        self._seen: dict[tuple[int, int, bool], Any] = {}
        self._size, self._top, self.has_kinks = self.n_inputs, list[tuple[_Affine, slice]](), False
        self._root = _Affine(self._cut(tree, sign=1, flat=False), self._variables)
        self.hinges = []
        for argument, place in self._top:
            prices = self._root.transposed[place].toarray().ravel()
            kept = np.flatnonzero(prices > 0)
            term = Term(
                function=_HINGE, prices=prices[kept], offset=argument.offset[kept, None],
                operator=argument.matrix[kept, : self.n_inputs],
            )  # fmt: skip
            self.hinges.append(term)

    def __call__(self, inputs: Floats) -> tuple[float, Floats]:
        """Return the value of all but the hinges, and its gradient."""
        values = np.zeros(self._size)
        values[: self.n_inputs] = inputs
        with np.errstate(all="ignore"):
            for atom, arguments, place in self._atoms:
                for variable, affine in arguments:
                    variable.save_value(affine(values).reshape(variable.shape, order="F"))
                values[place] = np.ravel(atom.value, "F")
            slopes = self._root.transposed.toarray().ravel()
            for atom, arguments, place in reversed(self._atoms):
                for variable, affine in arguments:
                    pulled = affine.transposed @ _pull_back(atom, variable, slopes[place])
                    slopes[: len(pulled)] += pulled
        return float(self._root(values)[0]), slopes[: self.n_inputs]

    def _cut(self, node: Any, *, sign: int, flat: bool) -> Any:
        """Return an affine expression for a node, in which variables stand for atoms.

        If only affine atoms are above it, `sign` says whether the loss rises or falls with it, and
        otherwise it is 0. Under an atom that is `flat` at 0, such as a square, a hinge is smooth.
        """
        if node.is_affine():
            return node
        if (key := (id(node), sign, flat)) not in self._seen:
            self._seen[key] = node, self._cut_anew(node, sign=sign, flat=flat)  # it keeps its id
        return self._seen[key][1]

    def _cut_anew(self, node: Any, *, sign: int, flat: bool) -> Any:
        atom = node.copy([a if a.is_constant() else cp.Variable(a.shape) for a in node.args])
        if atom.is_affine():
            places = range(len(node.args))
            signs = (sign * (1 if node.is_incr(i) else -int(node.is_decr(i))) for i in places)
            cuts = zip(node.args, signs, strict=True)
            return node.copy([self._cut(a, sign=own, flat=flat) for a, own in cuts])
        if hinge := _as_hinge(node, sign):
            self._top.append((_Affine(hinge[0], self._variables), self._append(hinge[0].shape)))
            return hinge[1](self._variables[-1])
        self.has_kinks |= (atom.is_pwl() or isinstance(atom, cp.Pnorm)) and not flat
        flat = isinstance(atom, _FLAT) or (_exponent(atom) or 0) > 1
        arguments = [
            (variable, _Affine(self._cut(argument, sign=0, flat=flat), self._variables))
            for variable, argument in zip(atom.args, node.args, strict=True)
            if not argument.is_constant()
        ]
        self._atoms.append((atom, arguments, self._append(node.shape)))
        return self._variables[-1]

    def _append(self, shape: tuple[int, ...]) -> slice:
        self._variables.append(variable := cp.Variable(shape))
        self._size += variable.size
        return slice(self._size - variable.size, self._size)


def _as_hinge(node: Any, sign: int) -> tuple[Any, Callable[[Any], Any]] | None:
    """Return an affine z, and the node as a function of `max(z, 0)` with which the loss rises."""
    first, last = node.args[0], node.args[-1]
    if not sign or len(node.args) > 2 or not (first.is_affine() and last.is_affine()):
        return None
    if isinstance(node, cp.maximum if sign > 0 else cp.minimum):
        return sign * (first - last), lambda hinge: last + sign * hinge
    if sign > 0 and isinstance(node, cp.abs):
        return first, lambda hinge: 2 * hinge - first
    if sign > 0 and isinstance(node, cp.norm1):
        return first, lambda hinge: cp.sum(2 * hinge - first, node.axis, node.keepdims)
    return None


def _pull_back(atom: Any, variable: Any, slopes: Floats) -> Floats:
    """Return the slopes in an atom's argument, given those in its output."""
    x = variable.value
    if (p := _exponent(atom)) is not None:  # cvxpy gives none at 0
        return np.ravel(p * x ** (p - 1), "F") * slopes
    if isinstance(atom, cp.log_sum_exp):  # cvxpy would loop over the rows
        shape = np.sum(x, atom.axis, keepdims=True).shape
        return np.ravel(softmax(x, atom.axis) * slopes.reshape(shape, order="F"), "F")
    if (jacobian := atom.grad[variable]) is None:  # outside its domain
        return np.full(variable.size, np.nan)
    return np.asarray(_matrix(jacobian, variable.size, len(slopes)) @ slopes)


def _exponent(atom: Any) -> float | None:
    return float(atom.p.value) if isinstance(atom, cp.Power) else None


def _matrix(jacobian: Any, *shape: int) -> Any:
    if jacobian is None or sparse.issparse(jacobian):
        return sparse.csr_array(shape) if jacobian is None else jacobian
    return sparse.csr_array(np.reshape(jacobian, shape))


def _shaped(variables: list[Any], flat: Floats) -> list[Floats]:
    parts = np.split(flat, np.cumsum([v.size for v in variables], dtype=int))
    return [part.reshape(v.shape, order="F") for v, part in zip(variables, parts, strict=False)]
