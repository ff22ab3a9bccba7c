"""The best tube for `Box` actions: path, gains and proof, each improved in turn for the others."""

import numpy as np

from minmax_agent.arrays import Floats
from minmax_agent.bounds.tubes.policy import AffinePolicy, follow
from minmax_agent.bounds.tubes.proof import Tube, padded, prove_tube
from minmax_agent.claims.curvature import Enclosure
from minmax_agent.planning.tube.gains import Surroundings, tune_gains
from minmax_agent.planning.tube.setting import FIRST_RESERVE, Setting, merit, reserves_for
from minmax_agent.planning.tube.trajectory import Task, refine, search, steadying_gains

_ROUNDS = 4  # for each caution
_LEAST_CAUTION = 3e-5  # in the first search, lest it chase the surrogate's errors far from the data
_CHILDREN = 900  # of the beam at each step
_MOVES = 9  # of the beam, at most
_TRUSTED = 0.05  # of a half-range: where the proof knows less, the surrogate's path is kept


class Steering:
    """One search. It keeps the latest path, gains and reserves, in the sketch's units."""

    def __init__(self, setting: Setting, rng: np.random.Generator) -> None:
        self.setting, self.system, self.units = setting, setting.system, setting.sketch.units
        self.rng = rng
        self.endings: list[Floats] = []
        self.best: Tube | None = None

    def best_tube(self) -> Tube:
        tubes = [self.setting.most_proved(self._alternate)]
        tubes += [self._tube(path)[0] for path in self.endings[:1]]
        return max(tubes, key=merit)

    def _start_afresh(self, caution: float) -> None:
        """Search all over for a path. The last one, if any, is among the first guesses."""
        task = self._task(FIRST_RESERVE, max(caution, _LEAST_CAUTION))
        actions = _coarse_actions(self.system.action_box.shape[1], self.rng)
        found = self.setting.beam([(0, a) for a in actions], task.limits, caution, _CHILDREN, 1)
        paths = [np.hstack([path.states, actions[path.moves]]) for path in found]
        # Descent keeps episodes going, so a path that does best by ending one is proved as it is.
        self.endings += paths[: found[0].ends]
        hints = paths if self.best is None else [*paths, self.path]
        self.path: Floats = search(task, self.setting.start, hints, self.rng)
        self.reserves = np.full(self.path.shape, FIRST_RESERVE)
        self.gains: Floats | None = None

    def _alternate(self, caution: float) -> Tube:
        """The best tube so far, after rounds at this caution for as long as they gain."""
        if self.best is None or self.setting.is_poor(self.best):
            self._start_afresh(caution)
        previous = None if self.gains is None else self.best
        for _ in range(_ROUNDS):
            self.path = refine(self._task(self.reserves, caution), self.path)
            tube, self.gains, widths = self._tube(self.path, self.gains)
            self.reserves = reserves_for(widths, self.system.width)
            self.best = max(self.best or tube, tube, key=merit)
            if previous and not self.setting.gains_on(previous, tube):
                break
            if tube.lost and widths.max() > 1 and self.setting.strays(tube):
                break  # no reserve would hold it, and more caution may
            previous = tube
        assert self.best is not None
        return self.best

    def _task(self, reserves: Floats | float, caution: float) -> Task:
        setting, sketch = self.setting, self.setting.sketch
        limits = setting.limits(reserves)
        return Task(sketch.surrogates[0], sketch.densities[0], setting.discounts, limits, caution)

    def _tube(self, path: Floats, gains: Floats | None = None) -> tuple[Tube, Floats, Floats]:
        """The tube around `path`, with its gains and half-widths. `gains` are a first guess."""
        system, units, width = self.system, self.units, self.system.width
        surrogate = self.setting.sketch.surrogates[0]
        ratios = units.half[width:, None] / units.half[:width]
        rows = np.vstack([path, path[-1:]])
        rows[-1, :width] = surrogate.values(path[-1:])[0, :-1]
        rows = rows * units.half + units.middle
        gains = steadying_gains(surrogate, path) if gains is None else gains
        policy = AffinePolicy(rows[:, :width], rows[:-1, width:], gains * ratios, system.action_box)
        policy, steps = follow(system, policy, _TRUSTED * units.half[:width])
        gains, widths = tune_gains(self._surroundings(policy, steps), gains)
        policy = policy._replace(gains=gains * ratios)
        return (
            prove_tube(system, policy, self.setting.starts, self.setting.gamma, steps),
            gains,
            widths,
        )

    def _surroundings(self, policy: AffinePolicy, steps: Enclosure) -> Surroundings:
        system, units = self.system, self.units
        ratios, half = units.half / units.output_half[:, None], units.half[: system.width]
        path = units.inward(np.hstack([policy.states[:-1], policy.actions]))
        slope_errors = np.minimum(steps.gradient_error * ratios, 1.0)
        # Where the proof knows no slope, the surrogate's gives the gains something to act on.
        guessed = self.setting.sketch.surrogates[0].at(path)[1]
        scaled = steps._replace(
            gradient=np.where(slope_errors < 1, steps.gradient * ratios, guessed),
            value_error=np.minimum(
                (steps.value_error + system.disturbance) / units.output_half, 1.0
            ),
            gradient_error=slope_errors,
        )
        low, high = self.setting.limits(0.0)
        room = np.clip(np.minimum(path - low, high - path), 0, 2) + 0.02
        start = np.ptp(padded(system, self.setting.starts), axis=0) / 2 / half
        blur = system.observation_error(np.abs(policy.states).max(axis=0)) / half
        return Surroundings(
            scaled, units.curvature(system), start, blur, room, self.setting.discounts
        )


def _coarse_actions(count: int, rng: np.random.Generator) -> Floats:
    """The middle of the box of actions, and some of its corners and of its faces' centres."""
    drawn = np.unique(rng.integers(-1, 2, (20 * _MOVES, count)), axis=0)
    others = rng.permutation(drawn[drawn.any(axis=1)])[: _MOVES - 1]
    return np.vstack([np.zeros(count), 0.9 * others])
