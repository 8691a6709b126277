"""Finds the few memories of a large project that a new text needs to be compared with."""

from __future__ import annotations

from treering.embeddings.terms import terms
from treering.graph.callers import as_service
from treering.graph.reach import working_at
from treering.service.store.search_index import SearchIndex
from treering.service.store.shortlist import Shortlist
from treering.service.store.store import Store

HITS = 300
_READ_CHARS = 8_000


def by_words(store: Store, index: SearchIndex, project: str, text: str) -> list[str] | None:
    """Returns the ids of the best keyword hits, whoever may see them, or None if the project is searched whole."""
    with as_service(), working_at(None), store.read():
        scope = index.scope(project, "project")
        if not isinstance(scope, Shortlist):
            return None
        scope.add(scope.by_terms(terms(text[:_READ_CHARS]), HITS))
        return [*scope.keyword_scope().index.slots, *index.outdated]
