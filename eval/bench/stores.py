"""Builds Treering's stores in the cache. A journal is written again when it would differ, and vectors are reused."""

from __future__ import annotations

import shutil
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from importlib.resources import files
from pathlib import Path

import numpy as np

from treering.embeddings.encoder import Encoder
from treering.embeddings.vectors.lance import LanceVectors
from treering.errors import TreeringError
from treering.eval.bench import corpus, synthetic
from treering.eval.bench.corpus import PROJECT, GeneratedEvent
from treering.eval.postgres import Cluster
from treering.eval.scratch_service import serving
from treering.eval.terminal import Progress
from treering.service.app import Application
from treering.service.base.home import Home
from treering.service.client.session import Session
from treering.service.schemas.events import Abandonment, Completion, NewEvent
from treering.service.schemas.memories import NewMemory, Supersession

# The packages whose code decides what a journal holds. Subpackages are not included unless they are named.
_WRITERS = ("graph", "graph.embedded", "service.store", "service.memories", "service.planning")
_POLL_SECONDS = 0.1
_PROJECTS = 100
_NEAREST, _CANDIDATES = 10, 100


def cached_store(cache: Path, size: int, progress: Progress) -> Path:
    """Returns a stopped, fully indexed data folder with `size` memories. Measure a copy of it."""
    home = Home(cache / "treering" / str(size))
    events = corpus.history(size)
    stamp, wanted = home.path / "written-from", corpus.digest([events, _writers()])
    if not (stamp.exists() and stamp.read_text() == wanted):
        _clear(home)
        _write(home, events, progress)
        stamp.write_text(wanted)
    if not home.lance.exists():
        _copy_vectors(home)
    with serving(home.path) as service, closing(service.session(PROJECT)) as session:
        wait_until_indexed(session, f"Treering, {size:,} memories: embedding", progress)
    with closing(Application(home)) as app:
        app.notes.step()
    return home.path


def synthetic_store(cache: Path, size: int, encoder: Encoder, progress: Progress, small: int = 0) -> Path:
    """Like `cached_store`, with synthetic vectors for every passage that the cache has no real one for.

    With `small`, only so many memories are in the usual project, and the others are dealt to 99 more.
    A build that was stopped goes on where it was.
    """
    home = Home(cache / "treering" / (f"{size}-spread" if small else f"{size}-synthetic"))

    def project_of(event: int) -> str:
        in_first = not small or event * corpus.MEMORIES_PER_EVENT < small
        return PROJECT if in_first else other_project(event // corpus.EPIC_EVENTS)

    stamp, wanted = home.path / "written-from", corpus.digest([size, small, synthetic.first_ops()])
    if not (stamp.exists() and stamp.read_text() == wanted):
        shutil.rmtree(home.path, ignore_errors=True)
        progress(f"Treering, {size:,} memories: writing the journal")
        synthetic.write_journal(home, corpus.events(size), project_of)
        stamp.write_text(wanted)
    if not home.lance.exists():
        _copy_vectors(home)
    progress(f"Treering, {size:,} memories: bringing the tables and indexes up to date")
    synthetic.build_derived(home, encoder)
    return home.path


def other_project(number: int) -> str:
    """Returns the name of one of the 99 other projects of a spread store."""
    return f"{PROJECT}-{number % (_PROJECTS - 1)}"


def agreement(home: Path, encoder: Encoder, questions: Sequence[str]) -> list[float]:
    """Returns, for each question, how many percent of the ten nearest vectors the stopped store's index finds."""
    asked = encoder.encode(questions, query=True)
    with closing(LanceVectors(Home(home).lance, encoder.signature, encoder.dimensions)) as vectors:
        vectors.open_index()
        best = np.zeros((0, len(asked)), np.float32)
        for _, batch in vectors.load():
            best = np.sort(np.concatenate([best, batch @ asked.T]), axis=0)[-_NEAREST:]
        found = (vectors.get(vectors.nearest(query, None, _CANDIDATES)) @ query for query in asked)
        # Cosines are compared, not keys, so that a tie is no miss.
        return [
            100 * min(int(np.sum(cosines >= tenth - 1e-6)), len(best)) / len(best)
            for cosines, tenth in zip(found, best[0], strict=True)
        ]


def copy_to_database(source: Path, cluster: Cluster, home: Path, encoder: Encoder) -> Path:
    """Copies a store into a new database, builds its indexes, and returns the data folder of a node for it."""
    from treering.embeddings.vectors.pgvector import PgVectors
    from treering.graph.postgres import schema
    from treering.service.features.admin import store_copy
    from treering.service.store.postgres_hnsw import HnswBuilder

    store_copy.to_database(Home(source), url := cluster.adopt(home))
    Application(Home(home)).close()
    with closing(schema.open_database(url)) as database:
        vectors, builder = PgVectors(database.run, f"{encoder.signature}/{encoder.dimensions}"), HnswBuilder(database)
        if builder.is_due(vectors):
            builder.build(vectors)
        database.run("ANALYZE")
    return home


def wait_until_indexed(session: Session, activity: str, progress: Callable[[str, int, int], None]) -> None:
    """Waits until every passage has its vector, and shows progress."""
    most = 0
    while left := (status := session.get("/status"))["unindexed"]:
        if status["status"] == "degraded":
            raise TreeringError(f"The service stopped indexing: {status['detail']}")
        most = max(most, left)
        progress(activity, most - left, most)
        time.sleep(_POLL_SECONDS)


def _writers() -> list[bytes]:
    sources = [source for package in _WRITERS for source in sorted(files(f"treering.{package}").iterdir(), key=str)]
    return [source.read_bytes() for source in sources if source.name.endswith(".py")]


def _clear(home: Home) -> None:
    home.path.mkdir(parents=True, exist_ok=True)
    for path in set(home.path.iterdir()) - {home.lance}:
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()


def _copy_vectors(home: Home) -> None:
    """Starts from the largest other store's vectors. They are keyed by their passage, so they serve here too."""
    others = [Home(path) for path in home.path.parent.iterdir() if path.name.isdigit() and Home(path).lance.exists()]
    if others:
        shutil.copytree(max(others, key=lambda other: int(other.path.name)).lance, home.lance)


def _write(home: Home, events: list[GeneratedEvent], progress: Progress) -> None:
    """Writes the history without the model, which would embed every text again and drop the cached vectors."""
    activity = f"Treering, {len(events) * corpus.MEMORIES_PER_EVENT:,} memories: writing events"
    with closing(Application(home)) as app:
        ids: list[str] = []
        for generated in events:
            progress(activity, len(ids), len(events))
            ids.append(_write_event(app, generated, ids))


def _write_event(app: Application, generated: GeneratedEvent, ids: list[str]) -> str:
    event = NewEvent(
        project=PROJECT,
        title=generated.title,
        description=generated.description,
        acceptance=generated.acceptance,
        parent=None if generated.parent is None else ids[generated.parent],
        depends_on=[ids[other] for other in generated.depends_on],
        created_at=generated.at,
    )
    event_id = app.events.create(event).id
    notes = [
        NewMemory.model_validate(
            {
                "project": PROJECT,
                "text": note.text,
                "kind": note.kind,
                "priority": "P0" if note.rule else "P1",
                "author": note.author,
                "created_at": generated.at,
                "thread": note.thread,
                "about": [event_id] if note.about_event else [],
            }
        )
        for note in generated.notes
    ]
    written = app.memories.remember_all(notes).memories
    if generated.correction:
        text, reason = generated.correction
        app.memories.supersede(written[-1].id, Supersession(text=text, reason=reason))
    if generated.outcome:
        app.transitions.complete(event_id, Completion(outcome=generated.outcome, constraints=generated.constraints))
    if generated.abandoned_because:
        app.transitions.abandon(event_id, Abandonment(reason=generated.abandoned_because))
    return event_id
