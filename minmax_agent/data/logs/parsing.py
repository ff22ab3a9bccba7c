"""A table's cells as a log."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from minmax_agent.arguments import MAX_MAGNITUDE
from minmax_agent.arrays import Array, Flags
from minmax_agent.data.logs import cells, unused
from minmax_agent.data.logs.columns import (
    FLAG_ROLES,
    KEY_ROLES,
    NEXT_ROLES,
    OPPOSITES,
    plain_name,
    role_names,
)
from minmax_agent.data.logs.log import Log, any_per_row, combine_keys
from minmax_agent.data.logs.options import ReadOptions
from minmax_agent.data.logs.table_errors import table_errors
from minmax_agent.data.logs.tables import COPIES, Table, in_space_order
from minmax_agent.errors import OptionError
from minmax_agent.runtime.memory import require_memory

_STATES = ("observations", "next_observations")
_TOTAL = re.compile(r"(grand |sub)?(totals?|sum|mean|average):?", re.IGNORECASE)
_MASKS = ("action_masks", "next_action_masks")


def table_log(table: Table, options: ReadOptions) -> Log:
    """Return the log in `table`, naming the place of the first cell that cannot be used."""
    _check_size(table)
    table = _with_roles_from_values(table, options)
    words, coded = _code_words(table)
    read = {
        OPPOSITES.get(role, role): {
            i: coded[i] if i in coded else _read(table, role, i) for i in indices
        }
        for role, indices in table.roles.items()
    }

    def joined(role: str) -> Any:
        return _side_by_side([*read[role].values()]) if role in read else None

    def cite(row: int, role: str) -> str:
        blank = (i for i, values in read[role].items() if _blank(values[row : row + 1]).any())
        return table.cite(row, next(blank, next(iter(read[role]))))

    observations, actions, rewards = map(joined, ("observations", "actions", "rewards"))
    bare = np.isnan(rewards)
    bare[bare] = ~any_per_row(~cells.blank_labels(actions[bare], loosely=True))
    marks = {role: joined(role) == 1 for role in FLAG_ROLES if role in read}
    _check_filled(table, read, bare, ~marks.get("valid", np.True_), options)
    if "terminated" in marks and _ends_as_d3rlpy(table):
        marks["terminated"] &= marks["done"]
    following = joined("next_observations")
    if following is not None:
        following = _shaped_like(observations, following, table)
        _check_whole_or_absent(following, cite)
    masks = {role: np.nan_to_num(joined(role)) for role in _MASKS if role in read}
    size = max((m.shape[1] for m in masks.values()), default=0)  # lists end at different actions
    extras: Any = {role: np.pad(m, ((0, 0), (0, size - m.shape[1]))) for role, m in masks.items()}
    log = Log(
        observations,
        actions,
        rewards,
        cite,
        following,
        episodes=combine_keys([*read.get("episode", {}).values()]),
        streams=combine_keys([*read.get("stream", {}).values()]),
        steps=joined("step"),
        bare=bare,
        action_probabilities=_of_logged_actions(joined("action_probabilities"), actions),
        source=table.source,
        words=words,
        roles=role_names(table.roles, table.names),
        described=table_errors(table, read, options.exact),
        **marks | extras,
    )
    log = _usable_probabilities(log, options)
    if following is not None and log.terminated is not None:
        return log  # nothing will be inferred
    unused.check_unused(log, table, options)
    return unused.with_unused_flags(log, table, options)


def _check_size(table: Table) -> None:
    shapes = {table.names[index]: values.shape for index, values in table.values.items()}
    if len({shape[:1] for shape in shapes.values()}) > 1 or () in shapes.values():
        raise ValueError(f"{table.source} has the shapes {shapes}; give each one row per step.")
    if not all(sizes := list(map(math.prod, shapes.values()))):
        raise ValueError(f"{table.source} holds no steps; pass a log with at least one.")
    require_memory((COPIES - 1) * 8 * sum(sizes), f"Reading {table.source}", "split it")


def _with_roles_from_values(table: Table, options: ReadOptions) -> Table:
    """Settle the roles that names alone do not: `t` may hold dates, and `mask` one flag or many."""
    roles, values = dict(table.roles), dict(table.values)
    for role in ("step", "action_probabilities"):
        if role in roles and (role == "step" or not options.names(role)):
            column = values[roles[role][0]]
            try:
                cells.numbers(column[:1] if role == "step" else column, table.decimal)
            except cells.BadCell:
                del roles[role]
    for role in _STATES:
        if role in roles:
            order = in_space_order([table.names[i] for i in roles[role]], options.observation_space)
            roles[role] = [roles[role][place] for place in order]
    if "action_masks" not in roles and not options.names("action_masks"):
        found = _plain_masks(table, values[roles["actions"][0]])
        if found:
            roles["action_masks"], values = list(found), values | found
    name = table.names[roles["actions"][0]]
    if options.previous is None and re.match(r"(prev|previous|last)_", plain_name(name)):
        raise OptionError(
            f"{table.source} has its actions in {name!r}. Pass previous='both' if each row holds "
            "the action and the reward that led to its state, previous='action' if only that "
            "action, or previous='neither'.",
            "previous",
        )
    return replace(table, roles=roles, values=values)


def _plain_masks(table: Table, actions: Array) -> dict[int, Array]:
    """The columns named `mask`, if they flag each of several actions and allow the logged ones."""
    found = {
        i: whole
        for i, name in enumerate(table.names)
        if i not in table.values
        and re.fullmatch(r"(.*action_)?masks?(_\d+)?", plain_name(name))
        and (whole := table.spare(i, "valid")) is not None
    }
    if found and not cells.are_words(actions):
        with suppress(cells.BadCell):
            flags = np.hstack([cells.numbers(p).reshape(len(p), -1) for p in found.values()])
            several = flags.shape[1] > 1 and np.isin(np.nan_to_num(flags), (0, 1)).all()
            if several and _of_logged_actions(flags, cells.numbers(actions)).all():
                return found
    return {}


def _code_words(table: Table) -> tuple[dict[int, tuple[str, ...]], dict[int, Array]]:
    """The vocabulary of each coordinate of the state that has one, and its columns as codes."""
    words, coded, coordinate = {}, {}, 0
    states, following = (table.roles.get(role, []) for role in _STATES)
    if not any(cells.are_words(table.values[index]) for index in states):
        return {}, {}
    for place, index in enumerate(states):
        if not cells.are_words(table.values[index]):
            coded[index] = _read(table, "observations", index)
            coordinate += coded[index][0].size
            continue
        columns = [index, *following[place : place + 1]]
        try:
            texts = cells.labels(np.concatenate([table.values[i].astype(object) for i in columns]))
        except cells.BadCell as error:
            column, row = divmod(error.row, len(table))
            raise ValueError(f"{table.cite(row, columns[column])} {error}") from None
        last = texts[len(table) - 1]
        if _TOTAL.fullmatch(last) and (texts[: len(table)] == last).sum() == 1 < len(table):
            raise ValueError(
                f"{table.cite(len(table) - 1, index)} holds {str(last)!r}; delete that row if it "
                "sums up the others, or give that state another name."
            )
        blank = cells.blank_labels(texts, loosely=True) & ~np.isin(texts, texts[: len(table)])
        vocabulary = np.unique(texts[~blank & (texts != "")])
        codes = np.where(blank | (texts == ""), np.nan, np.searchsorted(vocabulary, texts))
        coded |= zip(columns, codes.reshape(len(columns), -1), strict=True)
        words[coordinate] = tuple(vocabulary.tolist())
        coordinate += 1
    return words, coded


def _read(table: Table, role: str, index: int) -> Array:
    values = table.values[index]
    if values.shape[1:] == (1,):
        values = values[:, 0]
    try:
        if role in _MASKS:
            actions = _read(table, "actions", table.roles["actions"][0])
            words = np.unique(actions[actions != ""]).tolist() if actions.dtype.kind == "U" else []
            return cells.masks(values, words)
        if role in (*_STATES, "action_probabilities"):
            return cells.numbers(values, table.decimal)
        if role == "actions":
            values = cells.labels(values, table.decimal) if values.ndim == 1 else values
            return values.ravel() if values.size == len(values) else cells.numbers(values)
        if values.ndim == 1:
            if role in FLAG_ROLES:
                return cells.flags(values)
            if role in KEY_ROLES:
                return cells.keys(values)
            if role.startswith("not_"):  # a discount counts as true
                marks = cells.marks(values)
                blank = cells.blank_labels(cells.keys(values))
                return 1 - cells.flags(values if marks is None else np.where(blank, np.nan, marks))
            values = cells.numbers(values, table.decimal)
    except cells.BadCell as error:
        raise ValueError(f"{table.cite(error.row, index)} {error}") from None
    if values.size != len(values):
        raise ValueError(
            f"{table.source} has {values[0].size} values per step in {table.names[index]!r}; "
            "give it one."
        )
    return 0 - values.ravel() if role == "costs" else values.ravel()


def _blank(values: Array) -> Flags:
    return any_per_row(cells.blank_labels(values))


def _check_filled(
    table: Table, read: dict[str, dict[int, Array]], bare: Flags, filler: Any, options: ReadOptions
) -> None:
    """Refuse huge values, and blanks outside `filler`. A `bare` row needs only its state."""
    # Whether these may be blank depends on where the episodes end.
    later = [*NEXT_ROLES.values(), "action_probabilities"]
    later += ["actions", "rewards"] * (options.previous not in (None, "neither"))
    in_bare_rows = ("observations", *KEY_ROLES)
    for role, index, values in ((r, i, v) for r in read for i, v in read[r].items()):
        if values.dtype.kind == "f":
            if float(values.min()) >= -MAX_MAGNITUDE and float(values.max()) <= MAX_MAGNITUDE:
                continue
            for place in np.argwhere(np.abs(values) > np.float64(MAX_MAGNITUDE))[:1]:
                raise ValueError(
                    f"{table.cite(place[0], index)} holds {values[tuple(place)]}; every value must "
                    f"be finite and at most {MAX_MAGNITUDE:g} in size, so repair or drop that row."
                )
        if role in later:
            continue
        blank = _blank(values) & ~filler
        for row in np.flatnonzero(blank if role in in_bare_rows else blank & ~bare)[:1]:
            message = f"{table.cite(row, index)} is blank or NaN; fill in its value"
            if row == 0 and role in ("actions", "rewards"):
                raise OptionError(
                    f"{message}. If each row holds the action and the reward that led to its "
                    f"state, pass previous='both', and if only the {role[:-1]}, {role[:-1]!r}.",
                    "previous",
                )
            raise ValueError(f"{message}, or drop that row if it is padding.")


def _check_whole_or_absent(following: Array, cite: Callable[[int, str], str]) -> None:
    width = following[0].size
    rows, blanks = np.unique(np.flatnonzero(np.isnan(following)) // width, return_counts=True)
    for row in rows[blanks < width][:1]:
        raise ValueError(f"{cite(row, 'next_observations')} is blank or NaN; fill in its value.")


def _of_logged_actions(values: Any, actions: Array) -> Any:
    """(n,) each row's entry for its own action, if it has one for every action; NaN if unknown."""
    if values is None or values.size == len(values):
        return None if values is None else values.ravel()
    if actions.dtype.kind == "U" or actions.size != len(actions):
        return np.full(len(values), np.nan)
    places = actions.ravel()
    known = np.isin(places, np.arange(values.shape[1]))
    return np.where(
        known, values[np.arange(len(values)), np.where(known, places, 0).astype(int)], np.nan
    )


def _usable_probabilities(log: Log, options: ReadOptions) -> Log:
    """A column that was found by its name alone is left unused if it holds something else."""
    chances = log.action_probabilities
    if chances is None or options.names("action_probabilities"):
        return log
    if ((chances > 0) & (chances <= 1) | log.flags("bare")).all():
        return log
    roles = dict(log.roles)
    roles["unused"] += roles.pop("action_probabilities")
    return replace(log, action_probabilities=None, roles=roles)


def _ends_as_d3rlpy(table: Table) -> bool:
    """Its first format flags a fall on two rows, and only `episode_terminals` on the last."""
    return [plain_name(table.names[i]) for i in table.roles.get("done", ())] == [
        "episode_terminals"
    ]


def _side_by_side(parts: list[Array]) -> Array:
    if len(parts) == 1:
        return parts[0]
    return np.concatenate([part.reshape(len(part), -1).T for part in parts]).T


def _shaped_like(observations: Array, following: Array, table: Table) -> Array:
    if following.size == len(following) and np.isnan(following).all():
        return np.full_like(observations, np.nan)
    if following.size != observations.size:
        raise OptionError(
            f"{table.source} has observations of {observations[0].size} coordinates and next "
            f"observations of {following[0].size}; restore the missing columns, or name both "
            "with columns={'observations': [...], 'next_observations': [...]}.",
            "columns",
        )
    return following.reshape(observations.shape)
