"""States that are words. A batch holds each as its place in a sorted vocabulary."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from minmax_agent.arrays import Array

Words: TypeAlias = Mapping[int, tuple[str, ...]]  # the vocabulary of each coordinate that has one


def to_codes(words: Words, observation: Any, width: int, name: str) -> Any:
    """Return one observation or a stack with codes in place of its words."""
    given = np.array(observation, dtype=object)
    if given.size % width:
        return observation  # the check of shapes says what is wrong
    rows = given.reshape(-1, width)
    for coordinate, vocabulary in words.items():
        codes = {word: code for code, word in enumerate(vocabulary)}
        for row, cell in enumerate(rows[:, coordinate]):
            if isinstance(cell, str) and cell not in codes:
                raise ValueError(
                    f"{name} holds {cell!r}, which the batch lacks; use one of its "
                    f"{len(codes):,} words, such as {list(vocabulary[:5])}."
                )
            rows[row, coordinate] = codes[cell] if isinstance(cell, str) else cell
    return rows.reshape(given.shape)


def to_words(words: Words, states: Array) -> Array:
    """Return (n, d) rows as objects, with words in place of their codes."""
    rows = states.astype(object)
    for coordinate, vocabulary in words.items():
        codes = np.rint(states[:, coordinate]).astype(np.int64)
        rows[:, coordinate] = np.array(vocabulary, dtype=object).take(codes, mode="clip")
    return rows


def joined_words(parts: Sequence[Words]) -> Words:
    if any(part.keys() != parts[0].keys() for part in parts):
        raise ValueError("Some states are words and others numbers; join batches of one system.")
    return {j: tuple(sorted({word for part in parts for word in part[j]})) for j in parts[0]}


def recoded(states: Array, old: Words, new: Words) -> Array:
    """Return (n, d) rows with the codes of the larger vocabularies `new`."""
    if old == new:
        return states
    rows = states.copy()
    for j, vocabulary in old.items():
        known = ~np.isnan(rows[:, j])
        rows[known, j] = np.searchsorted(new[j], vocabulary)[rows[known, j].astype(np.int64)]
    return rows
