"""Vectors in a mapped file, a byte per dimension, of which a process holds only the rows that it is reading."""

from __future__ import annotations

import mmap
import os
import threading
from collections.abc import Iterator
from contextlib import suppress
from io import FileIO
from pathlib import Path
from typing import NamedTuple

import numpy as np
import simsimd
from numpy.typing import NDArray

from treering import portable
from treering.embeddings.encoder import Vectors
from treering.embeddings.vectors.cache import quantise
from treering.embeddings.vectors.table import Keys

HEADS_FILE, CODES_FILE = "heads.bin", "codes.bin"
# A row of zeros, in both files, is empty.
HEAD = np.dtype([("key", "<i8"), ("project", "<u4"), ("scale", "<f4"), ("checksum", "<u4")])
NO_PROJECT = 0
PAGE_ROWS = 8192
_MOST_RESIDENT_BYTES = 48 << 20
# Rows that lie further apart on average are read one by one, since each would have the kernel map its surroundings.
_SCATTERED_BYTES = 16 << 10
_MOST_UNSORTED = 16_384

Rows = NDArray[np.intp]
Codes = NDArray[np.int8]
Projects = NDArray[np.uint32]


class Page(NamedTuple):
    """Some rows of the file that hold a vector."""

    keys: Keys
    projects: Projects
    vectors: Vectors


class VectorFile:
    """One row for each pair of a key and a project's number. Rows are appended, or emptied in place, and never move.

    The heads, 20 bytes a row, are held in memory. An append is not synced: a row that a power cut has spoiled
    fails its checksum and counts as missing.
    """

    def __init__(self, folder: Path, dimensions: int) -> None:
        self.dimensions = dimensions
        self._lock = threading.RLock()
        self._heads_file, self._codes_file = (
            open(os.open(folder / name, os.O_RDWR | os.O_CREAT, 0o666), "r+b", buffering=0)  # noqa: SIM115
            for name in (HEADS_FILE, CODES_FILE)
        )
        self.written = min(_size(self._heads_file) // HEAD.itemsize, _size(self._codes_file) // dimensions)
        self._length = self.written
        self._room = np.zeros(self._length + PAGE_ROWS, HEAD)
        self._heads_file.readinto(self._room[: self._length].view(np.uint8).data)
        self._unwritten: Codes = np.zeros((0, dimensions), np.int8)
        self._map: mmap.mmap | None = None
        self._resident = 0
        self._sort()

    def __len__(self) -> int:
        return self._length

    @property
    def heads(self) -> NDArray[np.void]:
        """The key, project, scale and checksum of each row."""
        with self._lock:
            return self._room[: self._length]

    def find(self, keys: Keys) -> Rows:
        """Returns a row for each key, or -1."""
        with self._lock:
            rows = np.full(len(keys), -1, np.intp)
            if len(self._sorted_keys):
                at = np.searchsorted(self._sorted_keys, keys).clip(max=len(self._sorted_keys) - 1)
                found = self._sorted_keys[at] == keys
                rows[found] = self._sorted_rows[at[found]]
            if self._unsorted:
                missing = np.flatnonzero(rows < 0)
                rows[missing] = [self._unsorted.get(key, (-1,))[0] for key in keys[missing].tolist()]
            return rows

    def get(self, keys: Keys) -> Vectors:
        """Returns the keys' vectors, with zeros for those that are missing or spoiled."""
        with self._lock:
            rows = self.find(keys)
            heads, codes = self._room[rows[rows >= 0]], self._codes(rows[rows >= 0])
        vectors = np.zeros((len(keys), self.dimensions), np.float32)
        vectors[rows >= 0] = codes * np.where(_intact(heads, codes), heads["scale"], np.float32(0))[:, None]
        return vectors

    def pages(self, stop: int) -> Iterator[Page]:
        """Yields the intact rows before `stop`."""
        for start in range(0, stop, PAGE_ROWS):
            with self._lock:
                rows = np.arange(start, min(start + PAGE_ROWS, stop))
                heads, codes = self._room[rows], self._codes(rows)
            keep = _intact(heads, codes) & (heads["scale"] > 0)
            if len(heads := heads[keep]):
                yield Page(heads["key"].copy(), heads["project"].copy(), codes[keep] * heads["scale"][:, None])

    def cosines(self, query: Vectors, rows: Rows) -> Vectors:
        """Returns the cosine of a unit vector with each of the rows, which are in ascending order."""
        asked, scale = quantise(query[None])
        cosines = np.zeros(len(rows), np.float32)
        for start in range(0, len(rows), 4 * PAGE_ROWS):
            part = rows[start : start + 4 * PAGE_ROWS]
            with self._lock:
                scales, codes = self._room["scale"][part], self._codes(part, ascending=True)
            products = np.asarray(simsimd.cdist(asked, codes, "dot", out_dtype="float32"), np.float32).reshape(-1)
            cosines[start : start + len(part)] = products * scales * scale[0]
        return cosines

    def add(self, keys: Keys, projects: Projects, vectors: Vectors) -> None:
        """Appends a row for each pair that has none. It is written by the next `flush`."""
        codes, scales = quantise(vectors)
        with self._lock:
            rows = self.find(keys)
            known = np.flatnonzero(rows >= 0)
            codes[known], scales[known] = self._codes(rows[known]), self._room["scale"][rows[known]]
            new: list[int] = []
            firsts: dict[int, int] = {}
            taken: set[tuple[int, int]] = set()
            for at, pair in enumerate(zip(keys.tolist(), projects.tolist(), strict=True)):
                if pair not in taken and (rows[at] < 0 or not self._is_filed(*pair)):
                    taken.add(pair)
                    new.append(at)
                    firsts.setdefault(pair[0], at)
            sources = [firsts[key] for key in keys[new].tolist()]
            self._append(keys[new], projects[new], codes[sources], scales[sources])

    def refile(self, keys: Keys, projects: Projects) -> NDArray[np.bool_]:
        """Files stored keys under these projects too, and tells which keys are stored."""
        with self._lock:
            rows = self.find(keys)
            # A row without a project takes the first that claims it.
            unfiled = np.flatnonzero((rows >= 0) & (self._room["project"][rows] == NO_PROJECT))
            claimed, first = np.unique(rows[unfiled], return_index=True)
            self._room["project"][claimed] = projects[unfiled[first]]
            self._room["checksum"][claimed] += projects[unfiled[first]]
            with suppress(OSError):  # on disk it stays without one, and is found for every project
                self._overwrite(claimed)
            others = np.flatnonzero((rows >= 0) & (self._room["project"][rows] != projects))
            if len(others):
                self.add(keys[others], projects[others], np.zeros((len(others), self.dimensions), np.float32))
            return rows >= 0

    def flush(self) -> None:
        """Writes the appended rows."""
        with self._lock:
            if self.written < self._length:
                _write(self._codes_file, self._unwritten.tobytes(), self.written * self.dimensions)
                _write(self._heads_file, self.heads[self.written :].tobytes(), self.written * HEAD.itemsize)
                self.written, self._unwritten = self._length, self._unwritten[:0].copy()

    def trim(self) -> None:
        """Cuts off what a write that failed or was killed has left after the last whole row."""
        with self._lock:
            for file, width in (self._heads_file, HEAD.itemsize), (self._codes_file, self.dimensions):
                if _size(file) > self.written * width:
                    file.truncate(self.written * width)

    def rows_of(self, keys: Keys) -> Rows:
        """Returns every row of these keys."""
        heads = self.heads
        return np.flatnonzero(np.isin(heads["key"], keys) & (heads["scale"] != 0))

    def spoiled(self, start: int, stop: int) -> Rows:
        """Returns the rows in a range that fail their checksum."""
        found = [np.zeros(0, np.intp)]
        for first in range(start, stop, PAGE_ROWS):
            with self._lock:
                rows = np.arange(first, min(first + PAGE_ROWS, stop))
                found.append(rows[~_intact(self._room[rows], self._codes(rows, ascending=True))])
        return np.concatenate(found)

    def empty(self, rows: Rows) -> None:
        """Overwrites the rows with zeros, durably. If that fails, their keys are still found, for another try."""
        with self._lock:
            written = rows[rows < self.written]
            for file, width in (self._codes_file, self.dimensions), (self._heads_file, HEAD.itemsize):
                for start, stop in _runs(written):
                    _write(file, bytes((stop - start) * width), start * width)
            self._unwritten[rows[rows >= self.written] - self.written] = 0
            self._room[rows] = np.zeros((), HEAD)
            self.trim()
            self._sort()
        self.sync()

    def sync(self) -> None:
        """Makes what has been written survive a power cut."""
        for file in self._codes_file, self._heads_file:
            os.fsync(file.fileno())

    def __del__(self) -> None:
        for name in "_heads_file", "_codes_file":
            if file := vars(self).get(name):
                file.close()

    def _append(self, keys: Keys, projects: Projects, codes: Codes, scales: Vectors) -> None:
        start, stop = self._length, self._length + len(keys)
        if stop > len(self._room):
            self._room = np.concatenate([self._room[:start], np.zeros(len(keys) + stop // 8, HEAD)])
        heads = self._room[start:stop]
        heads["key"], heads["project"], heads["scale"] = keys, projects, scales
        heads["checksum"] = _checksums(heads, codes)
        self._unwritten, self._length = np.concatenate([self._unwritten, codes]), stop
        if len(self._unsorted) + len(keys) > max(_MOST_UNSORTED, stop // 16):
            self._sort()
        else:
            for row, key in enumerate(keys.tolist(), start):
                self._unsorted[key] = (*self._unsorted.get(key, ()), row)

    def _is_filed(self, key: int, project: int) -> bool:
        start, stop = (self._sorted_keys.searchsorted(key, side) for side in ("left", "right"))
        rows = [*self._sorted_rows[start:stop].tolist(), *self._unsorted.get(key, ())]
        return project == NO_PROJECT or not {project, NO_PROJECT}.isdisjoint(self._room["project"][rows].tolist())

    def _sort(self) -> None:
        rows = np.flatnonzero(self.heads["scale"] != 0).astype(np.int32)
        keys = self._room["key"][rows]
        order = np.argsort(keys)
        self._sorted_keys, self._sorted_rows = keys[order], rows[order]
        self._unsorted: dict[int, tuple[int, ...]] = {}

    def _overwrite(self, rows: Rows) -> None:
        for start, stop in _runs(rows[rows < self.written]):
            _write(self._heads_file, self._room[start:stop].tobytes(), start * HEAD.itemsize)

    def _codes(self, rows: Rows, *, ascending: bool = False) -> Codes:
        """Returns the rows' codes. An unbroken run of ascending rows comes as a view of the file."""
        if not len(rows) or rows.min() >= self.written:
            return self._unwritten[rows - self.written]
        first, last = int(rows.min()), int(rows.max())
        span = (last + 1 - first) * self.dimensions
        if span > len(rows) * _SCATTERED_BYTES:
            codes = self._read(rows)
        elif ascending and last < self.written and last + 1 - first == len(rows):
            return self._mapped(span)[first : last + 1]
        else:
            codes = self._mapped(span).take(rows, axis=0, mode="clip")
        codes[rows >= self.written] = self._unwritten[rows[rows >= self.written] - self.written]
        return codes

    def _read(self, rows: Rows) -> Codes:
        file, width = self._codes_file.fileno(), self.dimensions
        read = [portable.read_at(file, width, row * width) for row in rows.tolist()]
        return np.array(read, f"S{width}").view(np.int8).reshape(-1, width)  # a row past the end is padded with zeros

    def _mapped(self, about_to_read: int) -> Codes:
        size = self.written * self.dimensions
        if _size(self._codes_file) < size:  # another program has cut it, and reading past the end would kill this one
            self._codes_file.truncate(size)
        self._resident += about_to_read
        # Dropping a mapping gives its pages back, once nobody reads them.
        if self._map is None or len(self._map) < size or min(size, self._resident) > _MOST_RESIDENT_BYTES:
            self._map = mmap.mmap(self._codes_file.fileno(), size, access=mmap.ACCESS_READ)
            self._resident = about_to_read
        return np.frombuffer(self._map, np.int8).reshape(-1, self.dimensions)


def _checksums(heads: NDArray[np.void], codes: Codes) -> NDArray[np.uint32]:
    """Returns the sum of each row's words, which is zero for an empty row."""
    words = codes.view(np.uint32 if codes.shape[1] % 4 == 0 else np.uint8)
    head_words = np.ascontiguousarray(heads).view(np.uint32).reshape(len(heads), HEAD.itemsize // 4)[:, :-1]
    sums: NDArray[np.uint32] = words.sum(axis=1, dtype=np.uint32) + head_words.sum(axis=1, dtype=np.uint32)
    return sums


def _intact(heads: NDArray[np.void], codes: Codes) -> NDArray[np.bool_]:
    intact: NDArray[np.bool_] = _checksums(heads, codes) == heads["checksum"]
    return intact


def _runs(rows: Rows) -> Iterator[tuple[int, int]]:
    """Yields the start and the stop of each unbroken run of ascending rows, a page at most."""
    breaks = np.flatnonzero((np.diff(rows) != 1) | (rows[1:] % PAGE_ROWS == 0)) + 1
    return ((int(run[0]), int(run[-1]) + 1) for run in np.split(rows, breaks) if len(run))


def _size(file: FileIO) -> int:
    return os.fstat(file.fileno()).st_size


def _write(file: FileIO, data: bytes, offset: int) -> None:
    done = 0
    while done < len(data):
        done += portable.write_at(file.fileno(), memoryview(data)[done:], offset + done)
