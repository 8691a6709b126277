"""What the page shows of one memory: its versions, where it is from, and all that it names."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice

from treering.graph import traverse
from treering.graph.commits import is_commit
from treering.graph.model import Memory
from treering.graph.reach import prompt_key_of, session_of
from treering.graph.reader import Reader
from treering.service.memories import settlements
from treering.service.memories.file_sources import document_of
from treering.service.memories.memories import Memories
from treering.service.schemas.common import Reply
from treering.service.schemas.memories import MemoryView
from treering.service.server.web.cards import Card, card, is_raw_turn
from treering.service.store.store import Store

_LABEL_SIZE = 140
_CHAINED_COMMITS = 10  # in each direction


class MemoryDetails(Reply):
    """One memory, all of its versions, and a card for each id that it names."""

    memory: MemoryView
    card: Card
    versions: list[MemoryView]
    named: dict[str, Card]
    document: str
    """The imported file that it is a passage of."""
    session: str
    turn: list[Card]
    """What else was said in the turn that it is from."""
    learnt: list[Card]
    """What else was learnt from the same speaker's words in that turn."""
    earlier: str | None
    later: str | None
    """Its neighbours in a thread."""
    settled_with: list[Card]
    """The other sides of its last settled conflict, if that can still be undone."""
    commits: list[Card]
    """Of a commit: itself, what it cites or reverts, and what cites or reverts it, oldest first."""


@dataclass(frozen=True)
class MemoryPanels:
    """Builds the reply for the page's panel of details."""

    store: Store
    memories: Memories

    def details(self, name: str, project: str) -> MemoryDetails:
        """Returns the details of the memory that `name` identifies."""
        view = self.memories.get(name, project)
        versions = self.memories.history(view.id).versions
        ids = [view.event or "", *view.about, *view.links, *view.backlinks, *view.related]
        with self.store.read() as reader:
            memory = reader.memory(view.id)
            same_turn = [other for other in _of_same_turn(reader, memory) if other.id != memory.id]
            by_same_speaker = [other for other in same_turn if other.author == memory.author]
            return MemoryDetails(
                memory=view,
                card=card(reader, memory),
                versions=versions,
                named={node.id: card(reader, node, _LABEL_SIZE) for node in map(reader.node, ids) if node},
                document=document_of(memory),
                session=session_of(memory.source),
                turn=[card(reader, other) for other in same_turn if is_raw_turn(other)],
                learnt=[card(reader, other) for other in by_same_speaker if not is_raw_turn(other)],
                earlier=next(iter(reader.targets("follows", memory.id)), None),
                later=next(iter(reader.sources("follows", memory.id)), None),
                settled_with=[card(reader, reader.memory(other)) for other in self._settled_with(reader, memory)],
                commits=[card(reader, commit) for commit in _commit_chain(reader, memory)],
            )

    def _settled_with(self, reader: Reader, memory: Memory) -> list[str]:
        settled = settlements.latest(self.store.history, memory.id)
        if not settled or settlements.obstacle(reader, settled):
            return []
        return [side for side in settled.sides if side != memory.id]


def _of_same_turn(reader: Reader, memory: Memory) -> list[Memory]:
    found = reader.members("prompt", prompt_key_of(memory.source)) if session_of(memory.source) else []
    return [other for other in found if (other.project, other.source) == (memory.project, memory.source)]


def _commit_chain(reader: Reader, memory: Memory) -> list[Memory]:
    if not is_commit(memory):
        return []

    def commits(ids: Iterable[str]) -> list[str]:
        return [key for key in ids if is_commit(reader.node(key))]

    def earlier(key: str) -> list[str]:
        return commits((*reader.targets("links_to", key), *reader.targets("supersedes", key)))

    def later(key: str) -> list[str]:
        return commits((*reader.sources("links_to", key), *reader.sources("supersedes", key)))

    walks = (islice(traverse.tree_edges([memory.id], step), _CHAINED_COMMITS) for step in (earlier, later))
    found = {memory.id, *(key for walk in walks for _, key in walk)}
    return sorted(map(reader.memory, found), key=lambda commit: commit.created_at)
