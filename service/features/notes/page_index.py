"""The notes' own database: which page holds which entry, and how each file looked when it was last seen."""

from __future__ import annotations

import json
import logging
import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from treering.errors import StorageError
from treering.graph.reader import Reader

log = logging.getLogger("treering")

INDEX_PAGE = "_index.md"
# The revision of an entry that is not in its file yet, and so cannot have been removed from it.
UNWRITTEN = 2**31
_KEPT_EDITS = 200
_KEPT_PAGES = 200
_KEPT_PLACES = 20_000
_IDS_AT_ONCE = 2_000
_CHECKED_BYTES = 8 * 2**20  # in a larger file, damage is found when it is read
_NO_DAMAGE = {sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_BUSY}
# `kept` has each page as JSON. The database derives these from it, so they hold whichever release has written.
_DERIVED = """
BEGIN;
UPDATE kept SET key = replace(json_extract(value, '$.project'), '/', char(9)) || '/' || json_extract(value, '$.name')
    WHERE instr(key, '/');
CREATE TABLE pages (key TEXT PRIMARY KEY, signature TEXT, event TEXT, size INTEGER) WITHOUT ROWID;
CREATE INDEX memory_pages ON pages (key, size) WHERE event = '';
CREATE TABLE places (id TEXT PRIMARY KEY, key TEXT) WITHOUT ROWID;
CREATE INDEX places_by_page ON places (key);
CREATE TRIGGER page_saved AFTER INSERT ON kept WHEN instr(new.key, '/') BEGIN
    REPLACE INTO pages SELECT new.key, json_extract(new.value, '$.signature'), json_extract(new.value, '$.event'),
        count(*) FROM json_each(new.value, '$.entries');
    DELETE FROM places WHERE key = new.key AND id <> json_extract(new.value, '$.event')
        AND id NOT IN (SELECT key FROM json_each(new.value, '$.entries'));
    REPLACE INTO places SELECT id, new.key FROM (
        SELECT key AS id FROM json_each(new.value, '$.entries') UNION ALL SELECT json_extract(new.value, '$.event')
    ) WHERE id <> '' AND id NOT IN (SELECT id FROM places WHERE key = new.key);
END;
CREATE TRIGGER page_dropped AFTER DELETE ON kept BEGIN
    DELETE FROM pages WHERE key = old.key;
    DELETE FROM places WHERE key = old.key;
END;
CREATE INDEX settings ON kept (key) WHERE NOT instr(key, '/');
REPLACE INTO kept SELECT key, value FROM kept ORDER BY key;
COMMIT;
"""


@dataclass(eq=False)
class NotePage:
    """What is known of one Markdown file in a project's notes folder."""

    project: str
    name: str  # its path in the project's folder
    signature: str = ""  # of its file when that was last read or written; empty if there is none
    revision: int = 0
    event: str = ""  # the id of the event that it shows, if any
    # For each memory, the revision from which it has looked as it does, and a digest of its labels.
    entries: dict[str, tuple[int, str]] = field(default_factory=dict)
    # What recent saves of this file did, by which an undo is told from an editor that missed someone else's change.
    successors: dict[str, str] = field(default_factory=dict)  # each memory's next version, or "" if it was removed
    typed_at: dict[str, int] = field(default_factory=dict)  # for each new memory, the revision that it was typed into
    typed_values: dict[str, str] = field(default_factory=dict)  # digests, by a memory's id or an event's field

    def drop_old_edits(self) -> None:
        """Keeps only the latest edits, further back than which no editor undoes."""
        for edits in self.successors, self.typed_at, self.typed_values:
            for key in list(edits)[:-_KEPT_EDITS]:
                del edits[key]

    def __str__(self) -> str:
        """Describes the page for the log. The log holds no text of the user's, which a page's name may be."""
        return f"the page of {self.event}" if self.event else f"a page of {self.project}"


class PageIndex:
    """The pages and a few settings, in SQLite. Pages are loaded when they are asked for, and stay until `release`.

    It holds no memory's text. The caller serialises its use.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._database: sqlite3.Connection | None = None  # for reading
        self._inode: int | None = None  # of the open file, unless that has been found damaged
        self._unsaved: dict[str, Any] = {}
        self.settings: dict[str, Any] = {}
        # These two come before the database. None stands for a page that is dropped, or a node that is on none.
        self._pages: dict[str, NotePage | None] = {}
        self._places: dict[str, NotePage | None] = {}
        self._saved: dict[str, int] = {}  # the hash of each loaded page's row

    @property
    def is_lost(self) -> bool:
        """Whether the file has been deleted, replaced or found damaged since `load`, which is then due again."""
        try:
            return self._path.stat().st_ino != self._inode
        except FileNotFoundError:
            return True

    def load(self) -> None:
        """Opens the database and reads the settings. A damaged one is deleted, and the index starts empty."""
        watches = self.settings.get("watches")
        try:
            try:
                self._open(check=self._database is not None)
            except sqlite3.DatabaseError as error:
                if getattr(error, "sqlite_errorcode", 0) & 0xFF in _NO_DAMAGE:
                    raise
                log.warning("%s cannot be read (%s). It is made anew; add the watched paths again.", self._path, error)
                self._path.unlink(missing_ok=True)
                self._open(check=False)
        except sqlite3.Error as error:
            raise self._failure(error) from None
        if watches and "watches" not in self.settings:
            self.set("watches", watches)

    def _open(self, *, check: bool) -> None:
        self.close()
        self._unsaved, self._pages, self._places, self._saved = {}, {}, {}, {}
        self._database = database = self._connect()
        if check or self._path.stat().st_size < _CHECKED_BYTES:
            (verdict,) = database.execute("PRAGMA integrity_check(1)").fetchone()
            if verdict != "ok":
                raise sqlite3.DatabaseError("it fails its check")
        if not database.execute("SELECT 1 FROM sqlite_master WHERE name = 'places'").fetchall():
            with database:
                database.executescript(_DERIVED)
        rows = database.execute("SELECT key, value FROM kept WHERE NOT instr(key, '/')").fetchall()
        self.settings, self._inode = {key: json.loads(value) for key, value in rows}, self._path.stat().st_ino

    def close(self) -> None:
        """Closes the database, until the next `load`."""
        self._inode = None
        if self._database:
            self._database.close()

    def store_id(self) -> str | None:
        """Returns the id of the store that the pages show, if that is known. It needs no `load`."""
        if not self._path.exists():  # the file would tell a node of a shared store that its notes are in use
            return None
        with suppress(sqlite3.Error, OSError), closing(self._connect()) as database:
            for (position,) in database.execute("SELECT value FROM kept WHERE key = 'position'"):
                return str(json.loads(position)[0])
        return None

    def find(self, project: str, name: str) -> NotePage | None:
        """Returns the page of that name, or None."""
        return self._by_key(_key(project, name))

    def page(self, project: str, name: str) -> NotePage:
        """Returns the page of that name, which is added if it is new."""
        page = self._pages[_key(project, name)] = self.find(project, name) or NotePage(project, name)
        return page

    def page_of(self, node_id: str) -> NotePage | None:
        """Returns the page that shows an event or a memory, or None."""
        if node_id in self._places:
            return self._places[node_id]
        return next((self._by_key(key) for (key,) in self._read("SELECT key FROM places WHERE id = ?", node_id)), None)

    def signatures(self, project: str) -> dict[str, str]:
        """Returns the signature of each of a project's pages, by name."""
        stored = self._column("signature FROM pages WHERE", project)
        return stored | {page.name: page.signature for page in self._loaded(project)}

    def sizes(self, project: str) -> dict[str, int]:
        """Returns the number of entries on each of a project's pages that shows no event, by name."""
        stored = self._column("size FROM pages WHERE event = '' AND", project)
        return stored | {page.name: len(page.entries) for page in self._loaded(project) if not page.event}

    def saved_ids(self) -> Iterator[str]:
        """Yields the ids that the saved pages show, page by page."""
        query, last = "SELECT key, id FROM places WHERE (key, id) > (?, ?) ORDER BY key, id LIMIT ?", ("", "")
        while rows := self._read(query, *last, _IDS_AT_ONCE):
            yield from (node_id for _, node_id in rows)
            last = rows[-1]

    def pages_linking_to(self, reader: Reader, event_id: str) -> list[NotePage]:
        """Returns the pages that show an event's title and page name in a link."""
        linking = (*reader.sources("depends_on", event_id), *reader.sources("part_of", event_id))
        return list(filter(None, map(self.page_of, linking)))

    def show_event(self, event_id: str, page: NotePage) -> None:
        """Makes a page the one of an event."""
        page.event, self._places[event_id] = event_id, page

    def put(self, memory_id: str, page: NotePage, instead_of: str = "") -> None:
        """Moves a memory's entry to the end of a page, or into the place of the entry `instead_of`."""
        self.remove(memory_id)
        self._places[memory_id] = page
        if instead_of in page.entries:
            page.entries = {memory_id if key == instead_of else key: seen for key, seen in page.entries.items()}
            self._places[instead_of] = None
        page.entries[memory_id] = UNWRITTEN, ""

    def remove(self, memory_id: str) -> None:
        """Removes a node from its page, if it is on one."""
        if page := self.page_of(memory_id):
            page.entries.pop(memory_id, None)
            self._places[memory_id] = None

    def mark_unsaved(self, page: NotePage) -> None:
        """Has the next `save` store a page."""
        self._unsaved[_key(page.project, page.name)] = vars(page)

    def drop_page(self, page: NotePage) -> None:
        """Removes a page from the index."""
        key = _key(page.project, page.name)
        self._pages[key] = self._unsaved[key] = None

    def set(self, key: str, value: object) -> None:
        """Changes a setting, which the next `save` stores."""
        self.settings[key] = self._unsaved[key] = value

    def save(self) -> None:
        """Writes the changed pages and settings in one transaction."""
        if not self._unsaved:
            return
        saved = {}
        try:
            with closing(self._connect()) as database, database:
                for key, value in self._unsaved.items():
                    if value is None:
                        database.execute("DELETE FROM kept WHERE key = ?", (key,))
                    else:
                        database.execute("REPLACE INTO kept VALUES (?, ?)", (key, row := json.dumps(value)))
                        saved[key] = hash(row)
        except sqlite3.Error as error:
            raise self._failure(error) from None
        self._saved |= dict.fromkeys(self._unsaved, 0) | saved
        self._unsaved.clear()

    def release(self) -> None:
        """Saves and unloads the pages, if many are loaded. The caller must hold on to none of them."""
        if len(self._pages) > _KEPT_PAGES or len(self._places) > _KEPT_PLACES:
            for key, page in self._pages.items():
                if page and hash(json.dumps(vars(page))) != self._saved.get(key):
                    self.mark_unsaved(page)
            self.save()
            self._pages, self._places, self._saved = {}, {}, {}

    def scrub(self) -> None:
        """Writes the file anew, since a row that has moved can leave a dropped page's name behind."""
        with suppress(sqlite3.Error), closing(self._connect()) as database:
            database.execute("VACUUM")

    def _by_key(self, key: str) -> NotePage | None:
        if key not in self._pages:
            for (row,) in self._read("SELECT value FROM kept WHERE key = ?", key):
                try:
                    self._pages[key], self._saved[key] = NotePage(**json.loads(row)), hash(row)
                except (ValueError, TypeError):  # its file is then read as a new page
                    self._pages[key] = self._unsaved[key] = None
        return self._pages.get(key)

    def _loaded(self, project: str) -> Iterator[NotePage]:
        return (page for page in self._pages.values() if page and page.project == project)

    def _column(self, query: str, project: str) -> dict[str, Any]:
        """Returns a value for each of a project's pages that is not loaded, by name."""
        start = _key(project, "")
        rows = self._read(f"SELECT key, {query} key > ? AND key < ?", start, f"{start[:-1]}0")
        return {key.removeprefix(start): value for key, value in rows if key not in self._pages}

    def _read(self, query: str, *values: object) -> list[Any]:
        try:
            return self._database.execute(query, values).fetchall() if self._database else []
        except UnicodeEncodeError:  # a file's name that is not text, which no page has
            return []
        except sqlite3.Error as error:
            raise self._failure(error) from None

    def _failure(self, error: sqlite3.Error) -> StorageError:
        if getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            self._inode = None
        return StorageError(f"{self._path} cannot be written: {error}.", "Check the disk and its rights.")

    def _connect(self) -> sqlite3.Connection:
        self._path.touch(0o600)
        database = sqlite3.connect(self._path, check_same_thread=False)
        # A page is named after its event, which may be forgotten.
        database.execute("PRAGMA secure_delete = ON")
        database.execute("CREATE TABLE IF NOT EXISTS kept (key TEXT PRIMARY KEY, value TEXT)")
        return database


def _key(project: str, name: str) -> str:
    """A tab, which no project's name has, stands for a slash in one."""
    return "/".join((project.replace("/", "\t"), name))
