"""The `forget` use cases, which are the only way that text leaves a store."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from datetime import datetime

from treering.errors import Conflict, NotFound
from treering.graph import lookup
from treering.graph.callers import as_service
from treering.graph.model import Event, Memory
from treering.graph.reader import Reader
from treering.service.base.collector import without_full_collections
from treering.service.memories.erasures import Erasures
from treering.service.memories.file_sources import document_of
from treering.service.memories.forget_plan import Entry, ForgetPlan, text_of
from treering.service.memories.turn_quotes import session_of
from treering.service.memories.views import MemoryViews, event_view
from treering.service.schemas.events import EventView
from treering.service.schemas.forget import ForgetItem, ForgetReport, ForgetRequest
from treering.service.schemas.memories import MemoryView
from treering.service.store.store import Store

_WARNINGS = 20


@dataclass(frozen=True)
class Forgetter:
    """Erases memories and events from the journal, and then from every other file."""

    store: Store
    erasures: Erasures
    views: MemoryViews
    brought_by: Callable[[str, str], Collection[str]]  # the ids of all that an import has brought into a project
    store_waiting: Callable[[], None]  # the captures in the spool, which would otherwise come afterwards
    drop_prompts: Callable[[str | None, Callable[[str, datetime], bool]], None]  # from the log, by session and time

    @without_full_collections()
    def forget_chosen(self, request: ForgetRequest) -> ForgetReport:
        """Reports all that would go. If the request confirms that very report, it goes."""
        if not request.id:
            with as_service():
                self.store_waiting()
        imported = self.brought_by(str(request.project), request.import_id) if request.import_id else None

        def make(plan: ForgetPlan) -> tuple[ForgetReport, str | None]:
            session = request.session and _session_named(plan.reader, request.session, request.project)
            chosen = _chosen(plan.reader, request, session, imported)
            plan.choose(chosen, versions=request.versions)
            plan.note_holders(chosen)
            if (request.since or request.until) and not (request.session or request.author or request.import_id):
                for event in plan.reader.events_in(request.project):
                    if _is_within(event.created_at, request):
                        plan.staying.setdefault(event.id, Entry(event, "an event, which goes only when it is named"))
            report = _report(plan)
            if request.confirm not in (None, report.digest):
                raise Conflict(
                    "Nothing was forgotten: what would go is no longer what the preview showed.", "Ask for a new one."
                )
            return report, session

        if request.confirm:
            report, session = self.erasures.carry_out(make, also_in=() if request.id else [request.project])
        else:
            with self.store.whole_snapshot() as (whole, _):
                report, session = make(ForgetPlan(whole))
        if request.confirm and not (request.id or request.author or request.import_id):
            # A prompt that was never answered is in the log, although no turn was stored for it.
            self.drop_prompts(request.project, lambda name, at: session in (None, name) and _is_within(at, request))
        return report.model_copy(update={"done": bool(request.confirm)})

    def forget_memory(self, name: str, project: str | None = None) -> MemoryView:
        """Erases a memory with its copies and quotations, and returns it as it was. `warnings` says what stays."""
        with self.store.read() as reader:
            view = self.views.of(reader, lookup.memory(reader, name, project))

        def make(plan: ForgetPlan) -> list[str]:
            return _choose_one(plan, lookup.memory(plan.reader, view.id, project))

        warnings = self.erasures.carry_out(make, also_in=())
        return view.model_copy(update={"forgotten": True, "current": False, "warnings": [*view.warnings, *warnings]})

    def forget_event(self, name: str, project: str | None = None) -> EventView:
        """Erases an event and what it produced. Its parts move up to its parent. `warnings` says what stays."""

        def make(plan: ForgetPlan) -> EventView:
            event = lookup.event(plan.reader, name, project)
            view = event_view(plan.reader, event)
            return view.model_copy(update={"warnings": [*view.warnings, *_choose_one(plan, event)]})

        return self.erasures.carry_out(make, also_in=())


def _choose_one(plan: ForgetPlan, node: Event | Memory) -> list[str]:
    """Plans to erase a node, and returns a warning for each thing that stays."""
    plan.choose([node], versions=False)
    plan.note_holders([node])
    return [f"{item.id} stays: {item.why}." for item in _report(plan).staying[:_WARNINGS]]


def _chosen(
    reader: Reader, request: ForgetRequest, session: str | None, imported: Collection[str] | None
) -> list[Event | Memory]:
    if request.id:
        return [lookup.resolve(reader, request.id, request.project)]
    memories = reader.memories_in(request.project)
    nodes: list[Event | Memory] = [*memories] if imported is None else [*filter(None, map(reader.node, imported))]
    if files := set(request.import_files):
        nodes = [node for node in nodes if document_of(node) in files]
    if session:
        nodes = [node for node in nodes if isinstance(node, Memory) and _session(node) == session]
    if name := request.author:
        turns = {(m.project, m.source) for m in memories if m.owner == name and m.thread and session_of(m.source)}
        signed = (node for node in nodes if isinstance(node, Memory))
        nodes = [m for m in signed if name in (m.author, m.owner) or (m.project, m.source) in turns]
    return [node for node in nodes if _is_within(node.created_at, request)]


def _is_within(at: datetime, request: ForgetRequest) -> bool:
    return (request.since or at) <= at <= (request.until or at)


def _session(memory: Memory) -> str:
    return session_of(memory.source) or session_of(f"{memory.thread}#")


def _session_named(reader: Reader, name: str, project: str | None) -> str:
    memories = reader.memories_in(project)
    sessions = [each for each in map(_session, sorted(memories, key=lambda memory: memory.created_at)) if each]
    if name in sessions:
        return name
    found = sessions[-1:] if name == "last" else sorted({each for each in sessions if each.startswith(name)})
    if len(found) > 1:
        raise Conflict(f"Several sessions begin with {name!r}: {', '.join(found[:5])}.", "Give more of the id.")
    if not found:
        recent = ", ".join(list(dict.fromkeys(reversed(sessions)))[:5])
        raise NotFound(
            f"Nothing in {project or 'any project'} was captured from a session {name!r}.",
            f"The latest sessions are {recent}." if recent else "Check the project.",
        )
    return found[0]


def _report(plan: ForgetPlan) -> ForgetReport:
    """Other people's turns are not even counted, or a preview would tell what they have said."""

    def items(entries: Iterable[Entry]) -> list[ForgetItem]:
        return [
            ForgetItem(id=node.id, project=node.project, text=text_of(node), why=why, pieces=list(pieces))
            for node, why, pieces in entries
            if plan.reader.find_node(node.id)
        ]

    erased, cut = items(plan.erased.values()), items(plan.cut.values())
    listed = "\n".join(item.model_dump_json() for item in (*erased, *cut))
    digest = hashlib.blake2b(listed.encode(), digest_size=8).hexdigest()
    return ForgetReport(erased=erased, cut=cut, staying=items(plan.staying.values()), digest=digest, done=False)
