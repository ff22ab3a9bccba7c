"""A column's cells, as text or any Python objects, turned into numbers, flags, labels or keys.

A blank becomes NaN, or "" among labels. Whether it may be blank is for the caller to say.
"""

import math
import re
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np

from minmax_agent.arrays import Array, Flags, Floats, Ints
from minmax_agent.data.labels import MAX_ACTIONS
from minmax_agent.runtime.text import from_text_cell

Value = TypeVar("Value")

_BLANKS = {"", "nan", "na", "n/a", "<na>", "nat", "null", "none"}
_VOTERS = 500  # cells that decide what a column holds
_TRUE, _FALSE = {"true", "t", "yes", "y"}, {"false", "f", "no", "n"}
_WRAPPING = re.compile(r"np\.\w+|array|tensor|dtype=[\w.]+")  # as NumPy and PyTorch print
_LIST_ITEM = re.compile(r"[^\s,;\[\](){}]+")
_LIST_START = re.compile(r"\s*(\[|\{|\(.*,|array\(|tensor\(|np\.)")
_NUMBER_LIKE = re.compile(
    r"\W{0,3}\d|.*\d[.,]\d|\s*(#|[-+]?inf(inity)?$|true$|false$)", re.IGNORECASE
)


class BadCell(ValueError):
    """The cell in `row` cannot be read. The message goes on from the name of its place."""

    def __init__(self, row: int, value: object, fix: str) -> None:
        shown = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
        super().__init__(f"holds {repr(shown)[:80]}; {fix}.")
        self.row = row


def numbers(cells: Array, decimal: str = ".") -> Array:
    """Return (n, ...) floats; a cell may hold a list. `decimal` holds the marks that are valid."""
    if cells.dtype.kind in "biuf":
        return cells if cells.dtype.kind == "f" else cells.astype(np.float64)
    items = cells.tolist()
    if "." in decimal:
        with suppress(TypeError, ValueError, OverflowError):
            kept = isinstance(items[0], np.ndarray) and items[0].dtype.kind == "f"
            found = np.array(items, dtype=None if kept else np.float64)
            if found.dtype.kind == "f":
                return found
    mark = "comma" if decimal == "," else "point"
    fix = f"write a number, with a decimal {mark} and no thousands separator"
    parsed = _each(items, lambda cell: _number_or_list(cell, decimal), fix)
    width = next((len(values) for values in parsed if values), 1)
    for row, values in enumerate(parsed):
        if values and len(values) != width:
            raise BadCell(row, items[row], f"give it {width} numbers, like the cells above")
    return np.array([values or [math.nan] * width for values in parsed]).reshape(-1, width)


def flags(cells: Array) -> Floats:
    """Return (n,) zeros and ones."""
    fix = "write true or false, yes or no, or 1 or 0"
    if cells.dtype.kind not in "biuf":
        return np.array(_each(cells.tolist(), _flag, fix), dtype=np.float64)
    odd = np.flatnonzero((cells != 0) & (cells != 1) & ~np.isnan(cells))
    if odd.size:
        raise BadCell(int(odd[0]), cells[odd[0]], fix)
    return cells.astype(np.float64)


def marks(cells: Array) -> Flags | None:
    """(n,) where a column is true, if it holds flags, or a discount that is 0 at some steps."""
    if cells.size != len(cells):
        return None
    for parse in (flags, numbers):
        try:
            found = np.nan_to_num(parse(cells.ravel()))
        except BadCell:
            continue
        top = found.max(initial=0)
        two_valued = (top == 0 or 0.5 < top <= 1) and np.isin(found, (0, top)).all()
        if two_valued and found.size == len(cells):
            return np.asarray(found.ravel() > 0)
    return None


def labels(cells: Array, decimal: str = ".") -> Array:
    """Return (n, ...) numbers if most cells hold them, else (n,) strings."""
    if cells.dtype.kind in "biuf":
        return cells
    items = cells.tolist()
    kinds = set(map(type, items))
    if not any(issubclass(kind, str | bytes) for kind in kinds):
        return numbers(cells)
    texts, codes = _distinct(items if kinds == {str} else list(map(_label, items)))
    texts = [unicodedata.normalize("NFC", text.strip()) for text in texts]
    counts = np.bincount(codes)
    numeric = [_is_numeric(text, decimal) for text in texts]
    worded = [
        not (is_number or _is_blank(text)) for is_number, text in zip(numeric, texts, strict=True)
    ]
    if counts[numeric].sum() >= max(1, counts[worded].sum()):
        return numbers(cells, decimal)
    spellings: dict[str, str] = {}
    for code, text in enumerate(texts):
        usual = spellings.setdefault(
            unicodedata.normalize("NFKC", text).casefold().rstrip("."), text
        )
        if usual != text and min(len(text), len(usual)) > 1:
            row = int(np.argmax(codes == code))
            raise BadCell(row, text, f"a cell above holds {usual!r}, so spell both in one way")
    return np.array(list(map(from_text_cell, texts)))[codes]


def are_words(cells: Array) -> bool:
    """Whether most of the first (n,) cells are text that is not even a misspelt number."""
    if cells.dtype.kind in "biuf" or cells.ndim > 1:
        return False
    votes = [
        isinstance(cell, str | bytes)
        and not (_NUMBER_LIKE.match(_label(cell)) or _LIST_START.match(_label(cell)))
        for cell in cells[:_VOTERS].tolist()
        if not _is_blank(cell)
    ]
    return 2 * sum(votes) > len(votes)


def masks(cells: Array, words: list[str]) -> Floats:
    """Return (n, m) flags, from flags or from lists of the allowed actions: numbers, or `words`."""
    with suppress(BadCell):
        found = numbers(cells).reshape(len(cells), -1)
        known = found[~np.isnan(found).all(axis=1)]
        both = known.shape[1] == 2 and (known == (0, 1)).all()  # as a mask, this would be no choice
        if np.isin(known, (0, 1)).all() and not (both and known.size):
            return found
    if words:
        listed = (
            re.split("[,;|]", cell) if isinstance(cell, str) else np.ravel(cell) for cell in cells
        )
        named = [{str(item).strip(" []()'\"") for item in items} for items in listed]
        return np.array([[word in allowed for word in words] for allowed in named], dtype=float)
    fix = (
        "write a flag for each action, list the allowed ones, or pass columns={'action_masks': []}"
    )
    lists = _each(cells.tolist(), _allowed, fix)
    found = np.zeros((len(lists), max(max(allowed, default=0) + 1 for allowed in lists)))
    for row, allowed in enumerate(lists):
        found[row, allowed] = 1
    return found


def _allowed(cell: object) -> list[int]:
    values = _number_or_list(cell, ".")
    if not all(value in range(MAX_ACTIONS) for value in values):
        raise ValueError(cell)
    return list(map(int, values))


def keys(cells: Array) -> Array:
    """Return (n,) numbers that are equal where the cells are."""
    if cells.dtype.kind in "biuf":
        return cells
    texts, codes = _distinct([_label(item).strip() for item in cells.tolist()])
    return np.where(np.array([not text for text in texts])[codes], np.nan, codes)


def blank_labels(values: Array, loosely: bool = False) -> Array:
    """Which of (n,) labels are blank. `loosely`, words such as "none" and "NA" are too."""
    if values.dtype.kind != "U":
        return np.asarray(np.isnan(values))
    return np.isin(np.char.lower(values), list(_BLANKS)) if loosely else np.asarray(values == "")


def _each(items: list[Any], parse: Callable[[Any], Value], fix: str) -> list[Value]:
    parsed = []
    for row, item in enumerate(items):
        try:
            parsed.append(parse(item.decode() if isinstance(item, bytes) else item))
        except (TypeError, ValueError, OverflowError):
            raise BadCell(row, item, fix) from None
    return parsed


def _distinct(texts: list[str]) -> tuple[list[str], Ints]:
    codes = {text: code for code, text in enumerate(dict.fromkeys(texts))}
    return list(codes), np.fromiter(map(codes.__getitem__, texts), np.int64, len(texts))


def _is_blank(cell: Any) -> bool:
    return (
        not isinstance(cell, list | tuple)
        and np.ndim(cell) == 0
        and str(cell).strip().casefold() in _BLANKS
    )


def _is_numeric(text: str, decimal: str) -> bool:
    try:
        return bool(_number_or_list(text, decimal)) and not text.isalpha()
    except ValueError:
        return False


def _label(cell: object) -> str:
    if isinstance(cell, str | bytes):
        return cell if isinstance(cell, str) else cell.decode()
    return "" if _is_blank(cell) else str(cell)


def _number_or_list(cell: Any, decimal: str) -> list[float]:
    if not isinstance(cell, str):
        return [] if _is_blank(cell) else np.asarray(cell, dtype=np.float64).ravel().tolist()
    if _LIST_START.match(cell):
        return [_number(item, ".") for item in _LIST_ITEM.findall(_WRAPPING.sub("", cell))]
    return [] if cell.strip().casefold() in _BLANKS else [_number(cell, decimal)]


def _number(text: str, decimal: str) -> float:
    if "." not in decimal and "." in text:
        raise ValueError(text)
    try:
        return float((text.replace(",", ".") if "," in decimal else text).replace("−", "-"))
    except ValueError:
        if text.strip().casefold() in ("true", "false"):
            return _flag(text)
        raise


def _flag(cell: object) -> float:
    text = str(cell).strip(" \t[]").casefold()
    if text in _TRUE or text in _FALSE:
        return float(text in _TRUE)
    if text in _BLANKS:
        return math.nan
    value = float(text.replace(",", "."))
    if value not in (0, 1):
        raise ValueError(text)
    return value
