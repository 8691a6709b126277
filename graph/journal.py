"""The journal: an append-only file that is the truth. Everything else can be rebuilt from it.

A line is `CRC SP JSON LF`, where CRC is the CRC-32 of the JSON in eight hex digits. The first line is the header;
each other line is one record, which holds every operation of one write. The record of an imported export also
holds its `past`: the other store's records, which are told as history and do not change the state.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import secrets
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, NotRequired, TypedDict, cast

from pydantic_core import from_json, to_json

from treering.errors import StorageError

FORMAT = 1

Op = dict[str, Any]


class Entry(TypedDict):
    at: str
    action: str
    author: NotRequired[str]
    ops: list[Op]


class Record(Entry):
    seq: int
    past: NotRequired[list[Entry]]


def subject(op: Op) -> tuple[str, ...]:
    """The node or the edge that an operation changes."""
    return (op["type"], op["id"]) if op["op"] == "put" else (op["relation"], op["source"], op["target"])


class Journal:
    """Call `replay` to its end once, then `append`. Not thread-safe."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.seq = 0
        self.store_id = ""
        self.notices: list[str] = []
        self._size = 0
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._draft.unlink(missing_ok=True)
            if not path.exists() or not path.stat().st_size:
                self._replace([_line({"journal": "treering", "format": FORMAT, "store": secrets.token_hex(8)})])
            self._fd = os.open(path, os.O_WRONLY)
        except OSError as error:
            raise StorageError(
                f"The journal {path} cannot be opened: {error.strerror}.", "Set TREERING_HOME to a writable folder."
            ) from error

    @property
    def _draft(self) -> Path:
        return self.path.with_suffix(".new")

    def replay(self) -> Iterator[Record]:
        """Every record, in order. A broken last line is set aside; damage before it stops the start."""
        with self.path.open("rb") as file:
            header = file.readline()
            self._check_header(_parse(header))
            self._size = len(header)
            line = header
            for number, line in enumerate(file, 2):
                record = _parse(line)
                if record is None and not file.peek(1):
                    self._set_aside(line)
                    return
                if record is None or record["seq"] != self.seq + 1:
                    fault = "fails its checksum" if record is None else f"is record {record['seq']}, not {self.seq + 1}"
                    raise StorageError(
                        f"The journal {self.path} is damaged: line {number} {fault}. Nothing was changed.",
                        "Restore the file from a backup.",
                    )
                self.seq += 1
                self._size += len(line)
                yield cast(Record, record)
            if not line.endswith(b"\n"):
                self._write(b"\n")

    def append(self, action: str, author: str | None, at: datetime, ops: list[Op], past: Sequence[Entry] = ()) -> None:
        """Returns once the record is on disk. If it raises, the journal is as it was."""
        self._write(self._next_line(action, author, at, ops, past))
        self.seq += 1

    def mentioning(self, node_id: str) -> Iterator[Entry]:
        """The history of the records in which an id occurs."""
        needle = f'"{node_id}"'.encode()
        with self.path.open("rb") as file:
            for line in file:
                if needle in line and (record := _parse(line)):
                    yield from _told(cast(Record, record))

    def history(self) -> Iterator[Entry]:
        """All of it, as of this call. The result may be read while writes go on."""
        lines = self.path.read_bytes().split(b"\n")[1:]
        return (entry for line in lines if (record := _parse(line)) for entry in _told(cast(Record, record)))

    def rewrite(
        self,
        node_ids: Iterable[str],
        scrub: Callable[[Op], Op],
        action: str,
        author: str | None,
        at: datetime,
        ops: list[Op],
        past: Sequence[Entry] = (),
    ) -> None:
        """In one atomic step, scrubs the operations of the records that name these ids, and adds a record."""
        needles = [f'"{node_id}"'.encode() for node_id in node_ids]

        def scrubbed(record: dict[str, Any]) -> dict[str, Any]:
            earlier = {"past": [scrubbed(entry) for entry in record["past"]]} if "past" in record else {}
            return record | earlier | {"ops": [scrub(op) for op in record["ops"]]}

        def lines() -> Iterator[bytes]:
            with self.path.open("rb") as file:
                for line in file:
                    record = _parse(line) if any(needle in line for needle in needles) else None
                    yield _line(scrubbed(record)) if record else line
            yield self._next_line(action, author, at, ops, past)

        try:
            self._replace(lines())
        except OSError as error:
            self._draft.unlink(missing_ok=True)
            raise _unwritable(error) from error
        os.close(self._fd)
        self._fd = os.open(self.path, os.O_WRONLY)
        self._size = self.path.stat().st_size
        self.seq += 1
        for fragment in self.path.parent.glob(f"{self.path.stem}.torn-*"):
            if any(needle in fragment.read_bytes() for needle in needles):
                fragment.unlink()

    def close(self) -> None:
        os.close(self._fd)
        self._fd = -1

    def _next_line(self, action: str, author: str | None, at: datetime, ops: list[Op], past: Sequence[Entry]) -> bytes:
        signed = {"author": author} if author else {}
        earlier = {"past": past} if past else {}
        return _line({"seq": self.seq + 1, "at": at, "action": action, **signed, "ops": ops, **earlier})

    def _check_header(self, header: dict[str, Any] | None) -> None:
        if not header or header.get("journal") != "treering":
            raise StorageError(f"{self.path} does not start like a Treering journal.", "Restore it from a backup.")
        if header["format"] > FORMAT:
            raise StorageError(
                f"The journal has format {header['format']}, and this Treering reads up to {FORMAT}.",
                "Upgrade Treering.",
            )
        self.store_id = header["store"]

    def _set_aside(self, line: bytes) -> None:
        fragment = self.path.with_suffix(f".torn-{self.seq + 1}-{zlib.crc32(line):08x}")
        fragment.write_bytes(line)
        os.ftruncate(self._fd, self._size)
        _sync(self._fd)
        self.notices.append(f"The journal's last record was incomplete; it was set aside in {fragment.name}.")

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
        with open(os.open(self._draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
            file.writelines(lines)
            file.flush()
            _sync(file.fileno())
        self._draft.replace(self.path)
        folder = os.open(self.path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def _told(record: Record) -> Iterator[Entry]:
    """Where the past says how a node or an edge came to be, the operations that copied it add nothing."""
    past = record.get("past", [])
    yield from past
    explained = {subject(op) for entry in past for op in entry["ops"]}
    entry = Entry(at=record["at"], action=record["action"], ops=record["ops"])
    if explained:
        entry["ops"] = [op for op in record["ops"] if subject(op) not in explained]
    if "author" in record:
        entry["author"] = record["author"]
    yield entry


def _line(value: dict[str, Any]) -> bytes:
    body = to_json(value)
    return b"%08x %s\n" % (zlib.crc32(body), body)


def _parse(line: bytes) -> dict[str, Any] | None:
    body = line[9:].rstrip(b"\r\n")
    if not body or line[:9] != b"%08x " % zlib.crc32(body):
        return None
    return cast(dict[str, Any], from_json(body))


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
