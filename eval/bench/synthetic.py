"""Writes a store too large to embed: the journal directly, and vectors that are mixed from a sample of real ones."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from itertools import chain, count, pairwise
from typing import Any

import numpy as np

from treering.embeddings.encoder import Encoder, Vectors
from treering.embeddings.vectors.lance import LanceVectors
from treering.embeddings.vectors.table import Keys
from treering.eval.bench import corpus
from treering.eval.bench.corpus import GeneratedEvent
from treering.graph.embedded.journal import FORMAT, encode_line
from treering.graph.model import new_id
from treering.graph.records import Op
from treering.service.app import Application
from treering.service.base.home import Home

_SAMPLE = 500
_NOISES = 4099
_PASSAGES_AT_ONCE = 100_000


class MixedVectors:
    """Stands in for a model. A passage's vector is a mix of two real ones and some noise, which its key picks."""

    def __init__(self, model: Encoder) -> None:
        self._real = model.encode(corpus.texts(_SAMPLE))
        noise = np.random.default_rng(0).normal(size=(_NOISES, model.dimensions)) * 0.3 / model.dimensions**0.5
        self._noise = noise.astype(np.float32)

    def of(self, keys: Keys) -> Vectors:
        """Returns a unit vector for each key."""
        mixed = self._real[keys % _SAMPLE] + 0.6 * self._real[keys // _SAMPLE % _SAMPLE] + self._noise[keys % _NOISES]
        units: Vectors = mixed / np.linalg.norm(mixed, axis=1, keepdims=True)
        return units


def write_journal(home: Home, events: Iterable[GeneratedEvent], project_of: Callable[[int], str]) -> None:
    """Writes one record for each event. `project_of` takes an event's position; edges between projects are left out."""
    home.path.mkdir(parents=True, exist_ok=True)
    projects: set[str] = set()
    with home.journal.open("wb") as file:
        file.write(encode_line({"journal": "treering", "format": FORMAT, "store": corpus.digest(str(home.path))}))
        for number, event in enumerate(events):
            ops = list(_ops(number, event, project_of))
            if (project := project_of(number)) not in projects:
                projects.add(project)
                ops.insert(0, _put("project", project, created_at=event.at))
            file.write(encode_line({"seq": number + 1, "at": event.at, "action": "add", "author": "owner", "ops": ops}))


def first_ops() -> list[Op]:
    """Returns the start of a journal, which differs if the way of writing one does."""
    return [op for number, event in enumerate(corpus.events(1000)) for op in _ops(number, event, lambda _: "")]


def build_derived(home: Home, model: Encoder) -> None:
    """Brings the tables, the graph, the vector index and the notes up to date. Missing vectors are made up."""
    with (
        closing(Application(home)) as app,
        closing(LanceVectors(home.lance, model.signature, model.dimensions)) as table,
    ):
        app.store.graph.pairs("part_of")  # waits for the graph, which is otherwise built in the background
        tables, mixed = app.backend.index.tables, MixedVectors(model) if app.backend.index.backlog else None
        while mixed and (waiting := tables.next_waiting(_PASSAGES_AT_ONCE)):
            labels: dict[int, list[str]] = {key: [] for key in waiting}
            for key, partition in tables.partitions_of(waiting):
                labels[key].append(partition.label)
            keys = np.array([key for key, each in labels.items() for _ in each], np.int64)
            table.add(keys, mixed.of(keys), list(chain.from_iterable(labels.values())))
            app.backend.index_writer.set_waiting(waiting, waiting=False)
            tables.maintain()
        if table.is_index_due():
            table.build_index()
        app.notes.step()


def _ops(number: int, event: GeneratedEvent, project_of: Callable[[int], str]) -> Iterator[Op]:
    project, event_id, serial = project_of(number), _event_id(number), count()
    shared = {"project": project, "created_at": event.at}

    def memory(text: str, **fields: Any) -> Op:
        return _put("memory", new_id("m", str(number), str(next(serial))), text=text, **shared, **fields)

    yield _put(
        "event", event_id, title=event.title, description=event.description, acceptance=event.acceptance, **shared
    )
    for relation, others in ("part_of", [event.parent]), ("depends_on", event.depends_on):
        near = (other for other in others if other is not None and project_of(other) == project)
        yield from (_link(relation, event_id, _event_id(other)) for other in near)
    notes = [
        memory(note.text, kind=note.kind, author=note.author, thread=note.thread, priority="P0" if note.rule else None)
        for note in event.notes
    ]
    yield from notes
    yield from (
        _link("about", op["id"], event_id) for op, note in zip(notes, event.notes, strict=True) if note.about_event
    )
    turns = [op["id"] for op in notes if "thread" in op["set"]]
    yield from (_link("follows", later, earlier) for earlier, later in pairwise(turns))
    if event.correction:
        yield (newer := memory(event.correction[0], kind="decision"))
        yield _link("supersedes", newer["id"], notes[-1]["id"]) | {"at": event.at, "reason": event.correction[1]}
    if text := event.outcome or event.abandoned_because:
        role, status = ("outcome", "done") if event.outcome else ("abandonment", "abandoned")
        results = [memory(text, kind="decision", event=event_id, role=role)]
        results += [memory(rule, kind="constraint", event=event_id, role="constraint") for rule in event.constraints]
        for result in results:
            yield from (result, _link("about", result["id"], event_id))
        yield _put("event", event_id, status=status, finished_at=event.at, result_id=results[0]["id"])


def _event_id(number: int) -> str:
    return new_id("e", str(number))


def _put(node_type: str, node_id: str, **fields: Any) -> Op:
    return {"op": "put", "type": node_type, "id": node_id, "set": {name: v for name, v in fields.items() if v}}


def _link(relation: str, source: str, target: str) -> Op:
    return {"op": "link", "relation": relation, "source": source, "target": target}
