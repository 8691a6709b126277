"""Writing and reading memories."""

from __future__ import annotations

from treering.errors import Conflict, InvalidInput, TreeringError
from treering.graph import lookup, rules
from treering.graph.model import GLOBAL, Memory
from treering.graph.transaction import Transaction
from treering.service import views
from treering.service.core import Treering
from treering.service.knowledge import usage
from treering.service.replies import MemoryList, MemoryView
from treering.service.requests import MemoryEdit, MemoryFilter, MemoryQuery, NewMemory, Supersession


def remember(core: Treering, new: NewMemory) -> MemoryView:
    with core.store.transaction("remember", new.author) as tx:
        memory = add(tx, new)
    return _written(core, [memory.id])[0]


def remember_all(core: Treering, batch: list[NewMemory]) -> MemoryList:
    with core.store.transaction("remember") as tx:
        ids = []
        for position, new in enumerate(batch):
            try:
                ids.append(add(tx, new).id)
            except TreeringError as error:
                cause = f"memories[{position}]: {error.cause} Nothing was stored."
                raise type(error)(cause, error.fix, **error.extra) from error
    return MemoryList(memories=_written(core, ids), total=len(ids))


def add(tx: Transaction, new: NewMemory, memory_id: str | None = None) -> Memory:
    state = tx.state
    previous = state.last_in_thread(new.project, new.thread) if new.thread else None
    links = [lookup.memory(state, name, new.project) for name in new.links]
    fields = new.model_dump(exclude={"about", "links"}) | {"author": new.author or tx.author}
    memory = tx.memory(memory_id, **fields)
    for name in new.about:
        tx.link("about", memory.id, lookup.event(state, name, new.project).id)
    for other in links:
        tx.link("links_to", memory.id, other.id)
    if previous:
        tx.link("follows", memory.id, previous)
    return memory


def supersede(core: Treering, name: str, change: Supersession) -> MemoryView:
    with core.store.transaction("supersede", change.author) as tx:
        old = lookup.memory(tx.state, name, change.project)
        if change.by is None:
            given = change.model_dump(exclude={"project", "by", "reason"}, exclude_none=True)
            new = revise(tx, old, change.reason, **given)
        else:
            new = lookup.memory(tx.state, change.by, old.project)
            if new.project not in (old.project, GLOBAL):
                raise InvalidInput(
                    f"{new.id} is in the project {new.project!r}, where {old.project!r} would not see it.",
                    "Supersede it with a memory of its own project or of `global`.",
                )
            rules.supersede(tx, old, new, change.reason)
    return _written(core, [new.id], deep=True)[0]


def revise(tx: Transaction, old: Memory, reason: str, **given: object) -> Memory:
    """A new version, which takes the old one's place: its kind, its priority and what it is about."""
    kept = {name: getattr(old, name) for name in ("project", "kind", "priority", "tags", "files", "event", "role")}
    new = tx.memory(None, **(kept | {"author": tx.author, "ref": old.ref if old.event else None} | given))
    rules.supersede(tx, old, new, reason)
    for event_id in tx.state.targets("about", old.id):
        tx.link("about", new.id, event_id)
    return new


def edit(core: Treering, name: str, change: MemoryEdit) -> MemoryView:
    with core.store.transaction("edit") as tx:
        memory = lookup.memory(tx.state, name, change.project)
        tx.memory(memory.id, **change.model_dump(exclude={"project"}, exclude_none=True))
    return get(core, memory.id)


def use(core: Treering, name: str, project: str | None = None) -> MemoryView:
    with core.store.transaction("use") as tx:
        memory = lookup.memory(tx.state, name, project)
        tx.memory(memory.id, confidence=usage.raised(memory, usage.USE), used_at=tx.at)
    return get(core, memory.id)


def confirm(core: Treering, name: str, project: str | None = None) -> MemoryView:
    core.usage.flush()
    with core.store.transaction("confirm") as tx:
        memory = lookup.memory(tx.state, name, project)
        tx.memory(memory.id, confidence=usage.CONFIRMED, certainty="confirmed", used_at=tx.at)
    return get(core, memory.id)


def restore(core: Treering, name: str, project: str | None = None) -> MemoryView:
    """Makes a memory current again when all that superseded it has been forgotten."""
    with core.store.transaction("restore") as tx:
        memory = lookup.memory(tx.state, name, project)
        if later := [newer for newer in core.store.walks.newer(memory.id) if tx.state.node(newer)]:
            raise Conflict(
                f"{memory.id} is superseded by {later[-1]}.", f"To go back to it, supersede {later[-1]} with its text."
            )
        if edge := tx.state.supersession(memory.id):
            tx.unlink("supersedes", edge.source, memory.id)
        tx.memory(memory.id, confidence=max(memory.confidence, usage.SPROUT))
    return get(core, memory.id)


def get(core: Treering, name: str, project: str | None = None) -> MemoryView:
    core.usage.flush()
    with core.store.lock:
        return _view(core, lookup.memory(core.store.state, name, project), deep=True)


def listing(core: Treering, query: MemoryQuery) -> MemoryList:
    core.usage.flush()
    with core.store.lock:
        state = core.store.state
        shown, total, cursor = views.page(
            state.memories_in(query.project),
            lambda memory: passes(memory, query) and (query.superseded or state.is_current(memory.id)),
            query,
        )
        return MemoryList(memories=[_view(core, memory) for memory in shown], total=total, next_cursor=cursor)


def passes(memory: Memory, wanted: MemoryFilter) -> bool:
    return (
        wanted.kind in (None, memory.kind)
        and wanted.certainty in (None, memory.certainty)
        and wanted.priority in (None, memory.priority)
        and wanted.author in (None, memory.author)
        and wanted.thread in (None, memory.thread)
        and wanted.tag in (None, *memory.tags)
        and (wanted.since is None or memory.created_at >= wanted.since)
        and (wanted.until is None or memory.created_at <= wanted.until)
    )


def _view(core: Treering, memory: Memory, *, deep: bool = False) -> MemoryView:
    view = views.memory_view(core.store, memory, deep=deep)
    view.indexed = not core.catalog.waiting_keys([memory.id])
    return view


def _written(core: Treering, ids: list[str], *, deep: bool = False) -> list[MemoryView]:
    warnings = core.indexer.settle(ids)
    with core.store.lock:
        written = [_view(core, core.store.state.memories[memory_id], deep=deep) for memory_id in ids]
    for view in written:
        view.warnings = [] if view.indexed else warnings
    return written
