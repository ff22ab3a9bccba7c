"""Claims as text, from the arguments that rebuild them."""

from typing import Any

import numpy as np

_CURVATURES = "curvature", "reward_curvature"
_SHOWN = 12  # entries of one function's curvature


def estimated(margin: float) -> str:
    return f"claims estimated from a log, with margin {margin:g}"


def summarise(claims: dict[str, Any]) -> str:
    """One line: the claims themselves, with large tables by their shape and greatest entry."""
    if "margin" in claims:
        return estimated(claims["margin"])
    texts = {name: repr(value) for name, value in claims.items()}
    for name in claims.keys() & _CURVATURES:
        table = np.array(claims[name])
        texts[name] = f"<{' × '.join(map(str, table.shape))}, up to {table.max():.6g}>"
    return f"Lipschitz({', '.join(f'{name}={text}' for name, text in texts.items())})"


def describe(claims: dict[str, Any]) -> str:
    """Estimated claims in full: a line for each, then the remarks."""
    lines = []
    for name, value in claims.items():
        if name == "curvature":
            lines += [(f"{name}[{i}]", _entries(table)) for i, table in enumerate(value)]
        elif name == "slopes":
            lines += [(f"{name}[{i}]", _numbers(row)) for i, row in enumerate(value)]
        elif name in ("holds_in", "continues_in", "reward_range"):
            lines.append((name, " to ".join(map(_numbers, value))))
        elif name not in ("margin", "remarks"):
            lines.append((name, _entries(value) if name in _CURVATURES else _numbers(value)))
    return "\n".join(
        [
            f"{estimated(claims['margin']).capitalize()}. The log cannot confirm them.",
            *(f"  {name:<17} {text}" for name, text in lines),
            *(f"  {remark}" for remark in claims.get("remarks", ())),
        ]
    )


def _numbers(values: Any) -> str:
    return ", ".join(f"{value:.6g}" for value in np.ravel(values))


def _entries(table: Any) -> str:
    """The entries above 0 in the upper half of a symmetric table."""
    places = np.argwhere(np.triu(table)).tolist()
    shown = ", ".join(f"[{j}][{k}] {table[j][k]:.6g}" for j, k in places[:_SHOWN])
    more = f", and {len(places) - _SHOWN} more" * (len(places) > _SHOWN)
    return shown + more or "0"
