"""The Kùzu graph, which answers the walks. It holds ids, statuses, edges and hashes of paths; no text.

Changes queue up and reach Kùzu before the next walk that needs them, or in the background, so that a write waits for
one fsync only. Kùzu can accept a damaged log in silence, so a graph is trusted only if it was closed cleanly and its
checksum still holds. Otherwise it is built again. Once its file cannot be written, it lives in memory until the stop.

A large graph is checked or built in the background. Until then, and while Kùzu is busy, the state answers the walks.

An edge is never deleted, only marked as no longer `live`. After a deletion, Kùzu's checkpoint can drop the table's
other edges, or crash the process.
"""

from __future__ import annotations

import csv
import ctypes
import importlib.util  # noqa: F401  (Kùzu's COPY uses it without importing it)
import json
import logging
import shutil
import threading
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import islice, takewhile
from pathlib import Path
from typing import Any, TypeVar, cast

import kuzu

from treering.errors import StorageError
from treering.graph.backend import FileHistory, Graph, Walk
from treering.graph.embedded import kuzu_files
from treering.graph.embedded.zeroed_memory import zeroed_memory
from treering.graph.file_history import file_key, from_rows, history_key
from treering.graph.model import Relation
from treering.graph.records import Op
from treering.graph.state import IndexedState, InMemoryWalks

log = logging.getLogger("treering")

T = TypeVar("T")
# Yields a snapshot. The function that it is given is called when exactly the snapshot's writes have been queued.
Freeze = Callable[[Callable[[], None]], AbstractContextManager[IndexedState]]

ANOTHER_VERSION = "was written by another version"
_SCHEMA_VERSION = 4
_ENDS: dict[Relation, tuple[str, str]] = {
    "depends_on": ("Event", "Event"),
    "part_of": ("Event", "Event"),
    "about": ("Memory", "Event"),
    "supersedes": ("Memory", "Memory"),
    "links_to": ("Memory", "Memory"),
    "follows": ("Memory", "Memory"),
    "related_to": ("Memory", "Memory"),
    "conflicts_with": ("Memory", "Memory"),
}
_CREATE = {"Event": "CREATE (:Event {id: $a, status: $b})", "Memory": "CREATE (:Memory {id: $a})"}
_DEPTH = 30_000
# From this many rows COPY beats single statements.
_BULK_ROWS = 100
_MAX_CACHED_WALKS, _MAX_CACHED_FILES = 4096, 512
# A start waits for the graph of a store with up to this many nodes, and a walk for this many queued rows.
_AWAITED_ROWS = 2_000
_ENGINE_WAIT_SECONDS = 0.005
_ROWS_AT_ONCE = 100_000
_NO_POSITION = "", -1

# SHORTEST visits each node once. A plain `*` would list every path, which is exponential on stacked diamonds.
_STEPS = f"* SHORTEST 1..{_DEPTH} (r, _ | WHERE r.live)"
_PLAN_PATH = f"[p:depends_on|part_of{_STEPS}]"
_VERSION_PATH = f"[p:supersedes{_STEPS}]"
_UPSTREAM = f"MATCH (:Event {{id: $a}})-{_PLAN_PATH}->(b:Event) RETURN b.id, length(p)"
_DOWNSTREAM = f"MATCH (:Event {{id: $a}})<-{_PLAN_PATH}-(b:Event) RETURN b.id, length(p)"
_OLDER = f"MATCH (:Memory {{id: $a}})-{_VERSION_PATH}->(b:Memory) RETURN b.id, length(p)"
_NEWER = f"MATCH (:Memory {{id: $a}})<-{_VERSION_PATH}-(b:Memory) RETURN b.id, length(p)"


@dataclass
class _Changes:
    """The writes that have not reached Kùzu yet."""

    events: dict[str, str] = field(default_factory=dict)  # new ones, with their status
    statuses: dict[str, str] = field(default_factory=dict)
    memories: list[str] = field(default_factory=list)
    edges: dict[tuple[Relation, str, str], bool] = field(default_factory=dict)  # True to add, False to remove
    files: kuzu_files.FileChanges = field(default_factory=kuzu_files.FileChanges)

    def __len__(self) -> int:
        return len(self.events) + len(self.statuses) + len(self.memories) + len(self.edges) + len(self.files)


class _Closing(Exception):
    """The graph is being closed, so a build in the background stops."""


class KuzuGraph(Graph):
    """The graph of a data folder. All methods but `flush` read the state, so no commit may run meanwhile."""

    def __init__(self, folder: Path, state: IndexedState, freeze: Freeze | None = None) -> None:
        self._freeze = freeze
        self._unopened: tuple[str, int] | None = None  # the position at the start, while the opening is put off
        self._opener: threading.Thread | None = None
        self._closing = False
        self._state_walks = InMemoryWalks(state)
        self._folder = folder
        self._file = folder / "graph.kuzu"
        self._clean_stop_file = folder / "applied.json"
        self._state = state
        self._engine_lock = threading.RLock()
        self._queue_lock = threading.Lock()
        self._queue = _Changes()
        self._walks: dict[tuple[str, str], Walk] = {}
        self._file_histories: dict[tuple[int, int, int, int], FileHistory] = {}
        self._stale = False  # the queue holds something that a walk could see
        self._in_memory = False
        self._database: kuzu.Database | None = None
        self._connection: kuzu.Connection | None = None
        self._statements: dict[str, kuzu.PreparedStatement] = {}

    def open(self, position: tuple[str, int]) -> list[str]:
        sizes = [self._state.size("events"), self._state.size("memories")]
        sizes += [self._state.size("commits", project) for project in self._state.project_names()]
        if self._freeze and sum(sizes) > _AWAITED_ROWS:
            self._unopened, fault = position, self._fault(position, thoroughly=False)
            return [f"The graph {fault}, and is being rebuilt from the journal."] if fault else []
        if (fault := self._reopen(position)) is None:
            return []
        self.rebuild()
        return [f"The graph {fault}, and was rebuilt from the journal."] if position[1] else []

    def _reopen(self, position: tuple[str, int]) -> str | None:
        """Connects to the graph on disk, or says why that cannot be trusted."""
        if fault := self._fault(position):
            return fault
        try:
            self._clean_stop_file.unlink()
            self._connect()
        except (RuntimeError, OSError):
            return "was damaged"
        self._unopened = None
        return None

    def _open_in_background(self, freeze: Freeze) -> None:
        """The store's lock comes before the engine's, so the snapshot is taken without that."""

        def drop_queue() -> None:
            if self._unopened:
                self._take_queue()

        try:
            with self._engine_lock:
                if self._closing or not self._unopened or not (fault := self._reopen(self._unopened)):
                    return
            with freeze(drop_queue) as state, self._engine_lock:
                if self._unopened and not self._closing:
                    self._build(state)
                    log.info("The graph %s, and was rebuilt from the journal.", fault)
        except (StorageError, _Closing) as error:
            if not self._closing:
                log.warning("The graph could not be built, so the table of records answers the walks: %s", error)

    def queue(self, ops: Iterable[Op]) -> None:
        with self._queue_lock:
            for op in ops:
                if op["op"] != "put":
                    key = op["relation"], op["source"], op["target"]
                    # Only real changes are recorded, so a second one for the same edge undoes the first.
                    if self._queue.edges.pop(key, None) is None:
                        self._queue.edges[key] = op["op"] == "link"
                    if op["relation"] in ("depends_on", "part_of", "supersedes"):
                        self._stale = True
                        self._walks.clear()
                        self._file_histories.clear()
                elif op["type"] == "memory":
                    if is_new := "project" in op["set"] and "created_at" in op["set"]:
                        self._queue.memories.append(op["id"])
                    self._queue.files.take(op, self._state, is_new=is_new)
                elif op["type"] == "event" and ("status" in op["set"] or "project" in op["set"]):
                    new = op["set"].keys() >= {"project", "created_at"} or op["id"] in self._queue.events
                    status = self._state.events[op["id"]].status
                    (self._queue.events if new else self._queue.statuses)[op["id"]] = status
                    self._stale = True
            if self._queue.files:
                self._file_histories.clear()

    def flush(self) -> None:
        if self._unopened:
            if self._freeze and not self._opener:
                self._opener = threading.Thread(None, self._open_in_background, "treering-graph", [self._freeze])
                self._opener.daemon = True
                self._opener.start()
            return
        with self._engine_lock:
            changes = self._take_queue()
            if self._connection is None or not changes:
                return
            try:
                self._write(changes)
                if changes.files.forgets_a_commit(self._run):
                    # Only a new file is free of its paths' hashes. The next flush builds that in the background.
                    self._unopened, self._opener = _NO_POSITION, None
            except (RuntimeError, OSError) as error:
                log.warning("The graph could not be written (%s); it will be rebuilt from the journal.", error)
                self._fall_back_to_memory()

    def _take_queue(self) -> _Changes:
        with self._queue_lock:
            changes, self._queue, self._stale = self._queue, _Changes(), False
        return changes

    def upstream(self, event_id: str) -> Walk:
        follows = self._has_edges(event_id, "depends_on", "part_of")
        return self._walk(_UPSTREAM, event_id, self._state_walks.upstream) if follows else {}

    def downstream(self, event_id: str) -> Walk:
        followed = self._state.sources("depends_on", event_id) or self._state.sources("part_of", event_id)
        return self._walk(_DOWNSTREAM, event_id, self._state_walks.downstream) if followed else {}

    def older(self, memory_id: str) -> Walk:
        replaced = self._state.targets("supersedes", memory_id)
        if any(self._has_edges(old, "supersedes") for old in replaced):
            return self._walk(_OLDER, memory_id, self._state_walks.older)
        return dict.fromkeys(sorted(replaced), 1)

    def newer(self, memory_id: str) -> Walk:
        return self._walk(_NEWER, memory_id, self._state_walks.newer) if self._state.supersession(memory_id) else {}

    def open_edges(self, relation: Relation) -> list[tuple[str, str]]:
        unfinished = "r.live AND a.status IN ['todo', 'doing'] AND b.status IN ['todo', 'doing']"
        rows = self._read_if_free(f"MATCH (a:Event)-[r:{relation}]->(b:Event) WHERE {unfinished} RETURN a.id, b.id")
        return self._state_walks.open_edges(relation) if rows is None else [(a, b) for a, b in rows]

    def file_history(self, project: str, path: str, since: int, until: int) -> FileHistory:
        values = file_key(path), history_key(project), since, until
        if (found := self._file_histories.get(values)) is None:
            if len(self._file_histories) >= _MAX_CACHED_FILES:
                self._file_histories.clear()
            # New commits are left to the background, since each takes Kùzu as long as a walk.
            answers = (None if self._queue.files else self._read_if_free(query, *values) for query in kuzu_files.WALKS)
            rows = list(takewhile(lambda each: each is not None, answers))
            found = self._file_histories[values] = (
                from_rows(self._state, *cast(list[list[Any]], rows))
                if len(rows) == len(kuzu_files.WALKS)
                else self._state.file_history(project, path, since, until)
            )
        return found

    def pairs(self, relation: Relation) -> set[tuple[str, str]]:
        with self._engine_lock:
            if self._unopened and self._reopen(self._unopened):
                self.rebuild()
        self.flush()
        return {(a, b) for a, b in self._read(f"MATCH (a)-[r:{relation}]->(b) WHERE r.live RETURN a.id, b.id")}

    def close(self, position: tuple[str, int]) -> None:
        self._closing = True
        with self._engine_lock:
            if self._unopened and (position == self._unopened or self._reopen(self._unopened)):
                self._disconnect()
                return
            self.flush()
            if self._connection is not None:
                self._disconnect()
                if not (self._in_memory or self._unopened):
                    with suppress(OSError):
                        self._clean_stop_file.write_text(json.dumps(self._fingerprint(position)))

    def _has_edges(self, node_id: str, *relations: Relation) -> bool:
        return any(self._state.targets(relation, node_id) for relation in relations)

    def _walk(self, query: str, start: str, otherwise: Callable[[str], Walk]) -> Walk:
        if (walk := self._walks.get((query, start))) is None:
            if len(self._walks) >= _MAX_CACHED_WALKS:
                self._walks.clear()
            rows = self._read_if_free(query, start)
            walk = otherwise(start) if rows is None else dict(sorted(rows, key=lambda row: (row[1], row[0])))
            self._walks[query, start] = walk
        return walk

    def _read_if_free(self, query: str, *values: object) -> list[list[Any]] | None:
        """Returns None rather than wait for a build, or for the rows of a large write."""
        behind = self._unopened or (self._stale and len(self._queue) > _AWAITED_ROWS)
        if behind or not self._engine_lock.acquire(timeout=_ENGINE_WAIT_SECONDS):
            return None
        try:
            return None if self._unopened else self._read(query, *values)
        finally:
            self._engine_lock.release()

    def _read(self, query: str, *values: object) -> list[list[Any]]:
        with self._engine_lock:
            if self._stale:
                self.flush()
            if self._connection is not None:
                try:
                    return self._run(query, *values)
                except RuntimeError as error:
                    log.warning("The graph could not be read (%s); rebuilding it from the journal.", error)
            self.rebuild()
            return self._run(query, *values)

    def _run(self, query: str, *values: object) -> list[list[Any]]:
        assert self._connection is not None
        if values and query not in self._statements:
            self._statements[query] = kuzu.PreparedStatement(self._connection, query)
        statement = self._statements[query] if values else query
        result = cast(kuzu.QueryResult, self._connection.execute(statement, dict(zip("abcde", values, strict=False))))
        try:
            return cast(list[list[Any]], result.get_all())
        finally:
            result.close()

    @zeroed_memory()
    def _write(self, changes: _Changes) -> None:
        added: dict[str, list[tuple[str, ...]]] = {
            "Event": list(changes.events.items()),
            "Memory": [(memory_id,) for memory_id in changes.memories],
        }
        statements = [("MATCH (e:Event {id: $a}) SET e.status = $b", list(changes.statuses.items()))]
        for relation, (source, target) in _ENDS.items():
            edges = [(key[1:], adding) for key, adding in changes.edges.items() if key[0] == relation]
            added[relation] = [pair for pair, adding in edges if adding]
            match = f"MATCH (:{source} {{id: $a}})-[r:{relation}]->(:{target} {{id: $b}})"
            statements.append((f"{match} SET r.live = false", [pair for pair, adding in edges if not adding]))
        for table, rows in added.items():
            self._insert(table, _CREATE.get(table) or _create_edge_statement(cast(Relation, table)), rows)
        for statement, pairs in statements:
            self._run_each(statement, pairs)
        changes.files.write(self._run, self._insert)

    def _insert(self, table: str, statement: str, rows: Sequence[tuple[object, ...]]) -> None:
        if len(rows) >= _BULK_ROWS and not self._in_memory:
            self._copy(table, rows)
        else:
            self._run_each(statement, rows)

    def _run_each(self, statement: str, rows: Iterable[tuple[object, ...]]) -> None:
        if rows:
            self._run("BEGIN TRANSACTION")
            for row in rows:
                self._run(statement, *row)
            self._run("COMMIT")

    def _copy(self, table: str, rows: Sequence[tuple[object, ...]]) -> None:
        path = self._folder / "rows.csv"
        with path.open("w", newline="") as file:
            csv.writer(file).writerows(rows)
        # COPY takes its path as a pattern, in a string literal.
        pattern = "".join(f"[{c}]" if c in "*?[" else f"\\{c}" if c in "\\'" else c for c in str(path))
        columns = "()" if table in _ENDS else ""  # an edge's row has only its ends
        self._run(f"COPY {table}{columns} FROM '{pattern}' (header=false, auto_detect=false)")
        path.unlink()

    def rebuild(self) -> None:
        with self._engine_lock:
            self._take_queue()
            self._build(self._state)

    @zeroed_memory()
    def _build(self, state: IndexedState) -> None:
        self._disconnect()
        for last_try in (True,) if self._in_memory else (False, True):
            try:
                self._create(state)
                self._unopened = None
                return
            except (RuntimeError, OSError) as error:
                self._fall_back_to_memory()
                if last_try:
                    raise StorageError(
                        f"The graph cannot be built: {error}.", "Check the free disk space and memory."
                    ) from error
            except BaseException:
                self._disconnect()  # half a graph must neither answer nor be marked as closed cleanly
                raise

    def _create(self, state: IndexedState) -> None:
        if self._folder.is_file():
            self._folder.unlink()
        shutil.rmtree(self._folder, ignore_errors=True)
        if not self._in_memory:
            self._folder.mkdir(mode=0o700)
        self._connect()
        self._run("CREATE NODE TABLE Event(id STRING PRIMARY KEY, status STRING)")
        self._run("CREATE NODE TABLE Memory(id STRING PRIMARY KEY)")
        for relation, (source, target) in _ENDS.items():
            self._run(f"CREATE REL TABLE {relation}(FROM {source} TO {target}, live BOOLEAN DEFAULT true)")
        for statement in kuzu_files.TABLES:
            self._run(statement)
        for events in self._batches(state.events.values()):
            self._write(_Changes(events={event.id: event.status for event in events}))
        for memory_ids in self._batches(state.memories):
            self._write(_Changes(memories=memory_ids))
        for relation in _ENDS:
            for pairs in self._batches(state.pairs(relation)):
                self._write(_Changes(edges={(relation, *pair): True for pair in pairs}))
        for touches in self._batches(state.touches()):
            self._write(_Changes(files=kuzu_files.FileChanges(touches)))

    def _batches(self, rows: Iterable[T]) -> Iterator[list[T]]:
        rest = iter(rows)
        while batch := list(islice(rest, _ROWS_AT_ONCE)):
            if self._closing:
                raise _Closing
            yield batch

    def _fall_back_to_memory(self) -> None:
        """Gives up the file and leaks its handles: closing after a failed write makes Kùzu abort the process."""
        if not self._in_memory:
            log.warning("The graph's file cannot be written, so the graph is kept in memory until the next start.")
            ctypes.pythonapi.Py_IncRef(ctypes.py_object((self._statements, self._connection, self._database)))
            self._statements, self._connection, self._database = {}, None, None
        self._in_memory = True
        self._disconnect()

    @zeroed_memory()
    def _connect(self) -> None:
        place = ":memory:" if self._in_memory else self._file
        # Without both sizes Kùzu maps 8 TB, which fails under a memory cap.
        self._database = kuzu.Database(place, buffer_pool_size=256 * 2**20, max_db_size=2**32, max_num_threads=1)
        self._connection = kuzu.Connection(self._database)
        self._run(f"CALL var_length_extend_max_depth={_DEPTH}")

    @zeroed_memory()
    def _disconnect(self) -> None:
        self._statements.clear()
        for handle in (self._connection, self._database):
            if handle is not None:
                handle.close()
        self._connection = self._database = None

    def _fault(self, position: tuple[str, int], *, thoroughly: bool = True) -> str | None:
        """Says why the graph on disk cannot be trusted at this journal position, or returns None if it can."""
        if position == _NO_POSITION:
            return "held a forgotten commit"
        if not self._file.is_file():
            return "was missing"
        if not self._clean_stop_file.exists():
            return "was not closed cleanly"
        try:
            recorded = json.loads(self._clean_stop_file.read_bytes())
            expected = self._fingerprint(position, None if thoroughly else recorded["files"])
            if recorded["files"] != expected["files"]:
                return "was damaged"
            if recorded["schema"] != _SCHEMA_VERSION:
                return ANOTHER_VERSION
            return None if recorded == expected else "did not match the journal"
        except (OSError, ValueError, KeyError, TypeError):
            return "was damaged"

    def _fingerprint(self, position: tuple[str, int], files: dict[str, int] | None = None) -> dict[str, object]:
        if files is None:
            files = {path.name: _checksum(path) for path in self._folder.iterdir() if path != self._clean_stop_file}
        return {"schema": _SCHEMA_VERSION, "store": position[0], "seq": position[1], "files": files}


def _checksum(path: Path) -> int:
    crc = 0
    with path.open("rb") as file:
        for block in iter(partial(file.read, 2**20), b""):
            crc = zlib.crc32(block, crc)
    return crc


def _create_edge_statement(relation: Relation) -> str:
    source, target = _ENDS[relation]
    return f"MATCH (x:{source} {{id: $a}}), (y:{target} {{id: $b}}) CREATE (x)-[:{relation}]->(y)"
