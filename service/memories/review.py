"""The `review` use cases, for what needs a person's judgement."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import islice

import numpy as np

from treering.errors import Conflict
from treering.graph import lookup, rules
from treering.graph.commits import check_editable
from treering.graph.model import GLOBAL, Memory
from treering.graph.reach import reach_of
from treering.graph.reader import Reader
from treering.graph.transaction import Transaction
from treering.service.memories import settlements, supersession, views
from treering.service.memories.lifecycle import Lifecycle
from treering.service.memories.memories import Memories
from treering.service.schemas.memories import MemoryView
from treering.service.schemas.upkeep import ConflictResolution, Pair, Promotion, Review, SettlementUndo
from treering.service.store.indexer import Indexer
from treering.service.store.search_index import SearchIndex
from treering.service.store.store import Store
from treering.service.text.statements import statement_features, substitution_prefix

_NEWEST_LESSONS = 4_000
_SAME_LESSON = 0.85  # on the calibrated scale
_LISTED = 200


@dataclass(frozen=True)
class Reviews:
    """Lists and resolves conflicts between memories, and promotes lessons that several projects share."""

    store: Store
    index: SearchIndex
    indexer: Indexer
    lifecycle: Lifecycle
    memories: Memories

    def pending(self, project: str | None) -> Review:
        """Returns the open conflicts, and the lessons that several projects have learnt."""
        with self.store.snapshot() as reader:
            pairs = [
                sorted((reader.memory(one), reader.memory(other)), key=lambda memory: memory.created_at)
                for other, one in reader.pairs("conflicts_with")
                if one in reader.conflicts(other) and project in (None, reader.memory(other).project)
            ]
        with self.store.read() as reader:
            groups = [
                group
                for group in self._shared_lessons(reader)
                if project is None or project in {m.project for m in group}
            ]
        return Review(
            conflicts=[Pair(older=views.memory_brief(a), newer=views.memory_brief(b)) for a, b in pairs[:_LISTED]],
            conflicts_total=len(pairs),
            promotions=[Promotion(memories=list(map(views.memory_brief, group))) for group in groups[:_LISTED]],
        )

    def resolve_conflict(self, verdict: ConflictResolution) -> MemoryView:
        """Keeps both memories, or lets the chosen one supersede the other. Asking twice changes nothing."""
        with self.store.transaction(settlements.ACTION) as tx:
            kept = lookup.memory(tx.reader, verdict.keep, verdict.project)
            named = lookup.memory(tx.reader, verdict.other, verdict.project).id if verdict.other else None
            others = [tx.reader.memory(other) for other in tx.reader.conflicts(kept.id) if named in (None, other)]
            if others:
                result = self._settle(tx, kept, others, verdict)
            elif not (named and (result := self._settled_so(tx.reader, kept.id, named, both=verdict.both))):
                raise Conflict(f"{kept.id} has no such open conflict.", "`treering review` lists them.")
        self.memories.linker.index_only(tx.written_ids())
        return self.memories.get(result)

    def undo(self, request: SettlementUndo) -> MemoryView:
        """Opens a settled conflict again, and returns the named memory."""
        with self.store.transaction("undo") as tx:
            memory = lookup.memory(tx.reader, request.memory, request.project)
            other = lookup.memory(tx.reader, request.other, request.project).id if request.other else None
            if (settled := settlements.latest(self.store.history, memory.id, other)) is None:
                raise Conflict(f"{memory.id} has no such settled conflict.", "`treering review` lists the open ones.")
            settlements.reverse(tx, self.store.history, settled)
        self.memories.linker.index_only(tx.written_ids())
        return self.memories.get(memory.id)

    def promote(self, name: str, project: str | None = None) -> MemoryView:
        """Moves a memory to `global`, where it also replaces the same lesson of the other projects."""
        with self.store.transaction("promote") as tx:
            chosen = lookup.memory(tx.reader, name, project)
            check_editable(chosen)
            if chosen.project == GLOBAL:
                raise Conflict(f"{chosen.id} already holds for every project.")
            group = next((group for group in self._shared_lessons(tx.reader) if chosen in group), [chosen])
            fields = {
                name: getattr(chosen, name) for name in ("text", "heading", "kind", "certainty", "priority", "tags")
            }
            fields |= {"personal": chosen.personal, "owner": chosen.owner, "paths": chosen.paths}
            shared = tx.memory(None, project=GLOBAL, author=tx.author, **fields)
            # One that holds more widely, or is a rule where the promoted one is not, stays as it is.
            for memory in group:
                is_covered = reach_of(shared).covers(reach_of(memory))
                if memory.id == chosen.id or (is_covered and (memory.priority != "P0" or shared.priority == "P0")):
                    rules.supersede(tx, memory, shared, "it holds for every project")
        return self.memories.reply_to_write([shared.id], deep=True)[0]

    def _settle(self, tx: Transaction, kept: Memory, others: list[Memory], verdict: ConflictResolution) -> str:
        """Returns the id of what holds afterwards, which for a project's rule may be a version of the global one."""
        result = kept
        for other in others:
            if not verdict.both and kept.project not in (other.project, GLOBAL):
                raise Conflict(
                    f"{other.id} holds for every project, so a memory of {kept.project!r} cannot replace it.",
                    "Keep both, or supersede it with new text.",
                )
            tx.unlink("conflicts_with", kept.id, other.id)
            tx.unlink("conflicts_with", other.id, kept.id)
            if not verdict.both and tx.reader.is_current(other.id):  # it may have gone with the one before
                reason = verdict.reason or "it was chosen in a review"
                result = self.lifecycle.confirm(tx, supersession.take_place(tx, other, kept, reason))
        return result.id

    def _settled_so(self, reader: Reader, kept: str, other: str, *, both: bool) -> str:
        """Returns the id of what was kept if the conflict has been settled in just this way, and that still stands."""
        settled = settlements.latest(self.store.history, kept, other)
        if not settled or settled.successor_of(kept) or settlements.obstacle(reader, settled):
            return ""
        successor = settled.successor_of(other)
        return (successor or kept) if both == (successor is None) else ""

    def _shared_lessons(self, reader: Reader) -> list[list[Memory]]:
        encoder = self.indexer.encoder
        local = (lesson for lesson in reader.scan(("lessons",), newest_first=True) if lesson.project != GLOBAL)
        local = (lesson for lesson in local if not lesson.shared_by)
        lessons = list(islice((lesson for lesson in local if reader.is_current(lesson.id)), _NEWEST_LESSONS))[::-1]
        vectors = self.index.first_vectors(lesson.id for lesson in lessons)
        if vectors is None or encoder is None:
            return []
        groups, grouped = [], set()
        for first, lesson in enumerate(lessons):
            if first not in grouped:
                alike = (
                    np.flatnonzero(encoder.calibration.scale(vectors[first:] @ vectors[first]) >= _SAME_LESSON) + first
                )
                same = [at for at in alike.tolist() if at not in grouped and _agree(lesson.text, lessons[at].text)]
                if len({lessons[at].project for at in same}) > 1:
                    groups.append([lessons[at] for at in same])
                    grouped.update(same)
        return groups


def _agree(one: str, other: str) -> bool:
    return (
        statement_features(one).numbers == statement_features(other).numbers and substitution_prefix(one, other) is None
    )
