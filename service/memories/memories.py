"""The use cases that write and read memories."""

from __future__ import annotations

from collections.abc import Container
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from datetime import datetime

from treering.errors import Conflict, InvalidInput, StorageError, TreeringError
from treering.graph import chain, lookup
from treering.graph.commits import check_editable
from treering.graph.model import GLOBAL, Event, Memory
from treering.graph.reader import Reader
from treering.graph.selection import cohort_of
from treering.graph.transaction import Transaction
from treering.graph.write_scope import in_project_of, in_projects
from treering.service.memories import branches, file_refs, supersession, turn_quotes, upholds
from treering.service.memories.auto_link import AutoLinker
from treering.service.memories.copies import copies_of
from treering.service.memories.lifecycle import Lifecycle
from treering.service.memories.pagination import paginate, selection_for
from treering.service.memories.views import MemoryViews
from treering.service.memories.write import add_memory, file_fields, link_given, relabel, repeats, revise
from treering.service.schemas.memories import (
    MemoryEdit,
    MemoryList,
    MemoryQuery,
    MemoryView,
    NewMemory,
    Supersession,
)
from treering.service.schemas.store import Change, History
from treering.service.store.store import Store


@dataclass(frozen=True)
class Memories:
    """Each method is one request. A `name` is an id, a unique prefix of one, or a `ref`."""

    store: Store
    lifecycle: Lifecycle
    linker: AutoLinker
    views: MemoryViews

    def remember(self, new: NewMemory) -> MemoryView:
        """Stores a memory, or reinforces the one that has the same words."""
        self.lifecycle.run_daily_decay()
        # A turn's passage, or one under a heading, is more than its text.
        with nullcontext() if new.thread or new.heading else self.linker.indexer.expecting(new.text):
            with in_projects(new.project), self.store.transaction("remember", new.author) as tx:
                memory, duplicate = self._add_or_reinforce(tx, new)
            return self._replies([(memory.id, duplicate)])[0]

    def remember_all(self, batch: list[NewMemory]) -> MemoryList:
        """Stores memories in order, all or none."""
        self.lifecycle.run_daily_decay()
        with in_projects(*(new.project for new in batch)), self.store.transaction("remember") as tx:
            results = []
            for position, new in enumerate(batch):
                try:
                    memory, duplicate = self._add_or_reinforce(tx, new)
                except TreeringError as error:
                    cause = f"memories[{position}]: {error.cause} Nothing was stored."
                    raise type(error)(cause, error.fix, **error.extra) from error
                results.append((memory.id, duplicate))
        return MemoryList(memories=self._replies(results), total=len(results))

    def supersede(self, name: str, change: Supersession) -> MemoryView:
        """Replaces a memory with a new text or with another memory, and returns the replacement."""
        scope = nullcontext() if change.by else in_project_of(name, change.project, "memory")
        with scope, self.store.transaction("supersede", change.author) as tx:
            old = lookup.memory(tx.reader, name, change.project)
            check_editable(old)
            carried = _carried(tx.reader, old, change.carry)
            if change.by is None:
                given = change.model_dump(exclude={"project", "by", "reason", "carry"}, exclude_none=True)
                if change.branch and not tx.reader.is_current(old.id):
                    raise Conflict(f"{old.id} no longer holds.", "Supersede its current version, or store a new one.")
                new = revise(tx, old, change.reason, carried=carried, **given)
            else:
                new = lookup.memory(tx.reader, change.by, old.project)
                check_editable(new)
                if new.project not in (old.project, GLOBAL):
                    raise InvalidInput(
                        f"{new.id} is in the project {new.project!r}, where {old.project!r} would not see it.",
                        "Supersede it with a memory of its own project or of `global`.",
                    )
                new = supersession.take_place(tx, old, new, change.reason, carried)
        # The old choice's rejection and the marked turns are new texts too.
        self.linker.index_only(tx.written_ids())
        return self.reply_to_write([new.id], deep=True)[0]

    def edit(self, name: str, change: MemoryEdit) -> MemoryView:
        """Changes a memory's labels. Its text changes only by superseding it."""
        with in_project_of(name, change.project, "memory"), self.store.transaction("edit") as tx:
            memory = lookup.memory(tx.reader, name, change.project)
            check_editable(memory)
            if change.priority == "P0" and memory.archived:
                self.lifecycle.restore(tx, memory)
            relabel(tx, memory, change)
        return self.get(memory.id)

    def use(self, name: str, project: str | None = None) -> MemoryView:
        """Reports that a memory was useful, which raises its confidence."""
        self._flush_pending()
        with in_project_of(name, project, "memory"), self.store.transaction("use") as tx:
            memory = self.lifecycle.use(tx, lookup.memory(tx.reader, name, project))
        return self.get(memory.id)

    def confirm(self, name: str, project: str | None = None) -> MemoryView:
        """Vouches for a memory, with its files as they are now."""
        self._flush_pending()
        with in_project_of(name, project, "memory"), self.store.transaction("confirm") as tx:
            memory = self.lifecycle.confirm(tx, lookup.memory(tx.reader, name, project))
            if not tx.writer.token:
                tx.memory(
                    memory.id,
                    file_hashes=file_refs.content_hashes(memory.files, file_refs.root_of(tx.reader, memory.project)),
                )
        return self.get(memory.id)

    def restore(self, name: str, project: str | None = None) -> MemoryView:
        """Brings back a memory that was archived, removed from its file, or closed with another one.

        One that was superseded itself comes back only if its successors are all forgotten.
        """
        self._flush_pending()
        with in_project_of(name, project, "memory"), self.store.transaction("restore") as tx:
            memory = lookup.memory(tx.reader, name, project)
            check_editable(memory)
            upholds.check_restorable(tx.reader, memory)
            edge = tx.reader.supersession(memory.id)
            later = [newer for newer in tx.reader.walks.newer(memory.id) if tx.reader.node(newer)]
            if later and not (edge and chain.is_side_effect(edge)):
                raise Conflict(
                    f"{memory.id} is superseded by {later[-1]}.",
                    f"To go back to it, supersede {later[-1]} with its text.",
                )
            supersession.reinstate(tx, memory)
            self.lifecycle.restore(tx, memory)
            branches.rescue(tx, memory)
            tx.memory(memory.id, retracted=memory.retracted and memory.event is not None)
            turn_quotes.update(tx, memory)
        return self.get(memory.id)

    def get(self, name: str, project: str | None = None) -> MemoryView:
        """Returns one memory, with the events that were built on its superseded versions."""
        self._flush_pending()
        with self.store.read() as reader:
            return self.views.of(reader, lookup.memory(reader, name, project), deep=True)

    def list_page(self, query: MemoryQuery) -> MemoryList:
        """Returns one page of the memories that pass the query's filters, oldest first."""
        self._flush_pending()
        wanted = replace(selection_for(query.project, query), current=None if query.superseded else True)
        with self.store.snapshot() as reader:
            if query.stage:
                decay, today = self.lifecycle.decay, self.lifecycle.today
                at_stage = {cohort_of(m) for m, _ in reader.cohorts(wanted) if decay.stage(m, today) == query.stage}
                wanted = replace(wanted, cohorts=at_stage)
            ids, total, cursor = paginate(reader, wanted, query)
        with self.store.read() as reader:
            shown = [self.views.of(reader, reader.memory(key)) for key in ids if reader.node(key)]
        return MemoryList(memories=shown, total=total, next_cursor=cursor)

    def history(self, name: str, project: str | None = None) -> History:
        """Returns the versions of a memory, or all that an event produced, with the journal's changes to it."""
        with self.store.read() as reader:
            node = lookup.resolve(reader, name, project)
            if isinstance(node, Event):
                ids = [memory.id for memory in reader.produced_by(node.id)]
            else:
                newest = next(reversed(reader.walks.newer(node.id)), node.id)
                edges = filter(None, map(reader.supersession, reversed(reader.walks.older(newest))))
                # A constraint that ended with a decision is no version of it.
                ids = [*(e.target for e in edges if e.target == node.id or not chain.is_side_effect(e)), newest]
            versions = [self.views.of(reader, reader.memory(key)) for key in ids if reader.node(key)]
            changes = []
            for entry in self.store.history(node.id):
                ops = [op for op in entry["ops"] if node.id in (op.get("id"), op.get("source"), op.get("target"))]
                if ops and entry["action"] not in ("hit", "relate"):
                    at = datetime.fromisoformat(entry["at"])
                    changes.append(Change(at=at, action=entry["action"], author=entry.get("author"), details=ops))
        return History(id=node.id, versions=versions, changes=changes)

    def reply_to_write(self, ids: list[str], *, deep: bool = False) -> list[MemoryView]:
        """Embeds and links new memories, so that they can be found, and returns their replies."""
        return self._replies([(memory_id, False) for memory_id in ids], deep=deep)

    def _add_or_reinforce(self, tx: Transaction, new: NewMemory) -> tuple[Memory, bool]:
        """Words that are stored already reinforce that memory, unless they are a turn or have their own `ref`."""
        twins = [] if new.thread else [m for m in tx.reader.with_text(new.project, new.text) if repeats(tx, new, m)]
        twin = next((m for m in twins if new.ref in (None, m.ref) and new.heading in (None, m.heading)), None)
        if twin is None:
            return add_memory(tx, new), False
        named = file_fields(tx, new)
        tx.memory(
            twin.id,
            kind=new.kind if twin.kind == "note" else twin.kind,
            certainty="confirmed" if new.certainty == "confirmed" else twin.certainty,
            priority=min(twin.priority, new.priority) if "priority" in new.model_fields_set else twin.priority,
            tags=list(dict.fromkeys([*twin.tags, *new.tags])),
            files=list(dict.fromkeys([*twin.files, *named["files"]])),
            file_hashes=(twin.file_hashes or {}) | (named["file_hashes"] or {}) or None,
        )
        link_given(tx, twin, new)
        return self.lifecycle.use(tx, tx.reader.memory(twin.id)), True

    def _replies(self, results: list[tuple[str, bool]], *, deep: bool = False) -> list[MemoryView]:
        warnings = self.linker.index_and_link(
            [memory_id for memory_id, duplicate in results if not duplicate], buffered=True
        )
        with self.store.read() as reader:
            replies = [self.views.of(reader, reader.memory(key), deep=deep) for key, _ in results]
        for reply, (_, duplicate) in zip(replies, results, strict=True):
            reply.warnings, reply.duplicate = [] if reply.indexed else warnings, duplicate
        return replies

    def _flush_pending(self) -> None:
        self.lifecycle.run_daily_decay()
        self.linker.flush_if_free()
        with suppress(StorageError):  # a full disk must not stop a read
            self.lifecycle.flush_if_free()


@dataclass(frozen=True)
class _AllBut:
    ids: set[str]

    def __contains__(self, memory_id: object) -> bool:
        return memory_id not in self.ids


def _carried(reader: Reader, old: Memory, names: list[str]) -> Container[str]:
    """Returns the ids of what a request carries over to a memory's new version."""
    if "all" in names:
        return _AllBut({copy.id for copy in copies_of(reader, old)})
    return {lookup.memory(reader, name, old.project).id for name in names}
