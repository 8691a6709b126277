"""The use cases that mark an item wrong, noisy or useful, undo what was learnt, and take a mark back."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import lru_cache
from itertools import islice

from pydantic import BaseModel, TypeAdapter, ValidationError

from treering.embeddings.encoder import Vectors
from treering.embeddings.terms import terms
from treering.errors import Conflict, InvalidInput, StorageError
from treering.graph import lookup
from treering.graph.commits import check_editable, is_commit
from treering.graph.model import GLOBAL, Event, Memory
from treering.graph.reader import Reader
from treering.graph.side_files import STORE_WIDE, SideFiles
from treering.service.base import limits
from treering.service.features.activity import retraction
from treering.service.features.activity.log import ActivityLog
from treering.service.features.activity.people import person_of
from treering.service.features.activity.quotes import quotes_any
from treering.service.features.activity.retraction import Retraction
from treering.service.features.activity.taught import replaced_by
from treering.service.recall.marks import MarkedPrompt, RankingMark, start_of
from treering.service.schemas.activity import ActivityItem, MarkedItem, MarkList, NewMark, Verdict
from treering.service.store.indexer import Indexer
from treering.service.store.search_index import searchable_text
from treering.service.store.store import Store
from treering.service.text.excerpts import truncate

_FOLDER = "marks"
_MOST_PROMPTS = 5
_SESSIONS_SEARCHED = 20
_ENCODED_AT_ONCE = 8
_CACHED_PEOPLE = 64
_TEXT_SIZE = 300


class Mark(BaseModel):
    """One person's verdict on one item."""

    verdict: Verdict
    at: datetime
    prompts: list[str] = []  # each once; "" stands for a session's opening, or a prompt that is forgotten
    retraction: Retraction | None = None  # if being wrong changed the store


MarkTable = dict[str, Mark]
_TABLE = TypeAdapter(MarkTable)


class Marks:
    """Each person has a side file of marks, which only their own rankings read.

    A memory that is marked wrong is also retracted, for everyone. An event or a commit cannot be, so it is only hidden.
    """

    def __init__(self, store: Store, files: SideFiles, indexer: Indexer, log: ActivityLog) -> None:
        self._store, self._files, self._indexer, self._log = store, files, indexer, log
        self._vectors: dict[str, Vectors | None] = {}  # of the marked prompts; None while one waits for the encoder
        self._prepared = lru_cache(_CACHED_PEOPLE)(self._prepare)

    def mark(self, name: str, new: NewMark) -> MarkedItem:
        """Gives an item the caller's verdict, in place of any other."""
        node = self._find(name, new.project)
        prompt = (
            "" if new.mark == "wrong" else start_of(new.prompt) if new.prompt is not None else self._last_prompt(node)
        )
        with self._edited() as table:
            old = table.pop(node.id, None)
            with self._store.read() as reader:
                old = old if old and _stands(reader, node.id, old) else None
            if old and old.verdict != new.mark:
                self._take_back(old)
            mark = old if old and old.verdict == new.mark else Mark(verdict=new.mark, at=self._store.clock())
            if new.mark != "wrong":
                mark.prompts = list(dict.fromkeys([*mark.prompts, prompt]))[-_MOST_PROMPTS:]
            elif isinstance(node, Memory) and not is_commit(node):
                self._retract(node.id, mark, restore=False)
            table[node.id] = mark
        self._encode([prompt] if prompt else [])
        return self._reply(node.id, mark)

    def undo(self, name: str, project: str | None = None) -> MarkedItem:
        """Marks a memory wrong, and lets all that it replaced hold again."""
        node = self._find(name, project)
        if isinstance(node, Event):
            raise InvalidInput(f"{node.id} is an event, and only a memory can be undone.", "See `treering report`.")
        check_editable(node)
        with self._edited() as table:
            old = table.pop(node.id, None)
            mark = old if old and old.verdict == "wrong" else Mark(verdict="wrong", at=self._store.clock())
            self._retract(node.id, mark, restore=True)
            table[node.id] = mark
        return self._reply(node.id, mark)

    def unmark(self, name: str, project: str | None = None) -> MarkedItem:
        """Removes the caller's mark, and reverses what it did."""
        node = self._find(name, project)
        with self._edited() as table:
            if (old := table.pop(node.id, None)) is None:
                raise Conflict(f"You have not marked {node.id}.", "`treering activity --marks` lists your marks.")
            self._take_back(old)
        return self._reply(node.id, None)

    def list_all(self, project: str | None) -> MarkList:
        """Returns the caller's marks on the items of a project and of `global`, or on all."""
        table = self.table()
        with self._store.read() as reader:
            nodes = filter(None, map(reader.node, reversed(table)))
            ids = [node.id for node in nodes if project is None or node.project in (project, GLOBAL)]
            return MarkList(marks=[self._reply(key, table[key]) for key in ids if _stands(reader, key, table[key])])

    def table(self) -> MarkTable:
        """Returns the caller's marks by their items' ids, the latest last."""
        return _parse(self._files.read(STORE_WIDE, _path(person_of())))

    def for_ranking(self) -> dict[str, RankingMark]:
        """Returns the caller's marks as a ranking needs them. It never waits for the encoder, and never fails."""
        with suppress(StorageError):
            if data := self._files.read(STORE_WIDE, _path(person_of())):
                return self._prepared(data)
        return {}

    def maintain(self) -> None:
        """Encodes a few of the prompts that were marked before the start, or on another node."""
        self._encode([prompt for prompt, vector in self._vectors.copy().items() if vector is None][:_ENCODED_AT_ONCE])

    def forget(self, nodes: Sequence[Event | Memory]) -> None:
        """Drops everyone's marks on the nodes, and the marked prompts that quote them."""
        self._scrub({node.id for node in nodes}, quotes_any(nodes))

    def _scrub(self, ids: set[str], is_gone: Callable[[str], bool]) -> None:
        for file in self._files.list_files(_FOLDER):
            with self._edited(file.path) as table:
                for key in ids & table.keys():
                    del table[key]
                for mark in table.values():
                    mark.prompts = ["" if is_gone(prompt) else prompt for prompt in mark.prompts]
        self._vectors = {prompt: vector for prompt, vector in self._vectors.copy().items() if not is_gone(prompt)}
        self._prepared.cache_clear()

    def _find(self, name: str, project: str | None) -> Event | Memory:
        with self._store.read() as reader:
            return lookup.resolve(reader, name, project)

    def _last_prompt(self, node: Event | Memory) -> str:
        for session in islice(self._log.sessions(person_of(), None), _SESSIONS_SEARCHED):
            for entry in reversed(session.entries):
                if any(item.id == node.id for item in entry.items):
                    return entry.prompt
        return ""

    def _retract(self, memory_id: str, mark: Mark, *, restore: bool) -> None:
        mark.retraction = mark.retraction or Retraction()
        with self._store.transaction("undo" if restore else "mark") as tx:
            retraction.retract(tx, tx.reader.memory(memory_id), mark.retraction, restore=restore)

    def _take_back(self, mark: Mark) -> None:
        if mark.retraction:
            with self._store.read():
                past = [op for old, _ in mark.retraction.restored for e in self._store.history(old) for op in e["ops"]]
            reasons = {op["target"]: op["reason"] for op in past if op.get("reason")}
            with self._store.transaction("unmark") as tx:
                retraction.take_back(tx, mark.retraction, reasons)

    @contextmanager
    def _edited(self, path: str | None = None) -> Iterator[MarkTable]:
        """Yields a table, by default the caller's, and saves it if the block changes it."""
        path = path or _path(person_of())
        with self._files.locked(path):
            table = _parse(before := self._files.read(STORE_WIDE, path))
            yield table
            if not table:
                self._files.delete(STORE_WIDE, path)
            elif (after := _TABLE.dump_json(dict(list(table.items())[-limits.MARKS :]))) != before:
                self._files.write(STORE_WIDE, path, after)

    def _prepare(self, data: bytes) -> dict[str, RankingMark]:
        def prepared(prompt: str) -> MarkedPrompt:
            return MarkedPrompt(prompt, frozenset(terms(prompt)), self._vectors.setdefault(prompt, None))

        return {
            key: RankingMark(
                mark.verdict, [prepared(p) for p in mark.prompts if p], len(mark.prompts), bool(mark.retraction)
            )
            for key, mark in _parse(data).items()
        }

    def _encode(self, prompts: list[str]) -> None:
        if prompts and self._indexer.encoder:
            self._vectors.update((prompt, self._indexer.encode_query(prompt)) for prompt in prompts)
            self._prepared.cache_clear()

    def _reply(self, node_id: str, mark: Mark | None) -> MarkedItem:
        table = {node_id: mark} if mark else {}
        with self._store.read() as reader:
            node = lookup.resolve(reader, node_id, None)
            replaced = replaced_by(reader, node) if isinstance(node, Memory) and not is_commit(node) else []
            return MarkedItem(
                **dict(item_of(reader, node, table)),
                at=mark.at if mark else self._store.clock(),
                prompts=[prompt for prompt in mark.prompts if prompt] if mark else [],
                restored=[item_of(reader, old, {}) for old in restored_by(reader, mark)],
                replaces=[item_of(reader, old, {}) for old in replaced],
            )


def item_of(reader: Reader, node: Event | Memory, table: MarkTable) -> ActivityItem:
    """Returns a node as the activity shows it."""
    mark = table.get(node.id)
    return ActivityItem(
        id=node.id,
        project=node.project,
        text=truncate(searchable_text(node), _TEXT_SIZE),
        kind=_kind_of(node),
        current=isinstance(node, Event) or reader.is_current(node.id),
        mark=mark.verdict if mark and _stands(reader, node.id, mark) else None,
    )


def restored_by(reader: Reader, mark: Mark | None) -> list[Memory]:
    """Returns the statements that hold again because the marked memory was undone."""
    nodes = (reader.node(old) for old, _ in mark.retraction.restored) if mark and mark.retraction else ()
    return [node for node in nodes if isinstance(node, Memory) and not node.thread]


def _kind_of(node: Event | Memory) -> str:
    if isinstance(node, Event):
        return "event"
    if node.thread and node.kind == "note":
        return "turn"
    return "commit" if is_commit(node) else "rule" if node.priority == "P0" else node.kind


def _stands(reader: Reader, node_id: str, mark: Mark) -> bool:
    """A wrong memory that someone has restored since is no longer marked."""
    return not (mark.retraction and reader.is_current(node_id))


def _path(person: str) -> str:
    return f"{_FOLDER}/{person}.json"


def _parse(data: bytes | None) -> MarkTable:
    with suppress(ValidationError):
        return _TABLE.validate_json(data or b"{}")
    return {}
