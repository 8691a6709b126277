"""A bounded cache of the projects' latest commits, a search for older ones, and the HEAD that each was read from."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel, ValidationError

from treering.embeddings.encoder import Vectors
from treering.graph.backend import FileHistory
from treering.graph.commits import is_commit
from treering.graph.file_history import across_renames
from treering.graph.model import Memory
from treering.graph.reader import Reader
from treering.graph.records import Op
from treering.graph.side_files import SideFiles
from treering.service.base.home import file_name
from treering.service.store import project_history
from treering.service.store.documents import HISTORY, Partition, path_term
from treering.service.store.passage_tables import Size
from treering.service.store.project_history import ProjectHistory
from treering.service.store.search_index import SearchIndex
from treering.service.store.shortlist import Frequencies, Shortlist
from treering.service.store.store import Store
from treering.service.store.working_set import View

CACHED_COMMITS = 30_000
# So few commits are indexed sooner than a hook would notice.
QUICK_COMMITS = 1_000
# A query finds this many commits in the search tables, by its terms and by its vector.
_BY_TERMS, _BY_VECTOR = 40, 20
_PROJECTS_OF_A_WIDE_SEARCH = 4


class ImportedHead(BaseModel):
    """What the last import saw of a repository. It holds no message, and the next import restores it if it is lost."""

    repository: str = ""
    head: str = ""
    depth: int = 0
    tree: list[str] | None = None
    wanted: list[str] = []  # the commits that the import has yet to send
    skipped: list[str] = []  # the commits that have no reason worth keeping


class Clues(NamedTuple):
    """What a query finds commits by. A path stands for the commits that touched it."""

    terms: list[str]
    vector: Vectors | None
    path: str | None


class HistoryIndex:
    """A project's history is indexed when it is first asked for. Use it inside a `read`, apart from `prepare`."""

    def __init__(self, whole: Reader, files: SideFiles, search: SearchIndex, *, is_past: bool = False) -> None:
        self._whole, self._files, self._search, self._is_past = whole, files, search, is_past
        self._cached: dict[str, ProjectHistory] = {}  # the last used comes last
        self._changes: dict[str, int] = {}  # for each project that has been asked for, a count of its changes
        self._frequencies = Frequencies()
        self._lock = threading.Lock()
        self.wanted: set[str] = set()  # the projects that `prepare` should be called for

    def size(self, project: str) -> int:
        """Returns the number of a project's commits, including those that were withdrawn."""
        return self._size(project).documents

    def to_rank(self, projects: Sequence[str], own: str | None, clues: Clues) -> list[str]:
        """Returns the projects that have a history, or if those are too long, the caller's and the best matches."""
        found = [project for project in projects if self.size(project)]
        if sum(min(self.size(project), project_history.LATEST_COMMITS) for project in found) <= CACHED_COMMITS:
            return found
        votes = Counter(commit.project for commit in self._find(found, clues))
        best = {own, *(project for project, _ in votes.most_common(_PROJECTS_OF_A_WIDE_SEARCH))}
        return [project for project in found if project in best]

    def walk(self, project: str, path: str | None) -> FileHistory | None:
        """Asks the graph for a file's history, unless the cache holds all of the project's commits."""
        is_whole = self._is_past or self.size(project) <= project_history.LATEST_COMMITS
        return None if path is None or is_whole else across_renames(self._whole, project, path)

    @contextmanager
    def of(
        self, project: str, clues: Clues, walked: FileHistory | None = None, *, wait: bool = True
    ) -> Iterator[ProjectHistory | None]:
        """Yields a project's latest commits, with the older ones that were `walked` to, or else that fit the clues.

        Without `wait`, a long history that is not indexed yet is left to the background, and None is yielded.
        """
        if (history := self._use(project)) is None:
            if not wait and self.size(project) > QUICK_COMMITS:
                self.wanted.add(project)
                yield None
                return
            history = self._keep(project, self._build(self._whole, project, self._latest(project)))
        if walked:
            older = _live(map(self._whole.find_memory, dict.fromkeys([*walked.commits, *walked.reverted])))
        else:
            older = self._find([project], clues) if history.has_older else []
        with history.including(self._whole, older):
            self._refresh_tree(project, history)
            yield history
        if history.is_overgrown:
            self.wanted.add(project)

    def prepare(self, store: Store, project: str) -> None:
        """Indexes a project's history, unless that is done, while other requests go on."""
        with store.read():
            self.wanted.discard(project)
            if not self.size(project) or ((cached := self._use(project)) and not cached.is_overgrown):
                return
            changes, latest = self._changes.setdefault(project, 0), self._latest(project)
        with store.whole_snapshot() as (state, _):
            history = self._build(state, project, latest)
        self._refresh_tree(project, history)
        history.index.table()
        history.tree_is_stale = True  # an import may have saved a newer one meanwhile
        with store.read():
            if self._changes[project] == changes:
                self._keep(project, history)

    def imported_head(self, project: str) -> ImportedHead:
        """Returns what the last import saw, which is nothing if there was none or its record is damaged."""
        with suppress(ValidationError):
            return ImportedHead.model_validate_json(self._files.read(project, _path(project)) or b"{}")
        return ImportedHead()

    def save_head(self, project: str, head: ImportedHead) -> None:
        """Records what an import has seen."""
        self._files.write(project, _path(project), head.model_dump_json().encode(), durable=False)
        if history := self._cached.get(project):
            history.tree_is_stale = True

    def for_past(self, past: Reader) -> HistoryIndex:
        """Returns an index of the commits in an earlier state, with today's files."""
        return HistoryIndex(past, self._files, self._search, is_past=True)

    def on_write(self, ops: list[Op]) -> None:
        """Brings the indexes up to date with a committed write, which another node may have made."""
        for op in ops if self._changes else ():
            if op.get("type") == "project" and op["set"].get("removed"):
                self._cached.pop(op["id"], None)
            memory = self._whole.find_memory(op["id"] if op["op"] == "put" else op["source"])
            if memory is None or memory.project not in self._changes or not (is_commit(memory) or memory.forgotten):
                continue
            self._changes[memory.project] += 1
            if (history := self._cached.get(memory.project)) is None:
                continue
            history.tree_is_stale |= is_commit(memory)
            if memory.forgotten or memory.retracted:
                history.index.remove(memory.id)
            elif op["op"] == "put":
                history.take(self._whole, memory)
                if history.is_overgrown:
                    del self._cached[memory.project]
                    self.wanted.add(memory.project)
            elif (op["op"], op["relation"]) == ("link", "links_to") and memory.id in history.index:
                history.index.cite(memory.id, op["target"])

    def _size(self, project: str) -> Size:
        return self._search.tables.sizes.get(project, {}).get(Partition(project, HISTORY), Size(0, 0))

    def _use(self, project: str) -> ProjectHistory | None:
        with self._lock:
            if history := self._cached.pop(project, None):
                self._cached[project] = history
            return history

    def _keep(self, project: str, history: ProjectHistory) -> ProjectHistory:
        with self._lock:
            self._changes.setdefault(project, 0)
            self._cached.pop(project, None)
            room = CACHED_COMMITS - len(history.index.commits)
            while self._cached and sum(len(each.index.commits) for each in self._cached.values()) > room:
                del self._cached[next(iter(self._cached))]
            self._cached[project] = history
        return history

    def _latest(self, project: str) -> list[str] | None:
        """Returns the ids of the latest commits, or None if those are all."""
        if self._is_past or self.size(project) <= project_history.LATEST_COMMITS:
            return None
        tables, partitions = self._search.tables, frozenset([Partition(project, HISTORY).code])
        return tables.load(tables.newest(partitions, project_history.LATEST_COMMITS), partitions).ids

    def _build(self, reader: Reader, project: str, latest: list[str] | None) -> ProjectHistory:
        commits = reader.commits_in(project) if latest is None else map(reader.find_memory, latest)
        return ProjectHistory(reader, _live(commits), has_older=latest is not None)

    def _refresh_tree(self, project: str, history: ProjectHistory) -> None:
        if history.tree_is_stale:
            history.tree_is_stale = False
            if (tree := self.imported_head(project).tree) is not None:
                history.index.set_tree(tree)

    def _find(self, projects: Sequence[str], clues: Clues) -> list[Memory]:
        """Returns the commits of any age that the search tables find for a query."""
        tables, vectors = self._search.tables, self._search.vectors
        sizes = {Partition(project, HISTORY): size for project in projects if (size := self._size(project)).documents}
        if not sizes:
            return []
        shortlist = Shortlist(tables, sizes, View(None), lambda _: None, None, self._frequencies)
        found = [shortlist.by_terms(clues.terms if clues.path is None else [path_term(clues.path)], _BY_TERMS)]
        if clues.path is None and clues.vector is not None and vectors:
            keys = vectors.nearest(clues.vector, [partition.label for partition in sizes], _BY_VECTOR)
            found.append(tables.with_keys(keys.tolist(), shortlist.partitions))
        ids = tables.load(np.unique(np.concatenate(found)), shortlist.partitions).ids
        return _live(map(self._whole.find_memory, ids))


def _live(commits: Iterable[Memory | None]) -> list[Memory]:
    return [commit for commit in commits if commit and is_commit(commit) and not (commit.retracted or commit.forgotten)]


def _path(project: str) -> str:
    return f"history/{file_name(project)}.json"
