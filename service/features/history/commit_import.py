"""The use cases that keep a project's stored commits in step with its repository."""

from __future__ import annotations

import threading
from dataclasses import dataclass, field
from datetime import date
from typing import Any

from treering.errors import InvalidInput
from treering.graph.commits import RENAME_ARROW, SOURCE, commit_id, count_live, is_commit
from treering.graph.model import GLOBAL, Memory
from treering.graph.reader import Reader
from treering.graph.selection import Selection
from treering.service.features.history.edges import link_commits
from treering.service.schemas.history import CommitBatch, CommitReport, HeadView, NewCommit, NewHead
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
            before = self.history.imported_head(new.project)
            back = [c for c in tx.reader.scan(("withdrawn", new.project)) if c.ref in reached]
            stored, gone = set(), []
            for commit in tx.reader.select(Selection("commits", new.project, since=new.since)):
                if commit.ref in reached:
                    stored.add(commit.ref)
                elif not (commit.retracted or _is_beyond(commit, new)):
                    gone.append(commit)
            # The others may be older than the list says, or forgotten.
            others = {key: tx.reader.find_memory(commit_id(tx.reader, new.project, key)) for key in reached - stored}
            if not (before.repository == new.repository or stored or any(map(is_commit, others.values()))):
                gone = []  # they are another repository's
            link_commits(tx, new.project, [tx.memory(c.id, retracted=not c.retracted) for c in (*back, *gone)])
            skipped = reached.intersection(before.skipped)
            unknown = (key for key in new.commits if key not in stored and others[key] is None)
            head = ImportedHead(
                repository=new.repository,
                head=new.head,
                depth=new.depth,
                tree=new.tree and [safe_line(path) for path in new.tree],
                wanted=[key for key in unknown if key not in skipped],
                skipped=sorted(skipped),
            )
            tx.on_commit.append(lambda: self.history.save_head(new.project, head))
            return _view(tx.reader, new.project, head).model_copy(update={"withdrawn": len(gone)})

    def add(self, batch: CommitBatch) -> CommitReport:
        """Stores the commits that are new, and links them to those that are there."""
        _check_project(batch.project)
        fields = {commit.hash: commit_fields(commit) for commit in batch.commits}
        skipped = [key for key, found in fields.items() if found is None]
        created: list[Memory] = []
        with self.store.transaction("history") as tx:
            for key, found in fields.items():
                if found and not tx.reader.find_memory(memory_id := commit_id(tx.reader, batch.project, key)):
                    created.append(tx.memory(memory_id, project=batch.project, **found))
            link_commits(tx, batch.project, created)
            head = self.history.imported_head(batch.project)
            head.wanted = [key for key in head.wanted if key not in fields]
            head.skipped = sorted({*head.skipped, *skipped})
            tx.on_commit.append(lambda: self.history.save_head(batch.project, head))
        self.history.prepare(self.store, batch.project)
        unchanged = len(fields) - len(created) - len(skipped)
        return CommitReport(created=len(created), unchanged=unchanged, skipped=len(skipped))

    def retract_all(self, project: str) -> None:
        """Withdraws every commit and forgets the HEAD, so that the next import restores them."""
        with self.store.transaction("undo") as tx:
            for commit in tx.reader.scan(("commits", project)):
                tx.memory(commit.id, retracted=True)
            link_commits(tx, project, tx.reader.scan(("reverts", project)))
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
    return HeadView(head=head.head or None, depth=head.depth, commits=count_live(reader, project), wanted=head.wanted)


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
