"""Results on standard output: text for people, or strict JSON."""

import json
import math
from collections.abc import Iterable
from typing import Any


def show(result: dict[str, Any], text: str, as_json: bool) -> None:
    print(json.dumps(_strict(result), allow_nan=False) if as_json else text)


def facts(pairs: Iterable[tuple[str, str]]) -> str:
    return "\n".join(f"{name:<12} {text}" for name, text in pairs)


def _strict(value: Any) -> Any:
    """JSON has no infinity; Python's `float` and JavaScript's `Number` both read these strings."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_strict, value))
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else json.dumps(value)
    return value
