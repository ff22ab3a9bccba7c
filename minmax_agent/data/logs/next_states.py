"""Whether columns with no role hold the next state, judged by their values."""

from collections.abc import Mapping

import numpy as np

from minmax_agent.arrays import Array, Floats
from minmax_agent.data.logs import cells
from minmax_agent.data.logs.log import FEW
from minmax_agent.data.logs.tables import HEAD
from minmax_agent.errors import OptionError

_PAIRS = 500  # of rows in one state, from which what follows that state can be told
_NEARER = 0.6  # how much closer than chance the values at neighbouring states must be


def check_next_states(
    source: str, states: list[Array], actions: Array, heads: Mapping[str, Array]
) -> None:
    """Ask if unused columns could hold the next value of each coordinate of the state.

    Each array holds the first rows, as (n, ...) numbers or as (n,) words.
    """
    count = min(HEAD, len(actions))
    coordinates = [
        c for part in states for c in part[:count].reshape(count, -1).T if (c != c[0]).any()
    ]
    narrow = {name: head for name, head in heads.items() if head.size <= sum(map(np.size, states))}
    spare = [(name, c) for name, head in narrow.items() for c in head.reshape(count, -1).T]
    if not coordinates or len(spare) < len(coordinates):
        return
    if len(coordinates) == 1 and actions[0].size == 1:
        spare = [(n, c) for n, c in spare if not _is_feature(coordinates[0], actions[:count], c)]
    neighbours = _neighbours([*coordinates, *actions[:count].reshape(count, -1).T])
    found: dict[int, str] = {}
    for own, state in enumerate(coordinates):
        # Next states mostly come in the order of the states, so the search starts there.
        order = np.roll(np.arange(len(spare)), -max(found, default=own - 1) - 1).tolist()
        fits = (
            i for i in order if i not in found and _could_follow(state, spare[i][1], neighbours)
        )
        if (place := next(fits, None)) is None:
            return
        found[place] = spare[place][0]
    copies = [any(_copies(spare[place][1], state) for state in coordinates) for place in found]
    if all(copies):  # the state again, as in a simulator's own variables
        return
    names = list(dict.fromkeys(found.values()))
    raise OptionError(
        f"{source} has the unused column{'s' * (len(names) > 1)} {', '.join(map(repr, names))}, "
        f"which could hold the next state. Pass columns={ {'next_observations': names} } if so, or "
        "columns={'next_observations': []} to take each next state from the row below.",
        "columns",
    )


def _is_feature(state: Array, actions: Array, column: Array) -> bool:
    """Whether rows are in time order, and `column` follows from the state whatever the action."""
    if len(state) < FEW or "U" in (state.dtype.kind, column.dtype.kind) or not np.ptp(column) > 0:
        return False
    below = np.append(state[1:], np.nan)
    own = _unlikeness(below, state)
    if not own < 0.8 or not _unlikeness(below, column) > own / 2:
        return False
    order = np.argsort(state, kind="stable")
    switched = actions.ravel()[order[1:]] != actions.ravel()[order[:-1]]
    changes = np.abs(np.diff(column[order]))
    if not 0.1 < switched.mean() < 0.9:
        return False
    across, within = (np.quantile(changes[rows], 0.6) for rows in (switched, ~switched))
    return bool(across <= 2 * within and changes.mean() < 0.2 * column.std())


def _copies(column: Array, state: Array) -> bool:
    if "U" in (column.dtype.kind, state.dtype.kind):
        return column.dtype.kind == state.dtype.kind and bool((column == state).all())
    return bool(np.allclose(column, state, rtol=1e-6, atol=0))


def _neighbours(columns: list[Array]) -> Array:
    """Each row's nearest other row."""
    points = np.column_stack(
        [np.unique(c, return_inverse=True)[1] / len(np.unique(c)) for c in columns]
    )
    products = points @ points.T
    distances = np.diag(products) - 2 * products
    np.fill_diagonal(distances, np.inf)
    return np.asarray(distances.argmin(axis=1))


def _could_follow(state: Array, column: Array, neighbours: Array) -> bool:
    """Whether `column` could hold the next values of the coordinate `state`."""
    worded = state.dtype.kind == "U"
    if worded != (column.dtype.kind == "U"):
        return False
    known = ~cells.blank_labels(column)
    if known.sum() < 2 or _copies(column[known], state[known]) or len(np.unique(column[known])) < 2:
        return False
    chance, above = np.mean(column[:, None] == state), np.mean(column[1:] == state[:-1])
    if np.mean(column[:-1] == state[1:]) >= max((1 + chance) / 2, above):
        return True  # the row below often agrees
    same_values = bool(np.isin(column[known], state).mean() >= 0.75)
    if len(state) < FEW or worded:
        return same_values

    # In rows that are out of order, a next state has the state's range, and it depends on the
    # state more than the row below does.
    values, low, high = column.astype(np.float64), np.nanmin(state), np.nanmax(state)
    inside = np.abs(values[known] - (low + high) / 2) <= high - low
    if inside.mean() < 0.9 or not 0.2 < values[known].std() / np.nanstd(state) < 3:
        return False
    below = np.roll(state, -1).astype(np.float64)
    return (
        (same_values and _lift(values, state) > 1.5 * max(1, _lift(below, state)))
        or _roughness(values, neighbours) < _NEARER * min(1, _roughness(below, neighbours) / 0.8)
        or _unlikeness(values, state) < 0.3 * min(1, _unlikeness(below, state))
    )


def _lift(series: Floats, state: Array) -> float:
    """How many times as often rows agree in `series` if they agree in `state`; 1 if few do."""
    others = ~np.eye(len(state), dtype=bool)
    agree, alike = (series[:, None] == series)[others], (state[:, None] == state)[others]
    return float(agree[alike].mean() / agree.mean()) if alike.sum() >= _PAIRS and agree.any() else 1


def _roughness(series: Floats, neighbours: Array) -> float:
    """The mean difference between neighbours, over that between any two rows."""
    apart = np.nanmean(np.abs(series[:, None] - series))
    return float(np.nanmean(np.abs(series - series[neighbours])) / apart)


def _unlikeness(series: Floats, state: Array) -> float:
    """One minus the size of their correlation; NaN if one is constant."""
    both = np.isfinite(series + state)
    with np.errstate(invalid="ignore", divide="ignore"):
        return 1 - abs(float(np.corrcoef(series[both], state[both])[0, 1]))
