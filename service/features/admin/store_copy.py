"""Copies a store between a data folder and a database, with its id, every record, its vectors and its side files."""

from __future__ import annotations

import json
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from itertools import chain, islice
from pathlib import PurePosixPath

from treering.embeddings.vectors import pgvector
from treering.embeddings.vectors.lance import INVENTORY_FILE, LanceVectors
from treering.embeddings.vectors.pgvector import PgVectors
from treering.embeddings.vectors.table import VectorTable
from treering.errors import Conflict, NotFound, StorageError
from treering.graph.embedded.high_water_mark import mark_path
from treering.graph.embedded.journal import FORMAT, FileJournal, encode_line
from treering.graph.postgres import record_tables, schema
from treering.graph.postgres.database import SNAPSHOT, Database
from treering.graph.postgres.journal import PostgresJournal, head_in_any_format
from treering.graph.postgres.side_files import PostgresFiles
from treering.graph.records import Record
from treering.graph.side_files import STORE_WIDE, SideFiles
from treering.graph.state import State
from treering.service.base.home import FORGETTING, SIDE_FOLDERS, Home, file_name, private_opener
from treering.service.base.side_files import FolderFiles
from treering.service.store.documents import keyed_passages

_RECORDS_AT_ONCE = 1_000
# A `forget` that was cut short moves too, or the text that it had yet to remove would stay for good.
_FOLDERS = (*SIDE_FOLDERS, FORGETTING)


def to_database(home: Home, url: str, *, vectors: bool = True) -> int:
    """Copies a data folder's store into an empty database, all or nothing, and returns the number of records.

    No service may be using the folder.
    """
    if not home.journal.exists():
        raise NotFound(f"{home.path} holds no store.", "Set TREERING_HOME to the data folder that has it.")
    state = State()
    with (
        closing(FileJournal(home.journal)) as source,
        closing(schema.open_database(url)) as database,
        database.transaction(),
    ):
        target = PostgresJournal(database, state)
        if not (held := head_in_any_format(database).seq):
            schema.upgrade(database)
            held = target.head(lock=True).seq
        if held:
            raise Conflict(
                f"The database {database.name} already holds a store, with {held} records. Nothing was changed.",
                "Use an empty one, or merge the two with `treering export` and `treering import`.",
            )
        records = _applied(source.replay(), state)
        while batch := list(islice(records, _RECORDS_AT_ONCE)):
            target.insert(batch)
        database.run("UPDATE treering.head SET id = %s", source.store_id)
        with record_tables.replayed(target.records(0, source.seq)) as draft:
            record_tables.fill(database, draft)
        if vectors:
            _vectors_to_database(home, database, state)
        projects = {file_name(project): project for project in state.projects}
        for path, data in _side_files(FolderFiles(home.path)):
            PostgresFiles(database).insert(_project_of(path, projects), path, data)
        database.commit()
        return source.seq


def to_folder(url: str, home: Home, *, vectors: bool = True) -> int:
    """Copies a snapshot of a database into an empty data folder, and returns the number of records.

    The database's nodes may go on writing. The journal appears last, so a copy that was cut short is no store.
    """
    if _has_records(home):
        raise Conflict(f"{home.path} already holds a store. Nothing was changed.", "Use an empty data folder.")
    # The journal's own name for a draft, so that the next start deletes one that a crash left, with all its text.
    draft = home.journal.with_suffix(".new")
    with closing(schema.open_database(url, create=False)) as database, database.transaction(SNAPSHOT):
        source = PostgresJournal(database, State())
        header = {"journal": "treering", "format": FORMAT, "store": head_in_any_format(database).store_id}
        try:
            home.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            with open(draft, "wb", opener=private_opener) as file:
                file.writelines(map(encode_line, chain([header], map(dict, source.replay()))))
                file.flush()
                os.fsync(file.fileno())
            for path, data in _side_files(PostgresFiles(database)):
                FolderFiles(home.path).write(STORE_WIDE, path, data)
            if vectors:
                _vectors_to_folder(database, home)
            mark_path(home.journal).unlink(missing_ok=True)
            draft.replace(home.journal)
        except OSError as error:
            raise StorageError(f"{home.path} cannot be written: {error.strerror}.", "Check the disk.") from None
        finally:
            with suppress(OSError):
                draft.unlink()
        return source.seq


@contextmanager
def temporary_folder(url: str) -> Iterator[Home]:
    """Yields a data folder that holds a copy of the database without its vectors, and deletes it afterwards."""
    with tempfile.TemporaryDirectory() as scratch:
        to_folder(url, Home(scratch), vectors=False)
        yield Home(scratch)


def _has_records(home: Home) -> bool:
    with suppress(FileNotFoundError), home.journal.open("rb") as file:
        return len(list(islice(file, 2))) > 1
    return False


def _applied(records: Iterable[Record], state: State) -> Iterator[Record]:
    for record in records:
        for op in record["ops"]:
            state.apply(op)
        yield record


def _side_files(files: SideFiles) -> Iterator[tuple[str, bytes]]:
    for file in chain.from_iterable(map(files.list_files, _FOLDERS)):
        if ".." not in PurePosixPath(file.path).parts and (data := files.read(file.project, file.path)) is not None:
            yield file.path, data


def _project_of(path: str, projects: dict[str, str]) -> str:
    """Returns the project that a side file belongs to.

    A project has a folder of its own, or in `sync` a file. It may have these before it has any record.
    """
    top, name, *below = PurePosixPath(path).parts
    if not below and top != "sync":
        return STORE_WIDE
    name = name if below else name.removesuffix(".json")
    return projects.get(name, name if file_name(name) == name else STORE_WIDE)


def _vectors_to_database(home: Home, database: Database, state: State) -> None:
    """Copies the vectors that can be read. The first node to start makes the others again."""
    try:
        model = json.loads((home.lance / INVENTORY_FILE).read_bytes())["model"]
        source = _lance(home, model)
    except (OSError, ValueError, KeyError, TypeError):
        return
    projects = {key: project for key, project, _ in keyed_passages(state, reversed(state.node_ids()))}
    _copy_vectors(source, PgVectors(database.run, model, projects.get))


def _vectors_to_folder(database: Database, home: Home) -> None:
    if model := pgvector.most_common_model(database.run):
        with closing(_lance(home, model)) as target:
            _copy_vectors(PgVectors(database.run, model, lambda key: None), target)


def _copy_vectors(source: VectorTable, target: VectorTable) -> None:
    for keys, batch in source.load():
        target.add(keys.tolist(), batch)
        target.flush()


def _lance(home: Home, model: str) -> LanceVectors:
    signature, _, dimensions = model.rpartition("/")
    return LanceVectors(home.lance, signature, int(dimensions))
