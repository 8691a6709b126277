"""Lists the sessions that were imported from transcripts, takes them back, and restores them on the next import."""

from __future__ import annotations

from collections import defaultdict
from contextlib import ExitStack, suppress
from dataclasses import dataclass

from treering.errors import Conflict
from treering.graph import rules
from treering.graph.model import Memory
from treering.graph.side_files import SideFiles
from treering.graph.transaction import Transaction
from treering.service.features.capture.checkpoint import SessionCheckpoint, checkpoint_path
from treering.service.features.capture.handoffs import Handoffs
from treering.service.memories import turn_quotes
from treering.service.schemas.imports import ImportView, UndoImport, UndoReport
from treering.service.store.store import Store


@dataclass(frozen=True)
class ImportedSessions:
    """A session belongs to the import that first stored it. One that hooks captured belongs to none."""

    store: Store
    files: SideFiles
    handoffs: Handoffs

    def list_in(self, project: str) -> list[ImportView]:
        """Returns one entry for each imported session."""
        held: defaultdict[str, list[Memory]] = defaultdict(list)
        with self.store.snapshot() as reader:
            for memory in reader.scan(("memories", project)):
                if (session := turn_quotes.session_of(memory.source)) and reader.is_current(memory.id):
                    held[session].append(memory)
        return [
            ImportView(origin=origin, sessions=[session], memories=len(memories), rules=_rules(memories))
            for session, memories in held.items()
            if (origin := self._origin(project, session))
        ]

    def brought(self, project: str, found: ImportView) -> list[str]:
        """Returns the turns of the import's sessions, and what was learnt from them."""
        with self.store.snapshot() as reader:
            return [memory.id for memory in reader.scan(*(("session", project, each) for each in found.sessions))]

    def undo(self, request: UndoImport, found: ImportView, report: UndoReport) -> None:
        """Retracts the sessions' memories, brings back what they had replaced, and deletes their hand-offs."""
        project, sessions = request.project, set(found.sessions)
        if not sessions or request.files is not None:
            return
        paths = {session: checkpoint_path(project, session) for session in sorted(sessions)}
        with ExitStack() as locks:
            for path in dict.fromkeys(paths.values()):
                locks.enter_context(self.files.locked(path))
            locks.enter_context(self.handoffs.locked(project))
            with self.store.transaction("undo") as tx:
                own = list(tx.reader.scan(*(("session", project, each) for each in sessions)))
                current = [memory for memory in own if tx.reader.is_current(memory.id)]
                report.sessions, report.memories = found.sessions, report.memories + len(current)
                report.rules += _rules(current)
                if request.dry_run:
                    return
                undone = _retract(tx, own)
                # Saved before the journal's record, so that no crash leaves memories that nothing would restore.
                for session, path in paths.items():
                    before = SessionCheckpoint.load(self.files, project, path)
                    after = SessionCheckpoint(imported_from=found.origin, undone=before.undone | undone[session])
                    after.save(self.files, project, path)
            self.handoffs.remove_sessions(project, sessions)

    def _origin(self, project: str, session: str) -> str:
        checkpoint = SessionCheckpoint.load(self.files, project, checkpoint_path(project, session))
        if checkpoint.imported_from is not None:
            return checkpoint.imported_from
        # 0.2.0 noted no origin, but only a hook's session has a place in a transcript.
        return f"session:{session}" if checkpoint.seen and not checkpoint.cursor.mark else ""


def restore_turn(store: Store, checkpoint: SessionCheckpoint, source: str) -> list[Memory]:
    """Makes those of a turn's memories hold again that undoing its import retracted, and returns them."""
    if not checkpoint.undone:
        return []
    with store.transaction("capture") as tx:
        own = [m for m in map(tx.reader.find_memory, checkpoint.undone) if m and m.source == source]
        for memory in own:
            tx.memory(memory.id, retracted=False)
            for old in map(tx.reader.memory, checkpoint.undone.pop(memory.id)):
                with suppress(Conflict):  # something else has replaced it since
                    rules.supersede(tx, old, memory, "an imported session says otherwise")
                    turn_quotes.update(tx, old)
    return own


def _retract(tx: Transaction, memories: list[Memory]) -> defaultdict[str, dict[str, list[str]]]:
    """Retracts memories. Returns for each session their ids, each with those of others that it no longer replaces."""
    ids = {memory.id for memory in memories}
    # What a memory replaced stays replaced if the user has since corrected that memory in turn.
    standing = {key for key in ids if (newest := tx.reader.newest(key)) and newest.id in ids}
    undone: defaultdict[str, dict[str, list[str]]] = defaultdict(dict)
    for memory in (memory for memory in memories if not memory.retracted):
        replaced = [old for old in tx.reader.targets("supersedes", memory.id) if old not in ids]
        replaced = replaced if memory.id in standing else []
        tx.memory(memory.id, retracted=True)
        for old in replaced:
            tx.unlink("supersedes", memory.id, old)
            turn_quotes.update(tx, tx.reader.memory(old))
        undone[turn_quotes.session_of(memory.source)][memory.id] = replaced
    return undone


def _rules(memories: list[Memory]) -> list[str]:
    return [memory.text for memory in memories if memory.priority == "P0"]
