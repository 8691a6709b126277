"""Tells a long operation, which has planned on a snapshot, what others have written since."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from treering.graph.embedded.high_water_mark import JournalPosition
from treering.graph.model import Event, Memory
from treering.graph.records import Op, Record, op_subject
from treering.graph.transaction import Transaction
from treering.service.store.store import Store

# Reading a memory changes these, and they decide nothing about what it says or where it belongs.
_USE = frozenset({"confidence", "hit_at", "used_at", "archived", "active_on"})
_GUESSED_EDGES = ("related_to", "conflicts_with")


class News:
    """Ask it once in each of the operation's transactions. What those write themselves is no news."""

    def __init__(self, store: Store, position: JournalPosition) -> None:
        self._store, self._position = store, position

    def records(self, tx: Transaction) -> Iterator[Record]:
        """Returns the records that were written after the snapshot, or after the last transaction that asked."""
        found = self._store.records_since(self._position)
        assert found is not None, "an open store keeps its id, and its position only rises"
        tx.on_commit.append(self._advance)
        return found

    def concerns(self, tx: Transaction, matters: Callable[[Event | Memory | str], bool]) -> bool:
        """Tells whether they change a node or a project that `matters`, which is given a project by its name."""

        def changes(op: Op) -> bool:
            if op.get("relation") in _GUESSED_EDGES or (op["op"] == "put" and _USE.issuperset(op["set"])):
                return False
            return any(matters(tx.whole.find_node(key) or key) for key in op_subject(op)[1:])

        return any(changes(op) for record in self.records(tx) for op in record["ops"])

    def _advance(self) -> None:
        self._position = self._store.position
