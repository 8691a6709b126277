"""Builds what a hook adds to an agent's context: an opening for the session, and for each prompt only what is new."""

from __future__ import annotations

import re
import time
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from itertools import islice
from typing import Any

from pydantic import BaseModel, ValidationError

from treering.errors import NotFound, TreeringError
from treering.graph.callers import caller
from treering.graph.model import Event, Memory
from treering.graph.reach import working_at
from treering.graph.reader import Reader
from treering.graph.selection import Selection
from treering.graph.side_files import SideFiles
from treering.service.base.agent_context import AgentContext
from treering.service.base.home import Home, file_name
from treering.service.base.retention import Interval, prune
from treering.service.features.activity import ActivityLog, Delivery, Notices
from treering.service.features.capture import Handoffs
from treering.service.features.context.guidance import guidance_for
from treering.service.features.context.loaded_rules import LoadedRules
from treering.service.local.hook_files import KEPT_SECONDS, hook_folder
from treering.service.memories.lifecycle import LEADING_HITS, Lifecycle
from treering.service.planning import scheduler
from treering.service.recall.pipeline import Retriever, Skip
from treering.service.recall.places import branch_in, place_of
from treering.service.schemas.context import Injection, InjectionRequest
from treering.service.schemas.recall import Pack, RecallQuery
from treering.service.store.store import Store
from treering.service.text import injection_marks
from treering.service.text.chatter import is_chatter

# Agents swap anything over 10,000 characters for a file preview. Counted in bytes, it holds however they count.
MAX_BYTES = 9_800
OPENING_TOKENS, HANDOFF_TOKENS, PROMPT_TOKENS, FILE_TOKENS = 1_500, 600, 700, 300
_SHRINK = 0.8
# The time that a reply needs to reach the hook.
_DELIVERY_SECONDS = 0.05
_SWEEP_SECONDS = 600
_SHOWN_FOLDER = "hooks/shown"

# Worded as facts, because an agent distrusts context that reads like orders.
_INTRODUCTION = "Treering's notes on this project."

# An opening has time to weigh this many events. In a larger plan it does not guess the next one.
_MOST_EVENTS = 2_000


class ShownItems(BaseModel):
    """What one session has in its context."""

    ids: set[str] = set()  # and the first path of each Files section
    opened_at: datetime | None = None
    compacted_at: datetime | None = None


@dataclass(frozen=True)
class Injector:
    """The use case behind `POST /injections`. It records what each session was shown, where all nodes see it."""

    store: Store
    files: SideFiles
    home: Home
    retriever: Retriever
    lifecycle: Lifecycle
    handoffs: Handoffs
    log: ActivityLog
    notices: Notices
    _sweep: Interval = field(default_factory=lambda: Interval(_SWEEP_SECONDS), init=False)

    def _load(self, session: str, project: str) -> ShownItems:
        with suppress(TreeringError, OSError, ValidationError):
            if data := self.files.read(project, _path(session, project)):
                return ShownItems.model_validate_json(data)
            if not caller.get().token:  # where the first release kept it
                legacy = hook_folder(self.home) / f"{file_name(session)}.shown"
                return ShownItems.model_validate_json(legacy.read_bytes())
        return ShownItems()

    def _save(self, session: str, seen: ShownItems, project: str) -> None:
        with suppress(TreeringError):  # showing something twice is better than not showing it
            self.files.write(project, _path(session, project), seen.model_dump_json().encode(), durable=False)

    def maintain(self) -> None:
        """Deletes the records of sessions that ended long ago."""
        if self._sweep.is_due() and self.store.is_leader():
            prune(self.files, _SHOWN_FOLDER, KEPT_SECONDS)

    def inject(self, request: InjectionRequest, agent: AgentContext) -> Injection:
        """Returns the text to add to a session's context, and records its items as shown unless it comes too late."""
        deadline = request.deadline if request.within is None else time.time() + request.within
        where = place_of(request.prompt, folder=request.folder, branch=branch_in(request.line), file=request.file)
        with working_at(where), self.files.locked(_path(request.session, request.project)):
            seen = self._load(request.session, request.project)
            if request.opening:
                now = self.store.clock()
                seen = seen if request.opening == "resume" else ShownItems()
                seen.opened_at = now
                if request.opening == "compact" or (request.opening == "start" and agent.reuses_session_ids):
                    seen.compacted_at = now
            scale = 1.0
            while True:
                builder = _InjectionBuilder(self.store, self.retriever, self.handoffs, request, agent, seen, scale)
                found = builder.build()
                if len(found.text.encode()) <= MAX_BYTES:
                    break
                scale *= _SHRINK
            if deadline is not None and time.time() > deadline - _DELIVERY_SECONDS:
                self._log(request, why_nothing="the answer came too late for the hook")
                return Injection(text="", items=[], late=True)
            # A session's start comes just before its first prompt, and so belongs to that turn.
            is_dropped = not agent.keeps_injections and bool(request.prompt or not request.opening)
            shown = set() if is_dropped else {*seen.ids, *found.items, *builder.files}
            if shown != seen.ids or request.opening:
                seen.ids = shown
                self._save(request.session, seen, request.project)
        self.lifecycle.hit(found.items[builder.repeated :][:LEADING_HITS])
        self.lifecycle.visit(request.project)
        self._log(request, text=found.text, packs=builder.packs, also=builder.also, why_nothing=builder.why_nothing)
        found.notice = self.notices.take(request.project) if request.notices else ""
        return found

    def _log(self, request: InjectionRequest, *, text: str = "", **outcome: Any) -> None:
        """An edit that got nothing is left out, since there are many and no person asked."""
        prompt = injection_marks.strip(request.prompt)
        if request.log and (prompt or request.opening or text):
            occasion = request.opening or ("edit" if request.file else "prompt")
            asked = prompt or request.file or ""
            self.log.add(Delivery(request.project, request.session, request.agent, occasion, asked, text, **outcome))


def _path(session: str, project: str) -> str:
    return f"{_SHOWN_FOLDER}/{file_name(project)}/{file_name(session)}.json"


class _AlreadyShown:
    """The items not to show again: these ids, and any turn that says no more than one of them."""

    def __init__(self, reader: Reader, ids: set[str]) -> None:
        self._reader, self._ids = reader, ids
        self._texts = {memory.text for shown in ids if (memory := reader.find_memory(shown))}

    def __contains__(self, item: object) -> bool:
        memory = self._reader.find_memory(str(item))
        return item in self._ids or bool(memory and memory.thread and memory.text in self._texts)


@dataclass
class _InjectionBuilder:
    """One attempt at an injection, with every budget scaled. It changes nothing."""

    store: Store
    retriever: Retriever
    handoffs: Handoffs
    request: InjectionRequest
    agent: AgentContext
    seen: ShownItems
    scale: float
    files: list[str] = field(default_factory=list, init=False)
    # How many of the first items come with every turn, which is no sign of their use.
    repeated: int = field(default=0, init=False)
    # For the activity log: the packs that were added, what came beside them, and why there may be nothing.
    packs: list[Pack] = field(default_factory=list, init=False)
    also: list[str] = field(default_factory=list, init=False)
    why_nothing: str = field(default="no rule, task or hand-off to tell of", init=False)
    _blocks: list[str] = field(default_factory=list, init=False)
    _items: list[str] = field(default_factory=list, init=False)

    def build(self) -> Injection:
        """Gathers the opening, if one is asked for, and what the prompt recalls, unless it is small talk."""
        if self.request.opening:
            self._add_rules_and_task()
            self._add_handoff()
        elif not (self.agent.keeps_injections or self.seen.ids):
            self._add_rules_and_task()
            self.repeated = len(self._items)
        prompt = injection_marks.strip(self.request.prompt)
        if not is_chatter(prompt):
            self.why_nothing = "no clear match that the session does not have already"
            self._add_for_prompt(prompt)
        elif prompt:
            self.why_nothing = "the prompt names no subject to look up"
        if self.request.file:
            self._add_for_file(self.request.file)
        blocks = [block.strip() for block in self._blocks if block.strip()]
        introduction = [_INTRODUCTION] if blocks and self.request.opening else []  # later, the marks say it
        may_store = caller.get().may_write(self.request.project)
        if self.request.tools and may_store and self.request.opening in ("start", "compact"):
            blocks.append(guidance_for(self.request.tools))
            self.also.append("a note on when to remember and supersede")
        return Injection(text=injection_marks.mark("\n\n".join([*introduction, *blocks])), items=self._items)

    def _add_rules_and_task(self) -> None:
        request = self.request
        if event := _current_event(self.store, request.project):
            query = self._query(event.id, OPENING_TOKENS)
            self._add(self.retriever.recall(query, skip=self._is_known, skip_rule=self._loaded.holds, unasked=True))
        else:
            query = self._query(request.project, OPENING_TOKENS, without=["graph", "vector"])
            self._add(self.retriever.recall(query, skip=lambda node: True, skip_rule=self._loaded.holds, quiet=True))

    def _add_handoff(self) -> None:
        request, budget = self.request, self._budget(HANDOFF_TOKENS)
        self._blocks.append(
            self.handoffs.text(request.project, line=request.line, session=request.session, budget=budget)
        )
        self.also += ["the hand-off"] if self._blocks[-1].strip() else []

    def _add_for_prompt(self, prompt: str) -> None:
        query = self._query(prompt, PROMPT_TOKENS, other_lessons=True)
        try:
            pack = self._recall_news(query, skip_rule=self._is_known)
        except NotFound:  # the prompt is an id that nothing has
            return
        # A pack has its rules whatever the question, so they alone don't show that the prompt concerns the store.
        if not pack.items or any(item.section != "rules" for item in pack.items) or self._wants_rules(pack, query):
            self._add(pack)

    def _add_for_file(self, file: str) -> None:
        pack = self._recall_news(self._query(file, FILE_TOKENS, file=file), skip_rule=lambda rule: True)
        if pack.items:
            self._add(pack)

    def _recall_news(self, query: RecallQuery, skip_rule: Skip) -> Pack:
        with self.store.read() as reader:
            shown = _AlreadyShown(reader, {*self.seen.ids, *self._items, *self.files})
        return self.retriever.recall(query, skip=self._is_known, skip_rule=skip_rule, shown=shown, unasked=True)

    def _wants_rules(self, pack: Pack, query: RecallQuery) -> bool:
        """Tells whether to show a pack of only rules: one is new since the opening, or the prompt is on topic."""
        with self.store.read() as reader:
            newest = max((rule := reader.memory(item.id)).stored_at or rule.created_at for item in pack.items)
        is_new = self.seen.opened_at is not None and newest > self.seen.opened_at
        return is_new or self.retriever.is_on_topic(query.task, self.request.project, self._is_known)

    def _is_known(self, node: Event | Memory) -> bool:
        return self._is_own(node) or self._loaded.holds(node)

    @cached_property
    def _loaded(self) -> LoadedRules:
        return LoadedRules(self.store, self.request.project, self.agent, self.request.links)

    def _is_own(self, node: Event | Memory) -> bool:
        """Tells whether a node comes from a turn that is still in the agent's context."""
        if not isinstance(node, Memory):
            return False
        name, compacted_at = f"session:{self.request.session}", self.seen.compacted_at
        own = node.thread == name or bool(re.match(rf"{re.escape(name)}(?![\w-])", node.source or ""))
        return own and (compacted_at is None or node.created_at > compacted_at)

    def _add(self, pack: Pack) -> None:
        self.packs.append(pack)
        self._blocks.append(pack.text)
        self._items += [item.id for item in pack.items]
        self.files += [file.path for file in pack.files[:1] if "## Files\n" in pack.text]

    def _query(self, task: str, tokens: int, **options: Any) -> RecallQuery:
        options["superproject"] = self.request.superproject
        return RecallQuery(task=task, project=self.request.project, budget=self._budget(tokens), peek=True, **options)

    def _budget(self, tokens: int) -> int:
        return max(int(tokens * self.scale), 1)


def _current_event(store: Store, project: str) -> Event | None:
    """The event in progress (the innermost, then the most urgent and the newest), or else the next that is ready."""
    with store.read() as reader:
        in_progress = reader.select(Selection("events", project, status="doing"), newest_first=True)
        doing: list[Event] = list(islice(in_progress, _MOST_EVENTS))[::-1]
        if doing:
            return max(doing, key=lambda event: (len(reader.ancestors(event.id)), -event.priority, event.created_at))
        if reader.count(Selection("events", project, status="todo")) > _MOST_EVENTS:
            return None
        # Not `next_event`, which may wait for an LLM.
        ready, _ = scheduler.ready_events(reader, project)
        return ready[0] if ready else None
