"""The text of an option as the value that the library takes."""

import csv
import json
import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from minmax_agent.data.batch import Batch
    from minmax_agent.data.policies import Policy


def items(text: str) -> list[str]:
    """Split at commas, but not within double quotes."""
    return [item.strip() for item in next(csv.reader([text], skipinitialspace=True), [])]


def vector(option: str, text: str) -> list[float]:
    try:
        return [float(item) for item in text.strip("[]() ").split(",")]
    except ValueError:
        raise ValueError(f"{option} is {text!r}; pass numbers with commas, like 0.5,-1.") from None


def counts(option: str, text: str) -> list[int]:
    numbers = vector(option, text)
    if not all(number.is_integer() for number in numbers):
        raise ValueError(f"{option} is {text!r}; pass whole numbers with commas, like 100,1000.")
    return list(map(int, numbers))


def one_start(text: str, batch: "Batch") -> Any:
    """One observation, in the batch's shape."""
    import numpy as np

    state = vector("--start", text)
    if len(state) != batch.width:
        raise ValueError(f"--start is {text!r}; pass the {batch.width} coordinates of one state.")
    return np.reshape(state, batch.observation_shape)


def starts(texts: list[str] | None) -> list[list[float]] | None:
    return [vector("--start", text) for text in texts] if texts else None


def actions(text: str, batch: "Batch") -> list[Any]:
    """Labels of the kind that the batch has."""
    return items(text) if batch.labels.dtype.kind == "U" else vector("--actions", text)


def assignments(option: str, texts: list[str] | None) -> dict[str, str]:
    for text in texts or []:
        if "=" not in text:
            raise ValueError(f"{option} is {text!r}; write it as NAME=VALUE.")
    return dict(text.split("=", 1) for text in texts or [])


def json_or_text(text: str) -> Any:
    try:
        return json.loads({"True": "true", "False": "false", "None": "null"}.get(text, text))
    except ValueError:
        return text


def policy(text: str) -> "Policy":
    """A saved agent, or `module:name` for a function or an object with `predict`."""
    module, _, name = text.partition(":")
    if os.path.exists(text) or not name.isidentifier():
        from minmax_agent.agents.saving import load_agent

        return load_agent(text)
    try:
        found: Policy = getattr(import_module(module.removesuffix(".py")), name)
    except (ImportError, AttributeError, TypeError) as error:
        raise ValueError(
            f"The policy {text!r} cannot be imported ({error}); pass a saved agent, or "
            "module:function for a module in this folder."
        ) from None
    return found
