"""The use case behind `GET /activity`: a person's sessions, with what each was shown and what it taught."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from treering.graph.callers import caller
from treering.graph.model import Memory
from treering.graph.reader import Reader
from treering.graph.selection import Selection
from treering.service.features.activity.log import ActivityLog, LogEntry, SessionLog
from treering.service.features.activity.marks import Marks, MarkTable, item_of, restored_by
from treering.service.features.activity.notices import Notices
from treering.service.features.activity.people import person_of
from treering.service.features.activity.taught import change_by, gave_way, is_proposal
from treering.service.memories.turn_quotes import session_of
from treering.service.schemas.activity import (
    Activity,
    ActivityQuery,
    PromptActivity,
    SessionActivity,
    ShownItem,
    TaughtItem,
)
from treering.service.store.store import Store

_Key = tuple[str, str]  # a project and a session
_Found = tuple[datetime, _Key, SessionLog, list[Memory]]  # when it was last active, and what it taught


@dataclass(frozen=True)
class ActivityReport:
    """Joins the log, which holds ids, with the store as it is now."""

    store: Store
    log: ActivityLog
    notices: Notices
    marks: Marks

    def read(self, query: ActivityQuery) -> Activity:
        """Returns the caller's latest sessions. One that no hook was asked in is there if it taught something."""
        self.notices.settle()
        readable, marks = caller.get().readable, self.marks.table()
        own = self.log.sessions(person_of(), query.project)
        logs = {(log.project, log.session): log for log in own if readable is None or log.project in readable}
        with self.store.snapshot() as reader:

            def entry_for(key: _Key) -> _Found | None:
                log = logs.get(key) or SessionLog(project=key[0], session=key[1])
                if not log.session.startswith(query.session or ""):
                    return None
                stored = (node for node in map(reader.node, log.stored) if isinstance(node, Memory))
                taught = [m for m in dict.fromkeys([*_captured(reader, key), *stored]) if _within(m.created_at, query)]
                log.entries = [entry for entry in log.entries if _within(entry.at, query)]
                times = [*(entry.at for entry in log.entries), *(memory.created_at for memory in taught)]
                return (max(times), key, log, taught) if times else None

            found = list(filter(None, map(entry_for, logs)))
            found += filter(None, map(entry_for, _unlogged_sessions(reader, query, logs)))
            found.sort(key=lambda each: each[:2], reverse=True)
            sessions = [
                SessionActivity(
                    session=log.session,
                    project=log.project,
                    agent=log.agent,
                    last_at=last_at,
                    prompts=[_prompt(reader, entry, marks) for entry in log.entries[::-1][: query.prompts][::-1]],
                    earlier_prompts=max(len(log.entries) - query.prompts, 0),
                    tokens=sum(entry.tokens for entry in log.entries),
                    taught=[_taught(reader, m, marks) for m in sorted(taught, key=lambda m: m.created_at)],
                )
                for last_at, _, log, taught in found[: query.limit]
            ]
        return Activity(sessions=sessions, more=len(found) > query.limit)


def _captured(reader: Reader, key: _Key) -> list[Memory]:
    """Returns the statements that were captured from a session, and the caller's turns in it that wait in `review`."""
    return [memory for memory in reader.members("taught", *key) if _counts_as_taught(reader, memory)]


def _counts_as_taught(reader: Reader, memory: Memory) -> bool:
    return _is_own_turn(memory) and is_proposal(memory) if memory.thread else not gave_way(reader, memory)


def _is_own_turn(memory: Memory) -> bool:
    return bool(memory.thread) and (memory.owner or "") == caller.get().person


def _unlogged_sessions(reader: Reader, query: ActivityQuery, logged: Iterable[_Key]) -> list[_Key]:
    """Returns the caller's sessions without a log that last taught something: enough for a reply, and one more."""
    found: list[_Key] = []
    seen, last_at = set(logged), None
    wanted = Selection("memories", query.project, (("taught",),), query.since, query.until)
    for memory in reader.select(wanted, newest_first=True):
        if len(found) > query.limit and memory.created_at != last_at:
            break
        key = memory.project, session_of(memory.source)
        if key not in seen and key[1].startswith(query.session or "") and _counts_as_taught(reader, memory):
            seen.add(key)
            if any(map(_is_own_turn, reader.scan(("session", *key)))):
                found.append(key)
                last_at = memory.created_at
    return found


def _within(moment: datetime, query: ActivityQuery) -> bool:
    return (query.since or moment) <= moment <= (query.until or moment)


def _prompt(reader: Reader, entry: LogEntry, marks: MarkTable) -> PromptActivity:
    items = [
        ShownItem(**dict(item_of(reader, node, marks)), section=item.section, tokens=item.tokens, why=item.why)
        for item in entry.items
        if (node := reader.node(item.id))
    ]
    return PromptActivity(**entry.model_dump(exclude={"items", "turn"}), items=items)


def _taught(reader: Reader, memory: Memory, marks: MarkTable) -> TaughtItem:
    undone = [] if reader.is_current(memory.id) else restored_by(reader, marks.get(memory.id))
    change, others = change_by(reader, memory)
    return TaughtItem(
        **dict(item_of(reader, memory, marks)),
        at=memory.created_at,
        change="replaced" if undone else change,
        others=[item_of(reader, other, marks) for other in undone or others],
        by_tool=not session_of(memory.source),
    )
