"""A LanceDB table that is written once from the vector file, with its index. All use of LanceDB is here.

Run as a program, it writes one table and ends, so that the service pays neither the memory nor the time.
"""

from __future__ import annotations

import gc
import json
import os
import sys
import threading
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treering.embeddings.encoder import Vectors
from treering.embeddings.vectors.table import Keys
from treering.embeddings.vectors.vector_file import NO_PROJECT, PAGE_ROWS, Page, VectorFile

TABLE = "vectors"
CONTENTS_FILE = "contents.json"
_ROWS_PER_PARTITION = 2048
_FEWEST_PROBES = 24
_SHARE_PROBED = 0.4
# The index has one bit for each dimension, so its order is rough, and it proposes so many more than are wanted.
_SPARE = 400
_INDEX_CACHE_BYTES = 96 << 20


class Contents(NamedTuple):
    """What a table holds. LanceDB falls back to an older version when files are missing, so they are listed."""

    files: dict[str, int]  # their sizes
    checksum: int | None = None  # of all of them; earlier releases kept none
    rows: int = 0  # it is a copy of so many of the vector file's first rows
    partitions: int = 0  # of its index, if it has one
    unfiled: int = 0  # how many of the rows had no project


def write(file: VectorFile, rows: int, folder: Path, *, indexed: bool) -> None:
    """Copies the file's first rows into a new table in `folder`, and writes its `Contents` beside it."""
    lancedb, arrow = import_engine()
    vector = arrow.list_(arrow.float32(), file.dimensions)
    schema = arrow.schema([("key", arrow.int64()), ("vector", vector), ("project", arrow.int64())])
    unfiled = unfiled_rows(file, rows)

    def batch(page: Page) -> Any:
        units = page.vectors / np.linalg.norm(page.vectors, axis=1, keepdims=True).clip(1e-9)
        column = arrow.FixedSizeListArray.from_arrays(units.ravel(), file.dimensions)
        return arrow.record_batch([page.keys, column, page.projects.astype(np.int64)], schema=schema)

    table = _connect(folder).create_table(
        TABLE, arrow.RecordBatchReader.from_batches(schema, map(batch, file.pages(rows))), schema=schema
    )
    partitions = table.count_rows() // _ROWS_PER_PARTITION if indexed else 0
    if partitions:
        config = lancedb.index.IvfRq("l2", num_partitions=partitions, num_bits=1, max_iterations=8, sample_rate=48)
        table.create_index("vector", config=config)
        table.create_index("project", config=lancedb.index.Bitmap())
    contents = Contents(list_files(folder), checksum(folder), rows, partitions, unfiled)
    (folder / CONTENTS_FILE).write_text(json.dumps(contents._asdict()))


def read(folder: Path, dimensions: int) -> Iterator[Page]:
    """Yields the rows of a table, of this release or an earlier one, except those that are no unit vector."""
    for batch in _connect(folder).open_table(TABLE).search().limit(None).to_batches(PAGE_ROWS):
        vectors = batch["vector"].flatten().to_numpy(zero_copy_only=False).reshape(len(batch), dimensions)
        projects = batch["project"].to_numpy() if "project" in batch.schema.names else np.full(len(batch), NO_PROJECT)
        with np.errstate(all="ignore"):
            unit = np.abs(np.einsum("ij,ij->i", vectors, vectors) - 1) < 0.01
        yield Page(batch["key"].to_numpy()[unit], projects[unit].astype(np.uint32), vectors[unit])


class Index:
    """An open table that has an index."""

    def __init__(self, folder: Path, contents: Contents) -> None:
        self.contents = contents
        self._table = _connect(folder).open_table(TABLE)
        # Fetching the keys of a search's results from the table would take three times as long as the search.
        rows = self._table.search().select(["key"]).with_row_id(True).limit(None).to_arrow().sort_by("_rowid")
        self._row_ids: NDArray[np.uint64] = rows["_rowid"].to_numpy()
        self._keys: Keys = rows["key"].to_numpy()

    def nearest(self, vector: Vectors, projects: Sequence[int] | None, share: float, count: int) -> Keys:
        """Returns keys among which are the `count` nearest. `share` is the projects' part of the table."""
        probes = max(_FEWEST_PROBES, self.contents.partitions * _SHARE_PROBED) / share**0.5
        query = self._table.search(vector).select(["_distance"]).with_row_id(True).nprobes(round(probes))
        if projects is not None:
            query = query.where(import_engine()[0].expr.col("project").isin(list(projects)))
        found = query.limit(count + _SPARE).to_arrow()["_rowid"].to_numpy()
        keys: Keys = self._keys[self._row_ids.searchsorted(found)]
        return keys


def unfiled_rows(file: VectorFile, stop: int) -> int:
    """Returns how many of the first rows have a vector and no project."""
    heads = file.heads[:stop]
    return int(np.count_nonzero((heads["project"] == NO_PROJECT) & (heads["scale"] != 0)))


def list_files(folder: Path) -> dict[str, int]:
    """Returns the size of each of the table's files."""
    files = sorted(path for path in (folder / f"{TABLE}.lance").rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.stat().st_size for path in files}


def checksum(folder: Path) -> int:
    """Reads all of the table's files, and returns their checksum."""
    crc = 0
    for name in list_files(folder):
        with (folder / name).open("rb") as file:
            while block := file.read(1 << 20):
                crc = zlib.crc32(block, crc)
    return crc


def import_engine() -> tuple[Any, Any]:
    """Imports LanceDB and Arrow. That takes seconds and much memory, so it waits until the table is needed."""
    os.environ.setdefault("LANCE_LOG", "error")
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # its own pool keeps what was freed
    # The import builds a great many lasting objects, which the garbage collector would scan again and again.
    collecting = gc.isenabled() and "lancedb" not in sys.modules
    if collecting:
        gc.disable()
    try:
        import lancedb
        import pyarrow
    finally:
        if collecting:
            gc.enable()
    return lancedb, pyarrow


def _connect(folder: Path) -> Any:
    lancedb, _ = import_engine()
    session = lancedb.Session(index_cache_size_bytes=_INDEX_CACHE_BYTES, metadata_cache_size_bytes=1 << 22)
    return lancedb.connect(folder.absolute(), session=session)


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def _main(source: str, dimensions: str, rows: str, folder: str, indexed: str) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    write(VectorFile(Path(source), int(dimensions)), int(rows), Path(folder), indexed=indexed == "True")


if __name__ == "__main__":
    _main(*sys.argv[1:])
