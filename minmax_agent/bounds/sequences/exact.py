"""The exact worst case: the program of `program.py` as it stands, by SCIP's branch and bound.

The floor is SCIP's dual bound. Every row is widened by ten times SCIP's tolerance, so the true
trajectory lies too deep inside to be cut off by mistake, and the bound is then lowered by as much
as SCIP's linear programs may be off. Rewards of different stages need no link: the least rewards
that the transitions allow are themselves Lipschitz.
"""

import math
import time
from typing import Any, NamedTuple

import numpy as np
from pyscipopt import SCIP_PARAMSETTING, Model, quicksum

from minmax_agent.arrays import Floats
from minmax_agent.bounds.sequences.lagrangian import Relaxed
from minmax_agent.bounds.sequences.program import Point, Program
from minmax_agent.bounds.sequences.trajectory import Path, allowed_path
from minmax_agent.claims.step import TOLERATED
from minmax_agent.runtime.progress import track

_TOLERANCE = 1e-7  # SCIP's, on rows and variables of size 1
_MARGIN = 10 * _TOLERANCE
_CLOSED = 1e-5  # a gap that counts as none, relative to the trust region's size
_MOST_ROUNDS = 50
_SETTINGS = {
    "numerics/feastol": _TOLERANCE,
    "numerics/dualfeastol": _TOLERANCE,
    "limits/absgap": _CLOSED / 10,
    # These two ask the linear solver for more accuracy than it has, and it says so on the terminal.
    "constraints/nonlinear/tightenlpfeastol": False,
    "propagating/obbt/freq": -1,
}


class Solved(NamedTuple):
    value: float  # a proved floor on sign × the return
    path: Path | None  # the worst allowed trajectory found
    complete: bool  # whether the gap was closed, or the path fell to the cutoff


def exact_bound(
    program: Program, sign: float, deadline: float, relaxed: Relaxed, cutoff: float = -math.inf
) -> Solved:
    """Close the gap that the Lagrangian bound left, or show a path no better than `cutoff`."""
    best = relaxed.value
    guess = program.state_forms[:, : program.width]
    path = allowed_path(program, program.states(relaxed.point) if relaxed.point else guess, sign)

    def settled() -> bool:
        return path is not None and sign * path.total <= max(best + _CLOSED * program.span, cutoff)

    for _ in track(iter(range(_MOST_ROUNDS)), "Exact bound"):
        if settled() or not program.span or time.monotonic() >= deadline:
            break
        floor, point, finished = _branch(program, sign, deadline)
        best = max(best, sign * program.centre + program.span * floor)
        if point is None:
            break
        found = allowed_path(program, program.states(point), sign)
        if found is not None and (path is None or sign * found.total < sign * path.total):
            path = found
        if not program.tighten(point, link_rewards=False):
            return Solved(best, path, finished)
    return Solved(best, path, settled())


def _branch(program: Program, sign: float, deadline: float) -> tuple[float, Point | None, bool]:
    """A floor on `program.costs` times the rewards, SCIP's best point, and whether it finished."""
    model, unknowns = _model(program, sign)
    model.setParam("limits/time", min(max(deadline - time.monotonic(), 0.0), 1e20))
    try:
        model.optimize()
    except Exception:  # PySCIPOpt raises this bare class when SCIP meets numerical trouble
        return -math.inf, None, False
    status = model.getStatus()
    if status == "userinterrupt":
        raise KeyboardInterrupt
    if status not in ("optimal", "gaplimit", "timelimit"):
        return -math.inf, None, False
    floor = model.getDualbound() - 2 * _TOLERANCE * model.getNVars(transformed=False)
    if not model.getNSols():
        return floor, None, False
    values: Floats = np.zeros((program.size - program.fixed, program.fixed))
    for (row, column), variable in unknowns.items():
        values[row - program.fixed, column] = model.getVal(variable)
    return floor, Point(values, np.zeros((len(values), len(values)))), status != "timelimit"


def _model(program: Program, sign: float) -> tuple[Any, dict[tuple[int, int], Any]]:
    """The model, and its variables for X by their place in M."""
    model = Model()
    model.hideOutput()
    for emphasise in (model.setHeuristics, model.setPresolve, model.setSeparating):
        emphasise(SCIP_PARAMSETTING.FAST)  # these models are small, and solved many times
    model.setParams(_SETTINGS)
    matrix, limits = program.linear()
    kept = ~program.rows().links_rewards
    matrix, limits = matrix[kept], limits[kept]
    places = list(zip(*(index.tolist() for index in program.entries()), strict=True))
    side, first_reward = 1 + _MARGIN, program.size - program.steps
    entries = {
        (i, j): model.addVar(lb=-side, ub=side)
        for (i, j), used in zip(places, np.count_nonzero(matrix, axis=0), strict=True)
        if used or j < program.fixed
    }
    unknowns = {(i, j): entry for (i, j), entry in entries.items() if j < program.fixed}
    for (i, j), entry in entries.items():
        if j >= first_reward:  # a reward's square is only ever limited from above
            model.addCons(entry >= unknowns[i, program.width] ** 2)
        elif j >= program.fixed:
            product = quicksum(unknowns[i, k] * unknowns[j, k] for k in range(program.width))
            model.addCons(entry == product)
    for row, limit in zip(matrix, limits.tolist(), strict=True):
        terms = [float(row[k]) * entries[places[k]] for k in np.flatnonzero(row)]
        if terms:
            model.addCons(quicksum(terms) <= limit + _MARGIN)

    rewards = [unknowns[i, program.width] for i in range(first_reward, program.size)]
    _limit_rewards(program, model, rewards)
    costs = program.costs(sign).tolist()
    model.setObjective(quicksum(cost * reward for cost, reward in zip(costs, rewards, strict=True)))
    return model, unknowns


def _limit_rewards(program: Program, model: Any, rewards: list[Any]) -> None:
    low, high = program.premises.lipschitz.reward_range or (-math.inf, math.inf)
    room = TOLERATED.of_values * program.premises.reward_size
    centres, scales = program.reward_forms[:, program.width], program.reward_scales
    for reward, centre, scale in zip(rewards, centres.tolist(), scales.tolist(), strict=True):
        if scale and centre - scale < low - room:
            model.addCons(reward >= (low - room - centre) / scale - _MARGIN)
        if scale and centre + scale > high + room:
            model.addCons(reward <= (high + room - centre) / scale + _MARGIN)
