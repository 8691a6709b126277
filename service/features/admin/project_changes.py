"""The use cases that rename, merge and delete a project.

Each is one record in the journal, so it happens whole or not at all. What lies beside the journal follows afterwards,
on every node and again after a start, which finishes what a kill has interrupted.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from shlex import quote

from treering.errors import Conflict, InvalidInput, NotFound
from treering.graph.callers import as_service
from treering.graph.commits import is_commit
from treering.graph.erasure import erase
from treering.graph.model import DELETED, GLOBAL, Event, Memory, Project
from treering.graph.reach import reach_of
from treering.graph.state import IndexedState
from treering.graph.transaction import Transaction
from treering.service.base.collector import without_full_collections
from treering.service.memories.erasures import Erasures
from treering.service.planning.project_names import ProjectNames
from treering.service.schemas.projects import ProjectDeletion, ProjectMove, ProjectReport
from treering.service.schemas.tokens import TokenList
from treering.service.store.store import Store

# Takes what is kept under a removed project's name to its new one, or with None deletes it. It can be run again.
Follower = Callable[[str, str | None], None]


@dataclass(frozen=True)
class ProjectChanges:
    """Only the store's owner may call these, since they reach everybody's personal memories and tokens."""

    store: Store
    names: ProjectNames
    erasures: Erasures
    list_tokens: Callable[[], TokenList]
    flushers: Sequence[Callable[[], object]]  # each stores what waits, which would otherwise come afterwards
    followers: list[Follower]
    _followed: dict[str, str | None] = field(default_factory=dict, init=False)
    _lock: threading.Lock = field(default_factory=threading.Lock, init=False)

    def rename(self, request: ProjectMove) -> ProjectReport:
        """Gives a project a name that no other has."""
        return self._move(request, is_merge=False)

    def merge(self, request: ProjectMove) -> ProjectReport:
        """Moves all of a project into another."""
        return self._move(request, is_merge=True)

    @without_full_collections()
    def delete(self, request: ProjectDeletion) -> ProjectReport:
        """Erases all of a project, as `forget` does. Its names are then free."""
        with self.store.whole_snapshot() as (whole, _):
            report = _report(whole, _deletable(whole, request.name))
        if not request.confirm:
            return report
        self._flush()
        with self.store.transaction("forget") as tx:
            report = _report(tx.whole, project := _deletable(tx.whole, request.name))
            if nodes := _delete(tx, project):
                self.erasures.note_pending(nodes, quotations=False)
        if nodes:
            self.erasures.finish(nodes, quotations=False)
        self._follow(project.id)
        if not self.store.shared:
            self.store.scrub()
        return report.model_copy(update={"done": True})

    def maintain(self) -> None:
        """Brings what is kept beside the journal in step with the projects that were removed."""
        for name, successor in self.names.removed.items():
            if name != DELETED and (name, successor) not in self._followed.items():
                self._follow(name)

    @without_full_collections()
    def _move(self, request: ProjectMove, *, is_merge: bool) -> ProjectReport:
        with self.store.whole_snapshot() as (whole, _):
            source, to = _ends(whole, request, is_merge)
            report = _report(whole, source, to)
        report.warnings += self._new_rights(source.id, to)
        if not request.confirm:
            return report
        self._flush()
        with self.store.transaction("move") as tx:
            _move(tx, *_ends(tx.whole, request, is_merge))
        self._follow(source.id)
        return report.model_copy(update={"done": True})

    def _flush(self) -> None:
        with as_service():
            for flush in self.flushers:
                flush()

    def _follow(self, name: str) -> None:
        with self._lock, as_service():
            if name in (removed := self.names.removed):
                for follow in self.followers:
                    follow(name, removed[name])
                self._followed[name] = removed[name]

    def _new_rights(self, source: str, to: str) -> Iterator[str]:
        with self.store.snapshot() as reader:
            existing = {name for name in (source, to) if reader.find_project(name)}
        for token in (token for token in self.list_tokens().tokens if token.status == "valid"):
            listed = {*map(self.names.current, token.projects or ())}
            if listed & {source, to} and (gained := existing - listed):
                yield f"The token {token.name!r} gets access to what is now in {gained.pop()}."


def _existing(whole: IndexedState, name: str) -> Project:
    if name == GLOBAL:
        raise InvalidInput("`global` cannot be renamed, merged or deleted.", "See `treering forget` and `review`.")
    if project := whole.find_project(whole.current_name(name)):
        return project
    raise NotFound(f"There is no project {name[:80]!r}.", "`treering projects` lists them.")


def _deletable(whole: IndexedState, name: str) -> Project:
    if (project := _existing(whole, name)).id != name:
        raise Conflict(f"{name} has become {project.id}, which may hold more.", "To delete that, give its name.")
    return project


def _ends(whole: IndexedState, request: ProjectMove, is_merge: bool) -> tuple[Project, str]:
    """Returns the project to move, and the name that it gets. It may go back to a former name of its own."""
    source = _existing(whole, request.name)
    is_taken = request.to == GLOBAL or whole.find_project(whole.current_name(request.to))
    target = _existing(whole, request.to) if is_merge or is_taken else None
    if target == source and (is_merge or request.to == source.id):
        raise Conflict(f"Both names mean one project already, which is called {source.id}.")
    if target and target != source and not is_merge:
        fix = f"To join the two, run `treering projects merge {quote(source.id)} {quote(target.id)}`."
        raise Conflict(f"The name {request.to} is in use.", fix)
    return source, target.id if target and is_merge else request.to


def _report(whole: IndexedState, project: Project, to: str | None = None) -> ProjectReport:
    memories, commits, events = whole.memories_in(project.id), whole.commits_in(project.id), whole.events_in(project.id)
    report = ProjectReport(
        name=project.id,
        to=to,
        events=len(events),
        memories=len(memories),
        personal=sum(memory.personal for memory in memories),
        commits=len(commits),
    )
    if to and (target := whole.find_project(to)):
        report.duplicates = len(list(_duplicates(whole, [*memories, *commits], to)))
        if twins := sum(any(other.project == to for other in whole.with_title(e.title)) for e in events):
            report.warnings.append(f"Events whose title both have stay apart ({twins:,}); `treering lint` lists them.")
        if target.goal and project.goal not in ("", target.goal):
            report.warnings.append(f"The goal of {to} stays, and that of {project.id} is dropped.")
    return report


def _duplicates(whole: IndexedState, memories: list[Memory], to: str) -> Iterator[tuple[Memory, Memory]]:
    """Yields each commit and each current statement that another project has too, with that one's."""

    def traits(memory: Memory) -> object:
        return memory.heading, memory.kind, memory.files, reach_of(memory)

    commits = {commit.ref: commit for commit in whole.commits_in(to)}
    for memory in memories:
        twin = commits.get(memory.ref) if is_commit(memory) else None
        if not (is_commit(memory) or memory.thread or memory.event) and whole.is_current(memory.id):
            twin = next((other for other in whole.with_text(to, memory.text) if traits(other) == traits(memory)), None)
        if twin:
            yield memory, twin


def _move(tx: Transaction, source: Project, to: str) -> None:
    whole, target = tx.whole, tx.whole.find_project(to)
    for memory, twin in list(_duplicates(whole, [*whole.memories_in(source.id), *whole.commits_in(source.id)], to)):
        if is_commit(memory):
            erase(tx, memory)
        else:  # as a sync would choose, or the two could retract each other's
            first, copy = sorted((memory, whole.memory(twin.id)), key=lambda each: (each.created_at, each.id))
            tx.memory(first.id, priority=min(first.priority, copy.priority), archived=first.archived and copy.archived)
            tx.memory(copy.id, retracted=True, source=None)
    seeds = (*(whole.id_seeds(to) if target else ()), *whole.id_seeds(source.id))
    names = (*(target.former_names if target else ()), *source.former_names, source.id)
    tx.remove_project(source.id)
    kept = {name: getattr(target, name, "") or getattr(source, name) for name in ("goal", "root", "created_at")}
    tx.project(to, **kept, id_seeds=seeds, former_names=[name for name in names if name != to])
    # Memories age by the days on which their project was used.
    for day in map(date.fromordinal, whole.active_days(source.id)):
        if day > (whole.project(to).active_on or date.min):
            tx.project(to, active_on=day)
    # No group lists the forgotten ones, whose ids must stay known to imports and syncs.
    for event_id in [event.id for event in whole.events.values() if event.project == source.id]:
        tx.event(event_id, project=to)
    for memory_id in [memory.id for memory in whole.memories.values() if memory.project == source.id]:
        tx.memory(memory_id, project=to)


def _delete(tx: Transaction, project: Project) -> list[Event | Memory]:
    """Returns the erased nodes as they were. Their blanks leave the project, or a sync would erase them for all."""
    whole, name = tx.whole, project.id
    nodes: list[Event | Memory] = [*whole.events_in(name), *whole.memories_in(name), *whole.commits_in(name)]
    tx.remove_project(DELETED)
    for node in nodes:
        erase(tx, node)
        (tx.event if isinstance(node, Event) else tx.memory)(node.id, project=DELETED)
        for newer in list(whole.sources("supersedes", node.id)):
            tx.unlink("supersedes", newer, node.id)
    tx.remove_project(name)
    tx.erased.update((name, *project.former_names))
    return nodes
