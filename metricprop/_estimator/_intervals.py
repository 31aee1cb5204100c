"""The range that a target keeps to, and how far its intervals go on each side of a value."""

import numpy as np

from metricprop._methods.pilot.holding_out import hold_out
from metricprop.interfaces import Data, Floats

_FEWEST, _SHARE = 3, 0.03  # of the labels, at an end that is a limit
_LARGE, _STEADY = 0.8, 40  # a quantile, and the errors that show half of the sides' difference


def limits(data: Data) -> Floats:
    """Return the least and the most that a target can be.

    That is 0 if no label is past it, 1 for shares that come close to it, and an end of the labels'
    range at which they pile up. Any other end may be passed.
    """
    assert data.targets is not None
    given = data.targets[data.labeled]
    ends = np.array([given.min(), given.max()])
    found = np.where([ends[0] >= 0, ends[1] <= 0], 0.0, [-np.inf, np.inf])
    if ends[0] >= 0 and 0 <= 1 - ends[1] <= ends[1] - np.quantile(given, 0.9):
        found[1] = 1.0

    def piled(targets: Floats) -> Floats:
        return np.asarray(
            (targets[:, None] == ends).sum(axis=0) >= max(_FEWEST, _SHARE * len(targets))
        )

    # Copies of one row are no pile.
    return (
        np.where(piled(given[hold_out(data).originals]), ends, found)
        if piled(given).any()
        else found
    )


def margins(errors: Floats, coverage: float) -> Floats:
    """Return the factors on a spread that give an interval's low and high."""
    sizes, sides = np.abs(errors), np.ones(2)
    if errors.min() < 0 < errors.max():  # each side is as wide as its errors are large
        usual, split = np.quantile(sizes, _LARGE) or 1.0, (errors < 0, errors > 0)
        ratios = np.array([np.quantile(sizes[side], _LARGE) / usual for side in split])
        sides = ratios ** (len(errors) / (len(errors) + _STEADY))
    # A new row's error is as likely to take any rank among the held-out ones (Vovk, 2005).
    ranked = np.append(np.sort(sizes / sides[1 * (errors > 0)]), np.inf)
    return np.asarray(sides * [-1, 1] * ranked[int(np.ceil(coverage * len(ranked) - 1e-9)) - 1])
