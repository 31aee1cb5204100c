"""The base of the predictors that carry on from the default pilot."""

from abc import abstractmethod
from dataclasses import replace

from metricprop._methods.pilot.part import KernelPilot
from metricprop._methods.predictors.vote import Transductive
from metricprop._runtime.errors import InputError
from metricprop.interfaces import Data, Floats, Guess, MetricField, Queries


class PilotedPredictor(Transductive):
    """Its parameters that the pilot also has are those of the pilot `"auto"`."""

    def validate(self) -> None:
        self._pilot().validate()

    def guess(self, data: Data) -> Guess:
        return self._pilot().guess(data)

    def _pilot(self) -> KernelPilot:
        shared = self.get_params().keys() & KernelPilot().get_params()
        return KernelPilot(**{name: getattr(self, name) for name in shared})

    @abstractmethod
    def _can_use(self, guess: Guess) -> bool:
        """Whether the guess is the default pilot's, with the ridge that this predictor asks for."""

    def _carry_on(self, field: MetricField, data: Data) -> tuple[Guess, Data, bool]:
        """Return such a guess, its data, and whether that has the points as features.

        Another pilot or a basis of the user's own should count for the answers, and can do so only
        through the points.
        """
        if data.guess and data.guess.suits_basis and self._can_use(data.guess):
            return data.guess, data, False
        data = replace(data, X=field.points, features=field.points, layout=None)
        return self.guess(data), data, True


def inputs(queries: Queries, on_points: bool) -> Floats:
    """Return what such a model reads of some queries."""
    rows = queries.points if on_points else queries.features
    if rows is None:
        raise InputError("This model answers from a row's features. Pass the rows themselves.")
    return rows
