"""Writes a store too large to embed: the journal directly, and vectors that are mixed from a sample of real ones."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import count, pairwise
from typing import Any

import numpy as np

from treering.embeddings.encoder import Encoder, Vectors
from treering.eval.bench import corpus
from treering.eval.bench.corpus import GeneratedEvent
from treering.graph.embedded.journal import FORMAT, encode_line
from treering.graph.model import new_id
from treering.graph.records import Op
from treering.service.app import Application
from treering.service.base.home import Home

_SAMPLE = 500
_NOISES = 4099
_PASSAGES_AT_ONCE = 20_000


class MixedEncoder:
    """Passes for a model. A text's vector is a mix of two real ones and some noise, which its checksum picks."""

    def __init__(self, model: Encoder) -> None:
        self.signature, self.dimensions, self.calibration = model.signature, model.dimensions, model.calibration
        self._real = model.encode(corpus.texts(_SAMPLE))
        noise = np.random.default_rng(0).normal(size=(_NOISES, self.dimensions)) * 0.3 / self.dimensions**0.5
        self._noise = noise.astype(np.float32)

    def encode(self, texts: Sequence[str], *, query: bool = False) -> Vectors:
        """Returns a unit vector for each text."""
        picks = np.array([zlib.crc32(text.encode()) for text in texts], np.int64)
        mixed = (
            self._real[picks % _SAMPLE] + 0.6 * self._real[picks // _SAMPLE % _SAMPLE] + self._noise[picks % _NOISES]
        )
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


def fill_vectors(home: Home, encoder: Encoder) -> None:
    """Opens the store, which builds its tables, and gives every passage a vector from `encoder`."""
    with closing(Application(home)) as app:
        indexer, vectors = app.backend.indexer, app.backend.vectors(encoder)
        indexer.attach(encoder, vectors)
        while indexer.catch_up(_PASSAGES_AT_ONCE):
            vectors.flush()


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
