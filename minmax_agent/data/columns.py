"""Which column of a table, or array of a file, plays which role."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import TypeAlias

Columns: TypeAlias = Mapping[str, str | Sequence[str]]  # a role's column names, from the user
Roles: TypeAlias = dict[str, list[int]]  # a role's column numbers

# Names after "|" are terse, and count only where none of the others is present.
_NAMES = {
    "actions": "action actions act acts action_0 actions_0 action_1 actions_1 action_id "
    "action_index | a u",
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
}
_STEMS = "observations observation obs state_features state_feature states state | s"
_NEXT_MARKS = ("next", "new", "prime", "tp_1")
# Names that flag some kind of end, or its absence, and do not say which.
_VAGUE_END = re.compile(
    r"((is|has|not|ep|episode|game)_)*"
    r"(done|dones|terminal|terminated|termination|absorbing|end|ended|last|finished|over)"
    r"(_(flag|flags|state|step|of_episode))?"
)
_LISTED = 40  # column names shown in a message

ROLES = ("observations", "next_observations", *_NAMES)
FLAG_ROLES = ("terminated", "truncated", "done", "starts")
KEY_ROLES = ("episode", "stream")


def plain_name(name: str) -> str:
    """Spell `Next Obs[0]`, `nextObs0` and `next_obs_0 (m)` alike: `next_obs_0`."""
    name = re.sub(r"\s[(\[]\D*[)\]]\s*$", "", unicodedata.normalize("NFKC", name))
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", re.sub(r"(?<=\w)'(?!\w*')", " next ", name))
    return "_".join(re.findall(r"\d+|[^\W\d_]+", name.casefold()))


def familiar_names(columns: Columns | None) -> set[str]:
    """The plain names by which a header can be told from a title."""
    named = [name for names in _named(columns).values() for name in names]
    return {*" ".join([*_NAMES.values(), _STEMS]).split(), *map(plain_name, named)}


def find_roles(names: Sequence[str], columns: Columns | None, source: str) -> Roles:
    """Return the columns of each role that is present: those in `columns`, else by usual names."""
    plain = [plain_name(name) for name in names]
    roles = {
        role: [_look_up(name, names, plain, source) for name in wanted]
        for role, wanted in _named(columns).items()
    }
    taken = {index for indices in roles.values() for index in indices}
    free = {index: name for index, name in enumerate(plain) if index not in taken}
    for role, usual in _NAMES.items():
        if role not in roles:
            roles[role] = _usual(usual, free)
        if len(roles[role]) > 1 and role not in KEY_ROLES:
            raise _ambiguous(role, [names[index] for index in roles[role]], source)
        free = {index: name for index, name in free.items() if index not in roles[role]}

    if [plain[index] for index in roles["actions"] + roles["rewards"]] == ["u", "r"]:
        free = {index: _from_notation(name) for index, name in free.items()}
    if "observations" not in roles:
        roles["observations"] = _state_columns(free, names, source)
    if "next_observations" not in roles:
        states = [free.get(index, plain[index]) for index in roles["observations"]]
        roles["next_observations"] = _next_columns(states, free, names, source)

    for role in ("actions", "rewards", "observations"):
        if not roles[role]:
            example = ["NAME", "NAME"] if role == "observations" else "NAME"
            raise ValueError(
                f"{source} has no column that looks like {role} among {_listing(names)}; "
                f"name it with columns={ {role: example} }."
            )
    _check_misreadings(roles, _named(columns), free, names, source)
    return {role: indices for role, indices in roles.items() if indices}


def _check_misreadings(
    roles: Roles,
    named: dict[str, list[str]],
    free: dict[int, str],
    names: Sequence[str],
    source: str,
) -> None:
    """Ask about the headers whose usual reading would lose or invent something in silence."""
    vague = [names[index] for index, name in free.items() if _VAGUE_END.fullmatch(name)]
    if vague and not any(roles[role] or role in named for role in ("terminated", "done")):
        raise ValueError(
            f"{source} has a column {vague[0]!r}, which may flag the ends of episodes. Pass "
            f"columns={ {'terminated': vague[0]} } if it is true at terminations, the role 'done' "
            "if at ends of either kind, or columns={'terminated': []} to ignore it."
        )
    states = roles["observations"]
    twins = "observations" not in named and [free.get(i) for i in states] == ["s_1", "s_2"]
    if twins and not roles["next_observations"] and states[0] < roles["actions"][0] < states[1]:
        first, second = (names[index] for index in states)
        raise ValueError(
            f"{source} has the action between {first!r} and {second!r}, so is {second!r} the next "
            f"state? Pass columns={ {'observations': first, 'next_observations': second} } if "
            f"so, and columns={ {'observations': [first, second]} } if not."
        )


def _named(columns: Columns | None) -> dict[str, list[str]]:
    if not isinstance(columns, Mapping | None):
        raise ValueError(f"columns is {columns!r}; pass a mapping, such as {{'actions': 'valve'}}.")
    named = {}
    for given, names in (columns or {}).items():
        role = given if given in ROLES else f"{given}s"
        if role not in ROLES:
            raise ValueError(f"columns has the key {given!r}; use the roles {', '.join(ROLES)}.")
        several = hasattr(names, "__iter__") and not isinstance(names, str)
        named[role] = [str(name) for name in (names if several else [names])]
    return named


def _look_up(name: str, names: Sequence[str], plain: list[str], source: str) -> int:
    found = [index for index, other in enumerate(names) if other.strip() == name.strip()]
    found = found or [index for index, other in enumerate(plain) if other == plain_name(name) != ""]
    if len(found) != 1:
        raise ValueError(
            f"columns names {name!r}, but {source} has {len(found) or 'no'} such columns; "
            f"name exactly one of {_listing(names)}."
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
    states: list[str], free: dict[int, str], names: Sequence[str], source: str
) -> list[int]:
    following = {index: rest for index, name in free.items() if (rest := _without_next(name))}
    partners = [index for state in states for index, rest in following.items() if rest == state]
    if len(partners) == len(states):
        return partners
    return _family(following, "next_observations", names, source) or partners


def _family(free: dict[int, str], role: str, names: Sequence[str], source: str) -> list[int]:
    """The columns `stem`, or else `stem_0, stem_1, …`, or else `stem_this, stem_that, …`."""
    words, terse = ("|".join(tier.split()) for tier in _STEMS.split("|"))
    numbered = r"((?:_\d+)*)"
    for pattern in (f"({words}){numbered}", f"({terse}){numbered}", f"({words})(_.+)"):
        found = {i: match for i, name in free.items() if (match := re.fullmatch(pattern, name))}
        if not found:
            continue
        stems = {(match[1], bool(match[2])) for match in found.values()}
        if len(stems) > 1 or len({match[0] for match in found.values()}) < len(found):
            raise _ambiguous(role, [names[index] for index in found], source)
        if not pattern.endswith(numbered):
            return list(found)
        numbers = {i: [int(part) for part in found[i][2].split("_")[1:]] for i in found}
        flat = sorted(number[0] for number in numbers.values() if len(number) == 1)
        if flat and flat[-1] - min(flat[0], 1) >= len(flat):
            raise ValueError(
                f"{source} skips a number among {_listing([names[i] for i in found])}; restore "
                f"that column, or name those to use with columns={{'{role}': [...]}}."
            )
        return sorted(found, key=numbers.__getitem__)
    return []


def _ambiguous(role: str, names: Sequence[str], source: str) -> ValueError:
    return ValueError(
        f"{source} has several columns that could hold {role}: {_listing(names)}; "
        f"choose with columns={ {role: names[0]} }."
    )


def _listing(names: Sequence[str]) -> str:
    shown = ", ".join(repr(name[:60]) for name in names[:_LISTED]) or "none"
    return shown + (", …" if len(names) > _LISTED else "")
