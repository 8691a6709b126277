"""The state in SQL tables, with bounded caches. Its SQL is plain enough for any database."""

from __future__ import annotations

import heapq
import threading
import zlib
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence, ValuesView
from datetime import datetime
from itertools import chain, islice
from typing import Any, Protocol, TypeVar

from pydantic import TypeAdapter
from pydantic_core import from_json, to_json

from treering.graph import file_history, sql_lists
from treering.graph.backend import FileHistory
from treering.graph.file_history import Touch, touches_of
from treering.graph.model import Event, Memory, Project, Relation
from treering.graph.reach import Reach
from treering.graph.selection import Group, Selection, moment_of
from treering.graph.sql_lists import group_hash
from treering.graph.state import NODE_TYPES, IndexedState, InMemoryWalks, Link, Node, groups_of

T = TypeVar("T")

# Raise it with any change to these tables, to `groups_of` or to a node's fields. Stored states are then rebuilt.
VERSION = 6
# `n` is a row's place in the order of creation. `grp` is a hash, so text is only in `body` and `reason`.
TABLES = (
    "CREATE TABLE nodes (n INTEGER PRIMARY KEY, id TEXT NOT NULL, kind TEXT NOT NULL, body BLOB, crc BIGINT)",
    "CREATE UNIQUE INDEX nodes_by_id ON nodes (id, kind)",
    "CREATE TABLE members (grp BIGINT, n BIGINT, PRIMARY KEY (grp, n)) WITHOUT ROWID",
    "CREATE TABLE sizes (grp INTEGER PRIMARY KEY, total BIGINT NOT NULL)",
    "CREATE TABLE edges (n INTEGER PRIMARY KEY, relation TEXT, source TEXT, target TEXT, at TEXT, reason TEXT)",
    "CREATE INDEX edges_out ON edges (source, relation, target)",
    "CREATE INDEX edges_in ON edges (target, relation, source)",
    "CREATE INDEX edges_by_relation ON edges (relation)",
    "CREATE TABLE reaches (reach TEXT PRIMARY KEY, total BIGINT NOT NULL)",
    "CREATE TABLE days (project TEXT, day INTEGER, PRIMARY KEY (project, day))",
    sql_lists.TABLE,
    "CREATE TABLE touches (id TEXT, file BIGINT, history BIGINT, at BIGINT, size BIGINT, PRIMARY KEY (id, file)) "
    "WITHOUT ROWID",
    "CREATE INDEX touches_by_file ON touches (file, history, at)",
)
# The sizes of these groups are kept. The others are small enough to count.
_COUNTED = frozenset({"events", "memories", "commits"})
_ADAPTERS = {kind: TypeAdapter(node_type) for kind, node_type in NODE_TYPES.items()}
CACHE_BYTES = 24 * 2**20
# Roughly what Python needs for an entry of the cache, a node beside its text, and an id in a list.
ENTRY_BYTES, _NODE_BYTES, ID_BYTES = 200, 700, 120
_FIRST_ROWS, _ROWS_AT_ONCE, _TOUCHES_AT_ONCE, _IDS_AT_ONCE = 16, 2_000, 50, 400
_NODE = "nodes.n, nodes.kind, id, body, crc"
ABSENT: Any = object()


class Database(Protocol):
    """One connection. Parameters are written as question marks."""

    def run(self, statement: str, *values: object) -> list[Any]:
        """Runs a statement, and returns its rows."""

    def damaged(self, fault: str) -> Exception:
        """Notes that the tables cannot be trusted, and returns the error to raise."""


class Session:
    """A connection, and a cache of what it has read. When the cache is full, the half that is longer unused goes."""

    def __init__(self, database: Database, cache_bytes: int = CACHE_BYTES) -> None:
        self.database = database
        self.lock = threading.RLock()  # held from a query until its result is cached, and over a commit
        self.changed: set[Hashable] = set()  # the keys that this session's writes have outdated
        self.capacity = cache_bytes // 2
        self._recent: dict[Hashable, tuple[Any, int]] = {}
        self._older: dict[Hashable, tuple[Any, int]] = {}
        self._weight = 0

    def get(self, key: Hashable) -> Any:
        """Returns a cached value, or `ABSENT`."""
        if entry := self._recent.get(key):
            return entry[0]
        with self.lock:
            entry = self._older.pop(key, None)
            return self.put(key, *entry) if entry else ABSENT

    def put(self, key: Hashable, value: T, weight: int = ENTRY_BYTES) -> T:
        """Caches a value of about that many bytes, and returns it."""
        if weight < self.capacity:
            if self._weight + weight > self.capacity:
                self._recent, self._older, self._weight = {}, self._recent, 0
            self._recent[key] = value, weight
            self._weight += weight
        return value

    def outdate(self, *keys: Hashable) -> None:
        """Drops what a write of this session changes."""
        self.changed.update(keys)
        self.evict(keys)

    def evict(self, keys: Iterable[Hashable]) -> None:
        """Drops these keys from the cache."""
        for key in keys:
            self._recent.pop(key, None)
            self._older.pop(key, None)

    def clear(self) -> None:
        """Empties the cache."""
        self._recent, self._older, self._weight = {}, {}, 0


class SqlState(IndexedState):
    """Works through whichever session `session` returns, so a writer's thread can have its own."""

    def __init__(self, session: Callable[[], Session]) -> None:
        self._session = session
        self.walks = InMemoryWalks(self)
        self.projects = _Table[Project](self, "project")
        self.events = _Table[Event](self, "event")
        self.memories = _Table[Memory](self, "memory")

    def members(self, *group: str) -> list[Any]:
        session = self._session()
        if (keys := session.get(("members", group))) is not ABSENT:
            found = [session.get(key) for key in keys]
            if all(entry is not ABSENT for entry in found):
                return [entry[0] for entry in found]
        with session.lock:
            rows = session.database.run(
                "SELECT nodes.n, kind, id, body, crc FROM members CROSS JOIN nodes "
                "WHERE grp = ? AND nodes.n = members.n ORDER BY members.n",
                group_hash(group),
            )
            # A list that would push everything else out of the cache is not kept.
            keep = len(rows) * _NODE_BYTES < session.capacity
            if keep:
                session.put(("members", group), [row[1:3] for row in rows], ENTRY_BYTES + len(rows) * ID_BYTES)
            return [decoded(session, row, keep)[0] for row in rows]

    def scan(self, *groups: Group, newest_first: bool = False) -> Iterator[Any]:
        if len(groups) != 1:
            marks = ", ".join(str(group_hash(group)) for group in groups) or "NULL"
            numbers = sorted({n for (n,) in self._run(f"SELECT n FROM members WHERE grp IN ({marks})")})
            return map(self._by_number, reversed(numbers) if newest_first else numbers)
        query = f"SELECT members.n, {_NODE} FROM members CROSS JOIN nodes WHERE grp = ? AND nodes.n = members.n"
        rows = self._in_batches(query, [group_hash(groups[0])], ("members.n",), newest_first)
        return (self._loaded(row[1:]) for row in rows)

    def select(
        self, wanted: Selection, *, newest_first: bool = False, after: tuple[int, str] | None = None
    ) -> Iterator[Any]:
        start = None
        if after:
            last, number = self._numbered("event" if wanted.type == "events" else "memory", after[1])
            is_known = last and moment_of(last.created_at) == after[0]
            start = max(min(after[0], sql_lists.LATEST), -sql_lists.LATEST), number if is_known else 0
        query = f"SELECT at, listed.n, {_NODE} FROM listed CROSS JOIN nodes WHERE nodes.n = listed.n AND "
        lists = [
            self._in_batches(query + where, values, ("at", "listed.n"), newest_first, start)
            for where, values in self._conditions(wanted)
        ]
        return (self._loaded(row[2:]) for row in heapq.merge(*lists, reverse=newest_first))

    def count(self, wanted: Selection) -> int:
        if wanted == Selection(wanted.type, wanted.project, readable=wanted.readable):
            return sum(self.size(wanted.type, project) for project in self._projects_of(wanted))
        query = "SELECT count(*) FROM listed WHERE "
        return sum(self._run(query + where, *values)[0][0] for where, values in self._conditions(wanted))

    def cohorts(self, wanted: Selection) -> list[tuple[Memory, int]]:
        return [
            (self._by_number(number), size)
            for where, values in self._conditions(wanted)
            for number, size in self._run(f"SELECT min(n), count(*) FROM listed WHERE {where} GROUP BY cohort", *values)
        ]

    def last_member(self, *group: str) -> str | None:
        query = "SELECT id FROM nodes WHERE n = (SELECT max(n) FROM members WHERE grp = ?)"
        return next((node_id for (node_id,) in self._run(query, group_hash(group))), None)

    def size(self, *group: str) -> int:
        counted = "SELECT total FROM sizes" if group[0] in _COUNTED else "SELECT count(*) FROM members"
        return sum(total for (total,) in self._run(f"{counted} WHERE grp = ?", group_hash(group)))

    def node_ids(self, prefix: str = "") -> list[str]:
        query = "SELECT id FROM nodes WHERE id >= ? AND id < ? AND kind <> 'project' ORDER BY kind, n"
        return [node_id for (node_id,) in self._run(query, prefix, prefix + "\U0010ffff")]

    def active_days(self, project: str) -> Sequence[int]:
        query = "SELECT day FROM days WHERE project = ? ORDER BY day"
        return self._cached(("days", project), lambda rows: [day for (day,) in rows], query, project)

    def reaches(self) -> Iterable[Reach]:
        def parsed(rows: list[Any]) -> list[Reach]:
            return [Reach(person, branch, tuple(paths)) for person, branch, paths in (from_json(r) for (r,) in rows)]

        return self._cached("reaches", parsed, "SELECT reach FROM reaches")

    def held(self) -> dict[str, str]:
        session = self._session()
        with session.lock:
            found: dict[str, str] = session.get("held")
            return session.put("held", super().held()) if found is ABSENT else found

    def targets(self, relation: Relation, source: str) -> Sequence[str]:
        query = "SELECT relation, target FROM edges WHERE source = ? ORDER BY n"
        return self._cached(("out", source), _by_relation, query, source).get(relation, ())

    def sources(self, relation: Relation, target: str) -> Sequence[str]:
        query = "SELECT relation, source FROM edges WHERE target = ? ORDER BY n"
        return self._cached(("in", target), _by_relation, query, target).get(relation, ())

    def pairs(self, relation: Relation) -> Iterator[tuple[str, str]]:
        query = "SELECT n, source, target FROM edges WHERE relation = ?"
        return (row[1:] for row in self._in_batches(query, [relation], ("n",)))

    def member_ids(self, *group: str) -> Iterator[str]:
        """Yields the ids of a group's nodes, without loading those."""
        query = "SELECT members.n, id FROM members CROSS JOIN nodes WHERE grp = ? AND nodes.n = members.n"
        return (node_id for _, node_id in self._in_batches(query, [group_hash(group)], ("members.n",)))

    def mentions(self, ids: Iterable[str]) -> set[int]:
        """Returns the numbers of the journal's records that name these nodes or projects. Its back end notes those."""
        rest, found = iter(ids), set[int]()
        while some := list(islice(rest, _IDS_AT_ONCE)):
            query = f"SELECT DISTINCT seq FROM mentions WHERE id IN ({', '.join('?' * len(some))})"
            found.update(seq for (seq,) in self._run(query, *some))
        return found

    def touches(self) -> Iterator[Touch]:
        return map(Touch._make, self._in_batches("SELECT * FROM touches WHERE true", [], ("id", "file")))

    def file_history(self, project: str, path: str, since: int, until: int) -> FileHistory:
        where = "WHERE own.file = ? AND own.history = ? AND own.at BETWEEN ? AND ?"
        values = file_history.file_key(path), file_history.history_key(project), since, until
        latest = f"SELECT id FROM touches AS own {where} {{}} ORDER BY at DESC, id DESC LIMIT ?"
        is_reverted = "AND EXISTS (SELECT 1 FROM edges WHERE target = own.id AND relation = 'supersedes')"
        commits = self._run(latest.format(""), *values, file_history.MOST_COMMITS)
        reverted = self._run(latest.format(is_reverted), *values, file_history.MOST_REVERTED)
        files = self._run(
            "SELECT other.file, round(sum(1.0 / other.size), 6) AS weight, max(own.id) "
            f"FROM touches AS own CROSS JOIN touches AS other {where} AND other.id = own.id "
            "GROUP BY other.file ORDER BY weight DESC, other.file LIMIT ?",
            *values,
            file_history.MOST_FILES,
        )
        return file_history.from_rows(self, commits, reverted, files)

    def _projects_of(self, wanted: Selection) -> list[str]:
        names = self.project_names() if wanted.project is None else [wanted.project]
        return [name for name in names if wanted.readable is None or name in wanted.readable]

    def _conditions(self, wanted: Selection) -> list[tuple[str, list[object]]]:
        # A small group, such as a `ref`, is reached by the times of its nodes, rather than by testing every row.
        query = f"SELECT n FROM members WHERE grp = ? LIMIT {_FIRST_ROWS}"
        small = (group for group in wanted.groups if len(self._run(query, group_hash(group))) < _FIRST_ROWS)
        times = next(({moment_of(node.created_at) for node in self.scan(group)} for group in small), None)
        return [sql_lists.condition(wanted, project, times) for project in self._projects_of(wanted)]

    def _in_batches(
        self,
        query: str,
        values: list[object],
        key: tuple[str, ...],
        descending: bool = False,
        after: Sequence[int] | None = None,
    ) -> Iterator[Any]:
        """Yields a query's rows by their first columns, which are `key`. The batches grow, so few are cheap."""
        order = ", ".join(f"{column} DESC" if descending else column for column in key)
        beyond = f" AND ({', '.join(key)}) {'<' if descending else '>'} ({', '.join('?' * len(key))})"
        size = _FIRST_ROWS
        while True:
            rows = self._run(f"{query}{beyond if after else ''} ORDER BY {order} LIMIT ?", *values, *after or (), size)
            yield from rows
            if len(rows) < size:
                return
            after, size = rows[-1][: len(key)], min(4 * size, _ROWS_AT_ONCE)

    def _by_number(self, number: int) -> Any:
        if rows := self._run(f"SELECT {_NODE} FROM nodes WHERE n = ?", number):
            return self._loaded(rows[0])
        raise self._session().database.damaged("a list names a record that is missing")

    def _loaded(self, row: Any) -> Any:
        return decoded(self._session(), row, False)[0]

    def _run(self, statement: str, *values: object) -> list[Any]:
        session = self._session()
        with session.lock:
            return session.database.run(statement, *values)

    def _cached(self, key: Hashable, parse: Callable[[list[Any]], T], query: str, *values: object) -> T:
        session = self._session()
        found: T = session.get(key)
        if found is not ABSENT:
            return found
        with session.lock:
            rows = session.database.run(query, *values)
            return session.put(key, parse(rows), ENTRY_BYTES + len(rows) * ID_BYTES)

    def _numbered(self, kind: str, node_id: str) -> tuple[Any, int]:
        """Returns a node and its number, or None and 0."""
        session = self._session()
        found: tuple[Any, int] = session.get((kind, node_id))
        if found is not ABSENT:
            return found
        with session.lock:
            query = "SELECT n, kind, id, body, crc FROM nodes WHERE id = ? AND kind = ?"
            rows = session.database.run(query, node_id, kind)
            return decoded(session, rows[0], True) if rows else session.put((kind, node_id), (None, 0))

    def _find(self, kind: str, node_id: str) -> Any:
        return self._numbered(kind, node_id)[0]

    def _next_number(self, table: str) -> int:
        session = self._session()
        last = self._cached(("last", table), lambda rows: int(rows[0][0] or 0), f"SELECT max(n) FROM {table}")
        session.outdate(("last", table))
        return session.put(("last", table), last + 1)

    def _swap(self, kind: str, node_id: str, old: Node | None, new: Node | None) -> None:
        session = self._session()
        run, number = session.database.run, self._numbered(kind, node_id)[1] or self._next_number("nodes")
        body = _ADAPTERS[kind].dump_json(new, exclude_defaults=True) if new else b""
        if new is None:
            run("DELETE FROM nodes WHERE n = ?", number)
        elif old is None:
            run("INSERT INTO nodes VALUES (?, ?, ?, ?, ?)", number, node_id, kind, body, zlib.crc32(body))
        else:
            run("UPDATE nodes SET body = ?, crc = ? WHERE n = ?", body, zlib.crc32(body), number)
        session.outdate((kind, node_id), "held")
        if new:
            session.put((kind, node_id), (new, number), _NODE_BYTES + len(body))
        replaced = kind == "memory" and bool(self.sources("supersedes", node_id))
        self._relist(*(sql_lists.row_of(node, number, replaced=replaced) for node in (old, new)))
        self._retouch(node_id, touches_of(old), touches_of(new))
        before, after = groups_of(old), groups_of(new)
        for group in before - after:
            run("DELETE FROM members WHERE grp = ? AND n = ?", group_hash(group), number)
        if joined := [value for group in after - before for value in (group_hash(group), number)]:
            run("INSERT INTO members VALUES " + ", ".join(["(?, ?)"] * (len(joined) // 2)), *joined)
        for group in before ^ after:
            session.outdate(("members", group))
            if group[0] in _COUNTED:
                self._add("sizes", "grp", group_hash(group), 1 if group in after else -1)

    def _retouch(self, node_id: str, old: list[Touch], new: list[Touch]) -> None:
        if old and old != new:
            self._run("DELETE FROM touches WHERE id = ?", node_id)
        for start in range(0, len(new) if old != new else 0, _TOUCHES_AT_ONCE):
            some = new[start : start + _TOUCHES_AT_ONCE]
            self._run("INSERT INTO touches VALUES " + ", ".join(["(?, ?, ?, ?, ?)"] * len(some)), *chain(*some))

    def _relist(self, old: tuple[object, ...] | None, new: tuple[object, ...] | None) -> None:
        if old and old != new:
            self._run(sql_lists.DELETE, *old[:3])
        if new and old != new:
            self._run(sql_lists.INSERT, *new)

    def _edge_changed(self, relation: Relation, source: str, target: str) -> None:
        self._session().outdate(("out", source), ("in", target), "held")
        if relation == "supersedes":
            memory, number = self._numbered("memory", target)
            replaced = bool(self.sources(relation, target))
            self._relist(*(sql_lists.row_of(memory, number, replaced=each) for each in (not replaced, replaced)))

    def _add(self, table: str, column: str, key: object, step: int) -> None:
        self._run(
            f"INSERT INTO {table} VALUES (?, ?) "
            f"ON CONFLICT ({column}) DO UPDATE SET total = {table}.total + excluded.total",
            key,
            step,
        )
        if step < 0:
            self._run(f"DELETE FROM {table} WHERE {column} = ? AND total = 0", key)

    def _count_reach(self, reach: Reach, step: int) -> None:
        self._add("reaches", "reach", to_json(reach).decode(), step)
        self._session().outdate("reaches")

    def _mark_day(self, project: str, day: int, active: bool) -> None:
        statement = "INSERT INTO days VALUES (?, ?)" if active else "DELETE FROM days WHERE project = ? AND day = ?"
        self._run(statement, project, day)
        self._session().outdate(("days", project))

    def _find_link(self, relation: Relation, source: str, target: str) -> Link | None:
        query = "SELECT n, at, reason FROM edges WHERE source = ? AND relation = ? AND target = ?"
        for number, at, reason in self._run(query, source, relation, target):
            return Link(number, at and datetime.fromisoformat(at), reason)
        return None

    def _link(self, relation: Relation, source: str, target: str, link: Link) -> None:
        number, at = link.number or self._next_number("edges"), link.at and link.at.isoformat()
        self._run("INSERT INTO edges VALUES (?, ?, ?, ?, ?, ?)", number, relation, source, target, at, link.reason)
        self._edge_changed(relation, source, target)

    def _unlink(self, relation: Relation, source: str, target: str) -> None:
        self._run("DELETE FROM edges WHERE source = ? AND relation = ? AND target = ?", source, relation, target)
        self._edge_changed(relation, source, target)


class _Table(Mapping[str, T]):
    """The nodes of one type by id, forgotten ones included. Going through it reads them all."""

    def __init__(self, state: SqlState, kind: str) -> None:
        self._state, self._kind = state, kind

    def get(self, node_id: str, default: Any = None) -> Any:
        return self._state._numbered(self._kind, node_id)[0] or default

    def __getitem__(self, node_id: str) -> T:
        found: T | None = self.get(node_id)
        if found is None:
            raise KeyError(node_id)
        return found

    def __iter__(self) -> Iterator[str]:
        return (
            key for _, key in self._state._in_batches("SELECT n, id FROM nodes WHERE kind = ?", [self._kind], ("n",))
        )

    def __len__(self) -> int:
        return int(self._state._run("SELECT count(*) FROM nodes WHERE kind = ?", self._kind)[0][0])

    def values(self) -> ValuesView[T]:
        return _Nodes(self)

    def copy(self) -> dict[str, T]:
        """Returns every node, as a `dict` does."""
        return {node.id: node for node in self.scan()}

    def scan(self) -> Iterator[Any]:
        """Yields every node, a batch at a time and without filling the cache."""
        rows = self._state._in_batches(f"SELECT {_NODE} FROM nodes WHERE kind = ?", [self._kind], ("n",))
        return map(self._state._loaded, rows)


class _Nodes(ValuesView[T]):
    _mapping: _Table[T]

    def __iter__(self) -> Iterator[T]:
        return self._mapping.scan()


def decoded(session: Session, row: tuple[int, str, str, bytes, int], keep: bool) -> tuple[Any, int]:
    """Returns a row's node and its number. With `keep`, they come from the session's cache or go into it."""
    number, kind, node_id, body, crc = row
    found: tuple[Any, int] = session.get((kind, node_id)) if keep else ABSENT
    if found is not ABSENT:
        return found
    if not (kind in _ADAPTERS and isinstance(body, bytes) and zlib.crc32(body) == crc):
        raise session.database.damaged("a record fails its checksum")
    found = _ADAPTERS[kind].validate_json(body), number
    return session.put((kind, node_id), found, _NODE_BYTES + len(body)) if keep else found


def _by_relation(rows: list[Any]) -> dict[str, list[str]]:
    ends: dict[str, list[str]] = {}
    for relation, far in rows:
        ends.setdefault(relation, []).append(far)
    return ends
