"""The read model of a data folder: the state in a SQLite file, which notes how far it has followed the journal.

The journal is written first, so the file can lag but never lead. A file that is missing, damaged or another
journal's is built again. Once the file cannot be written, the tables live in memory until the stop.
"""

from __future__ import annotations

import logging
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import pairwise
from pathlib import Path

from treering.errors import StorageError
from treering.graph import sql_state
from treering.graph.embedded.journal import Bookmark, FileJournal
from treering.graph.embedded.sqlite_connection import DamagedRecords, SqliteConnection
from treering.graph.records import HistoryEntry, Op, Record, history_entries, mentioned_ids
from treering.graph.sql_state import Session, SqlState
from treering.graph.transaction import Transaction

log = logging.getLogger("treering")

FILE_NAME = "records.db"
_TABLES = (
    *sql_state.TABLES,
    "CREATE TABLE lines (seq INTEGER PRIMARY KEY, start INTEGER NOT NULL)",
    "CREATE TABLE mentions (id TEXT, seq INTEGER, PRIMARY KEY (id, seq)) WITHOUT ROWID",
    # A `Bookmark`, and whether forgotten text may be left in the file.
    "CREATE TABLE applied (store, seq, start, end, line_crc, crc, unscrubbed)",
    "INSERT INTO applied VALUES ('', 0, 0, 0, 0, 0, 0)",
    f"PRAGMA user_version = {sql_state.VERSION}",
)
_MISMATCH = "did not match the journal"
_SUFFIXES = ("", "-wal", "-shm")
# Up to this size the file is checked whole at the start. In a larger one, damage is found when it is read.
_CHECKED_BYTES = 4 * 2**20
_LOG_BYTES = 8 * 2**20
_WRITER_CACHE_BYTES = 8 * 2**20
_OPS_PER_COMMIT = 20_000
_IDS_AT_ONCE = 400
_REPORT_SECONDS = 1.0


_Records = Callable[[Bookmark | None], Iterator[tuple[Record, Bookmark]]]


class _Session(Session):
    database: SqliteConnection


class _NotWritten(Exception):
    """The tables failed while they followed the journal, which itself is sound so far."""


class RecordTables:
    """`state` shows the writer's thread its own changes, and every other thread the last commit.

    Only the thread whose turn it is to write may call the methods, apart from `snapshot` and `mentioning`.
    """

    def __init__(self, folder: Path, journal: FileJournal) -> None:
        self.path, self._journal = folder / FILE_NAME, journal
        self._progress = folder / "progress"  # a client that waits for the start shows this file's text
        self.notices: list[str] = []
        self.is_damaged = False  # a read has found that, and `repair` is due
        self.is_unscrubbed = False  # `scrub` is due
        self._files: list[tuple[int, int]] = []  # the identities of the open files
        self._writing_thread: int | None = None
        self._reader = self._writer = self._in_memory()
        self.state = SqlState(lambda: self._writer if threading.get_ident() == self._writing_thread else self._reader)
        self.committed = SqlState(lambda: self._reader)

    @property
    def is_isolated(self) -> bool:
        """Whether a write in progress is hidden from other threads. In memory it is not."""
        return self._reader is not self._writer

    def open(self) -> None:
        """Opens the file and the journal, and applies the records that the file lacks."""
        try:
            self._open()
        finally:
            with suppress(OSError):
                self._progress.unlink()

    def _open(self) -> None:
        session, fault = self._trusted_file()
        if session:
            try:
                self._follow(session, self._journal.resume)
                self._use(session)
            except _NotWritten as failure:
                if isinstance(failure.__cause__, DamagedRecords):
                    fault = "was damaged"
                else:
                    self._move_to_memory(session, self._journal.resume)
            finally:
                if session is not self._writer:
                    session.database.close()
        if fault:
            # If it is the journal that is damaged, the start must stop and change nothing.
            for _ in self._journal.resume() if fault == _MISMATCH else ():
                pass
            self._build(self._journal.resume)
            if self._journal.seq:
                self.notices.append(f"The table of records {fault}, and was rebuilt from the journal.")
        self.is_damaged = False
        self.is_unscrubbed = bool(self._writer.database.run("SELECT unscrubbed FROM applied")[0][0])
        self.scrub()

    def repair(self) -> None:
        """Builds the tables again. If the journal is damaged too, this raises and they stay as they are."""
        for _ in self._journal.read_on():
            pass
        self._build(self._journal.read_on)
        log.warning("The table of records was damaged, and was rebuilt from the journal.")
        self.is_damaged = False

    def begin(self) -> None:
        """Starts a write, which must end with `commit` or `roll_back`."""
        if self._writing_thread is not None:
            raise RuntimeError("A transaction cannot be opened inside another.")
        self._writer.database.run("BEGIN")
        self._writing_thread = threading.get_ident()

    def roll_back(self) -> None:
        """Drops the write in progress."""
        self._writing_thread = None
        _roll_back(self._writer)

    def check(self) -> None:
        """Raises if a statement of the write in progress has failed, even if its caller went on."""
        self._writer.database.run("SELECT 1")

    def prepare(self, tx: Transaction) -> None:
        """Notes where the journal has put a transaction's record. Readers see nothing of it until `commit`."""
        run, mark = self._writer.database.run, self._journal.bookmark
        if not (tx.ops or tx.erased):
            return
        with suppress(StorageError):  # the connection then refuses the commit
            if tx.erased:
                shift, moved = 0, [*self._journal.resized, (mark.seq, 0)]
                for (after, growth), (last, _) in pairwise(moved):
                    shift += growth
                    run("UPDATE lines SET start = start + ? WHERE seq > ? AND seq <= ?", shift, after, last)
                run("UPDATE applied SET unscrubbed = 1")
            _index(self._writer, mark, tx.ops, tx.past)
            _note(self._writer, mark)

    def commit(self, tx: Transaction) -> None:
        """Shows the write to readers. The journal has it already, so if the file fails, the tables move to memory."""
        writer, reader, self._writing_thread = self._writer, self._reader, None
        try:
            with reader.lock:
                writer.database.run("COMMIT")
                if reader is not writer:
                    reader.evict(writer.changed)
            writer.changed.clear()
            self.is_unscrubbed |= bool(tx.erased)
        except StorageError:
            _roll_back(writer)
            self._move_to_memory(None if tx.erased or self.is_damaged else writer, self._journal.read_on)

    def tidy(self) -> None:
        """Moves the file's log into the file once that is long. Readers need not wait for this."""
        with suppress(OSError, StorageError):
            if self.is_isolated and os.path.getsize(f"{self.path}-wal") > _LOG_BYTES:
                self._writer.database.run("PRAGMA wal_checkpoint(PASSIVE)")

    def scrub(self) -> None:
        """Clears forgotten text from the file and its log. While an earlier snapshot is open, `is_unscrubbed` stays.

        The file is written anew, since even with `secure_delete` a page can keep a copy of a row that has moved.
        """
        if not self.is_unscrubbed:
            return
        if not self.is_isolated:
            self._delete_files()
            self.is_unscrubbed = os.path.exists(self.path)
            return
        run = self._writer.database.run
        try:
            if run("SELECT unscrubbed FROM applied")[0][0] == 1:
                run("VACUUM")
                run("UPDATE applied SET unscrubbed = 2")
            if not run("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]:
                run("UPDATE applied SET unscrubbed = 0")
                self.is_unscrubbed = False
        except StorageError:
            self._move_to_memory(None if self.is_damaged else self._writer, self._journal.read_on)

    @contextmanager
    def snapshot(self) -> Iterator[tuple[SqlState, Bookmark] | None]:
        """Yields the last committed state and its place in the journal, or None if no file holds it."""
        found, files = None, self._files
        with ExitStack() as stack:
            with suppress(StorageError):
                if self.is_in_place():
                    database = stack.enter_context(closing(SqliteConnection(self.path, self._on_damage)))
                    session = _Session(database, _WRITER_CACHE_BYTES)
                    database.run("BEGIN")
                    found = SqlState(lambda: session), _bookmark(session)
            yield found if files is self._files else None  # or a rebuild has begun meanwhile

    def is_in_place(self) -> bool:
        """Tells whether the files on the disk are still those that are open."""
        return self._files == self._identities() != []

    def mentioning(self, node_id: str, last: int) -> Iterable[HistoryEntry]:
        """Returns the history of the records up to `last` that change a node or one of its edges."""
        reader = self._reader
        with reader.lock:
            query = "SELECT seq, start FROM mentions JOIN lines USING (seq) WHERE id = ? AND seq <= ? ORDER BY seq"
            places = reader.database.run(query, node_id, last)
        records = self._journal.records_at(places)
        if records is None:  # the journal is being rewritten, or is damaged
            return self._journal.mentioning(node_id)
        return [entry for record in records for entry in history_entries(record)]

    def start_of(self, seq: int) -> int | None:
        """Returns where a record begins in the journal."""
        reader = self._reader
        with reader.lock:
            return next((start for (start,) in reader.database.run("SELECT start FROM lines WHERE seq = ?", seq)), None)

    def close(self) -> None:
        """Closes the file."""
        for session in self._reader, self._writer:
            with session.lock:
                session.database.close()

    def _on_damage(self) -> None:
        self.is_damaged = True

    def _trusted_file(self) -> tuple[_Session | None, str]:
        """Returns a session on the file if that can be used with this journal, and else why not."""
        if not self.path.is_file():
            return None, "was missing"
        session, fault = None, "was damaged"
        with suppress(StorageError, IndexError, TypeError):
            session = self._connect()
            run = session.database.run
            if (version := run("PRAGMA user_version")[0][0]) != sql_state.VERSION:
                fault = "was written by another version" if version else fault
            elif self.path.stat().st_size > _CHECKED_BYTES or run("PRAGMA integrity_check(1)") == [("ok",)]:
                if not (mark := _bookmark(session)).seq or self._journal.holds(mark):
                    return session, ""
                fault = _MISMATCH
        if session:
            session.database.close()
        return None, fault

    def _connect(self) -> _Session:
        return _Session(SqliteConnection(self.path, self._on_damage, writes=True), _WRITER_CACHE_BYTES)

    def _in_memory(self) -> _Session:
        return _Session(SqliteConnection(None, self._on_damage, writes=True))

    def _build(self, records: _Records) -> None:
        """Makes a new file. Sessions on the old one, which is only unlinked, answer until it is done."""
        session = None
        try:
            try:
                self._delete_files()
                if self.path.parent.is_file():
                    self.path.parent.unlink()
                self.path.parent.mkdir(mode=0o700, exist_ok=True)
                self.path.touch(0o600)
                session = self._connect()
                _create_tables(session)
            except (OSError, StorageError) as error:
                raise _NotWritten from error
            self._follow(session, records)
            self._use(session)
        except _NotWritten:
            self._move_to_memory(None, records)
        finally:
            if session and session is not self._writer:
                session.database.close()

    def _move_to_memory(self, source: _Session | None, records: _Records) -> None:
        """Gives up the file, and deletes it, since it would keep what is forgotten from now on."""
        log.warning("The table of records cannot be written, so it is kept in memory until the next start.")
        self._delete_files()
        session = self._in_memory()
        with suppress(StorageError):
            if source:
                _roll_back(source)
                source.database.copy_to(session.database)
        if not session.database.run("PRAGMA user_version")[0][0]:
            _create_tables(session)
        self.is_damaged = True  # until it has caught up
        try:
            self._follow(session, records)
        except _NotWritten as failure:
            raise StorageError("The table of records cannot be built.", "Check the free memory.") from failure
        self._reader = self._writer = session
        self.is_damaged, self.is_unscrubbed = False, os.path.exists(self.path)

    def _use(self, writer: _Session) -> None:
        try:
            reader = _Session(SqliteConnection(self.path, self._on_damage))
            _bookmark(reader)  # opens the log too, while it is certain to be there
        except StorageError as error:
            raise _NotWritten from error
        self._reader, self._writer, self._files = reader, writer, self._identities()

    def _follow(self, session: _Session, records: _Records) -> None:
        """Applies the records after the session's last. It commits now and then, so a kill loses little work."""
        state, run = SqlState(lambda: session), session.database.run
        with _writing():
            applied = _bookmark(session)
            run("PRAGMA cache_size = -65536")
            run("BEGIN")
        pending, reported = 0, time.monotonic()
        for record, mark in records(applied if applied.seq else None):
            with _writing():
                for op in record["ops"]:
                    state.apply(op)
                session.changed.clear()
                _index(session, mark, record["ops"], record.get("past", ()))
                if (pending := pending + len(record["ops"]) + 1) >= _OPS_PER_COMMIT:
                    pending = 0
                    _note(session, mark)
                    for statement in "COMMIT", "PRAGMA wal_checkpoint(PASSIVE)", "BEGIN":
                        run(statement)
            if time.monotonic() - reported > _REPORT_SECONDS:
                reported = time.monotonic()
                self._report(mark)
        with _writing():
            _note(session, self._journal.bookmark)
            for statement in "COMMIT", "PRAGMA cache_size = -8192", "PRAGMA shrink_memory":
                run(statement)

    def _report(self, mark: Bookmark) -> None:
        done = 100 * mark.end // max(self._journal.length(), mark.end)
        text = f"reading the journal: {done}% ({mark.seq:,} records)"
        log.info("%s", text)
        with suppress(OSError):
            self._progress.write_text(text)

    def _delete_files(self) -> None:
        self._files = []
        for suffix in _SUFFIXES[::-1]:
            with suppress(OSError):
                os.unlink(f"{self.path}{suffix}")

    def _identities(self) -> list[tuple[int, int]]:
        with suppress(OSError):
            return [(found.st_dev, found.st_ino) for found in (os.stat(f"{self.path}{end}") for end in _SUFFIXES)]
        return []


@contextmanager
def stored_state(folder: Path, position: tuple[str, int]) -> Iterator[SqlState | None]:
    """Yields the state in a file that no service has open, or None if it is absent or not at that position."""
    if not (folder / FILE_NAME).is_file():
        yield None
        return
    with closing(SqliteConnection(folder / FILE_NAME, lambda: None)) as database:
        if database.run("PRAGMA integrity_check(1)") != [("ok",)]:
            raise database.damaged("it fails SQLite's own check")
        session = _Session(database)
        current = database.run("PRAGMA user_version") == [(sql_state.VERSION,)]
        yield SqlState(lambda: session) if current and _bookmark(session)[:2] == tuple(position) else None


@contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except StorageError as error:
        raise _NotWritten from error


def _create_tables(session: _Session) -> None:
    for statement in "BEGIN", *_TABLES, "COMMIT":
        session.database.run(statement)


def _roll_back(session: _Session) -> None:
    with session.lock:
        if session.changed or session.database.is_broken:
            session.clear()
        session.changed.clear()
        session.database.roll_back()


def _bookmark(session: _Session) -> Bookmark:
    return Bookmark(*session.database.run("SELECT store, seq, start, end, line_crc, crc FROM applied")[0])


def _note(session: _Session, mark: Bookmark) -> None:
    session.database.run("UPDATE applied SET store = ?, seq = ?, start = ?, end = ?, line_crc = ?, crc = ?", *mark)


def _index(session: _Session, mark: Bookmark, ops: list[Op], past: Iterable[HistoryEntry]) -> None:
    """Notes where a record is, and the nodes that it changes or joins."""
    session.database.run("INSERT INTO lines VALUES (?, ?)", mark.seq, mark.start)
    ids = mentioned_ids(ops, past)
    for at in range(0, len(ids), _IDS_AT_ONCE):
        some = [value for key in ids[at : at + _IDS_AT_ONCE] for value in (key, mark.seq)]
        session.database.run("INSERT INTO mentions VALUES " + ", ".join(["(?, ?)"] * (len(some) // 2)), *some)
