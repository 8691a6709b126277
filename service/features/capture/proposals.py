"""What the classifier doubts. It stays in its turn's note, which is tagged until a person settles it."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import timedelta

from treering.errors import Conflict
from treering.graph import lookup
from treering.graph.model import Memory
from treering.graph.transaction import Transaction
from treering.service.features.capture.passages import SURE, Passage, passages_of
from treering.service.memories import turn_quotes
from treering.service.memories.memories import Memories
from treering.service.memories.write import add_memory
from treering.service.schemas.memories import MemoryView, NewMemory
from treering.service.schemas.upkeep import ProposalVerdict, ProposedMemory
from treering.service.store.store import Store

TAG = "proposed"
_LISTED = 20
_LISTED_FOR = timedelta(days=30)


def doubted(prompt: str) -> Passage | None:
    """Returns the likeliest passage of a user's prompt that is not sure enough to be stored."""
    unsure = (passage for passage in passages_of(prompt, "user") if passage.keep < SURE)
    return max(unsure, key=lambda passage: passage.keep, default=None)


def close(tx: Transaction, note: Memory) -> Memory:
    """Takes a turn's note off the list of proposals."""
    return tx.memory(note.id, tags=tuple(tag for tag in note.tags if tag != TAG))


@dataclass(frozen=True)
class Proposals:
    """Lists the doubted passages of recent turns, and settles them."""

    store: Store
    memories: Memories

    def pending(self, project: str | None) -> list[ProposedMemory]:
        """Returns the newest proposals, each under the id of its turn's note."""
        since = self.store.clock() - _LISTED_FOR
        with self.store.read() as reader:
            tagged = (node for node in reader.scan(("tag", TAG)) if project in (None, node.project))
            notes = [m for m in tagged if _is_proposed(m) and reader.is_current(m.id)]
        recent = [note for note in notes if (note.stored_at or note.created_at) > since]
        return [
            ProposedMemory(id=note.id, project=note.project, created_at=note.created_at, text=p.text, kind=p.kind)
            for note in sorted(recent, key=lambda note: note.created_at, reverse=True)[:_LISTED]
            if (p := doubted(note.text))
        ]

    def settle(self, name: str, verdict: ProposalVerdict) -> MemoryView:
        """Stores a proposal as a confirmed memory and returns that, or drops it and returns the turn's note."""
        with self.store.read() as reader:
            note = lookup.memory(reader, name, verdict.project)
        passage = doubted(note.text) if _is_proposed(note) else None
        with self.store.transaction("review") as tx:
            if not passage or not _is_proposed(tx.reader.memory(note.id)):
                raise Conflict(f"{note.id} holds no open proposal.", "`treering review` lists them.")
            result = close(tx, note)
            if verdict.accept:
                said = {name: getattr(note, name) for name in ("project", "author", "created_at", "source", "branch")}
                said |= {
                    "text": verdict.text or passage.text,
                    "kind": passage.kind,
                    "personal": passage.personal or None,
                }
                result = add_memory(tx, NewMemory(certainty="confirmed", paths=list(note.paths), **said))
        return self.memories.reply_to_write([result.id], deep=verdict.accept)[0]


def _is_proposed(note: Memory) -> bool:
    return TAG in note.tags and bool(turn_quotes.session_of(note.source)) and not note.forgotten
