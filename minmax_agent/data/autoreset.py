"""How a vector of environments starts its next episodes."""

from typing import Any


def autoreset_mode(env: Any) -> str:
    """One of NextStep, SameStep and Disabled, for a Gymnasium or Stable-Baselines3 vector."""
    if not hasattr(env, "single_action_space"):
        return "SameStep"  # as all of Stable-Baselines3's vectors do
    # Vectors of one class can share a metadata dictionary, so the attribute goes first.
    declared = getattr(env.unwrapped, "autoreset_mode", env.metadata.get("autoreset_mode"))
    return str(getattr(declared, "value", declared) or "NextStep")
