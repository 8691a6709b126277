"""Keeps a parsed export in working space, and gives it back in pieces that are each a sound export of their own.

What depends on each other is in one piece: a project's plan with its results, and the versions of a memory. A record's
history comes with it, and an edge with its later end. So a store is whole after any piece.
"""

from __future__ import annotations

import pickle
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from treering.errors import InvalidInput
from treering.graph.callers import caller
from treering.graph.model import Edge
from treering.graph.records import HistoryEntry, Op
from treering.service.base import limits

# A project's key is its name after a space, which no id has. `body` is a pickle that this process has made.
TABLES = (
    "CREATE TABLE nodes (line INTEGER PRIMARY KEY, key TEXT UNIQUE, kind, project, body)",
    "CREATE TABLE places (key TEXT PRIMARY KEY, piece INTEGER) WITHOUT ROWID",
    "CREATE TABLE rest (n INTEGER PRIMARY KEY, line INTEGER, near TEXT, far TEXT, body)",
    "CREATE TABLE rest_places (piece INTEGER, n INTEGER, known INTEGER, PRIMARY KEY (piece, n)) WITHOUT ROWID",
    "CREATE TABLE ours (key TEXT, body)",
    "CREATE INDEX places_by_piece ON places (piece)",
    "CREATE INDEX rest_by_key ON rest (near)",
    "CREATE INDEX ours_by_key ON ours (key)",
)
_FIRST = ""  # what is joined to this is in the first piece
_JOINING = ("supersedes", "depends_on", "part_of")


@dataclass
class Piece:
    """Some records of an export, with their line numbers."""

    # By type and id: the line's number, and the other fields.
    nodes: dict[tuple[str, str], tuple[int, dict[str, Any]]] = field(default_factory=dict)
    edges: dict[Edge, int] = field(default_factory=dict)
    history: list[HistoryEntry] = field(default_factory=list)
    joined: set[str] = field(default_factory=set)  # the ends of its history's edges, if the export has both


class StagedExport:
    """The valid records of an export, and the problems with its other lines."""

    def __init__(self, tables: sqlite3.Connection) -> None:
        self._tables = tables
        self.problems: list[tuple[int | None, str]] = []
        # The numbers of the lines from which a secret or a control character was taken out.
        self.cleaned: list[int] = []
        self._joined_to: dict[str, str] = {}

    def clear(self) -> None:
        """Drops all that has been added."""
        for table in "nodes", "rest":
            self._tables.execute(f"DELETE FROM {table}")
        self.problems, self.cleaned, self._joined_to = [], [], {}

    def add_node(self, line: int, kind: str, node_id: str, values: dict[str, Any]) -> None:
        """Adds a project, an event or a memory. Raises if an earlier line gives its id to another."""
        key = _key(kind, node_id)
        row = line, key, kind, values.get("project"), pickle.dumps((node_id, values))
        if not self._tables.execute("INSERT OR IGNORE INTO nodes VALUES (?, ?, ?, ?, ?)", row).rowcount:
            first, body = self._tables.execute("SELECT line, body FROM nodes WHERE key = ?", [key]).fetchone()
            if pickle.loads(body)[1] != values:
                raise InvalidInput(f"Line {first} has this id already.")
            return
        # Erasing rewrites the journal, so it is done once. And a token is refused before anything is stored.
        if kind == "project" or values["forgotten"] or not caller.get().may_write(values["project"]):
            self._join(key, _FIRST)
        plan = f"plan of {values['project']}" if kind == "event" else None
        named = values.get("event"), values.get("result_id"), (values.get("question") or {}).get("decision")
        for other in filter(None, (plan, *named)):
            self._join(key, other)

    def add_edge(self, line: int, edge: Edge) -> None:
        """Adds an edge."""
        self._add_rest([(line, edge.source, edge.target, pickle.dumps(edge))])
        if edge.relation in _JOINING:
            self._join(edge.source, edge.target)

    def add_history(self, line: int, entry: HistoryEntry) -> None:
        """Adds one write of the export's history."""
        self._add_rest((line, *_ends(op), pickle.dumps({**entry, "ops": [op]})) for op in entry["ops"])

    def node_projects(self) -> Iterator[tuple[str, str, str]]:
        """Yields the type, id and project of each event and memory."""
        return self._tables.execute("SELECT kind, key, project FROM nodes WHERE kind <> 'project'")

    def drop_node(self, node_id: str, problem: str) -> None:
        """Leaves an event or a memory out, and reports its line."""
        (line,) = self._tables.execute("SELECT line FROM nodes WHERE key = ?", [node_id]).fetchone()
        self._tables.execute("DELETE FROM nodes WHERE line = ?", [line])
        self.problems.append((line, problem))

    def note_ours(self, entries: Iterable[HistoryEntry]) -> None:
        """Notes when this store changed what the export speaks of. The values are not kept."""
        rows = ((_ends(op)[0], pickle.dumps((entry["at"], _bare(op)))) for entry in entries for op in entry["ops"])
        self._tables.executemany(
            "INSERT INTO ours SELECT ?1, ?2 "
            "WHERE EXISTS (SELECT 1 FROM nodes WHERE key = ?1) OR EXISTS (SELECT 1 FROM rest WHERE near = ?1)",
            rows,
        )

    def ours(self, piece: Piece) -> list[HistoryEntry]:
        """Returns what `note_ours` has of a piece's nodes, and of the edges that start where its own do."""
        keys = {_key(*node) for node in piece.nodes} | {edge.source for edge in piece.edges}
        keys.update(_ends(op)[0] for entry in piece.history for op in entry["ops"])
        rows = (row for key in keys for row in self._tables.execute("SELECT body FROM ours WHERE key = ?", [key]))
        return [HistoryEntry(at=at, action="", ops=[op]) for at, op in (pickle.loads(body) for (body,) in rows)]

    def pieces(self) -> Iterator[Piece]:
        """Yields the pieces. A small export is one."""
        self._tables.executemany("INSERT INTO places VALUES (?, ?)", self._places())
        self._tables.execute(
            "INSERT INTO rest_places SELECT max(coalesce(a.piece, 0), coalesce(b.piece, 0)), n, "
            "a.key NOT NULL AND b.key NOT NULL "
            "FROM rest LEFT JOIN places a ON a.key = near LEFT JOIN places b ON b.key = far"
        )
        (last,) = self._tables.execute("SELECT coalesce(max(piece), 0) FROM places").fetchone()
        return map(self._piece, range(last + 1))

    def _places(self) -> Iterator[tuple[str, int]]:
        """Fills the pieces in the order of the lines. What is joined goes where the first of it does."""
        sizes = Counter(map(self._root, list(self._joined_to)))
        placed, piece, filled = {self._root(_FIRST): 0}, 0, 0
        for (key,) in self._tables.execute("SELECT key FROM nodes ORDER BY line"):
            if (root := self._root(key)) in placed:
                yield key, placed[root]
                continue
            if filled >= limits.PIECE_RECORDS:
                piece, filled = piece + 1, 0
            filled += sizes[root] or 1
            if root in sizes:
                placed[root] = piece
            yield key, piece

    def _piece(self, number: int) -> Piece:
        piece, previous = Piece(), 0
        query = "SELECT line, kind, body FROM places CROSS JOIN nodes USING (key) WHERE piece = ? ORDER BY line"
        for line, kind, body in self._tables.execute(query, [number]):
            node_id, values = pickle.loads(body)
            piece.nodes[kind, node_id] = line, values
        query = (
            "SELECT line, near, far, known, body FROM rest_places CROSS JOIN rest USING (n) WHERE piece = ? ORDER BY n"
        )
        for line, near, far, known, body in self._tables.execute(query, [number]):
            if isinstance(item := pickle.loads(body), Edge):
                piece.edges.setdefault(item, line)
                continue
            (op,) = item["ops"]
            if op["op"] != "put":
                piece.joined.update((near, far) if known else ())
            elif op["type"] != "project" and "created_at" in op["set"] and (op["type"], op["id"]) in piece.nodes:
                # A sync can set `created_at` alone, and the past is replayed from it.
                op["set"].setdefault("project", piece.nodes[op["type"], op["id"]][1]["project"])
            if line == previous:
                piece.history[-1]["ops"].append(op)
            else:
                piece.history.append(item)
            previous = line
        return piece

    def _add_rest(self, rows: Iterable[tuple[int, str, str, bytes]]) -> None:
        self._tables.executemany("INSERT INTO rest VALUES (NULL, ?, ?, ?, ?)", rows)

    def _join(self, one: str, other: str) -> None:
        root = self._root(other)
        self._joined_to[self._root(one)] = self._joined_to[root] = root

    def _root(self, key: str) -> str:
        while (above := self._joined_to.get(key, key)) != key:
            self._joined_to[key] = self._joined_to[above]
            key = self._joined_to[key]
        return key


def _key(kind: str, node_id: str) -> str:
    return f" {node_id}" if kind == "project" else node_id


def _ends(op: Op) -> tuple[str, str]:
    return (key := _key(op["type"], op["id"]), key) if op["op"] == "put" else (op["source"], op["target"])


def _bare(op: Op) -> Op:
    return op | ({"set": dict.fromkeys(op["set"])} if op["op"] == "put" else {"reason": ""})
