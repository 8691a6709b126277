"""Works out all that must go with the memories that are forgotten, and what stays. Only `apply` changes anything."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import NamedTuple

from treering.graph import traverse
from treering.graph.erasure import erase
from treering.graph.model import GLOBAL, Event, Memory, new_id
from treering.graph.transaction import Transaction
from treering.service.memories.copies import copies_of, quoting_turns
from treering.service.memories.file_sources import source_keys
from treering.service.memories.turn_quotes import session_of, unmarked
from treering.service.text import claims, private_text, quotations
from treering.service.text.chatter import is_chatter

EARLIER_VERSION = "an earlier version"
_ECHO = "the assistant's echo"
# A statement with fewer is found in other words all over, and what is cut cannot be brought back.
_FEWEST_TERMS = 3


class Entry(NamedTuple):
    """A node as it was, with the reason that it is in a plan and, for a turn that is cut, the pieces to cut."""

    node: Event | Memory
    why: str
    pieces: tuple[str, ...] = ()


@dataclass
class ForgetPlan:
    """What one `forget` erases, cuts and leaves, each by id. It may hold turns that the caller cannot see."""

    tx: Transaction
    erased: dict[str, Entry] = field(default_factory=dict)
    cut: dict[str, Entry] = field(default_factory=dict)
    staying: dict[str, Entry] = field(default_factory=dict)

    def choose(self, nodes: Sequence[Event | Memory], *, versions: bool) -> None:
        """Plans to erase the nodes with their results, copies and quotations, and with `versions` their past."""
        for node in nodes:
            self.tx.writer.check_write(node.project)
            self.erased[node.id] = Entry(node, "chosen")
        for event in (node for node in nodes if isinstance(node, Event)):
            for memory in self.tx.reader.produced_by(event.id):
                self._erase(memory, "a result of the event")
        for memory in self._memories():
            self._add_copies(memory, is_one_of_many=len(nodes) > 1)
        for memory in self._memories():
            self._add_versions(memory, all_of_them=versions)
        self.add_quotations(self._memories(), is_one_of_many=len(nodes) > 1)
        self._note_holders([*(nodes if len(nodes) == 1 else ()), *(m for m in self._memories() if not m.thread)])

    def add_quotations(self, gone: Sequence[Memory], *, is_one_of_many: bool = False) -> None:
        """Plans to take the memories' words out of the captured turns, and to erase what was learnt from a turn."""
        for memory in gone:
            if memory.thread:
                self._add_learnt_from(memory)
            # The same request typed in another session is no quotation of this session's.
            if not (memory.thread and is_one_of_many):
                self._add_quoting_turns(memory, loosely=not (is_one_of_many and source_keys(memory)))
        self._add_learnt_from_cuts()
        touched = [(memory, memory.text) for memory in (*gone, *self._memories())]
        touched += [(e.node, "\n".join(e.pieces)) for e in self.cut.values() if isinstance(e.node, Memory)]
        for said, words in touched:
            if session_of(said.source) and said.author != "assistant":
                self._add_echo(said, words)

    def apply(self) -> list[Event | Memory]:
        """Carries the plan out, and returns the nodes that it has erased, as they were."""
        tx = self.tx
        with tx.unrestricted():  # `choose` has checked the rights, and a quotation goes from anybody's turn
            for node, _, _ in self.erased.values():
                parent = tx.reader.parent(node.id) if isinstance(node, Event) else None
                parts = list(tx.reader.sources("part_of", node.id)) if parent else []
                erase(tx, node)
                for part in parts:
                    tx.link("part_of", part, str(parent))
            for note, _, pieces in self.cut.values():
                _cut(tx, tx.reader.memory(note.id), pieces)
        return [entry.node for entry in (*self.erased.values(), *self.cut.values())]

    def _memories(self) -> list[Memory]:
        return [entry.node for entry in self.erased.values() if isinstance(entry.node, Memory)]

    def _erase(self, memory: Memory, why: str) -> None:
        if memory.id not in self.erased:
            self.erased[memory.id] = Entry(memory, why)
            self.cut.pop(memory.id, None)
            self.staying.pop(memory.id, None)

    def _erase_if_allowed(self, memory: Memory, why: str) -> None:
        if self.tx.writer.may_write(memory.project):
            self._erase(memory, why)
        else:
            self._leave(memory, f"{why}, in a project that the token may not change")

    def _leave(self, node: Event | Memory, why: str) -> None:
        if node.id not in self.erased and node.id not in self.cut:
            self.staying.setdefault(node.id, Entry(node, why))

    def _cut(self, note: Memory, pieces: Iterable[str], why: str) -> None:
        before = self.cut.get(note.id, Entry(note, why))
        found = [*before.pieces, *(piece for piece in pieces if quotations.holds(note.text, piece))]
        # A piece within a longer one would keep that one from being found.
        found = [p for p in dict.fromkeys(found) if not any(p != q and p in q for q in found)]
        if found and note.id not in self.erased:
            if is_chatter(unmarked(quotations.cut(note.text, found))):
                self._erase(note, before.why)
            else:
                self.cut[note.id] = before._replace(pieces=tuple(found))
                self.staying.pop(note.id, None)

    def _add_copies(self, memory: Memory, *, is_one_of_many: bool) -> None:
        reader = self.tx.reader
        if memory.thread:
            return
        # A personal copy of a shared statement has another reach, and the same words.
        same = self._by_wording[memory.project, quotations.plain(memory.text), memory.heading]
        reworded = [] if is_one_of_many and source_keys(memory) else copies_of(reader, memory)
        for copy in (*same, *reworded):
            if copy.ref and copy.ref != memory.ref and not copy.event and reader.is_current(copy.id):
                self._leave(copy, "a copy from a file, or under a `ref` of its own")
            elif copy.personal and copy.owner != memory.owner and memory.personal:
                self._leave(copy, "another person's copy")
            else:
                self._erase_if_allowed(copy, "a copy")

    def _add_versions(self, memory: Memory, *, all_of_them: bool) -> None:
        reader = self.tx.reader
        for key in traverse.reachable([memory.id], lambda newer: reader.targets("supersedes", newer))[1:]:
            if (older := reader.memory(key)).forgotten or older.thread:
                continue
            if all_of_them or quotations.plain(older.text) == quotations.plain(memory.text):
                self._erase_if_allowed(older, EARLIER_VERSION)
            else:
                self._leave(older, EARLIER_VERSION)

    def _add_learnt_from_cuts(self) -> None:
        """Takes a finding that has words which are cut from its turn, even if it says more."""
        for note, _, pieces in list(self.cut.values()):
            for memory in self._in_session(note) if isinstance(note, Memory) else ():
                if not memory.thread and any(quotations.holds(memory.text, piece) for piece in pieces):
                    self._erase(memory, "learnt from words that go")

    def _add_learnt_from(self, note: Memory) -> None:
        said = [each for each in claims.sentences(unmarked(note.text)) if quotations.is_distinctive(each)]
        for memory in self._in_session(note):
            if memory.thread or memory.id in self.erased:
                continue
            if (memory.source, memory.author) == (note.source, note.author) or (
                # What the user agreed to, or chose, was said in the turn before.
                note.author == "assistant" and any(quotations.holds(memory.text, sentence) for sentence in said)
            ):
                self._erase(memory, "learnt from a turn that goes")

    def _add_quoting_turns(self, memory: Memory, *, loosely: bool) -> None:
        why = {"assistant": _ECHO}
        quote = quotations.plain(memory.text)
        found = [(note, [memory.text]) for note, text in self._turns if quote in text]
        found = found if quotations.is_distinctive(memory.text) else []
        if loosely and len(claims.gist_terms(memory.text)) >= _FEWEST_TERMS:
            found += quoting_turns(self.tx.whole, memory)
        for note in (each for each in self._in_session(memory) if each.thread and not memory.thread):
            sentences = [each for each in claims.sentences(memory.text) if quotations.is_distinctive(each)]
            taken = [s for s in claims.sentences(unmarked(note.text)) if quotations.holds(memory.text, s)]
            pieces = [memory.text, *sentences] if note.source == memory.source else []
            found.append((note, [*pieces, *filter(quotations.is_distinctive, taken)]))
        for note, pieces in found:
            is_strangers = memory.personal and note.personal and note.owner != memory.owner
            if memory.project in (note.project, GLOBAL) and not is_strangers:
                self._cut(note, pieces, why.get(note.author or "", "a turn that quotes it"))

    def _add_echo(self, said: Memory, words: str) -> None:
        """Takes what repeats the user's words out of the answer to them. Any other wording cannot be recognised."""
        known = private_text.fingerprints(words)
        for answer in self._in_session(said):
            if answer.source == said.source and answer.author == "assistant" and answer.id not in self.erased:
                sentences = claims.sentences(answer.text)
                echoes = [each for each in sentences if private_text.without_echoes(each, known) != each]
                if answer.thread:
                    self._cut(answer, echoes, _ECHO)
                    self._leave(answer, "the assistant's answer, which may repeat it in other words")
                elif echoes:
                    self._erase(answer, _ECHO)

    def _note_holders(self, nodes: Sequence[Event | Memory]) -> None:
        """Notes everything else that still holds one of the texts."""
        reader = self.tx.reader
        everything: list[Event | Memory] = [*reader.memories_in(None), *reader.events_in(None)]
        others = [(node, quotations.plain(_all_text(node))) for node in everything if node.id not in self.erased]
        for quote in {quotations.plain(text_of(node)) for node in nodes if quotations.is_distinctive(text_of(node))}:
            for node, text in others:
                if quote in text:
                    self._leave(node, "it holds the same words")

    def _in_session(self, memory: Memory) -> list[Memory]:
        return self._by_session.get((memory.project, session_of(memory.source)), [])

    @cached_property
    def _by_session(self) -> dict[tuple[str, str], list[Memory]]:
        found = defaultdict(list)
        for memory in self.tx.whole.memories_in(None):
            if session := session_of(memory.source):
                found[memory.project, session].append(memory)
        return found

    @cached_property
    def _turns(self) -> list[tuple[Memory, str]]:
        captured = (memory for memories in self._by_session.values() for memory in memories)
        return [(memory, quotations.plain(unmarked(memory.text))) for memory in captured if memory.thread]

    @cached_property
    def _by_wording(self) -> defaultdict[tuple[str, str, str], list[Memory]]:
        found = defaultdict(list)
        for project in {entry.node.project for entry in self.erased.values()}:
            for memory in self.tx.reader.memories_in(project):
                if not (memory.thread or memory.event):
                    found[project, quotations.plain(memory.text), memory.heading].append(memory)
        return found


def text_of(node: Event | Memory) -> str:
    """Returns a memory's text, or an event's title."""
    return node.text if isinstance(node, Memory) else node.title


def _all_text(node: Event | Memory) -> str:
    return node.text if isinstance(node, Memory) else "\n".join((node.title, node.description, *node.acceptance))


def _cut(tx: Transaction, note: Memory, pieces: Sequence[str]) -> None:
    """Only erasing takes a text out of the journal's past, so what remains of the turn becomes a new memory."""
    previous, later = [*tx.reader.targets("follows", note.id)], [*tx.reader.sources("follows", note.id)]
    rest = re.sub(r"… \[no longer holds\]", "…", quotations.cut(note.text, pieces))
    kept = asdict(note) | {"text": rest, "retracted": not tx.reader.is_current(note.id)}
    erase(tx, note)
    new = tx.memory(new_id("m", note.id, "rest"), **{name: value for name, value in kept.items() if name != "id"})
    for source, target in [(new.id, other) for other in previous] + [(other, new.id) for other in later]:
        tx.link("follows", source, target)
