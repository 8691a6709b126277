"""The state in PostgreSQL. It is `SqlState` with fewer round trips, and with caches that other nodes' writes evict."""

from __future__ import annotations

import json
from collections import Counter, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, LiteralString, TypeVar

from treering.errors import StorageError
from treering.graph import sql_lists, traverse
from treering.graph.backend import Walk
from treering.graph.embedded.sqlite_connection import DamagedRecords
from treering.graph.model import Relation
from treering.graph.reach import Reach
from treering.graph.records import Op
from treering.graph.sql_lists import group_hash
from treering.graph.sql_state import ABSENT, CACHE_BYTES, ENTRY_BYTES, ID_BYTES, Session, SqlState, decoded
from treering.graph.state import NODE_TYPES, Link, Undo, groups_of

T = TypeVar("T")
Run = Callable[..., list[Any]]

# The cache's keys that begin with one of these are about one node. Any write by another node may outdate the others.
_ABOUT_ONE = frozenset({*NODE_TYPES, "out", "in"})
_READ_AHEAD, _SHORTEST_LIST, _LOOKED_THROUGH, _LISTS = 128, 4, 2_000, 6
_MOST_WALKS = 4096
# Each write numbers its rows from a block of its own. The rows of a rebuild count from 1, far below the first block.
NUMBERS = f"CREATE SEQUENCE IF NOT EXISTS treering.numbers START {2**40} INCREMENT {2**26}"
# The rules for these edges look at both ends. Any other edge belongs to its source's project.
_RULED = frozenset({"depends_on", "part_of", "supersedes", "follows"})
_EDGES = (
    "SELECT n, 'out', source, relation, target, NULL::bytea, 0::bigint FROM edges WHERE source = ANY(?::text[]) "
    "UNION ALL SELECT n, 'in', target, relation, source, NULL, 0 FROM edges WHERE target = ANY(?::text[])"
)
_NODES = "SELECT n, kind, id, NULL, NULL, body, crc FROM nodes WHERE id = ANY(?::text[])"


class Dialect:
    """Runs the statements of `SqlState` in PostgreSQL, and keeps what one write has to see to at its commit."""

    def __init__(self, run: Run, lock_project: Callable[[str], None] | None = None) -> None:
        self.execute = run
        self.lock_project = lock_project  # is called before a project is changed, unless the whole store is locked
        # Some counts are shared by all projects, so their rows are left alone until the head is locked.
        self.counts: Counter[tuple[str, str, object]] = Counter()
        self.numbered = range(0)  # what this write has given to its new nodes and edges
        self.failure: StorageError | None = None  # of any statement or lock, even one whose caller went on

    def run(self, statement: str, *values: object) -> list[Any]:
        """Runs a statement whose parameters are question marks, and returns its rows."""
        if statement.startswith("SELECT") and not all(map(_is_storable, values)):
            return []
        with self.noting_failure():
            return self.execute(_translated(statement), *values)

    @contextmanager
    def noting_failure(self) -> Iterator[None]:
        """Remembers the block's failure, so that the write is not committed."""
        try:
            yield
        except StorageError as error:
            self.failure = error
            raise

    def next_number(self) -> int:
        """Returns the next number in this write's own block."""
        first = self.numbered.start or self.new_block()
        self.numbered = range(first, first + len(self.numbered) + 1)
        return self.numbered[-1]

    def new_block(self) -> int:
        """Returns the start of a block of numbers, which is above all that have been given out."""
        return int(self.run("SELECT nextval('treering.numbers')")[0][0])

    def write_counts(self) -> None:
        """Writes the changes that were held back. The head is locked, so nobody else writes these rows."""
        counts, self.counts = self.counts, Counter()
        for (table, column, key), step in counts.items():
            update = f"UPDATE {table} SET total = total + ? WHERE {column} = ? RETURNING total"
            if step and not (rows := self.run(update, step, key)):
                self.run(f"INSERT INTO {table} VALUES (?, ?)", key, step)
            elif step and not rows[0][0]:
                self.run(f"DELETE FROM {table} WHERE {column} = ?", key)

    def damaged(self, fault: str) -> StorageError:
        """Returns the error for tables that cannot be trusted."""
        return DamagedRecords(
            f"The table of records is damaged: {fault}.",
            "Run `treering doctor --fix`. If no node starts, run `UPDATE treering.head SET tables = 0` in the database "
            "first, and the next start rebuilds it from the journal.",
        )


@dataclass
class _Listed:
    ids: Sequence[str]
    reached: int = 0


class NodeSession(Session):
    """A session that remembers the ids that it has lately listed, since their reader usually asks about each."""

    database: Dialect

    def __init__(self, run: Run, cache_bytes: int = CACHE_BYTES) -> None:
        super().__init__(Dialect(run), cache_bytes)
        self._lists: deque[_Listed] = deque(maxlen=_LISTS)
        self._about_many: set[Hashable] = set()

    def put(self, key: Hashable, value: T, weight: int = ENTRY_BYTES) -> T:
        if not (isinstance(key, tuple) and key[0] in _ABOUT_ONE):
            if len(self._about_many) * ENTRY_BYTES > self.capacity:
                self._evict_those_about_many()
            self._about_many.add(key)
        return super().put(key, value, weight)

    def evict_changed_by(self, ops: Iterable[Op]) -> None:
        """Drops whatever another node's operations may have outdated."""
        self._evict_those_about_many()
        for op in ops:
            self.evict([(op["type"], op["id"])] if op["op"] == "put" else [("out", op["source"]), ("in", op["target"])])

    def expect(self, ids: Sequence[str]) -> None:
        """Notes that these nodes may be asked about next, in about this order."""
        if len(ids) >= _SHORTEST_LIST:
            with self.lock:
                self._lists.appendleft(_Listed(ids))

    def following(self, node_id: str) -> Sequence[str]:
        """Returns an id and those that follow it in a list, or nothing if it is in none. The caller holds `lock`."""
        for place, listed in enumerate(self._lists):
            with suppress(ValueError):
                at = listed.ids.index(
                    node_id, max(listed.reached - _LOOKED_THROUGH, 0), listed.reached + _LOOKED_THROUGH
                )
                listed.reached = at + _READ_AHEAD
                del self._lists[place]
                if not _LOOKED_THROUGH < len(listed.ids) <= listed.reached:  # a long list is let go at its end
                    self._lists.appendleft(listed)
                return listed.ids[at : listed.reached]
        return ()

    def _evict_those_about_many(self) -> None:
        self.evict(self._about_many)
        self._about_many.clear()


class EscapedState(SqlState):
    """Stores an edge's reason as JSON, since a text column of PostgreSQL cannot hold every character."""

    def _find_link(self, relation: Relation, source: str, target: str) -> Link | None:
        link = super()._find_link(relation, source, target)
        return link._replace(reason=json.loads(link.reason)) if link and link.reason else link

    def _link(self, relation: Relation, source: str, target: str, link: Link) -> None:
        reason = link.reason and json.dumps(link.reason, ensure_ascii=False)
        super()._link(relation, source, target, link._replace(reason=reason))


class PostgresState(EscapedState):
    """One query fetches a node with its edges, and those of the nodes that follow it in a list."""

    _session: Callable[[], NodeSession]

    def query(self, statement: str, *values: object) -> list[Any]:
        """Runs a query on the tables as this state sees them."""
        return self._run(statement, *values)

    def walk(self, key: Hashable, find: Callable[[], Walk]) -> Walk:
        """Returns what `find` returns, which is cached until an edge changes."""
        session = self._session()
        with session.lock:
            walks: dict[Hashable, Walk] = session.get("walks")
            if walks is ABSENT or len(walks) >= _MOST_WALKS:
                walks = session.put("walks", {})
            if key not in walks:
                walks[key] = find()
                session.expect(list(walks[key]))
            return walks[key]

    def apply(self, op: Op) -> Undo:
        if lock_project := (database := self._session().database).lock_project:
            with database.noting_failure():
                for project in self.projects_changed_by(op):
                    lock_project(project)
        return super().apply(op)

    def projects_changed_by(self, op: Op) -> list[str]:
        """Returns the projects that an operation needs to have locked."""
        if op["op"] != "put":
            ends = [op["source"], op["target"]] if op["relation"] in _RULED else [op["source"]]
            if op["relation"] == "supersedes":  # a cycle would pass through the source's successors
                ends += traverse.reachable([op["source"]], partial(self.sources, "supersedes"))
        elif op["type"] == "project":
            return [op["id"]]
        else:
            ends = [op["id"]]
        named = filter(None, [op.get("set", {}).get("project")])
        return [*named, *(node.project for node in map(self.find_node, ends) if node)]

    def renumber(self) -> None:
        """Moves this write's new rows behind those that others have committed since it began, as in the journal.

        The head must be locked. The session's cache is of no use afterwards.
        """
        session = self._session()
        if not (numbered := session.database.numbered):
            return
        run, shift = session.database.run, session.database.new_block() - numbered.start
        move, within = "UPDATE {} SET n = n + ? WHERE n BETWEEN ? AND ?", (shift, numbered[0], numbered[-1])
        run(move.format("edges"), *within)
        members: list[tuple[object, ...]] = []
        listed: list[tuple[object, ...]] = []
        for row in run(f"{move.format('nodes')} RETURNING n - ?, kind, id, body, crc", *within, shift):
            node, number = decoded(session, row, False)
            members += [(group_hash(group), number) for group in groups_of(node)]
            listed += filter(None, [sql_lists.row_of(node, number, replaced=False)])
        for table, key, rows in ("members", ("grp", "n"), members), ("listed", ("grp", "at", "n"), listed):
            given = ", ".join(["?::bigint[]"] * len(key))
            columns = ([row[at] for row in rows] for at in range(len(key)))
            place = f"SELECT ctid FROM {table} WHERE {' AND '.join(f'{name} = given.{name}' for name in key)}"
            places = f"ARRAY(SELECT ({place}) FROM unnest({given}) AS given ({', '.join(key)}))"
            run(f"UPDATE {table} SET n = n + ? WHERE ctid = ANY({places})", shift, *columns)

    def size(self, *group: str) -> int:
        return super().size(*group) + self._session().database.counts["sizes", "grp", group_hash(group)]

    def reaches(self) -> Iterable[Reach]:
        counts = self._session().database.counts
        if not (totals := Counter({key: step for (table, _, key), step in counts.items() if table == "reaches"})):
            return super().reaches()
        totals.update(dict(self._run("SELECT reach, total FROM reaches")))
        return [Reach(person, branch, tuple(paths)) for person, branch, paths in map(json.loads, map(str, +totals))]

    def members(self, *group: str) -> list[Any]:
        session = self._session()
        is_news = session.get(("members", group)) is ABSENT
        nodes = super().members(*group)
        if is_news:
            session.expect([node.id for node in nodes])
        return nodes

    def node_ids(self, prefix: str = "") -> list[str]:
        self._session().expect(ids := super().node_ids(prefix))
        return list(ids)

    def _next_number(self, table: str) -> int:
        return self._session().database.next_number()

    def _run(self, statement: str, *values: object) -> list[Any]:
        rows = super()._run(statement, *values)
        if "id, body, crc FROM" in statement:
            self._session().expect([row[-3] for row in rows])
        return rows

    def _numbered(self, kind: str, node_id: str) -> tuple[Any, int]:
        session = self._session()
        found: tuple[Any, int] = session.get((kind, node_id))
        if found is not ABSENT:
            return found
        with session.lock:
            self._fetch(session, session.following(node_id) or [node_id], nodes=True)
            return super()._numbered(kind, node_id)

    def _cached(self, key: Hashable, parse: Callable[[list[Any]], T], query: str, *values: object) -> T:
        session = self._session()
        found: T = session.get(key)
        if found is not ABSENT:
            return found
        with session.lock:
            if isinstance(key, tuple) and key[0] in ("out", "in"):
                self._fetch(session, session.following(key[1]), nodes=False)
            return super()._cached(key, parse, query, *values)

    def _fetch(self, session: NodeSession, ids: Sequence[str], *, nodes: bool) -> None:
        """Caches the edges of these ids, and with `nodes` what each id names, or that it names nothing."""
        if not (ids := list(dict.fromkeys(filter(_is_storable, ids)))):
            return
        query = f"{_EDGES} UNION ALL {_NODES} ORDER BY n" if nodes else f"{_EDGES} ORDER BY n"
        edges: dict[tuple[str, str], dict[str, list[str]]] = {(way, key): {} for key in ids for way in ("out", "in")}
        absent = {(kind, key) for key in ids for kind in NODE_TYPES} if nodes else set()
        for number, kind, key, relation, far, body, crc in session.database.run(query, *[ids] * query.count("?")):
            if (kind, key) in edges:
                edges[kind, key].setdefault(relation, []).append(far)
            else:
                decoded(session, (number, kind, key, body, crc), True)
                absent.discard((kind, key))
        for key in absent:
            session.put(key, (None, 0))
        for key, ends in edges.items():
            _put_edges(session, key, ends)
            if len(ids) == 1:
                session.expect([far for some in ends.values() for far in some])

    def _find_link(self, relation: Relation, source: str, target: str) -> Link | None:
        return super()._find_link(relation, source, target) if target in self.targets(relation, source) else None

    def _link(self, relation: Relation, source: str, target: str, link: Link) -> None:
        """A new edge comes last, so its ends' cached lists are extended, and need not be read again."""
        session = self._session()
        before = [(key, far, session.get(key)) for key, far in ((("out", source), target), (("in", target), source))]
        super()._link(relation, source, target, link)
        for key, far, ends in before:
            if link.number is None and ends is not ABSENT:
                _put_edges(session, key, ends | {relation: [*ends.get(relation, ()), far]})

    def _edge_changed(self, relation: Relation, source: str, target: str) -> None:
        if relation in ("depends_on", "part_of", "supersedes"):
            self._session().outdate("walks")
        super()._edge_changed(relation, source, target)

    def _add(self, table: str, column: str, key: object, step: int) -> None:
        self._session().database.counts[table, column, key] += step


def _put_edges(session: Session, key: tuple[str, str], ends: dict[str, list[str]]) -> None:
    session.put(key, ends, ENTRY_BYTES + sum(map(len, ends.values())) * ID_BYTES)


def _is_storable(value: object) -> bool:
    """No stored id or name has a NUL or half of a surrogate pair, and the driver would refuse to ask for one."""
    if not isinstance(value, str):
        return True
    return "\0" not in value and (value.isascii() or not any("\ud800" <= letter <= "\udfff" for letter in value))


@lru_cache(512)
def _translated(statement: str) -> LiteralString:
    return statement.replace("?", "%s")
