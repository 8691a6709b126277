"""The use cases that keep a project's stored commits in step with its repository."""

from __future__ import annotations

import threading
from dataclasses import dataclass, field
from datetime import date
from typing import Any

from treering.errors import InvalidInput
from treering.graph.commits import RENAME_ARROW, SOURCE, commit_id
from treering.graph.model import GLOBAL, Memory
from treering.graph.reader import Reader
from treering.service.features.history.edges import link_commits
from treering.service.schemas.history import CommitBatch, CommitReport, HeadView, NewCommit, NewHead
from treering.service.store import project_history
from treering.service.store.history_index import HistoryIndex, ImportedHead
from treering.service.store.store import Store
from treering.service.text.commit_messages import parse_commit_message
from treering.service.text.sanitize import clean, safe_line


@dataclass(frozen=True)
class CommitImporter:
    """An import announces its HEAD, and then sends the wanted commits in batches, newest first."""

    store: Store
    history: HistoryIndex
    _started: threading.Event = field(default_factory=threading.Event, init=False)

    def head(self, project: str) -> HeadView:
        """Returns how far a project's history has been imported."""
        with self.store.snapshot() as reader:
            return _view(reader, project, self.history.imported_head(project))

    def move_head(self, new: NewHead) -> HeadView:
        """Withdraws the commits that a rebase or a reset has removed, and restores those that are back."""
        _check_project(new.project)
        reached = {*new.commits, *new.elsewhere}
        with self.store.transaction("history") as tx:
            tx.project(new.project)
            before, stored = self.history.imported_head(new.project), tx.reader.commits_in(new.project)
            same_repository = before.repository == new.repository or any(c.ref in reached for c in stored)
            withdrawn = 0
            for commit in stored:
                if commit.ref in reached:
                    tx.memory(commit.id, retracted=False)
                elif same_repository and not commit.retracted and not _is_beyond(commit, new):
                    tx.memory(commit.id, retracted=True)
                    withdrawn += 1
            if tx.ops:
                link_commits(tx, new.project)
            skipped = reached.intersection(before.skipped)
            unknown = (key for key in new.commits if not tx.reader.find_memory(commit_id(tx.reader, new.project, key)))
            head = ImportedHead(
                repository=new.repository,
                head=new.head,
                depth=new.depth,
                tree=new.tree and [safe_line(path) for path in new.tree],
                wanted=[key for key in unknown if key not in skipped],
                skipped=sorted(skipped),
            )
            tx.on_commit.append(lambda: self.history.save_head(new.project, head))
            return _view(tx.reader, new.project, head).model_copy(update={"withdrawn": withdrawn})

    def add(self, batch: CommitBatch) -> CommitReport:
        """Stores the commits that are new, and links them to those that are there."""
        _check_project(batch.project)
        fields = {commit.hash: commit_fields(commit) for commit in batch.commits}
        skipped = [key for key, found in fields.items() if found is None]
        created = 0
        with self.store.transaction("history") as tx:
            for key, found in fields.items():
                if found and not tx.reader.find_memory(memory_id := commit_id(tx.reader, batch.project, key)):
                    tx.memory(memory_id, project=batch.project, **found)
                    created += 1
            head = self.history.imported_head(batch.project)
            head.wanted = [key for key in head.wanted if key not in fields]
            # Linking reads every commit, so a long import does it only for its latest ones and at its end.
            if not head.wanted or self.history.size(batch.project) < project_history.LATEST_COMMITS:
                link_commits(tx, batch.project)
            head.skipped = sorted({*head.skipped, *skipped})
            tx.on_commit.append(lambda: self.history.save_head(batch.project, head))
        self.history.prepare(self.store, batch.project)
        return CommitReport(created=created, unchanged=len(fields) - created - len(skipped), skipped=len(skipped))

    def retract_all(self, project: str) -> None:
        """Withdraws every commit and forgets the HEAD, so that the next import restores them."""
        with self.store.transaction("undo") as tx:
            for commit in tx.reader.commits_in(project):
                tx.memory(commit.id, retracted=True)
            link_commits(tx, project)
            tx.on_commit.append(lambda: self.history.save_head(project, ImportedHead()))

    def maintain(self) -> None:
        """Indexes a history that was asked for, or after a start that of the project which was used last."""
        if not self._started.is_set():
            self._started.set()
            with self.store.read() as reader:
                projects = [reader.project(name) for name in reader.project_names() if self.history.size(name)]
            projects.sort(key=lambda project: project.active_on or date.min)
            self.history.wanted.update(project.id for project in projects[-1:])
        for name in list(self.history.wanted)[:1]:
            self.history.prepare(self.store, name)


def _check_project(project: str) -> None:
    if project == GLOBAL:
        raise InvalidInput("A repository's history belongs to one project.", "Import it without `--project global`.")


def _is_beyond(commit: Memory, new: NewHead) -> bool:
    """Tells whether a commit is too old for the new list to say anything of it. Its own second may be cut in two."""
    return new.since is not None and commit.created_at.replace(microsecond=0) <= new.since


def _view(reader: Reader, project: str, head: ImportedHead) -> HeadView:
    reachable = sum(not commit.retracted for commit in reader.commits_in(project))
    return HeadView(head=head.head or None, depth=head.depth, commits=reachable, wanted=head.wanted)


def commit_fields(commit: NewCommit) -> dict[str, Any] | None:
    """Returns the fields of the memory that holds a commit, or None if it is not worth keeping."""
    message = parse_commit_message(clean(commit.message), commit.author, is_merge=commit.is_merge)
    if message is None:
        return None
    tags = [
        *(f"pr:{number}" for number in message.numbers),
        *(f"cites:{name}" for name in message.cites),
        *(f"reverts:{name}" for name in message.reverts),
        *(f"renames:{safe_line(old)}{RENAME_ARROW}{safe_line(new)}" for old, new in commit.renames.items()),
    ]
    return {
        "text": f"{message.subject}\n\n{message.body}".strip(),
        "source": SOURCE,
        "ref": commit.hash,
        "created_at": commit.time,
        "author": safe_line(commit.author) or None,
        "files": [safe_line(path) for path in dict.fromkeys(commit.files)],
        "tags": tags,
    }
