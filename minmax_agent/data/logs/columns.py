"""Which column of a table, or array of a file, plays which role."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

from minmax_agent.errors import OptionError
from minmax_agent.runtime.text import listing

# A role's columns, from the user: names, or positions from 0.
Columns: TypeAlias = Mapping[str, str | int | Sequence[str | int]]
Roles: TypeAlias = dict[str, list[int]]  # a role's column numbers

# Names after "|" are terse, and count only where none of the others is present.
_NAMES = {
    "rewards": "reward rewards rew rews reward_0 rewards_0 | r",
    "terminated": "terminated terminateds terminal terminals termination terminations "
    "is_terminal is_terminated | term",
    "truncated": "truncated truncateds truncation truncations timeout timeouts time_out time_outs "
    "is_truncated time_limit_truncated | trunc",
    "done": "done dones is_done episode_terminals episode_end episode_ends episode_done game_over",
    "starts": "episode_start episode_starts is_first",
    "episode": "episode_id episode_ids episode episodes episode_index episode_idx episode_number "
    "episode_num episode_no eps_id ep_id trajectory_id trajectory traj_id mdp_id | ep traj",
    "stream": "env_id env_index env_idx",
    "step": "step steps step_id step_index step_idx step_number timestep time_step "
    "transition_number sequence_number | t",
    "action_probabilities": "action_probability action_prob propensity pscore behavior_prob "
    "behaviour_prob | action_probabilities action_probs",
}
# These may be spread over numbered columns.
_STEMS = {
    "observations": "observations observation obs state_features state_feature states state | s",
    "actions": "actions action acts act action_id action_index | a u",
    "action_masks": "action_masks action_mask legal_actions_mask legal_action_mask "
    "possible_actions_mask | legal_actions valid_actions available_actions avail_actions",
}
_NEXT_MARKS = ("next", "new", "prime", "tp_1")

# The negative or the negation of another role. Only the user gives these, and "valid".
OPPOSITES = {"costs": "rewards", "not_terminated": "terminated", "not_done": "done"}
NEXT_ROLES = {"observations": "next_observations", "action_masks": "next_action_masks"}
ROLES = (*_STEMS, *NEXT_ROLES.values(), *_NAMES, *OPPOSITES, "valid")
FLAG_ROLES = ("terminated", "truncated", "done", "starts", "valid")
KEY_ROLES = ("episode", "stream")
_SEVERAL = (*_STEMS, *NEXT_ROLES.values(), *KEY_ROLES)


def plain_name(name: str) -> str:
    """Spell `Next Obs[0]`, `nextObs0` and `next_obs_0 (m)` alike: `next_obs_0`."""
    name = re.sub(r"\s[(\[]\D*[)\]]\s*$", "", unicodedata.normalize("NFKC", name))
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", re.sub(r"(?<=\w)'(?!\w*')", " next ", name))
    return "_".join(re.findall(r"\d+|[^\W\d_]+", name.casefold()))


def natural_order(name: str) -> list[str | int]:
    """A key that sorts `part_9` before `part_10`."""
    return [int(part) if odd % 2 else part for odd, part in enumerate(re.split(r"(\d+)", name))]


def familiar_names(columns: Columns | None) -> set[str]:
    """The plain names by which a header can be told from a title."""
    named = [name for names in named_roles(columns).values() for name in names]
    usual = " ".join([*_NAMES.values(), *_STEMS.values()]).split()
    return {*usual, *(plain_name(name) for name in named if not name.isdecimal())}


def find_roles(names: Sequence[str], columns: Columns | None, source: str) -> Roles:
    """Return the columns of each role that is present: those in `columns`, else by usual names."""
    plain, named = [plain_name(name) for name in names], named_roles(columns)
    roles = {
        role: [_look_up(name, names, plain, source) for name in wanted]
        for role, wanted in named.items()
    }
    for opposite, role in OPPOSITES.items():
        if roles.get(opposite) and roles.setdefault(role, []):
            raise OptionError(f"columns gives both {role} and {opposite}; give one.", "columns")

    def free() -> dict[int, str]:
        taken = set(used_columns(roles))
        return {index: name for index, name in enumerate(plain) if index not in taken}

    for role in ("actions", *_NAMES, "action_masks"):
        if role not in roles:
            usual = _NAMES.get(role)
            roles[role] = _usual(usual, free()) if usual else _family(free(), role, names, source)
    for role in roles.keys() - _SEVERAL:
        if len(roles[role]) > 1:
            raise _ambiguous(role, [names[index] for index in roles[role]], source)

    initials = {plain[index][:2] for index in roles["actions"] + roles["rewards"]}
    if initials in ({"u", "r"}, {"u_", "r"}):
        plain = list(map(_from_notation, plain))
    if "observations" not in roles:
        roles["observations"] = _state_columns(free(), names, source)
    for role, later in NEXT_ROLES.items():
        if later not in roles and roles[role]:
            present = [plain[index] for index in roles[role]]
            roles[later] = _next_columns(role, present, free(), names, source)

    for role in ("actions", "rewards", "observations"):
        if not roles[role] and not (role == "rewards" and roles.get("costs")):
            example = ["NAME", "NAME"] if role == "observations" else "NAME"
            raise OptionError(
                f"{source} has no column that looks like {role} among {listing(names)}; "
                f"name it with columns={ {role: example} }"
                + (", or costs with columns={'costs': 'NAME'}." if role == "rewards" else "."),
                "columns",
            )
    states = roles["observations"]
    twins = "observations" not in named and [plain[i] for i in states] == ["s_1", "s_2"]
    if twins and not roles["next_observations"] and states[0] < roles["actions"][0] < states[1]:
        first, second = (names[index] for index in states)
        raise OptionError(
            f"{source} has the action between {first!r} and {second!r}, so is {second!r} the next "
            f"state? Pass columns={ {'observations': first, 'next_observations': second} } if "
            f"so, and columns={ {'observations': [first, second]} } if not.",
            "columns",
        )
    return {role: roles[role] for role in ROLES if roles.get(role)}


def is_switched_off(name: str, columns: Columns | None) -> bool:
    """Whether `name` is a usual one for a role to which the user gave no column."""
    off = [role for role, names in named_roles(columns).items() if not names]
    return any(plain_name(name) in _NAMES.get(role, "").split() for role in off)


def used_columns(roles: Roles) -> list[int]:
    return sorted({index for indices in roles.values() for index in indices})


def role_names(roles: Roles, names: Sequence[str]) -> dict[str, tuple[str, ...]]:
    """The names of each role's columns, and under "unused" those of all others."""
    others = sorted({*range(len(names))} - {*used_columns(roles)})
    return {
        role: tuple(names[i] for i in found) for role, found in (roles | {"unused": others}).items()
    }


def named_roles(columns: Columns | None) -> dict[str, list[str]]:
    if not isinstance(columns, Mapping | None):
        raise ValueError(f"columns is {columns!r}; pass a mapping, such as {{'actions': 'valve'}}.")
    named = {}
    for given, names in (columns or {}).items():
        role = given if given in ROLES else f"{given}s"
        if role not in ROLES:
            raise OptionError(
                f"columns has the key {given!r}; use the roles {', '.join(ROLES)}.", "columns"
            )
        several = names if isinstance(names, Iterable) and not isinstance(names, str) else [names]
        named[role] = [str(name) for name in several]
    return named


def _look_up(name: str, names: Sequence[str], plain: list[str], source: str) -> int:
    found = [index for index, other in enumerate(names) if other.strip() == name.strip()]
    if not found and name.isdecimal() and int(name) < len(names):
        return int(name)
    found = found or [index for index, other in enumerate(plain) if other == plain_name(name) != ""]
    if len(found) != 1:
        raise OptionError(
            f"columns names {name!r}, but {source} has {len(found) or 'no'} such columns; "
            f"name exactly one of {listing(names)}, or give its position from 0.",
            "columns",
        )
    return found[0]


def _usual(usual: str, free: dict[int, str]) -> list[int]:
    for tier in usual.split("|"):
        if found := [index for index, name in free.items() if name in tier.split()]:
            return found
    return []


def _from_notation(name: str) -> str:
    """Beside u and r, x is the state and y the next one."""
    return re.sub(r"^y(?=(_\d+)*$)", "next_state", re.sub(r"^x(?=(_\d+)*$)", "state", name))


def _without_next(name: str) -> str | None:
    """`obs_0` for `next_obs_0`, `obs_next_0` and `obs_0_next`; None if it is no next value."""
    for mark in _NEXT_MARKS:
        if f"_{mark}_" in f"_{name}_":
            return f"_{name}_".replace(f"_{mark}_", "_", 1).strip("_")
    return None


def _state_columns(free: dict[int, str], names: Sequence[str], source: str) -> list[int]:
    present = {index: name for index, name in free.items() if _without_next(name) is None}
    followed = set(map(_without_next, free.values()))
    paired = [index for index, name in present.items() if name in followed]
    return _family(present, "observations", names, source) or paired


def _next_columns(
    role: str, states: list[str], free: dict[int, str], names: Sequence[str], source: str
) -> list[int]:
    following = {index: rest for index, name in free.items() if (rest := _without_next(name))}
    partners = [index for state in states for index, rest in following.items() if rest == state]
    if len(partners) == len(states):
        return partners
    return _family(following, NEXT_ROLES[role], names, source) or partners


def _family(free: dict[int, str], role: str, names: Sequence[str], source: str) -> list[int]:
    """The columns `stem`, or else `stem_0, stem_1, …`, or else `stem_this, stem_that, …`."""
    words, terse = (
        "|".join(tier.split()) for tier in _STEMS[role.removeprefix("next_")].split("|")
    )
    numbered = r"((?:_\d+)*)"
    patterns = [f"({words}){numbered}", f"({terse}){numbered}"]
    for pattern in patterns + [f"({words})(_.+)"] * role.endswith("observations"):
        found = {i: match for i, name in free.items() if (match := re.fullmatch(pattern, name))}
        if not found:
            continue
        if not role.endswith("observations"):  # beside `action`, `action_2` is something else
            found = {i: match for i, match in found.items() if not match[2]} or found
        stems = {(match[1], bool(match[2])) for match in found.values()}
        if len(stems) > 1 or len({match[0] for match in found.values()}) < len(found):
            raise _ambiguous(role, [names[index] for index in found], source)
        if not pattern.endswith(numbered):
            return list(found)
        numbers = {i: [int(part) for part in found[i][2].split("_")[1:]] for i in found}
        flat = sorted(number[0] for number in numbers.values() if len(number) == 1)
        if flat and flat[-1] - min(flat[0], 1) >= len(flat):
            raise OptionError(
                f"{source} skips a number among {listing([names[i] for i in found])}; restore "
                f"that column, or name those to use with columns={{'{role}': [...]}}.",
                "columns",
            )
        return sorted(found, key=numbers.__getitem__)
    return []


def _ambiguous(role: str, names: Sequence[str], source: str) -> OptionError:
    return OptionError(
        f"{source} has several columns that could hold {role}: {listing(names)}; "
        f"choose with columns={ {role: names[0]} }.",
        "columns",
    )
