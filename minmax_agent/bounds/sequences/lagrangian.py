"""The Lagrangian bound: the program of `program.py`, with M only asked to be a Gram matrix.

That is a second-order cone program at T = 2 and a semidefinite one beyond. The solver's own value
is never used: its multipliers go to `dual_value`, which makes a proof of them.
"""

import math
import time
import warnings
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from scipy import sparse

from minmax_agent.arrays import Floats
from minmax_agent.bounds.sequences.dual import dual_value
from minmax_agent.bounds.sequences.program import Point, Program
from minmax_agent.runtime.progress import track

_MOST_ROUNDS = 50


class Relaxed(NamedTuple):
    value: float  # a proved floor on sign × the return
    point: Point | None
    complete: bool  # whether no constraint was left violated


def lagrangian_bound(program: Program, sign: float, deadline: float) -> Relaxed:
    """Solve and add violated constraints until none is left, or `time.monotonic()` is past."""
    best, point, costs = -math.inf, None, program.costs(sign)
    for _ in track(iter(range(_MOST_ROUNDS)), "Lagrangian bound"):
        solution = _relax(program, costs, deadline)
        if solution is None:
            break
        point, multipliers = solution
        floor = dual_value(program.rows(), multipliers, costs, program.fixed)
        best = max(best, sign * program.centre + program.span * floor)
        if time.monotonic() < deadline and not program.tighten(point):
            reached = costs @ point.unknowns[-program.steps :, -1]
            return Relaxed(best, point, bool(reached - floor < 1e-3))
    return Relaxed(best, point, False)


def solve(problem: Any, deadline: float = math.inf) -> bool:
    """Run Clarabel, and say whether it left numbers. They may be rough."""
    seconds = deadline - time.monotonic()
    if seconds <= 0:
        return False
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Solution may be inaccurate")
            problem.solve(cp.CLARABEL, time_limit=seconds, max_threads=1, accept_unknown=True)
    except cp.SolverError:
        return False
    except BaseException as error:
        if type(error).__name__ != "PanicException":  # how Clarabel's Rust code gives up
            raise
        return False
    values = [variable.value for variable in problem.variables()]
    return all(value is not None and np.abs(value).max() < 1e6 for value in values)


def _relax(program: Program, costs: Floats, deadline: float) -> tuple[Point, Floats] | None:
    later, earlier = program.entries()
    matrix, limits = program.linear()
    entries = cp.Variable(len(later))
    objective = np.zeros(len(later))
    objective[earlier == program.width] = costs
    rows = sparse.csr_array(matrix) @ entries <= limits
    problem = cp.Problem(cp.Minimize(objective @ entries), [rows, *_cones(program, entries)])
    if not solve(problem, deadline) or rows.dual_value is None:
        return None

    gram = np.zeros((program.size - program.fixed, program.size))
    gram[later - program.fixed, earlier] = entries.value
    unknowns, square = np.hsplit(gram, [program.fixed])
    excess = square + np.tril(square, -1).T - unknowns @ unknowns.T
    return Point(unknowns, excess), np.asarray(rows.dual_value, dtype=np.float64)


def _cones(program: Program, entries: Any) -> list[Any]:
    """M must be positive semidefinite, which without links is ‖X_i‖² ≤ M_ii for each i."""
    later, earlier = program.entries()
    if program.steps == 2:
        return [
            cp.sum_squares(entries[(later == i) & (earlier < program.fixed)])
            <= entries[(later == i) & (earlier == i)]
            for i in range(program.fixed, program.size)
        ]
    places = np.full((program.size, program.size), -1)
    places[later, earlier] = places[earlier, later] = np.arange(len(later))
    first_reward = program.size - program.steps
    cones = []
    for block in (
        np.r_[: program.width, program.fixed : first_reward],
        np.r_[program.width, first_reward : program.size],
    ):
        chosen = places[np.ix_(block, block)].ravel()
        free = np.flatnonzero(chosen >= 0)
        pick = sparse.csr_array(
            (np.ones(len(free)), (free, chosen[free])), (len(chosen), len(later))
        )
        known = np.diag(block < program.fixed).astype(np.float64)
        cones.append(cp.PSD(cp.reshape(pick @ entries, known.shape, order="F") + known))
    return cones
