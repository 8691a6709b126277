"""The folder in which a node keeps its keyword index between starts. It is a cache, and may be deleted."""

from __future__ import annotations

import json
import shutil
from contextlib import suppress
from pathlib import Path

from treering.graph.postgres.journal import Head, has_record
from treering.service.store.postgres_store import PostgresStore


def open_node_folder(store: PostgresStore, folder: Path) -> Path | None:
    """Returns the path for the index, or None if the folder cannot be used. Call it before the index subscribes.

    A database that was put back in time reuses its records' numbers, so a number alone does not tell what the index
    reflects. The last record that it may reflect is noted beside it, and it is deleted if the database lacks that one.
    """
    noted = folder / "head.json"

    def note() -> None:
        with noted.open("r+b") as file:  # in place, since some file systems sync a file that is replaced
            file.write(json.dumps(store.head).encode().ljust(200))

    def distrust() -> None:
        with suppress(OSError):
            noted.unlink()

    def note_if_possible(ops: object) -> None:
        try:
            note()
        except OSError:
            distrust()

    try:
        if not _is_past_of(store, noted) and folder.exists():
            shutil.rmtree(folder)
        folder.parent.mkdir(mode=0o700, exist_ok=True)
        folder.mkdir(mode=0o700, exist_ok=True)
        noted.touch(0o600)
        note()
    except OSError as error:
        store.notices.append(f"{folder} cannot be used ({error.strerror}), so the search index is held in memory.")
        return None
    store.subscribe(note_if_possible)
    store.on_listener_failure.append(distrust)
    return folder / "passages.db"


def _is_past_of(store: PostgresStore, noted: Path) -> bool:
    try:
        known = Head(*json.loads(noted.read_bytes()))
    except (OSError, ValueError, TypeError):
        return False
    # After a rebuild the records may differ from those that were indexed, which were read from damaged tables.
    if (known.store_id, known.build) != (store.head.store_id, store.head.build):
        return False
    return has_record(known, store.database.run)
