"""The laws of penalties."""

import cvxpy as cp
import numpy as np
from hypothesis import strategies as st

from metricprop.interfaces import Floats, Penalty
from metricprop.testing._trial import Trial, require, require_close, require_same_form


def convex(penalty: Penalty, trial: Trial) -> None:
    """Midway between two points, the value is at most the mean of theirs."""
    z = _points(trial)
    values = penalty.value(z)
    require(np.shape(values) == z.shape and np.isfinite(values), "a value is missing or not finite")
    chords = (values[:-2] + values[2:]) / 2
    _require_below(penalty.value(z[1:-1]), chords, z[1:-1], "the value", "the chord")


def derivative(penalty: Penalty, trial: Trial) -> None:
    """The derivative lies between the slopes of the chords to the left and to the right."""
    z, step = _points(trial), 1e-4
    slopes, values = penalty.derivative(z), penalty.value(z)
    left, right = ((penalty.value(z + h) - values) / h for h in (-step, step))
    _require_below(left, slopes, z, "the left chord's slope", "the derivative", tol=1e-6)
    _require_below(slopes, right, z, "the derivative", "the right chord's slope", tol=1e-6)


def conjugate(penalty: Penalty, trial: Trial) -> None:
    """For s = derivative(z), conjugate(s) = s * z - value(z); and conjugate(0) is finite."""
    z = _points(trial)
    slopes = penalty.derivative(z)
    expected = slopes * z - penalty.value(z)
    require_close(penalty.conjugate(slopes), expected, "conjugate(s) and s * z - value", tol=1e-6)
    require(np.isfinite(penalty.conjugate(np.zeros(1))), "conjugate(0) is not finite")


def slopes_and_onset(penalty: Penalty, trial: Trial) -> None:
    """`slopes()` holds 0 and every derivative, and the value is 0 up to `onset()`."""
    z, (low, high) = _points(trial), penalty.slopes()
    require(low <= 0 <= high, f"the slopes run from {low} to {high}, so the value has no floor")
    slopes = penalty.derivative(z)
    _require_below(np.full(len(z), low), slopes, z, "the least slope", "the derivative")
    _require_below(slopes, np.full(len(z), high), z, "the derivative", "the greatest slope")
    if np.isfinite(onset := penalty.onset()):
        flat = np.minimum(z, onset)
        require_close(penalty.value(flat), np.zeros(len(z)), "a value up to the onset, and 0")


def cvxpy_form(penalty: Penalty, trial: Trial) -> None:
    """The expression is convex by cvxpy's rules, and equals the value."""
    z = _points(trial)
    require_same_form(penalty.expression(cp.Variable(len(z), value=z)), penalty.value(z))


def violations_cost(penalty: Penalty, trial: Trial) -> None:
    """A constraint is violated where z is above 0, so somewhere the value rises with z."""
    require(penalty.slopes()[1] > 0, "the value never rises")


LAWS = convex, derivative, conjugate, slopes_and_onset, cvxpy_form, violations_cost


def _points(trial: Trial) -> Floats:
    """Draw an even grid, so that a fault on a short stretch has little room to hide."""
    centre = trial.draw("centre", st.integers(-20, 20).map(lambda n: n / 4))
    step = trial.draw("step", st.sampled_from([0.125, 1.0, 0.01]))
    return centre + step * np.arange(-32, 33)


def _require_below(
    lower: Floats, upper: Floats, z: Floats, first: str, second: str, *, tol: float = 1e-9
) -> None:
    holds = lower <= upper + tol * (1 + np.minimum(np.abs(lower), np.abs(upper)))
    at = np.lexsort((np.abs(z), holds))[0]
    require(holds, f"at z = {z[at]:g}, {first} is {lower[at]:.6g} and {second} is {upper[at]:.6g}")
