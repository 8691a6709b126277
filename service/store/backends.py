"""Chooses the back end, and defines the default one: the journal, Kùzu and LanceDB in the data folder."""

from __future__ import annotations

import importlib.util
import shutil
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Protocol

from treering.embeddings.encoder import Encoder
from treering.embeddings.vectors.lance import LanceVectors
from treering.embeddings.vectors.table import VectorTable
from treering.errors import InvalidInput
from treering.graph.model import Event, Memory
from treering.graph.side_files import SideFiles
from treering.service.base.config import Config
from treering.service.base.home import Home
from treering.service.base.side_files import FolderFiles, MemoryFiles
from treering.service.store.index_writer import IndexWriter
from treering.service.store.indexer import Indexer
from treering.service.store.search_index import SearchIndex
from treering.service.store.store import Store


class Backend(Protocol):
    """Everything that differs between a data folder and PostgreSQL."""

    @property
    def store(self) -> Store:
        """The journal, its state and the graph."""

    @property
    def files(self) -> SideFiles:
        """Durable files beside the journal, which every node sees."""

    @property
    def ephemeral_files(self) -> SideFiles:
        """Files that every node sees and that a restart may lose, such as the terms of leases."""

    @property
    def index(self) -> SearchIndex:
        """The search index, which follows the store."""

    @property
    def index_writer(self) -> IndexWriter:
        """What keeps the index's tables in step with the store."""

    @property
    def indexer(self) -> Indexer:
        """What gives the index its vectors."""

    def vectors(self, encoder: Encoder) -> VectorTable:
        """Opens the table of one model's vectors."""

    def purge_vectors(self) -> None:
        """Removes the vectors of forgotten texts, whether or not the model has loaded."""

    def purge_remote_forgets(self, purge: Callable[[Sequence[Event | Memory]], None]) -> None:
        """Calls `purge` with what other nodes have forgotten since the last call, if anything."""


def open_backend(home: Home, config: Config, clock: Callable[[], datetime]) -> Backend:
    """Opens PostgreSQL if `database_url` is set, and otherwise the data folder."""
    if not config.database_url:
        return FolderBackend(home, config, clock)
    check_postgres_extra()
    from treering.service.store.postgres_backend import PostgresBackend

    return PostgresBackend(home, config, clock)


def check_postgres_extra() -> None:
    """Raises, with the install command, if the PostgreSQL driver is missing."""
    if not all(map(importlib.util.find_spec, ("psycopg", "psycopg_pool"))):
        raise InvalidInput(
            "A database needs the `postgres` extra.", "In Treering's checkout, run `pip install '.[postgres]'`."
        )


class FolderBackend:
    """A store in a data folder. It has one node, so ephemeral files stay in memory."""

    def __init__(self, home: Home, config: Config, clock: Callable[[], datetime]) -> None:
        self._home = home
        self.store = Store(home.journal, home.kuzu, clock, config.new_confidence)
        self.files, self.ephemeral_files = FolderFiles(home.path), MemoryFiles()
        self.index_writer = IndexWriter(self.store, home.sqlite / "passages.db", home.progress)
        self.index, self.indexer = self.index_writer.index, Indexer(self.store, self.index_writer)

    def vectors(self, encoder: Encoder) -> VectorTable:
        return LanceVectors(self._home.lance, encoder.signature, encoder.dimensions)

    def purge_vectors(self) -> None:
        if self.indexer.vectors:
            self.indexer.purge()
        else:
            shutil.rmtree(self._home.lance, ignore_errors=True)

    def purge_remote_forgets(self, purge: Callable[[Sequence[Event | Memory]], None]) -> None:
        """Does nothing, since there is no other node."""
