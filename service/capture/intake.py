"""The use cases behind the session routes."""

from __future__ import annotations

from treering.service.capture.batons import Batons, render
from treering.service.capture.messages import Record
from treering.service.capture.model import ToolUse, Turn
from treering.service.capture.requests import HandoffQuery, NewMessages, Spooled
from treering.service.capture.sessions import Origin, Sessions
from treering.service.capture.spool import Spool, turns_of
from treering.service.client.results import CaptureReport, Handoff
from treering.service.core import Treering
from treering.service.knowledge import weaving
from treering.service.recall.tokens import count_tokens


def add_messages(core: Treering, session: str, new: NewMessages) -> CaptureReport:
    read = turns_of(new.messages, new.cwd or "")
    report = CaptureReport(session=session, project=new.project, queued=not new.wait)
    if new.wait:
        origin = Origin(new.project, session, new.agent or "", new.line or "")
        sessions = core.part(Sessions)
        done = sessions.capture(origin, lambda _: sessions.last_turns.join(new.project, session, read))
        report.turns, report.created, report.updated = done.turns, done.created, done.updated
        report.warnings = weaving.settle(core, done.created + done.updated)
    else:
        messages = [message for turn in read for message in _redacted_messages(turn)]
        job = Spooled(
            session=session, project=new.project, agent=new.agent, line=new.line, cwd=new.cwd, messages=messages
        )
        core.part(Spool).put(job)
    return report


def handoff(core: Treering, query: HandoffQuery) -> Handoff:
    with core.store.lock:
        projects = [query.project] if query.project else list(core.store.state.projects)
    found = [baton for name in projects if (baton := core.part(Batons).find(name, query.line, query.session))]
    if not found:
        return Handoff(project=query.project)
    baton = max(found, key=lambda each: (each.session == query.session, each.line == query.line, each.at))
    text = render(core, baton, query.budget)
    return Handoff(
        text=text, tokens=count_tokens(text), project=baton.project, session=baton.session, line=baton.line or None
    )


def _redacted_messages(turn: Turn) -> list[Record]:
    """Messages that read as this turn again. The ones that came in hold secrets, and may not be queued."""
    messages: list[Record] = [{"role": "user", "content": turn.prompt, "timestamp": turn.at and turn.at.isoformat()}]
    messages += [_result(use.id, use) for use in turn.late_results]
    for number, step in enumerate(turn.steps):
        if isinstance(step, str):
            messages.append({"role": "assistant", "content": step})
            continue
        patch = "\n".join(f"*** Update File: {file}" for file in step.changed_files)
        given = {"path" if step.changed_files else "command": step.command, "patch": patch}
        call = step.id or f"c{number}"
        messages.append({"type": "tool_use", "id": call, "name": step.name, "input": given})
        if step.output:
            messages.append(_result(call, step))
    return messages


def _result(call: str, use: ToolUse) -> Record:
    return {"role": "tool", "call_id": call, "content": use.output, "is_error": use.failed}
