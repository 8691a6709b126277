"""Extends `forget` to the `aside` folder, where `doctor`, `restore` and `migrate` keep what they replaced."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from treering.atomic import replace_file
from treering.errors import StorageError
from treering.graph.embedded.journal import encode_line
from treering.graph.erasure import blank_op
from treering.graph.model import Event, Memory
from treering.graph.records import Op
from treering.graph.side_files import SideFiles
from treering.service.base.home import Home
from treering.service.features.admin.journal_scan import parse_record
from treering.service.store.store import Store

_ID = re.compile(rb"[em]\d{12}")
# Damage may have changed any byte of a text, so a stretch of this many characters is enough to give it away.
_EXCERPT_CHARS = 16


class Quarantine:
    """Removes forgotten text from the files that were set aside."""

    def __init__(self, store: Store, files: SideFiles, home: Home) -> None:
        self._store, self._files, self._home = store, files, home
        self._may_have_missed_forgets = store.shared

    def maintain(self) -> None:
        """Applies, once after the start, what other nodes forgot while this one was stopped."""
        if self._may_have_missed_forgets:
            self._may_have_missed_forgets = False
            self.forget([])

    def forget(self, nodes: Sequence[Event | Memory]) -> None:
        """Blanks the nodes in old journals, which stay usable. Deletes any other file that names or quotes one."""
        home = self._home
        if not (files := [path for path in home.aside.rglob("*") if path.is_file()]):
            return
        with self._store.read() as reader:
            ids = {key for key in reader.node_ids() if not reader.node(key)}
        forgotten = _ForgottenContent(ids, [text for node in nodes for text in _texts(node) if text.strip()])
        with self._files.locked("aside"):
            for path in files:
                try:
                    if path.name == home.journal.name:
                        _blank(path, forgotten)
                    elif forgotten.occurs_in(path.read_bytes()):
                        path.unlink()
                except FileNotFoundError:
                    continue
                except OSError as error:
                    cause = f"It is forgotten, but its text may remain in {path}: {error.strerror}."
                    raise StorageError(cause, f"Delete {home.aside}.") from None


class _ForgottenContent:
    """Recognises the ids and the text of forgotten nodes in any bytes, raw or as JSON."""

    def __init__(self, ids: set[str], texts: list[str]) -> None:
        self.ids, self.texts = ids, set(texts)
        lines = [line.strip() for text in texts for line in text.split("\n")]
        excerpts = {line[at : at + _EXCERPT_CHARS] for line in lines for at in range(0, len(line), _EXCERPT_CHARS)}
        pieces = {piece for piece in excerpts if len(piece) == _EXCERPT_CHARS} | self.texts
        self._pieces = {form for piece in pieces for form in (piece.encode(), to_json(piece)[1:-1])}

    def occurs_in(self, data: bytes) -> bool:
        """Tells whether the bytes name a forgotten node or quote its text."""
        names_one = not self.ids.isdisjoint(_ids_in(data))
        return names_one or any(piece in data for piece in self._pieces)


def _ids_in(data: bytes) -> list[str]:
    return [found.decode() for found in _ID.findall(data)]


def _texts(node: Event | Memory) -> tuple[str, ...]:
    return (node.title, node.description, *node.acceptance) if isinstance(node, Event) else (node.text,)


def _blank(journal: Path, forgotten: _ForgottenContent) -> None:
    lines = journal.read_bytes().splitlines(keepends=True)
    records = [parse_record(line) for line in lines]
    # Another store has the same words under another id.
    erased = forgotten.ids | {
        op["id"]
        for record in filter(None, records)
        for op in record["ops"]
        if any(op.get("set", {}).get(name) in forgotten.texts for name in ("text", "title"))
    }
    kept = []
    for line, record in zip(lines, records, strict=True):
        if record is None:
            kept.append(b"(a damaged line, which held forgotten text)\n" if forgotten.occurs_in(line) else line)
        elif erased.isdisjoint(_ids_in(line)):
            kept.append(line)
        else:
            kept.append(encode_line(_blanked(record, erased)))
    if kept != lines:
        replace_file(journal, b"".join(kept))


def _blanked(entry: dict[str, Any], erased: set[str]) -> dict[str, Any]:
    def blank(op: Op) -> Op:
        op = blank_op(op, erased)
        return op | {"set": op["set"] | {"forgotten": True}} if op.get("id") in erased else op

    earlier = {"past": [_blanked(past, erased) for past in entry["past"]]} if "past" in entry else {}
    return entry | earlier | {"ops": [blank(op) for op in entry["ops"]]}
