"""A data folder's vectors: a mapped file that takes every write, and a LanceDB table with the index over them."""

from __future__ import annotations

import json
import logging
import os
import shutil
import subprocess
import sys
import threading
import time
import zlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from treering import portable
from treering.atomic import remove_drafts, replace_file
from treering.embeddings.encoder import Vectors
from treering.embeddings.vectors import lance_table
from treering.embeddings.vectors.lance_table import CONTENTS_FILE, TABLE, Contents, Index
from treering.embeddings.vectors.table import Keys, VectorTable
from treering.embeddings.vectors.vector_file import CODES_FILE, HEADS_FILE, NO_PROJECT, Projects, Rows, VectorFile
from treering.errors import StorageError

log = logging.getLogger("treering")

INVENTORY_FILE = "inventory.json"
# Up to this many rows, a scan of the file is as fast as the index, and spares the process the 200 MB of LanceDB.
EXACT_ROWS = 250_000
# The table is written again once it lacks as many rows as it has, within these bounds, or else a sixteenth.
FEWEST_NEW_ROWS, MOST_NEW_ROWS = 1024, 16_384
# After the start, a removal or a failure, more of the kind may follow.
QUIET_SECONDS = 10.0
_RETRY_SECONDS = 300.0
_BUILDERS_NICENESS = 5
# A stop waits for a table of this size to be written.
_ROWS_WRITTEN_AT_STOP = 16_384
_ROWS_CHECKED_AT_ONCE = 16_384
_NO_TABLE = Contents({})
_MISPLACED = FileNotFoundError, NotADirectoryError, IsADirectoryError

DAMAGED = "The vector index was damaged and is being rebuilt."
MODEL_CHANGED = "The embedding model changed, so the vector index is being rebuilt."


class _Build(NamedTuple):
    process: subprocess.Popen[bytes]
    folder: Path


class LanceVectors(VectorTable):
    """Keys and vectors, and no text, in a folder that belongs to this store alone.

    The table is a copy of the file's first rows and never changes: another process writes its successor. Searches
    scan the rows that it lacks, so they are right with any table or none. If one of the two is damaged, it is rebuilt
    from the other, and `notices` says so. What both have lost, or another model has made, must be embedded again.
    """

    def __init__(self, path: Path, signature: str, dimensions: int) -> None:
        self.notices: list[str] = []
        self._path = path
        self._model = f"{signature}/{dimensions}"
        self._dimensions = dimensions
        self._lock = threading.RLock()  # for changes of the table; no search and no `add` takes it
        self._contents = _NO_TABLE
        self._index: Index | None = None
        self._wanted: Contents | None = None  # the table whose index a search has missed
        self._opening: Contents | None = None
        self._build: _Build | None = None
        self._quiet_until = time.monotonic() + QUIET_SECONDS
        self._sizes: tuple[object, dict[int, int]] = None, {}
        with self._writing():
            self._open()
        del self.notices[1:]  # one fault is often found in several ways

    def get(self, keys: Sequence[int] | Keys) -> Vectors:
        return self._file.get(np.asarray(keys, np.int64))

    def has(self, keys: Sequence[int] | Keys) -> NDArray[np.bool_]:
        return self._file.find(np.asarray(keys, np.int64)) >= 0

    def nearest(self, vector: Vectors, projects: Collection[str] | None, count: int) -> Keys:
        numbers = None if projects is None else [NO_PROJECT, *_numbers(list(projects)).tolist()]
        proposed, covered = self._ask_index(vector, numbers, count)
        heads = self._file.heads
        wanted = heads["scale"][covered:] != 0
        if numbers is not None:
            wanted &= np.isin(heads["project"][covered:], numbers, kind="sort")
        best = self._best(vector, np.flatnonzero(wanted) + covered, count)
        if covered:
            best = self._best(vector, np.union1d(best, proposed[proposed >= 0]), count)
        keys: Keys = self._file.heads["key"][best]
        return keys

    def load(self) -> Iterator[tuple[Keys, Vectors]]:
        with self._lock, self._writing():
            self._file.flush()
            if not self._table_is_intact():
                self.notices.append(DAMAGED)
                self._drop_table()
            if not all((self._path / name).exists() for name in (HEADS_FILE, CODES_FILE)):
                self.notices.append(DAMAGED)
                self._start_afresh()
            self._repair(self._file.spoiled(0, len(self._file)))
        seen: set[int] = set()
        for keys, _, vectors in self._file.pages(len(self._file)):
            firsts = {key: at for at, key in enumerate(keys.tolist()) if key not in seen}
            seen.update(firsts)
            if firsts:
                yield keys[list(firsts.values())], vectors[list(firsts.values())]

    def add(self, keys: Iterable[int], vectors: Vectors, projects: Sequence[str] | None = None) -> None:
        wanted, rows = np.fromiter(keys, np.int64), np.asarray(vectors, np.float32)
        if not len(wanted):
            return
        if rows.shape != (len(wanted), self._dimensions):
            raise ValueError(f"Expected {len(wanted)} vectors of {self._dimensions} dimensions, not {rows.shape}.")
        numbers = np.full(len(wanted), NO_PROJECT, np.uint32) if projects is None else _numbers(projects)
        self._file.add(wanted, numbers, rows)
        with suppress(OSError):  # the next flush reports it
            self._file.flush()

    def reuse(self, keys: Sequence[int] | Keys, projects: Sequence[str]) -> NDArray[np.bool_]:
        found = self._file.refile(np.asarray(keys, np.int64), _numbers(projects))
        with suppress(OSError):
            self._file.flush()
        return found

    def keys(self) -> set[int]:
        heads = self._file.heads
        return set(heads["key"][heads["scale"] != 0].tolist())

    def flush(self) -> None:
        with self._writing():
            self._file.flush()

    def maintain(self) -> None:
        """Flushes, checks a part of the file, opens an index that is wanted, and starts or takes over a new table."""
        with self._lock, self._writing():
            if self._wanted is self._contents and self._opening is not self._contents:
                self._opening = self._contents
                threading.Thread(target=self._open_index, args=[self._contents], name="treering-lance").start()
            self._file.flush()
            self._check_some_rows()
            if self._build and self._build.process.poll() is not None:
                self._finish_build()
            elif not self._build and time.monotonic() >= self._quiet_until and self.is_index_due():
                portable.lower_priority(self._start_build().process.pid, _BUILDERS_NICENESS)

    def is_index_due(self) -> bool:
        """Tells whether the table lacks so many of the file's rows that it should be written again."""
        copied = self._contents.rows
        if len(self._file) - copied >= max(FEWEST_NEW_ROWS, min(copied, MOST_NEW_ROWS), copied // 16):
            return True
        unfiled = self._contents.unfiled
        return unfiled > MOST_NEW_ROWS and lance_table.unfiled_rows(self._file, copied) < unfiled // 2

    def build_index(self) -> None:
        """Brings the table and its index up to date, and waits for that."""
        with self._lock, self._writing():
            self._file.flush()
            self._abandon_build()
            self._start_build().process.wait()
            self._finish_build()

    def open_index(self) -> None:
        """Opens the index and waits for that. Otherwise searches are exact until it has opened in the background."""
        if self._contents.partitions:
            self._open_index(self._contents)

    def remove(self, keys: Iterable[int]) -> None:
        """LanceDB's delete only marks rows, so a table that may hold one of the vectors is deleted whole."""
        with self._lock, self._writing():
            if len(rows := self._file.rows_of(np.fromiter(keys, np.int64))):
                self._abandon_build()
                if self._contents is _NO_TABLE or rows[0] < self._contents.rows:
                    self._drop_table()
                self._file.empty(rows)

    def close(self) -> None:
        """Writes the buffer, and the table too if it is small."""
        with self._lock, self._writing():
            if self._build and self._build.process.poll() == 0:
                self._finish_build()
            self._abandon_build()
            self._file.flush()
            if self._contents.rows < len(self._file) <= _ROWS_WRITTEN_AT_STOP:
                folder = self._new_folder()
                try:
                    lance_table.write(self._file, len(self._file), folder, indexed=False)
                    self._adopt(folder)
                finally:
                    shutil.rmtree(folder, ignore_errors=True)
            elif self._noted_rows != len(self._file):
                self._write_inventory()

    def _best(self, vector: Vectors, rows: Rows, count: int) -> Rows:
        """Returns the nearest of the rows, one for each key."""
        distances = np.nan_to_num(-self._file.cosines(vector, rows), nan=np.inf)
        most = 4 * count  # a key has a row for each of its projects
        while True:
            near = np.argpartition(distances, most)[:most] if most < len(rows) else np.arange(len(rows))
            near = rows[near[np.argsort(distances[near], kind="stable")]]
            firsts = np.sort(np.unique(self._file.heads["key"][near], return_index=True)[1])
            if len(firsts) >= count or most >= len(rows):
                return near[firsts[:count]]
            most *= 8

    def _ask_index(self, vector: Vectors, projects: list[int] | None, count: int) -> tuple[Rows, int]:
        """Returns the rows that the index proposes, and how many of the file's first rows it has searched."""
        contents, index = self._contents, self._index
        nothing = np.zeros(0, np.intp), 0
        if not contents.partitions:
            return nothing
        sizes = self._project_sizes(contents)
        size = contents.rows if projects is None else sum(sizes.get(project, 0) for project in set(projects))
        if size <= EXACT_ROWS:
            return nothing
        if index is None or index.contents is not contents:
            self._wanted = contents  # importing LanceDB now would slow this search down
            return nothing
        try:
            keys = index.nearest(vector, projects if size < contents.rows else None, size / contents.rows, count)
        except Exception:  # it is damaged, or has just been replaced
            self._index = None
            threading.Thread(target=self._open_index, args=[contents, True], name="treering-lance").start()
            return nothing
        return self._file.find(keys), contents.rows

    def _project_sizes(self, contents: Contents) -> dict[int, int]:
        counted_for, sizes = self._sizes
        if counted_for is not contents:
            projects, counts = np.unique(self._file.heads["project"][: contents.rows], return_counts=True)
            sizes = dict(zip(projects.tolist(), counts.tolist(), strict=True))
            self._sizes = contents, sizes
        return sizes

    def _open_index(self, contents: Contents, suspect: bool = False) -> None:
        try:
            if suspect and not self._table_is_intact():
                raise ValueError(DAMAGED)
            index = Index(self._path, contents)
            index.nearest(np.full(self._dimensions, self._dimensions**-0.5, np.float32), None, 1, 1)
        except Exception:  # LanceDB reports damage as ValueError, RuntimeError or OSError
            with self._lock, suppress(OSError):
                if self._contents is contents:
                    self.notices.append(DAMAGED)
                    self._drop_table()
        else:
            if self._contents is contents:
                self._index = index

    def _open(self) -> None:
        if not self._path.exists() or (self._path.is_dir() and not any(self._path.iterdir())):
            self._start_afresh()
            return
        try:
            inventory = json.loads((self._path / INVENTORY_FILE).read_bytes())
            if inventory["model"] != self._model:
                self.notices.append(MODEL_CHANGED)
                self._start_afresh()
                return
            self._contents = Contents(**{name: inventory[name] for name in Contents._fields if name in inventory})
            complete = self._contents.files.items() <= lance_table.list_files(self._path).items()
            released = "file_rows" not in inventory  # earlier releases kept only the table
            self._noted_rows = int(inventory.get("file_rows", 0))
            for name in (HEADS_FILE, CODES_FILE, "warm.npz") if released else ():
                (self._path / name).unlink(missing_ok=True)
            self._file = VectorFile(self._path, self._dimensions)
        except (*_MISPLACED, ValueError, LookupError, TypeError, AttributeError):
            self.notices.append(DAMAGED)
            self._start_afresh()
            return
        self._file.trim()
        self._unchecked = len(self._file)
        remove_drafts(self._path, before=time.time())
        for folder in self._path.glob("build-*"):
            shutil.rmtree(folder, ignore_errors=True)
        if not complete or (not released and len(self._file) < self._noted_rows):
            self.notices.append(DAMAGED)
        if complete and (released or len(self._file) < self._noted_rows):
            self._restore_from_table()
        if not self._contents.files:
            self._contents = _NO_TABLE
        if not complete or self._contents is _NO_TABLE:
            self._drop_table()
        self._check_some_rows()

    def _start_afresh(self) -> None:
        self._abandon_build()
        shutil.rmtree(self._path, ignore_errors=True)
        with suppress(OSError):
            self._path.unlink()  # a file in the folder's place
        self._path.mkdir(parents=True, exist_ok=True)
        self._contents, self._index, self._unchecked = _NO_TABLE, None, 0
        self._file = VectorFile(self._path, self._dimensions)
        self._write_inventory()

    def _check_some_rows(self) -> None:
        """Goes through the file once after each start, from its end, where a power cut does harm."""
        start = max(0, self._unchecked - _ROWS_CHECKED_AT_ONCE)
        self._repair(self._file.spoiled(start, self._unchecked))
        self._unchecked = start

    def _repair(self, spoiled: Rows) -> None:
        if len(spoiled):
            self.notices.append(DAMAGED)
            self._abandon_build()
            self._file.empty(spoiled)
            self._restore_from_table()

    def _restore_from_table(self) -> None:
        """Gives the file the rows that only the table has. That is then no copy of its first rows, and is deleted."""
        try:
            if not self._table_is_intact():
                self.notices.append(DAMAGED)
            elif (self._path / f"{TABLE}.lance").exists():
                for page in lance_table.read(self._path, self._dimensions):
                    self._file.add(*page)
                    self.flush()
        except StorageError:
            raise
        except Exception:
            self.notices.append(DAMAGED)
        self._file.sync()
        self._drop_table()

    def _table_is_intact(self) -> bool:
        return self._contents.checksum is None or self._contents.checksum == lance_table.checksum(self._path)

    def _new_folder(self) -> Path:
        folder = self._path.absolute() / f"build-{os.urandom(6).hex()}"
        folder.mkdir(parents=True)
        return folder

    def _start_build(self) -> _Build:
        folder, rows = self._new_folder(), len(self._file)
        arguments = self._path.absolute(), self._dimensions, rows, folder, rows > EXACT_ROWS
        with (folder / "errors").open("wb") as errors:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", lance_table.__name__, *map(str, arguments)],
                stdin=subprocess.PIPE,  # it ends when this closes
                stdout=subprocess.DEVNULL,
                stderr=errors,
                env=os.environ | {"TMPDIR": str(folder)},
                start_new_session=True,
                creationflags=portable.NEW_SESSION,
            )
        self._build = _Build(process, folder)
        return self._build

    def _finish_build(self) -> None:
        assert self._build
        try:
            if self._build.process.returncode == 0:
                self._adopt(self._build.folder)
            else:
                self._quiet_until = time.monotonic() + _RETRY_SECONDS
                errors = (self._build.folder / "errors").read_text(errors="replace").strip().rpartition("\n")[2]
                log.warning("Building the vector index failed, and will be tried again: %s", errors[:200] or "killed")
        finally:
            self._abandon_build()

    def _abandon_build(self) -> None:
        if build := self._build:
            self._build = None
            with build.process:
                build.process.kill()
            shutil.rmtree(build.folder, ignore_errors=True)
            self._quiet_until = max(self._quiet_until, time.monotonic() + QUIET_SECONDS)

    def _adopt(self, folder: Path) -> None:
        contents = Contents(**json.loads((folder / CONTENTS_FILE).read_bytes()))
        self._drop_table()
        (folder / f"{TABLE}.lance").rename(self._path / f"{TABLE}.lance")
        self._contents = contents
        self._write_inventory()

    def _drop_table(self) -> None:
        """Updates the inventory first, so that being killed halfway is not taken for damage."""
        table = self._path / f"{TABLE}.lance"
        if self._contents is _NO_TABLE and not table.exists():
            return
        self._contents, self._index = _NO_TABLE, None
        self._quiet_until = max(self._quiet_until, time.monotonic() + QUIET_SECONDS)
        with suppress(OSError):  # on a full disk the table must still go
            self._write_inventory()
        with suppress(FileNotFoundError):
            shutil.rmtree(table)

    def _write_inventory(self) -> None:
        inventory = {"model": self._model, "file_rows": self._file.written, **self._contents._asdict()}
        self._path.mkdir(parents=True, exist_ok=True)
        replace_file(self._path / INVENTORY_FILE, json.dumps(inventory).encode(), mode=0o666)
        self._noted_rows = self._file.written

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except (OSError, RuntimeError, ValueError) as error:
            raise StorageError(
                f"The vector index in {self._path} cannot be written ({str(error).strip()[:200]}).",
                "Check the free space and the folder's permissions, then restart the service.",
            ) from error


def _numbers(projects: Sequence[str]) -> Projects:
    """Returns a number for each name, so that no file here holds a name. Two names may rarely share one."""
    numbers = {name: zlib.crc32(name.encode(errors="surrogatepass")) or 1 for name in set(projects)}
    return np.array([numbers[name] for name in projects], np.uint32)
