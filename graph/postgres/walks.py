"""Walks over the table of edges, by recursive queries."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from treering.graph import traverse
from treering.graph.backend import FileHistory, Graph, Walk
from treering.graph.model import Relation
from treering.graph.postgres.state import PostgresState
from treering.graph.records import Op
from treering.graph.sql_lists import group_hash

_PLAN: tuple[Relation, ...] = ("depends_on", "part_of")
_VERSIONS: tuple[Relation, ...] = ("supersedes",)
_OPEN_EDGES = (
    "WITH open AS MATERIALIZED (SELECT id FROM members JOIN nodes USING (n) WHERE grp = ?) "
    "SELECT step.* FROM open, LATERAL (SELECT source, target FROM edges WHERE source = open.id AND relation = ? "
    "OFFSET 0) AS step WHERE (target IN (TABLE open)) IS TRUE"
)


def _reachable_edges_query(near: str, far: str) -> str:
    """Returns the query for the edges that a node leads to.

    It leaves out distances, so that UNION visits each edge once and not once for every path's length.
    """
    start = 'SELECT NULL::text COLLATE "C", ?::text COLLATE "C"'
    step = f"SELECT {near}, {far} FROM edges WHERE relation = ANY(?::text[]) AND {near} = reached.far OFFSET 0"
    return (
        f"WITH RECURSIVE reached(near, far) AS ({start} UNION SELECT step.* FROM reached, LATERAL ({step}) AS step) "
        "SELECT * FROM reached"
    )


_FORWARD, _BACKWARD = _reachable_edges_query("source", "target"), _reachable_edges_query("target", "source")


class PostgresGraph(Graph):
    """The graph in PostgreSQL. It has no rows of its own, so it sees exactly what its state sees."""

    def __init__(self, state: PostgresState, rebuild_tables: Callable[[], None]) -> None:
        self._state, self._rebuild_tables = state, rebuild_tables

    def open(self, position: tuple[str, int]) -> list[str]:
        return []

    def queue(self, ops: Iterable[Op]) -> None:
        """Does nothing, because the edges are written with the journal."""

    def flush(self) -> None:
        """Does nothing, because the edges are written with the journal."""

    def rebuild(self) -> None:
        self._rebuild_tables()

    def upstream(self, event_id: str) -> Walk:
        return self._walk(event_id, _PLAN, forward=True)

    def downstream(self, event_id: str) -> Walk:
        return self._walk(event_id, _PLAN, forward=False)

    def older(self, memory_id: str) -> Walk:
        return self._walk(memory_id, _VERSIONS, forward=True)

    def newer(self, memory_id: str) -> Walk:
        return self._walk(memory_id, _VERSIONS, forward=False)

    def open_edges(self, relation: Relation) -> list[tuple[str, str]]:
        return self._state.query(_OPEN_EDGES, group_hash(("open",)), relation)

    def file_history(self, project: str, path: str, since: int, until: int) -> FileHistory:
        return self._state.file_history(project, path, since, until)

    def pairs(self, relation: Relation) -> set[tuple[str, str]]:
        return set(self._state.pairs(relation))

    def close(self, position: tuple[str, int]) -> None:
        """Does nothing, because it holds nothing."""

    def _walk(self, start: str, relations: Sequence[Relation], *, forward: bool) -> Walk:
        def find() -> Walk:
            onward = defaultdict(list)
            for near, far in self._state.query(_FORWARD if forward else _BACKWARD, start, list(relations)):
                onward[near].append(far)
            distances = traverse.distances(start, onward.__getitem__)
            return dict(sorted(distances.items(), key=lambda pair: (pair[1], pair[0])))

        neighbours = self._state.targets if forward else self._state.sources
        has_edges = any(neighbours(relation, start) for relation in relations)
        return self._state.walk((relations, forward, start), find) if has_edges else {}
