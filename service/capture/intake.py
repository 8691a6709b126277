"""The use cases behind the session routes."""

from __future__ import annotations

from treering.service.capture.batons import Batons, render
from treering.service.capture.requests import HandoffQuery, NewMessages, Spooled
from treering.service.capture.sessions import Origin, Sessions
from treering.service.capture.spool import Spool, turns_of
from treering.service.capture.turns import as_messages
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
        messages = [message for turn in read for message in as_messages(turn)]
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
