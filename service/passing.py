"""State that every node must see, and that a restart may lose: the terms of leases, reports, unfinished turns."""

from __future__ import annotations

import threading
import time
from collections import defaultdict
from contextlib import AbstractContextManager

from treering.graph.side_files import NamedLocks, SideFile, SideFiles
from treering.service.core import Treering
from treering.service.parts import Part


class Passing(Part):
    """Nodes share it through the store's side files. A lone service has nobody to tell, so it spares the disk."""

    def __init__(self, core: Treering) -> None:
        super().__init__(core)
        self.files: SideFiles = core.files if core.store.shared else MemoryFiles()


class MemoryFiles:
    def __init__(self) -> None:
        self._by_top: defaultdict[str, dict[str, tuple[SideFile, bytes]]] = defaultdict(dict)
        self._lock = threading.Lock()
        self._locks = NamedLocks()

    def read(self, project: str, path: str) -> bytes | None:
        with self._lock:
            found = self._beside(path).get(path)
        return found[1] if found else None

    def write(self, project: str, path: str, data: bytes, *, durable: bool = True) -> None:
        with self._lock:
            self._beside(path)[path] = SideFile(project, path, time.time(), len(data)), data

    def delete(self, project: str, path: str) -> None:
        with self._lock:
            self._beside(path).pop(path, None)

    def under(self, folder: str) -> list[SideFile]:
        with self._lock:
            return [file for path, (file, _) in sorted(self._beside(folder).items()) if path.startswith(f"{folder}/")]

    def locked(self, name: str, *, wait: bool = True) -> AbstractContextManager[bool]:
        return self._locks.held(name, wait=wait)

    def _beside(self, path: str) -> dict[str, tuple[SideFile, bytes]]:
        return self._by_top[path.partition("/")[0]]
