"""What the user says about a log, where the log itself leaves it open."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from minmax_agent.arguments import check_count
from minmax_agent.data.logs.columns import Columns, named_roles
from minmax_agent.data.spaces import Space, check_spaces
from minmax_agent.errors import OptionError

Ends: TypeAlias = Literal["terminated", "truncated"]
Previous: TypeAlias = Literal["both", "action", "reward", "neither"]
Filler: TypeAlias = Literal["drop", "keep"]

_CHOICES = {
    "ends": ("terminated", "truncated"),
    "previous": ("both", "action", "reward", "neither"),
    "filler": ("drop", "keep"),
    "exact": (True, False),
}


@dataclass(frozen=True)
class ReadOptions:
    """The options of `read_batch`, which describes them."""

    ends: Ends | None = None
    time_limit: int | None = None
    columns: Columns | None = None
    observation_space: "Space | None" = None
    action_space: "Space | None" = None
    exact: bool = False
    previous: Previous | None = None
    filler: Filler | None = None

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) not in (None, *choices):
                listed = " or ".join(map(repr, choices))
                raise OptionError(f"{name} is {value!r}; pass {listed}.", name)
        if self.time_limit is not None:
            check_count("time_limit", self.time_limit)
        check_spaces(self.observation_space, self.action_space)

    @property
    def settles_ends(self) -> bool:
        return self.ends is not None or self.time_limit is not None

    def names(self, *roles: str) -> bool:
        """Whether the user gave any of these roles a column, or switched it off."""
        return not named_roles(self.columns).keys().isdisjoint(roles)
