"""The best tube for finitely many actions: sequences from a beam search, judged by their proofs."""

import numpy as np

from minmax_agent.bounds.tubes.proof import Tube
from minmax_agent.bounds.tubes.sequences import sequence_tube
from minmax_agent.planning.tube.setting import FIRST_RESERVE, Setting, merit, reserves_for

_CHILDREN = 1_500  # of the beam at each step
_CROWDS = (1, 4)


def best_sequence(setting: Setting) -> Tube:
    system, groups = setting.system, np.array(list(setting.sketch.surrogates))
    moves = [(group, np.zeros(0)) for group in groups]
    limits = setting.limits(FIRST_RESERVE)

    def attempt(caution: float) -> Tube:
        nonlocal limits
        paths = [
            p for crowd in _CROWDS for p in setting.beam(moves, limits, caution, _CHILDREN, crowd)
        ]
        paths.sort(key=lambda path: -path.score)
        tubes = [
            sequence_tube(system, setting.starts, groups[p.moves], setting.gamma) for p in paths
        ]
        best = max(tubes, key=merit)
        widths = (best.high - best.low)[:-1] / 2 / setting.sketch.units.half
        limits = setting.limits(reserves_for(widths, system.width))
        return best

    return setting.most_proved(attempt)
