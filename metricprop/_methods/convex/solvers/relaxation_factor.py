"""Chooses the factor of over-relaxation as the sweeps go."""

from math import log

_FIRST_AGE = 8.0  # a factor of 1.45, below the best on any graph that needs many sweeps
_WARM_UP = 30  # until then the movement falls because constraints settle, whatever the factor


class RelaxationFactor:
    """Holds the factor near critical damping.

    A factor near 2 acts as momentum, and no error can then fade faster than `(factor - 1)^sweeps`.
    While the movement fades much slower than that, some slow direction needs more momentum, and
    the factor rises as Nesterov's does. Once it fades that fast, the factor is the limit and falls.
    """

    def __init__(self, most: float) -> None:
        self._most = most
        self._age, self._rising, self._sweeps = _FIRST_AGE, True, 0
        self._log_movement, self._fastest_fall = 0.0, 0.0

    @property
    def value(self) -> float:
        """Nesterov's momentum `t / (t + 3)` at the age t, as a factor."""
        return min(max(2 / (1 + 3 / self._age), 1.0), self._most)

    def observe(self, movement: float) -> None:
        """Take in the squared distance that the weights moved in a sweep."""
        self._fastest_fall -= 2 * log(max(self.value - 1, 0.1))
        self._sweeps += 1
        self._age += self._rising
        if self._fastest_fall > 2:
            now = log(movement + 1e-300)
            at_limit = self._log_movement - now > 0.7 * self._fastest_fall
            self._rising = not at_limit or self._sweeps <= _WARM_UP
            self._age *= 1.0 if self._rising else 0.6
            self._log_movement, self._fastest_fall = now, 0.0
