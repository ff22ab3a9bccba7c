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
    """One observation, in the batch's shape. That of a `Tuple` or `Dict` is written flat."""
    import numpy as np

    state = items(text) if batch.words else vector("--start", text)
    if len(state) != batch.width:
        raise ValueError(f"--start is {text!r}; pass the {batch.width} coordinates of one state.")
    return np.array(state, object if batch.words else float).reshape(batch.observation_shape)


def starts(texts: list[str] | None) -> list[list[float]] | None:
    return [vector("--start", text) for text in texts] if texts else None


def actions(text: str, batch: "Batch") -> Any:
    """A sequence of the batch's kind of actions. Vectors may have semicolons between them."""
    import numpy as np

    if batch.actions.ndim == 1:
        return items(text) if batch.actions.dtype.kind == "U" else vector("--actions", text)
    width, steps = batch.actions.shape[1], [vector("--actions", part) for part in text.split(";")]
    if any(len(step) != width for step in steps) and (len(steps) > 1 or len(steps[0]) % width):
        raise ValueError(
            f"--actions is {text!r}; pass {width} numbers for each step, with ';' between steps."
        )
    return np.reshape(steps, (-1, *getattr(batch.action_space, "shape", (width,))))


def space(option: str, text: str | None) -> Any:
    """A space from `discrete:N`, `discrete:N,N`, `binary:N` or `box:LOW,LOW:HIGH,HIGH`."""
    if text is None:
        return None
    import numpy as np
    from gymnasium import spaces

    match text.lower().split(":"):
        case ["discrete", sizes] if min(found := counts(option, sizes)) > 0 and max(found) < 2**53:
            return spaces.MultiDiscrete(found) if len(found) > 1 else spaces.Discrete(found[0])
        case ["binary", size] if size.isdecimal() and int(size):
            return spaces.MultiBinary(int(size))
        case ["box", first, last]:
            low, high = np.array(vector(option, first)), np.array(vector(option, last))
            if len(low) == len(high) and (low <= high).all():
                return spaces.Box(low, high, dtype=np.float64)
    raise ValueError(
        f"{option} is {text!r}; write discrete:N, discrete:N,N, binary:N or box:LOW,LOW:HIGH,HIGH."
    )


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
