"""Works out all that must go with the memories that are forgotten, and what stays. Only `apply` changes anything."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import NamedTuple

from treering.graph import chain, traverse
from treering.graph.access_filter import FilteredReader
from treering.graph.callers import caller
from treering.graph.erasure import erase
from treering.graph.model import GLOBAL, Event, Memory, new_id
from treering.graph.reader import Reader
from treering.graph.transaction import Transaction
from treering.service.memories import upholds
from treering.service.memories.copies import copies_among, full_statement
from treering.service.memories.file_sources import source_keys
from treering.service.memories.forget_index import ProjectTexts
from treering.service.memories.turn_quotes import session_of, unmarked
from treering.service.text import claims, private_text, quotations
from treering.service.text.chatter import is_chatter
from treering.service.text.haystack import Haystack

EARLIER_VERSION = "an earlier version"
_ECHO = "the assistant's echo"
# A statement with fewer is found all over, and a cut cannot be undone, so it goes only where nothing else is said.
_FEWEST_TERMS = 3


class Entry(NamedTuple):
    """A node as it was, with the reason that it is in a plan and, for a turn that is cut, the pieces to cut."""

    node: Event | Memory
    why: str
    pieces: tuple[str, ...] = ()


class ForgetPlan:
    """What the present caller's `forget` erases, cuts and leaves, each by id. It may hold turns hidden from them."""

    def __init__(self, whole: Reader) -> None:
        self._whole, self._writer = whole, caller.get()
        self.reader = FilteredReader(whole, self._writer) if self._writer.token else whole
        self.erased: dict[str, Entry] = {}
        self.cut: dict[str, Entry] = {}
        self.staying: dict[str, Entry] = {}
        self._emptied: list[Entry] = []  # the turns that are erased because a cut would leave nothing of them
        self._detached: list[Memory] = []  # the answers that outlast their event
        self._projects: dict[str, ProjectTexts] = {}
        self._sentences: dict[str, list[tuple[str, str]]] = {}

    def choose(self, nodes: Sequence[Event | Memory], *, versions: bool) -> None:
        """Plans to erase the nodes with their results, copies and quotations, and with `versions` their past."""
        for node in nodes:
            self._writer.check_write(node.project)
            self.erased[node.id] = Entry(node, "chosen")
        for event in (node for node in nodes if isinstance(node, Event)):
            for memory in self.reader.produced_by(event.id):
                if _replaces_anothers(self.reader, memory):
                    self._leave(memory, "a person's answer, which took the place of another decision")
                    self._detached.append(memory)
                else:
                    self._erase(memory, "a result of the event")
            for memory, why in upholds.quoting_challenges(self.reader, event.id):
                self._leave(memory, why)
        for memory in self._memories():
            self._add_copies(memory, is_one_of_many=len(nodes) > 1)
        for memory in self._memories():
            self._add_versions(memory, all_of_them=versions)
        self.add_quotations(self._memories(), is_one_of_many=len(nodes) > 1)

    def add_quotations(self, gone: Sequence[Memory], *, is_one_of_many: bool = False) -> None:
        """Plans to take the memories' words out of the captured turns, and to erase what was learnt from a turn."""
        for memory in gone:
            if memory.thread:
                self._add_learnt_from(memory)
            # The same request typed in another session is no quotation of this session's.
            if not (memory.thread and is_one_of_many):
                self._add_quoting_turns(memory, loosely=not (is_one_of_many and source_keys(memory)))
        self._add_learnt_from_cuts()
        quoting = (*self.cut.values(), *self._emptied)
        touched = [*((m, m.text) for m in gone), *((entry.node, "\n".join(entry.pieces)) for entry in quoting)]
        for said, words in touched:
            if isinstance(said, Memory) and session_of(said.source) and said.author != "assistant":
                self._add_echo(said, words)

    def note_holders(self, chosen: Sequence[Event | Memory]) -> None:
        """Notes everything else, in any project, that still holds one of the texts."""
        nodes = [*(chosen if len(chosen) == 1 else ()), *(m for m in self._memories() if not m.thread)]
        texts = (text_of(node) for node in nodes)
        quotes = list(dict.fromkeys(quotations.plain(text) for text in texts if quotations.is_distinctive(text)))
        edges = (self.reader.supersession(old) for _, old in self.reader.pairs("supersedes")) if quotes else ()
        reasons = {edge.target: edge.reason for edge in edges if edge and edge.source not in self.erased}
        for project in self.reader.project_names() if quotes else ():
            held: list[Event | Memory] = [*self.reader.memories_in(project), *self.reader.events_in(project)]
            others = [node for node in held if node.id not in self.erased]
            haystack = Haystack(quotations.plain(f"{_all_text(node)}\n{reasons.get(node.id, '')}") for node in others)
            for at in sorted({at for quote in quotes for at in haystack.holding(quote)}):
                self._leave(others[at], "it holds the same words")

    def apply(self, tx: Transaction) -> list[Event | Memory]:
        """Carries the plan out, and returns the nodes that it has erased, as they were."""
        with tx.unrestricted():  # `choose` has checked the rights, and a quotation goes from anybody's turn
            for memory in self._detached:
                tx.memory(memory.id, event=None, role=None, ref=None)
            for memory in self._memories():
                upholds.retract(tx, memory)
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
        if self._writer.may_write(memory.project):
            self._erase(memory, why)
        else:
            self._leave(memory, f"{why}, in a project that the token may not change")

    def _leave(self, node: Event | Memory, why: str) -> None:
        if node.id not in self.erased and node.id not in self.cut:
            self.staying.setdefault(node.id, Entry(node, why))

    def _cut(self, note: Memory, pieces: Iterable[str], why: str) -> None:
        if note.id in self.erased:
            return
        before = self.cut.get(note.id, Entry(note, why))
        found = [*before.pieces, *(piece for piece in pieces if quotations.holds(note.text, piece))]
        # A piece within a longer one would keep that one from being found.
        found = [p for p in dict.fromkeys(found) if not any(p != q and p in q for q in found)]
        if found:
            if is_chatter(unmarked(quotations.cut(note.text, found))):
                self._erase(note, before.why)
                self._emptied.append(before._replace(pieces=tuple(found)))
            else:
                self.cut[note.id] = before._replace(pieces=tuple(found))
                self.staying.pop(note.id, None)

    def _add_copies(self, memory: Memory, *, is_one_of_many: bool) -> None:
        reader = self.reader
        if memory.thread:
            return
        # A personal copy of a shared statement has another reach, and the same words.
        texts = self._texts(memory.project)
        same, reworded = texts.worded_like(memory), []
        if not (is_one_of_many and source_keys(memory)):
            reworded = copies_among(reader, memory, texts.possible_copies(memory, full_statement(reader, memory)))
        for copy in (each for each in (*same, *reworded) if reader.find_memory(each.id)):
            if copy.ref and copy.ref != memory.ref and not copy.event and reader.is_current(copy.id):
                self._leave(copy, "a copy from a file, or under a `ref` of its own")
            elif copy.personal and copy.owner != memory.owner and memory.personal:
                self._leave(copy, "another person's copy")
            else:
                self._erase_if_allowed(copy, "a copy")

    def _add_versions(self, memory: Memory, *, all_of_them: bool) -> None:
        reader = self.reader
        for key in traverse.reachable([memory.id], lambda newer: reader.targets("supersedes", newer))[1:]:
            if (older := reader.memory(key)).forgotten or older.thread:
                continue
            if all_of_them or quotations.plain(older.text) == quotations.plain(memory.text):
                self._erase_if_allowed(older, EARLIER_VERSION)
            else:
                self._leave(older, EARLIER_VERSION)

    def _add_learnt_from_cuts(self) -> None:
        """Takes a finding that has words which are cut from its turn, even if it says more."""
        for note, _, pieces in [*self.cut.values(), *self._emptied]:
            for memory in self._in_session(note) if isinstance(note, Memory) else ():
                if not memory.thread and any(quotations.holds(memory.text, piece) for piece in pieces):
                    self._erase(memory, "learnt from words that go")

    def _add_learnt_from(self, note: Memory) -> None:
        said = [sentence for sentence, _ in self._said_in(note)]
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
        found: list[tuple[Memory, list[str]]] = []
        if quotations.is_distinctive(memory.text):
            quote = quotations.plain(memory.text)
            for project in self._whole.project_names() if memory.project == GLOBAL else [memory.project]:
                found += [(note, [memory.text]) for note in self._texts(project).turns_holding(quote)]
        terms = claims.gist_terms(memory.text)
        for note, said in self._texts(memory.project).turns_stating(memory) if loosely else ():
            found.append((note, [s for s in said if len(terms) >= _FEWEST_TERMS or claims.gist_terms(s) == terms]))
        if not memory.thread and (notes := [each for each in self._in_session(memory) if each.thread]):
            sentences, whole = _distinctive_sentences(memory.text), quotations.plain(memory.text)
            for note in notes:
                taken = [s for s, plain in self._said_in(note) if plain in whole and quotations.holds(memory.text, s)]
                pieces = [memory.text, *(each for each, _ in sentences)] if note.source == memory.source else []
                found += [(note, [*pieces, *taken])] if pieces or taken else []
        for note, pieces in found:
            is_strangers = memory.personal and note.personal and note.owner != memory.owner
            if not is_strangers:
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

    def _in_session(self, memory: Memory) -> list[Memory]:
        session = session_of(memory.source)
        return self._texts(memory.project).in_session(session) if session else []

    def _said_in(self, note: Memory) -> list[tuple[str, str]]:
        if note.id not in self._sentences:
            self._sentences[note.id] = _distinctive_sentences(unmarked(note.text))
        return self._sentences[note.id]

    def _texts(self, project: str) -> ProjectTexts:
        if project not in self._projects:
            self._projects[project] = ProjectTexts(self._whole.memories_in(project))
        return self._projects[project]


def _replaces_anothers(reader: Reader, memory: Memory) -> bool:
    """Tells whether a memory is an answer that superseded, perhaps in an earlier wording, what its event never made."""
    versions = map(reader.memory, chain.versions_of(reader, [memory.id]) if memory.role == "answer" else ())
    return any(version.event != memory.event and not version.forgotten for version in versions)


def _distinctive_sentences(text: str) -> list[tuple[str, str]]:
    """Returns each sentence that can be recognised elsewhere, with its plain form."""
    return [(each, quotations.plain(each)) for each in claims.sentences(text) if quotations.is_distinctive(each)]


def text_of(node: Event | Memory) -> str:
    """Returns a memory's text, or an event's title."""
    return node.text if isinstance(node, Memory) else node.title


def _all_text(node: Event | Memory) -> str:
    if isinstance(node, Memory):
        return node.text
    notes = node.question.text if node.question else "", node.failure, node.reopened_because
    return "\n".join((node.title, node.description, *node.acceptance, *notes))


def _cut(tx: Transaction, note: Memory, pieces: Sequence[str]) -> None:
    """Only erasing takes a text out of the journal's past, so what remains of the turn becomes a new memory."""
    previous, later = [*tx.reader.targets("follows", note.id)], [*tx.reader.sources("follows", note.id)]
    rest = re.sub(r"… \[no longer holds\]", "…", quotations.cut(note.text, pieces))
    kept = asdict(note) | {"text": rest, "retracted": not tx.reader.is_current(note.id)}
    erase(tx, note)
    new = tx.memory(new_id("m", note.id, "rest"), **{name: value for name, value in kept.items() if name != "id"})
    for source, target in [(new.id, other) for other in previous] + [(other, new.id) for other in later]:
        tx.link("follows", source, target)
