"""What the page shows of a repository: its files, the story of one, and the commits that an event may build on."""

from __future__ import annotations

import heapq
from collections import Counter
from dataclasses import dataclass
from itertools import islice

from treering.graph import chain
from treering.graph.commits import is_commit
from treering.graph.file_history import MOST_COMMITS, across_renames
from treering.graph.model import GLOBAL
from treering.graph.selection import Selection
from treering.service.memories import file_refs
from treering.service.recall.pipeline import Retriever
from treering.service.schemas.common import Reply
from treering.service.schemas.recall import LikelyFile, RecallQuery
from treering.service.server.web.cards import Card, card, is_raw_turn
from treering.service.store.history_index import HistoryIndex
from treering.service.store.store import Store

_LATEST_RECORDS = 300
_LISTED_FILES, _COMPANION_FILES = 60, 8


class FileList(Reply):
    """Some of a project's files."""

    paths: list[str]
    total: int


class FileStory(Reply):
    """What is known of a file."""

    path: str
    entries: list[Card]
    """Its commits, the reverts of those, and every version of the memories that name it, newest first."""
    has_older_commits: bool
    changed_with: list[str]


class EventHistory(Reply):
    """The commits and the files of an event's pack."""

    commits: list[Card]
    files: list[LikelyFile]


@dataclass(frozen=True)
class HistoryPages:
    """Builds the replies for the page's view of files, and for the commits in an event's panel."""

    store: Store
    history: HistoryIndex
    retriever: Retriever

    def files(self, project: str, q: str) -> FileList:
        """Lists the files that the latest commits and memories name most, or with `q` all that have its words."""
        with self.store.snapshot() as reader:
            kinds = Selection("commits", project), Selection("memories", project, current=True)
            latest = (m for each in kinds for m in islice(reader.select(each, newest_first=True), _LATEST_RECORDS))
            mentions = Counter(path for memory in latest for path in memory.files)
        words, tree = q.casefold().split(), self.history.imported_head(project).tree or []
        known = dict.fromkeys([*mentions, *(tree if words else ())])
        found = [path for path in known if all(word in path.casefold() for word in words)]
        return FileList(paths=heapq.nlargest(_LISTED_FILES, found, mentions.__getitem__), total=len(found))

    def story(self, project: str, path: str) -> FileStory:
        """Returns a file's commits under all of its names, with the decisions and lessons that name it."""
        with self.store.read() as reader:
            path = file_refs.relative_path(path, file_refs.root_of(reader, project))
            walked = across_renames(reader, project, path)
            commits = [*walked.commits, *walked.reverted]
            reverts = (edge.source for commit in commits if (edge := reader.supersession(commit)))
            naming = file_refs.memories_naming(reader, path, dict.fromkeys([project, GLOBAL]))
            versions = chain.versions_of(reader, (memory.id for memory in naming if not is_raw_turn(memory)))
            nodes = filter(None, map(reader.node, dict.fromkeys([*commits, *reverts, *versions])))
            companions = sorted(walked.changed_with.keys() - {path}, key=lambda key: (-walked.changed_with[key], key))
            return FileStory(
                path=path,
                entries=[card(reader, node) for node in sorted(nodes, key=lambda n: n.created_at, reverse=True)],
                has_older_commits=len(walked.commits) >= MOST_COMMITS,
                changed_with=companions[:_COMPANION_FILES],
            )

    def of_event(self, event_id: str, project: str) -> EventHistory:
        """Returns what the repository's history adds to an event's pack."""
        pack = self.retriever.recall(RecallQuery(task=event_id, project=project, peek=True))
        with self.store.read() as reader:
            nodes = (reader.node(item.id) for item in pack.items)
            commits = [card(reader, node) for node in nodes if node and is_commit(node)]
        return EventHistory(commits=commits, files=[file for file in pack.files if f"- {file.path}\n" in pack.text])
