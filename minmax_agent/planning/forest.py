"""A fitted ensemble of regression trees as plain arrays, safe to save and quick to ask."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from minmax_agent.arrays import Array, Floats
from minmax_agent.planning.protocol import stored
from minmax_agent.runtime.compilation import kernel, pick
from minmax_agent.runtime.threads import run_chunks

_CHUNK, _GROUP = 512, 8  # states
BYTES_PER_NODE = 16


class Forest(NamedTuple):
    """Nodes are in preorder, tree after tree, so a left child is the next node."""

    roots: Array  # (trees,) int32
    links: Array  # (nodes, 2) int32: the coordinate tested, and the right child (0 at a leaf)
    numbers: Floats  # (nodes,) the threshold, or a leaf's value

    @classmethod
    def of(cls, model: Any) -> Self | None:
        """The arrays of a fitted scikit-learn tree or forest; None for any other model."""
        if type(model) not in _tree_classes().values():
            return None
        trees = [estimator.tree_ for estimator in getattr(model, "estimators_", [model])]
        roots = np.cumsum([0] + [tree.node_count for tree in trees], dtype=np.int32)
        forest = cls(roots[:-1], np.empty((roots[-1], 2), dtype=np.int32), np.empty(roots[-1]))
        for tree, root in zip(trees, roots, strict=False):
            shape = np.array([tree.children_left, tree.children_right, tree.feature])
            _lay_out(shape, tree.threshold.copy(), tree.value.ravel(), root, *forest[1:])
        return forest

    @classmethod
    def restore(cls, arrays: Mapping[str, Array], prefix: str, width: int) -> Self:
        numbers = stored(arrays, f"{prefix}numbers", (None,))
        count = len(numbers)
        roots = stored(arrays, f"{prefix}roots", (None,), below=count)
        links = stored(arrays, f"{prefix}links", (count, 2), below=max(count, width))
        axes, rights = links.T
        forward = (rights == 0) | ((np.arange(count) < rights) & (rights < count))
        if not (len(roots) and forward.all() and axes.max() < width):
            raise ValueError(f"its trees {prefix!r} are damaged")
        return cls(roots.astype(np.int32), links.astype(np.int32), numbers)

    def predict(self, states: Floats) -> Floats:
        """(n,) the mean over the trees, as scikit-learn gives it."""
        rounded = states.astype(np.float32, order="C")  # its trees split float32 values
        totals = np.zeros(len(states))
        run_chunks(lambda a, b: _add_leaves(*self, rounded[a:b], totals[a:b]), len(states), _CHUNK)
        return totals / len(self.roots)


def describe_regressor(regressor: Any) -> Any:
    """A tree regressor's class and settings as plain values, to go into a file."""
    if regressor is None or isinstance(regressor, dict):
        return regressor
    settings = regressor.get_params(deep=False)
    plain = (int, float, str, list, tuple, np.generic, np.ndarray, type(None))
    if not all(isinstance(value, plain) for value in settings.values()):
        return {"trees": None}
    return {"trees": type(regressor).__name__, "settings": settings}


def rebuild_regressor(regressor: Any) -> Any:
    """The regressor that `describe_regressor` described. Any other value is returned as it is."""
    if not isinstance(regressor, dict):
        return regressor
    try:
        return _tree_classes()[regressor["trees"]](**regressor["settings"])
    except (KeyError, TypeError):
        raise ValueError(
            "This agent's file does not say enough to rebuild its regressor; before fitting it "
            "again, set agent.regressor to one, or to None for the default."
        ) from None


def _tree_classes() -> dict[str, Any]:
    from sklearn.ensemble import ExtraTreesRegressor, RandomForestRegressor
    from sklearn.tree import DecisionTreeRegressor, ExtraTreeRegressor

    kinds = ExtraTreesRegressor, RandomForestRegressor, DecisionTreeRegressor, ExtraTreeRegressor
    return {kind.__name__: kind for kind in kinds}


@kernel
def _lay_out(
    shape: Array,
    thresholds: Floats,
    values: Floats,
    root: int,
    links: Array,
    numbers: Floats,
) -> None:
    left, right, axes = shape[0], shape[1], shape[2]
    stack = np.empty(2 * len(left), dtype=np.int64)  # pairs: a right child, its parent's place
    node, depth = 0, 0
    for place in range(root, root + len(left)):
        links[place, 0] = links[place, 1] = 0
        if left[node] >= 0:
            links[place, 0], numbers[place] = axes[node], thresholds[node]
            stack[depth], stack[depth + 1] = right[node], place
            node, depth = left[node], depth + 2
        else:
            numbers[place] = values[node]
            if depth:
                depth -= 2
                node, links[stack[depth + 1], 1] = stack[depth], place + 1


@kernel
def _add_leaves(roots: Array, links: Array, numbers: Floats, states: Array, totals: Floats) -> None:
    """Groups of states step down together and with no branch, so their waits for memory overlap."""
    nodes, grouped = np.empty(_GROUP, dtype=np.uint64), len(states) // _GROUP * _GROUP
    for root in roots:
        for first in range(0, grouped, _GROUP):
            for i in range(_GROUP):
                nodes[i] = root
            moving = 1
            while moving:
                moving = 0
                for i in range(_GROUP):
                    at, right = nodes[i], links[nodes[i], 1]
                    low = states[np.uint64(first + i), np.uint32(links[at, 0])] <= numbers[at]
                    child = pick(low, at + np.uint64(1), np.uint64(right))
                    nodes[i], moving = pick(right == 0, at, child), moving | right
            for i in range(_GROUP):
                totals[first + i] += numbers[nodes[i]]
        for i in range(grouped, len(states)):
            node = root
            while links[node, 1]:
                node = node + 1 if states[i, links[node, 0]] <= numbers[node] else links[node, 1]
            totals[i] += numbers[node]
