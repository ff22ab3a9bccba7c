"""The cone envelope at many fixed queries, by whichever search suits their number and width."""

from functools import cached_property

from minmax_agent.arrays import Floats, Ints
from minmax_agent.geometry.envelope import STEEP, Cones, envelope
from minmax_agent.geometry.leaf_table import (
    LeafTable,
    build_leaf_table,
    highest_by_table,
    table_size,
)
from minmax_agent.geometry.line import highest_on_line
from minmax_agent.geometry.packets import Packets, highest_for_packets, pack
from minmax_agent.geometry.tree import Tree, build_tree

_MANY = 256  # queries
_SPARSE = 16  # points to a query, from which a packet's queries share too little of their walks
_LARGEST_TABLE = 2**26  # entries: 512 MB
_TABLED, _WIDER = 512, 1.6  # a table beats a walk on up to _TABLED·_WIDER^d points


class Sweep:
    """Fixed queries, to be asked again and again as the heights change.

    Each search starts from its last winner, which keeps its place unless another cone beats it by
    more than rounding. So a `Sweep` serves one thread.
    """

    def __init__(self, queries: Floats, order: Ints | None = None, repeated: bool = False) -> None:
        """`order` lists the queries with near ones together; by default a tree finds it.

        A `repeated` sweep is asked many times about one tree.
        """
        self._queries, self._order, self._repeated = queries, order, repeated
        self._table: LeafTable | None = None

    def over(self, cones: Cones, slope: float) -> tuple[Floats, Ints]:
        """Return E at each query, and the winning positions. `slope` may be inf."""
        tree, (count, width) = cones.tree, self._queries.shape
        if _moderate(slope) and (table := self._table_for(tree)):
            return highest_by_table(table, cones.heights, slope)
        if _moderate(slope) and count >= max(_MANY, len(tree.order) / _SPARSE):
            if width == 1:
                return highest_on_line(tree.points[:, 0], cones.heights, slope, self._queries[:, 0])
            return highest_for_packets(cones, slope, self._packets, count)
        return envelope(cones, slope, self._queries)

    def _table_for(self, tree: Tree) -> LeafTable | None:
        """The leaf table, if it suits this sweep."""
        count, width = self._queries.shape
        suits = len(tree.order) <= _TABLED * _WIDER ** min(width, 30)
        if not (self._repeated and suits and table_size(tree, count) <= _LARGEST_TABLE):
            return None
        if self._table is None or self._table.leaves is not tree.leaves:
            self._table = build_leaf_table(tree, self._queries)
        return self._table

    @cached_property
    def _packets(self) -> Packets:
        order = build_tree(self._queries).order if self._order is None else self._order
        return pack(self._queries, order)


def _moderate(slope: float) -> bool:
    """Whether heights can be divided by it."""
    return 1 / STEEP < slope < STEEP
