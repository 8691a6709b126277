"""The use case behind `POST /sessions/{id}/messages`."""

from __future__ import annotations

from dataclasses import dataclass

from treering.service.features.capture.job import CaptureJob
from treering.service.features.capture.open_turns import OpenTurns
from treering.service.features.capture.sessions import SessionCapture
from treering.service.features.capture.spool import Spool
from treering.service.features.capture.turn_writer import SessionRef
from treering.service.memories.auto_link import AutoLinker
from treering.service.schemas.sessions import CaptureReport, NewMessages
from treering.service.text.transcripts.turns import as_messages, turns_of


@dataclass(frozen=True)
class Ingest:
    """Takes a session's messages, and captures them at once or queues them."""

    sessions: SessionCapture
    open_turns: OpenTurns
    spool: Spool
    linker: AutoLinker

    def add_messages(self, session: str, new: NewMessages) -> CaptureReport:
        """Captures the messages now if `new.wait` is set, and otherwise queues them, redacted, in the spool."""
        with self.sessions.screens.resumed(new.project, session, new.cwd or "", live=True) as screen:
            read = turns_of(new.messages, new.cwd or "", screen)
        report = CaptureReport(session=session, project=new.project, queued=not new.wait)
        if new.wait:
            origin = SessionRef(new.project, session, new.agent or "", new.line or "")
            done = self.sessions.capture(origin, lambda _: self.open_turns.join(new.project, session, read))
            report.turns, report.created, report.updated = done.turns, done.created, done.updated
            report.warnings = self.linker.index_and_link(done.created + done.updated)
        else:
            messages = [message for turn in read for message in as_messages(turn)]
            job = CaptureJob(
                session=session, project=new.project, agent=new.agent, line=new.line, cwd=new.cwd, messages=messages
            )
            self.spool.put(job)
        return report
