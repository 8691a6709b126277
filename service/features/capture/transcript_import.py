"""Imports transcript files, each as a session of its own."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import PurePath

from treering.service.features.capture.sessions import SessionCapture
from treering.service.features.capture.turn_writer import SessionRef
from treering.service.schemas.imports import ImportFile, ImportProblem, ImportReport
from treering.service.text.sanitize import clean, safe_line
from treering.service.text.transcripts import formats, turns

DESCRIPTION = "a transcript of Claude Code, Codex, Copilot, Gemini CLI or pi, or a JSON list of messages"


def recognises(file: ImportFile) -> bool:
    """Tells whether a file is a transcript."""
    return formats.recognises(file.text)


def load(sessions: SessionCapture, files: Sequence[ImportFile], report: ImportReport) -> list[str]:
    """Captures each file's turns, counts them in the report, and returns the ids of the memories that were written."""
    written = []
    for file in files:
        document = formats.parse(file.text)
        records = document.records
        named = formats.session_of(records) or PurePath(file.name).stem
        session = safe_line(clean(named.encode(errors="replace").decode()))
        screen = sessions.screens.new(report.project, folder := formats.folder_of(records))
        read = [turn for _, turn in turns.assemble(formats.entries(records), folder, screen)]
        read = turns.on_branch(read, formats.first_branch(records))
        origin = SessionRef(
            report.project, session, formats.agent_of(records), imported_from=file.repository or file.name
        )
        done = sessions.capture(origin, lambda _: read)  # noqa: B023 (it is called at once)
        written += done.created + done.updated
        report.created += len(done.created)
        report.updated += len(done.updated)
        report.unchanged += done.unchanged
        report.skipped += not (done.created or done.updated or done.unchanged)
        report.warnings += [
            f"{file.name} has turns that were captured in the project {other}, where they stay."
            for other in sorted(done.held_by)
        ]
        report.problems += [
            ImportProblem(file=file.name, line=line, message="it is not a whole JSON object")
            for line in document.bad_lines
        ]
    return written
