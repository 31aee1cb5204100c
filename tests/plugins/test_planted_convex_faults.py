"""Losses, shapes and pilots with one fault each, which the named law must find."""

from dataclasses import dataclass, replace

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

import metricprop as mp
from metricprop.interfaces import (
    Certificate,
    Loss,
    MetricPenalty,
    Pilot,
    Problem,
    Shape,
    Solution,
    Solver,
    Status,
)
from metricprop.problems import ConvexProblem
from metricprop.testing import BrokenLawError, check
from metricprop.testing._laws import LAWS
from metricprop.testing._runner import try_law
from metricprop.testing._trial import Subject


class Squares(Loss):
    """Draws the distance between labelled rows to 0 within a class, and to 2 between classes."""

    def rows(self, data):
        return data.labeled

    def goals(self, first, second):
        return 2.0 * (first != second)

    def function(self, D, goals):
        return np.square(D - goals).sum(), 2 * (D - goals)

    def form(self, D, goals):
        return cp.sum_squares(D - goals)

    def problem(self, data, coupling):
        rows = self.rows(data)
        pairs = np.array([(i, j) for i in rows for j in rows if i != j], int).reshape(-1, 2)
        goals = self.goals(*data.y[pairs.T])
        return ConvexProblem(
            data=data,
            coupling=coupling,
            pairs=pairs,
            expression=lambda D: self.form(D, goals),
            value_and_gradient=lambda D: self.function(D, goals),
        )


class Concave(Squares):
    def function(self, D, goals):
        return 1e-3 * np.sqrt(D + 1).sum(), 5e-4 / np.sqrt(D + 1)


class HalfTheGradient(Squares):
    def function(self, D, goals):
        return np.square(D - goals).sum(), D - goals


class OtherExpression(Squares):
    def form(self, D, goals):
        return 1.1 * cp.sum_squares(D - goals)


class ConcaveExpression(Squares):
    def form(self, D, goals):
        return cp.sum(cp.sqrt(D))


class OrdersTheClasses(Squares):
    def goals(self, first, second):
        return 2.0 * (first > second)


class CountsUnlabeled(Squares):
    def rows(self, data):
        return np.arange(len(data.y))


class Backwards(Squares):
    def goals(self, first, second):
        return 2.0 * (first == second)


class Kinked(Squares):
    """No gradient method can certify it, and it gives cvxpy nothing."""

    def function(self, D, goals):
        return np.abs(D - goals / 4).sum(), np.sign(D - goals / 4)

    def problem(self, data, coupling):
        return replace(super().problem(data, coupling), expression=None)


class ClaimsWeights(Squares):
    capabilities = mp.interfaces.Capabilities(uses={"labels", "weights", "regularizer"})


@dataclass(frozen=True, kw_only=True)
class Answer(Solution):
    weights: np.ndarray


@dataclass(frozen=True)
class Roots(Problem):
    X: np.ndarray

    def objective(self, solution):
        return float(np.sqrt(solution.weights).sum())

    def certify(self, solution):
        return Certificate(residuals={"gap": self.objective(solution)})

    def field(self, solution):
        return mp.fields.DiagonalField(points=self.X, weights=1 + solution.weights)


class OwnForm(Loss):
    def problem(self, data, coupling):
        return Roots(data.X)


class Zeros(Solver):
    capabilities = mp.interfaces.Capabilities(needs={Roots})

    def solve(self, problem, options):
        return Answer(weights=0 * problem.X, objective=0.0, status=Status.OPTIMAL)


class Round(Shape):
    def operator(self, width):
        return np.eye(width).reshape(1, -1)

    def project(self, weights):
        return np.maximum(weights, 0)


class Unbounded(Round):
    def project(self, weights):
        return weights


class Reflects(Round):
    def project(self, weights):
        return np.abs(weights)


class CountsTwice(Round):
    def mixing(self, data, coupling):
        return sparse.csr_array(np.full((len(data.X), 1), 2.0))


class TighterInCvxpy(Round):
    def constraints(self, weights, width):
        return [weights >= 2]


class Kernel(Pilot):
    def change(self, guess, data):
        return guess.probabilities

    def guess(self, data):
        guess = mp.create("pilot", "kernel").guess(data)
        return replace(guess, probabilities=self.change(guess, data))


class Unnormalized(Kernel):
    def change(self, guess, data):
        return 2 * guess.probabilities


class FavoursTheFirst(Kernel):
    def change(self, guess, data):
        return 0.9 * guess.probabilities + 0.1 * (np.arange(data.y.max() + 1) == 0)


class Shifted(Kernel):
    def change(self, guess, data):
        return np.roll(guess.probabilities, 1, axis=0)


class Peeks(Kernel):
    def change(self, guess, data):
        return np.eye(data.y.max() + 1)[guess.labels(data.y)]


class Positions(Squares):
    def rows(self, data):
        return np.arange(len(data.labeled))


class Clipped(Squares):
    def function(self, D, goals):
        gaps = np.minimum(D - goals, 200)
        return np.square(gaps).sum(), 2 * gaps * (gaps < 200)


class Ordinal(Squares):
    def goals(self, first, second):
        return 2.0 * np.abs(first - second)


class Frobenius(MetricPenalty):
    takes_diagonals = True

    def value(self, metrics, counts):
        return counts @ np.square(metrics).reshape(len(counts), -1).sum(axis=1)

    def gradient(self, metrics, counts):
        return 2 * metrics

    def expression(self, metrics, counts):
        return counts @ cp.hstack([cp.sum_squares(matrix) for matrix in metrics])


class Root(Frobenius):
    def value(self, metrics, counts):
        return super().value(metrics, counts) ** 0.1


class Uncounted(Frobenius):
    def value(self, metrics, counts):
        return np.square(metrics).sum()


class CountedTwice(Frobenius):
    def gradient(self, metrics, counts):
        return (2 * counts * metrics.T).T


class ShortProx(Frobenius):
    def prox(self, metrics, counts, step):
        return metrics / (1 + step)


class OnlyMatrices(Frobenius):
    def gradient(self, metrics, counts):
        return metrics.ndim * metrics


class Halved(Frobenius):
    def expression(self, metrics, counts):
        return super().expression(metrics, counts) / 2


class Lazy(Frobenius):
    strength: float = 1.0

    def gradient(self, metrics, counts):
        return 0 * metrics


@pytest.mark.parametrize(
    ("faulty", "name", "finding"),
    [
        (Concave, "convex", "the chord only"),
        (OwnForm, "convex", "the chord only"),
        (HalfTheGradient, "gradient", "the gradient gives"),
        (OtherExpression, "cvxpy_form", "the expression and the function"),
        (ConcaveExpression, "cvxpy_form", "rules do not show"),
        (OtherExpression, "solvers_agree", "the two solvers"),
        (OrdersTheClasses, "renaming_classes", "before and after renumbering"),
        (CountsUnlabeled, "unlabeled_is_no_class", "they are held"),
        (Backwards, "parts_the_classes", "their mean weights"),
        (ClaimsWeights, "weights_count", "at a weight of 3"),
        (Kinked, "kkt", "not certified"),
        (Positions, "reordering_rows", "after and before reordering"),
        (Clipped, "convex", "the chord only"),
        (Root, "convex", "the chord"),
        (Uncounted, "counts", "by counts and by copies"),
        (CountedTwice, "gradient", "the differences"),
        (ShortProx, "prox", "is better"),
        (OnlyMatrices, "diagonals", "the entries"),
        (Halved, "cvxpy_form", "the expression and the value"),
        (Lazy, "kkt", "not certified|and Clarabel at"),
        (Unbounded, "semidefinite", "has the eigenvalue"),
        (Reflects, "nearest", "a projected weight"),
        (CountsTwice, "shares", "total share"),
        (TighterInCvxpy, "solved", "the two solvers"),
        (Unnormalized, "well_formed", "a row's total"),
        (FavoursTheFirst, "renaming_classes", "after and before renumbering"),
        (Shifted, "near_labels_win", "another class"),
        (Peeks, "own_label_hidden", "random labels are guessed"),
    ],
)
def test_the_law_finds_the_fault(faulty, name, finding, monkeypatch):
    monkeypatch.setattr("metricprop.testing._runner._SHRINKING_STEPS", 0)
    mp.register("solver", "zeros", Zeros)
    [law] = [law for law in LAWS[faulty.kind] if law.__name__ == name]
    with pytest.raises(BrokenLawError, match=f"Found: .*({finding})"):
        try_law(Subject(faulty()), law, max_examples=25)


@pytest.mark.parametrize("sound", [Squares, Ordinal, Round, Kernel, Frobenius])
def test_the_parts_are_sound_without_their_faults(sound):
    assert check(sound(), max_examples=3).held


def test_it_says_what_it_skipped_and_insists_on_convexity(capsys):
    report = check(Squares(), max_examples=1)
    assert {"convex", "gradient"} <= set(report.held)
    assert "penalty_laws" in report.skipped
    assert capsys.readouterr().out == f"{report}\n"
    with pytest.raises(BrokenLawError, match="convexity could not be tried"):
        check(OwnForm(), max_examples=1)  # no solver takes its problem
    assert "convex" in check(mp.create("loss", "ismets"), max_examples=1).skipped


@pytest.mark.parametrize("name", ["logdet", "trace", "group-lasso"])
def test_the_built_in_penalties_keep_the_laws(name):
    assert "kkt" in check(mp.create("metric_penalty", name), max_examples=5).held


def test_a_part_waives_a_law_by_name_and_with_a_reason(monkeypatch):
    def waiving(**laws):
        monkeypatch.setattr(Halved, "waives", laws)
        return Halved()

    with pytest.raises(mp.InputError, match="Did you mean 'cvxpy_form'"):
        check(waiving(cvxpy_from="It is a bound"))
    with pytest.raises(mp.InputError, match="A reason must be given"):
        check(waiving(cvxpy_form=""))
    report = check(waiving(cvxpy_form="It is a bound"), max_examples=1)
    assert "It waives cvxpy_form: It is a bound." in str(report)
    assert "cvxpy_form" not in (*report.held, *report.skipped)
