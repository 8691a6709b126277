"""The journal: an append-only file that is the truth. Everything else can be rebuilt from it.

A line is `CRC SP JSON LF`, where CRC is the CRC-32 of the JSON in eight hex digits. The first line is the header;
each other line is one record, which holds every operation of one write. The record of an imported export also
holds its `past`: the other store's records, which are shown as history and do not change the state.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import re
import secrets
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import Any, cast

from pydantic_core import from_json, to_json

from treering.errors import StorageError
from treering.graph.backend import Journal
from treering.graph.embedded.high_water_mark import JournalPosition, mark_path, read_mark, write_mark
from treering.graph.records import HistoryEntry, Op, Record, format_for, history_entries

FORMAT = 2

_WHOLE_LINE = re.compile(rb"[0-9a-f]{8} .*\n|.*\]\}\r?\n", re.DOTALL)
_DOCTOR = "Run `treering doctor`, or restore a backup."
# This much of the start of a forgotten text is looked for in the torn lines that were set aside.
_PREFIX_BYTES = 24


class FileJournal(Journal):
    """The journal of a data folder, as one file of checksummed lines. It is not thread-safe."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.seq = 0
        self.store_id = ""
        self.notices: list[str] = []
        self._format = FORMAT
        self._size = 0
        self._fd = -1
        self._mark = read_mark(path)
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._draft.unlink(missing_ok=True)
            if path.exists() and path.stat().st_size:
                self._fd = os.open(path, os.O_WRONLY)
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
        """Yields every record, in order. A broken last one is set aside; any greater loss stops the start."""
        tail = b""
        with self.path.open("rb") as file:
            line = file.readline()
            self._check_header(parse_line(line))
            self._size = len(line)
            for number, line in enumerate(file, 2):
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
                yield cast(Record, record)
        reached = self._marked_seq() or 0
        if reached > self.seq + bool(tail):
            raise self._shortened(f"ends at record {self.seq}", reached)
        if tail:
            self._set_aside(tail, acknowledged=reached > self.seq)
        elif not line.endswith(b"\n"):
            self._write(b"\n")
        if self._mark and self._mark.seq and self._mark.store_id != self.store_id:
            self.notices.append(f"The journal was replaced by another store's; the last had {self._mark.seq} records.")
        write_mark(self.path, JournalPosition(self.store_id, self.seq))

    def append(
        self, action: str, author: str | None, at: datetime, ops: list[Op], past: Sequence[HistoryEntry] = ()
    ) -> None:
        self._check_in_place()
        self._raise_format(ops, past)
        self._write(self._next_line(action, author, at, ops, past))
        self._advance()

    def mentioning(self, node_id: str) -> Iterator[HistoryEntry]:
        quoted_id = f'"{node_id}"'.encode()
        with self.path.open("rb") as file:
            for line in file:
                if quoted_id in line and (record := parse_line(line)):
                    yield from history_entries(cast(Record, record))

    def history(self) -> Iterator[HistoryEntry]:
        lines = self.path.read_bytes().split(b"\n")[1:]
        return (
            entry for line in lines if (record := parse_line(line)) for entry in history_entries(cast(Record, record))
        )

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
        quoted_ids = [f'"{node_id}"'.encode() for node_id in node_ids]
        # A torn write that was then repeated holds the same text under another id.
        remnants = set(quoted_ids)

        def scrubbed(record: dict[str, Any]) -> dict[str, Any]:
            earlier = {"past": [scrubbed(entry) for entry in record["past"]]} if "past" in record else {}
            kept = [scrub(op) for op in record["ops"]]
            remnants.update(
                start for op, new in zip(record["ops"], kept, strict=True) if op != new for start in _text_prefixes(op)
            )
            return record | earlier | {"ops": kept}

        def lines() -> Iterator[bytes]:
            with self.path.open("rb") as file:
                for number, line in enumerate(file, 1):
                    if not any(quoted in line for quoted in quoted_ids):
                        yield line
                    elif record := parse_line(line):
                        yield encode_line(scrubbed(record))
                    else:
                        raise self._damaged(f"line {number} fails its checksum")
            yield self._next_line(action, author, at, ops, past)

        self._check_in_place()
        self._raise_format(ops, past)
        try:
            self._replace(lines())
        except OSError as error:
            raise _unwritable(error) from error
        self._advance()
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
        try:
            with self.path.open("rb") as file:
                header = (parse_line(file.readline()) or {}) | {"format": FORMAT}
                self._replace([encode_line(header), file.read(self._size - file.tell())])
        except OSError as error:
            raise _unwritable(error) from error
        self._format = FORMAT

    def _advance(self) -> None:
        self.seq += 1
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
            written = 0
            while written < len(data):
                written += os.pwrite(self._fd, data[written:], self._size + written)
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
        fd = os.open(self._draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
        try:
            with open(fd, "wb", closefd=False) as file:
                file.writelines(lines)
            _sync(fd)
            size = os.fstat(fd).st_size
            self._draft.replace(self.path)
        except BaseException:
            os.close(fd)
            self._draft.unlink(missing_ok=True)
            raise
        with contextlib.suppress(OSError):
            self.close()
        self._fd, self._size = fd, size
        with contextlib.suppress(OSError):  # some file systems cannot sync a folder
            folder = os.open(self.path.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)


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


def _sync(fd: int) -> None:
    if sys.platform == "darwin":
        # fsync on macOS stops at the drive's cache. Some file systems lack the full flush.
        with contextlib.suppress(OSError):
            fcntl.fcntl(fd, fcntl.F_FULLFSYNC)
            return
    os.fsync(fd)


def _unwritable(error: OSError) -> StorageError:
    return StorageError(
        f"The journal cannot be written: {error.strerror}. Nothing was changed.", "Free some disk space and try again."
    )
