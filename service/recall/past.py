"""Recall as of an earlier time: the same code, on the state of then and today's index."""

from __future__ import annotations

import copy
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from treering.graph.kuzu_store import KuzuStore
from treering.graph.past import state_at
from treering.service.core import Treering
from treering.service.knowledge.links import Links
from treering.service.knowledge.weaving import Ties


@contextmanager
def as_of(core: Treering, moment: datetime) -> Iterator[Treering]:
    """For reading only. It replays the journal, and holds up other requests meanwhile."""
    core.usage.tend()
    core.part(Ties).flush()
    with core.store.lock, tempfile.TemporaryDirectory(prefix="treering-past-") as folder:
        then = copy.copy(core)
        then.store = copy.copy(core.store)
        then.store.state = state = state_at(core.store.journal.history(), moment)
        then.store.walks = KuzuStore(Path(folder, "kuzu"), state)
        then.store.walks.open(("past", 0))
        then.catalog = core.catalog.only(node for node in (*state.events, *state.memories) if state.node(node))
        then.links = Links(state)
        try:
            yield then
        finally:
            then.store.walks.close(("past", 0))
