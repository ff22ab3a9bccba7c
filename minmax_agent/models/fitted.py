"""The model of a batch that planning and evaluation share, put together from its parts."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from minmax_agent.arrays import Array, Floats
from minmax_agent.data.batch import Batch
from minmax_agent.models.counts import Counts
from minmax_agent.models.kriging.model import KrigingModel
from minmax_agent.models.protocol import Model, Outcome
from minmax_agent.models.support import Support
from minmax_agent.models.units import Transitions, is_discrete, standard_units

FitPredictor: TypeAlias = Callable[[Transitions, Support], Model]


class FittedModel:
    """A `Model` in the user's units. Its parts work in standard `units`.

    `standard` replays the logged states and actions, and asks the predictor about all others.
    """

    def __init__(self, batch: Batch, predictor: FitPredictor = KrigingModel) -> None:
        self.units, self.action_count = standard_units(batch), len(batch.labels)
        logged = self.units.transitions(batch)
        self.support = Support(logged.points, logged.actions, is_discrete(batch))
        self.standard = Counts(logged, predictor(logged, self.support))

    def step(self, states: Floats, actions: Array, draws: Floats | None = None) -> Outcome:
        units = self.units
        outcome = self.standard.step(units.points(states), actions, draws)
        next_states = np.array(states, dtype=np.float64)
        next_states[:, units.columns] = units.centre + units.spread * outcome.next_states
        return outcome._replace(
            next_states=next_states,
            rewards=units.reward * outcome.rewards,
            reward_errors=units.reward * outcome.reward_errors,
            penalties=units.reward * outcome.penalties,
        )
