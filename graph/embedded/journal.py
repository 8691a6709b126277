"""The journal: an append-only file that is the truth. Everything else can be rebuilt from it.

A line is `CRC SP JSON LF`, where CRC is the CRC-32 of the JSON in eight hex digits. The first line is the header;
each other line is one record, which holds every operation of one write. The record of an imported export also
holds its `past`: the other store's records, which are shown as history and do not change the state.
"""

from __future__ import annotations

import contextlib
import errno
import os
import re
import secrets
import shutil
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any, NamedTuple, cast

from pydantic_core import from_json, to_json

from treering import portable
from treering.errors import StorageError
from treering.graph.backend import Journal
from treering.graph.embedded.high_water_mark import JournalPosition, mark_path, read_mark, write_mark
from treering.graph.records import HistoryEntry, Op, Record, format_for, history_entries

FORMAT = 2

_WHOLE_LINE = re.compile(rb"[0-9a-f]{8} .*\n|.*\]\}\r?\n", re.DOTALL)
_DOCTOR = "Run `treering doctor`, or restore a backup."
# This much of the start of a forgotten text is looked for in the torn lines that were set aside.
_PREFIX_BYTES = 24
# Up to this size a start checks every byte of the journal. A longer one is checked in the background.
CHECKED_BYTES = 32 * 2**20
_WRITE = os.O_WRONLY | portable.BINARY
_BLOCK_BYTES = 2**18
_ROOM_FOR_INDEXES = 2**20
_FEW_IDS = 8
_QUOTED_ID = re.compile(rb'"(?:id|source|target)": ?("[^"]*")')


class Bookmark(NamedTuple):
    """A place after one record, with what it takes to know the journal again. Offsets count from the header's end."""

    store_id: str
    seq: int = 0
    start: int = 0  # of that record's line
    end: int = 0
    line_crc: int = 0
    crc: int = 0  # of every line up to here

    def after(self, line: bytes) -> Bookmark:
        """Returns the place after the next line."""
        end, crc = self.end + len(line), zlib.crc32(line, self.crc)
        return Bookmark(self.store_id, self.seq + 1, self.end, end, zlib.crc32(line), crc)


class FileJournal(Journal):
    """The journal of a data folder, as one file of checksummed lines. One thread writes at a time, and any may read."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.seq = 0
        self.store_id = ""
        self.bookmark = Bookmark("")  # after the last record
        self.resized: list[tuple[int, int]] = []  # the records that the last rewrite changed, and by how many bytes
        self.notices: list[str] = []
        self._format = FORMAT
        self._size = 0
        self._fd = -1
        self._mark = read_mark(path)
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._draft.unlink(missing_ok=True)
            if path.exists() and path.stat().st_size:
                self._fd = os.open(path, _WRITE)
            elif self._mark and self._mark.seq:
                raise self._shortened("is empty" if path.exists() else "is missing", self._mark.seq)
            else:
                self._replace([encode_line({"journal": "treering", "format": FORMAT, "store": secrets.token_hex(8)})])
        except OSError as error:
            raise StorageError(
                f"The journal {path} cannot be opened: {error.strerror}.", "Set TREERING_HOME to a writable folder."
            ) from error

    @property
    def _draft(self) -> Path:
        return self.path.with_suffix(".new")

    def replay(self) -> Iterator[Record]:
        return (record for record, _ in self.resume())

    def resume(self, after: Bookmark | None = None) -> Iterator[tuple[Record, Bookmark]]:
        """Replays from a place that the journal `holds`, and yields each record with the place after it.

        A broken last record is set aside; any greater loss stops the start.
        """
        tail = b""
        with self.path.open("rb") as file:
            line = file.readline()
            self._check_header(parse_line(line))
            self.bookmark = after or Bookmark(self.store_id)
            self.seq, self._size = self.bookmark.seq, file.seek(len(line) + self.bookmark.end)
            for number, line in enumerate(file, self.seq + 2):
                record = parse_line(line)
                if record is None:
                    rest = file.readlines()
                    # Several bad lines are one torn write only if the mark says that no record is among them.
                    if rest and (self._marked_seq() != self.seq or any(map(parse_line, rest))):
                        raise self._damaged(f"line {number} fails its checksum")
                    tail = b"".join([line, *rest])
                    break
                if record.get("seq") != self.seq + 1:
                    raise self._damaged(f"line {number} is record {record.get('seq')}, not {self.seq + 1}")
                if not isinstance(record.get("ops"), list):
                    raise self._damaged(f"line {number} is not a record")
                self.seq += 1
                self._size += len(line)
                self.bookmark = self.bookmark.after(line if line.endswith(b"\n") else line + b"\n")
                yield cast(Record, record), self.bookmark
        reached = self._marked_seq() or 0
        if reached > self.seq + bool(tail):
            raise self._shortened(f"ends at record {self.seq}", reached)
        if tail:
            self._set_aside(tail, acknowledged=reached > self.seq)
        elif not line.endswith(b"\n"):
            self._write(b"\n")
        if self._mark and self._mark.seq and self._mark.store_id != self.store_id:
            self.notices.append(f"The journal was replaced by another store's; the last had {self._mark.seq} records.")
        self._mark = JournalPosition(self.store_id, self.seq)
        write_mark(self.path, self._mark)

    def append(
        self, action: str, author: str | None, at: datetime, ops: list[Op], past: Sequence[HistoryEntry] = ()
    ) -> None:
        self._check_in_place()
        self._raise_format(ops, past)
        self._write(line := self._next_line(action, author, at, ops, past))
        self._advance(self.bookmark.after(line))

    def length(self) -> int:
        """Returns the size of the file, or 0 if it is gone."""
        with contextlib.suppress(OSError):
            return self.path.stat().st_size
        return 0

    def holds(self, mark: Bookmark, *, thoroughly: bool = False) -> bool:
        """Tells whether the journal still is what it was up to that place.

        Of a long one only the last record is compared, unless `thoroughly`. A rewrite moves that record too.
        """
        with contextlib.suppress(OSError), self.path.open("rb") as file:
            if (parse_line(file.readline()) or {}).get("store") != mark.store_id:
                return False
            whole = thoroughly or mark.end <= CHECKED_BYTES
            left, crc = mark.end if whole else mark.end - mark.start, 0
            file.seek(mark.end - left, os.SEEK_CUR)
            while left > 0 and (block := file.read(min(left, _BLOCK_BYTES))):
                left, crc = left - len(block), zlib.crc32(block, crc)
            return (left, crc) == (0, mark.crc if whole else mark.line_crc)
        return False

    def read_on(self, after: Bookmark | None = None) -> Iterator[tuple[Record, Bookmark]]:
        """Reads an open journal as `resume` does, but changes nothing. No write may run meanwhile."""
        self._check_in_place()
        mark = after or Bookmark(self.store_id)
        with self._opened(mark.end) as file:
            while mark.seq < self.seq:
                record = self._expected(line := file.readline(), mark.seq + 1)
                yield record, (mark := mark.after(line))

    def records(self, after: int, last: int, start: int | None = None) -> Iterator[Record]:
        """Yields the records after one and up to another. `start` is where the first is thought to begin."""
        with self._opened(0) as file:
            first = file.tell()
            file.seek(first + (start or 0))
            if start and (parse_line(file.readline()) or {}).get("seq") == after + 1:
                file.seek(first + start)
            else:
                file.seek(first)
                for _ in range(after):
                    file.readline()
            for seq in range(after + 1, last + 1):
                yield self._expected(file.readline(), seq)

    def records_at(self, places: Iterable[tuple[int, int]]) -> list[Record] | None:
        """Returns the records with these numbers and offsets, or None if one is not there."""
        found = []
        with self._opened(0) as file:
            first = file.tell()
            for seq, start in places:
                file.seek(first + start)
                if (record := parse_line(file.readline())) is None or record.get("seq") != seq:
                    return None
                found.append(cast(Record, record))
        return found

    def mentioning(self, node_id: str) -> Iterator[HistoryEntry]:
        quoted_id = f'"{node_id}"'.encode()
        with self.path.open("rb") as file:
            for line in file:
                if quoted_id in line and (record := parse_line(line)):
                    yield from history_entries(cast(Record, record))

    def history(self, last: int | None = None) -> Iterator[HistoryEntry]:
        """Yields the history up to a record, by default the present last one. A damaged line is left out."""

        def entries(count: int) -> Iterator[HistoryEntry]:
            with self._opened(0) as file:
                for record in filter(None, map(parse_line, islice(file, count))):
                    yield from history_entries(cast(Record, record))

        return entries(self.seq if last is None else last)

    def rewrite(
        self,
        node_ids: Iterable[str],
        scrub: Callable[[Op], Op],
        action: str,
        author: str | None,
        at: datetime,
        ops: list[Op],
        past: Sequence[HistoryEntry] = (),
    ) -> None:
        quoted_ids = {f'"{node_id}"'.encode() for node_id in node_ids}
        # A torn write that was then repeated holds the same text under another id.
        remnants = set(quoted_ids)
        mark, resized = Bookmark(self.store_id), list[tuple[int, int]]()

        def scrubbed(record: dict[str, Any]) -> dict[str, Any]:
            earlier = {"past": [scrubbed(entry) for entry in record["past"]]} if "past" in record else {}
            kept = [scrub(op) for op in record["ops"]]
            remnants.update(
                start for op, new in zip(record["ops"], kept, strict=True) if op != new for start in _text_prefixes(op)
            )
            return record | earlier | {"ops": kept}

        def names_one(data: bytes) -> bool:
            if len(quoted_ids) <= _FEW_IDS:
                return any(quoted in data for quoted in quoted_ids)
            return not quoted_ids.isdisjoint(_QUOTED_ID.findall(data))

        def rewritten(line: bytes, seq: int) -> bytes:
            if not names_one(line):
                return line
            new = encode_line(scrubbed(dict(self._expected(line, seq))))
            resized.append((seq, len(new) - len(line)))
            return new

        def blocks() -> Iterator[bytes]:
            nonlocal mark
            old_crc = 0
            with self.path.open("rb") as file:
                yield file.readline()
                while lines := file.readlines(_BLOCK_BYTES):
                    old_crc = zlib.crc32(block := b"".join(lines), old_crc)
                    if names_one(block):
                        block = b"".join(rewritten(line, seq) for seq, line in enumerate(lines, mark.seq + 1))
                    seq, end = mark.seq + len(lines), mark.end + len(block)
                    mark = mark._replace(seq=seq, end=end, crc=zlib.crc32(block, mark.crc))
                    yield block
            # The new checksum would vouch for the damage, and a damaged line may hold the text under a garbled id.
            if old_crc != self.bookmark.crc:
                for _ in self.read_on():
                    pass
                raise self._damaged("it was changed while in use")
            mark = mark.after(line := self._next_line(action, author, at, ops, past))
            yield line

        self._check_in_place()
        self._raise_format(ops, past)
        try:
            self._replace(blocks())
        except OSError as error:
            raise _unwritable(error) from error
        self.resized = resized
        self._advance(mark)
        for fragment in self.path.parent.glob(f"{self.path.stem}.torn-*"):
            with contextlib.suppress(OSError):  # the record is on disk, so the write must not fail now
                content = fragment.read_bytes()
                if any(remnant in content for remnant in remnants):
                    fragment.unlink()

    def close(self) -> None:
        if self._fd >= 0:
            os.close(self._fd)
        self._fd = -1

    def _raise_format(self, ops: list[Op], past: Sequence[HistoryEntry]) -> None:
        """Rewrites the header before the first record that an older release would take for damage."""
        if self._format == FORMAT or format_for(chain(ops, *(entry["ops"] for entry in past))) <= self._format:
            return

        def blocks() -> Iterator[bytes]:
            with self.path.open("rb") as file:
                yield encode_line((parse_line(file.readline()) or {}) | {"format": FORMAT})
                yield from iter(lambda: file.read(min(_BLOCK_BYTES, self._size - file.tell())), b"")

        try:
            self._replace(blocks())
        except OSError as error:
            raise _unwritable(error) from error
        self._format = FORMAT

    @contextlib.contextmanager
    def _opened(self, offset: int) -> Iterator[IO[bytes]]:
        """Yields the file for reading, at an offset from the header's end."""
        try:
            file = self.path.open("rb")
        except OSError as error:
            raise StorageError(f"The journal {self.path} cannot be read: {error.strerror}.", _DOCTOR) from error
        with file:
            file.seek(len(file.readline()) + offset)
            yield file

    def _expected(self, line: bytes, seq: int) -> Record:
        if (record := parse_line(line)) is None:
            raise self._damaged(f"line {seq + 1} fails its checksum")
        if record.get("seq") != seq:
            raise self._damaged(f"line {seq + 1} is record {record.get('seq')}, not {seq}")
        return cast(Record, record)

    def _advance(self, mark: Bookmark) -> None:
        self.bookmark, self.seq = mark, mark.seq
        write_mark(self.path, JournalPosition(self.store_id, self.seq))

    def _marked_seq(self) -> int | None:
        """Returns the number of the last record that is known to have been written."""
        return self._mark.seq if self._mark and self._mark.store_id == self.store_id else None

    def _check_in_place(self) -> None:
        """Raises if the file was deleted, replaced or cut short, since a write would then succeed and be lost."""
        with contextlib.suppress(OSError):
            found = self.path.stat()
            if os.path.samestat(found, os.fstat(self._fd)) and found.st_size >= self._size:
                return
        raise StorageError(
            f"The journal {self.path} was deleted, replaced or cut short while in use. Nothing was changed.",
            "Run `treering doctor --fix` before you stop the service, which still holds everything.",
        )

    def _damaged(self, fault: str) -> StorageError:
        return StorageError(f"The journal {self.path} is damaged: {fault}. Nothing was changed.", _DOCTOR)

    def _shortened(self, fault: str, reached: int) -> StorageError:
        return StorageError(
            f"The journal {self.path} {fault}, but {reached} records were written to it. Nothing was changed.",
            f"{_DOCTOR} To go on with the journal as it is, such as an older copy that you put back, "
            f"delete {mark_path(self.path)}.",
        )

    def _next_line(
        self, action: str, author: str | None, at: datetime, ops: list[Op], past: Sequence[HistoryEntry]
    ) -> bytes:
        signed = {"author": author} if author else {}
        earlier = {"past": past} if past else {}
        return encode_line({"seq": self.seq + 1, "at": at, "action": action, **signed, "ops": ops, **earlier})

    def _check_header(self, header: dict[str, Any] | None) -> None:
        if not header or header.get("journal") != "treering" or not isinstance(header.get("format"), int):
            raise StorageError(f"{self.path} does not start like a Treering journal.", _DOCTOR)
        if header["format"] > FORMAT:
            raise StorageError(
                f"The journal has format {header['format']}, and this Treering reads up to {FORMAT}.",
                "Upgrade Treering.",
            )
        if not isinstance(header.get("store"), str):
            raise self._damaged("line 1 names no store")
        self.store_id, self._format = header["store"], header["format"]

    def _set_aside(self, tail: bytes, *, acknowledged: bool) -> None:
        damaged = acknowledged or _WHOLE_LINE.fullmatch(tail)
        fragment = self.path.with_suffix(f".torn-{self.seq + 1}-{zlib.crc32(tail):08x}")
        outcome = f"it was set aside in {fragment.name}"
        try:
            try:
                fragment.write_bytes(tail)
            except OSError:
                fragment.unlink(missing_ok=True)
                if damaged:
                    raise
                # A full disk is what tears a write, and nobody was told that this one was stored.
                outcome = "there was no room to keep it"
            os.ftruncate(self._fd, self._size)
            _sync(self._fd)
        except OSError as error:
            raise _unwritable(error) from error
        fault = "fails its checksum" if tail.endswith(b"\n") else "is incomplete"
        self.notices.append(
            f"The journal is damaged: its last record, {self.seq + 1}, {fault}, so an acknowledged write is lost; "
            f"{outcome}. {_DOCTOR}"
            if damaged
            else f"The journal's last record was incomplete; {outcome}."
        )

    def _write(self, data: bytes) -> None:
        try:
            _check_room(self._fd, self.path, len(data))
            written = 0
            while written < len(data):
                written += portable.write_at(self._fd, data[written:], self._size + written)
            _sync(self._fd)
        except OSError as error:
            with contextlib.suppress(OSError):
                os.ftruncate(self._fd, self._size)
            raise _unwritable(error) from error
        self._size += len(data)

    def _replace(self, lines: Iterable[bytes]) -> None:
        """Swaps in a new file and goes on in it. Nothing can fail after the rename, so an error leaves the old one.

        `treering.atomic` is too weak here. The journal is streamed, flushed fully on macOS, and kept open across the
        rename, and its folder is synced. The draft holds stored text, so it has a fixed name for a start to delete.
        """
        fd = os.open(self._draft, _WRITE | os.O_CREAT | os.O_TRUNC, 0o600)
        try:
            with open(fd, "wb", closefd=False) as file:
                file.writelines(lines)
            _sync(fd)
            size = os.fstat(fd).st_size
            if sys.platform != "win32":
                self._draft.replace(self.path)
        except BaseException:
            os.close(fd)
            self._draft.unlink(missing_ok=True)
            raise
        if sys.platform == "win32":
            fd = self._rename_closed(fd)
        with contextlib.suppress(OSError):
            self.close()
        self._fd, self._size = fd, size
        with contextlib.suppress(OSError):  # some file systems cannot sync a folder
            folder = os.open(self.path.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)

    def _rename_closed(self, draft: int) -> int:
        """Puts the draft in place on Windows, which renames no open file, and returns its new descriptor."""
        os.close(draft)
        self.close()
        try:
            self._draft.replace(self.path)
        except OSError:
            self._draft.unlink(missing_ok=True)
            self._fd = os.open(self.path, _WRITE)
            raise
        return os.open(self.path, _WRITE)


def encode_line(value: dict[str, Any]) -> bytes:
    """Returns a journal line: the checksum, a space, the JSON and a line feed."""
    body = to_json(value)
    return b"%08x %s\n" % (zlib.crc32(body), body)


def parse_line(line: bytes) -> dict[str, Any] | None:
    """Returns the JSON object of a journal line, or None if the line is damaged."""
    body = line[9:].rstrip(b"\r\n")
    if not body or line[:9] != b"%08x " % zlib.crc32(body):
        return None
    try:
        value = from_json(body)
    except ValueError:
        return None
    return value if isinstance(value, dict) else None


def _text_prefixes(op: Op) -> Iterator[bytes]:
    texts = (op.get("set", {}).get(name) for name in ("text", "title", "description"))
    return (to_json(text)[:_PREFIX_BYTES] for text in texts if text)


def _check_room(fd: int, path: Path, size: int) -> None:
    """A record may fit in the journal's last block on a full disk, but the search index could not follow it."""
    if sys.platform == "win32":
        total, _, free = shutil.disk_usage(path.parent)
    else:
        disk = os.fstatvfs(fd)
        total, free = disk.f_blocks, (disk.f_bavail if os.geteuid() else disk.f_bfree) * disk.f_frsize
    if total and free < size + _ROOM_FOR_INDEXES:  # some network file systems report no size at all
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def _sync(fd: int) -> None:
    if sys.platform == "darwin":
        import fcntl

        # fsync on macOS stops at the drive's cache. Some file systems lack the full flush.
        with contextlib.suppress(OSError):
            fcntl.fcntl(fd, fcntl.F_FULLFSYNC)
            return
    os.fsync(fd)


def _unwritable(error: OSError) -> StorageError:
    return StorageError(
        f"The journal cannot be written: {error.strerror}. Nothing was changed.", "Free some disk space and try again."
    )
