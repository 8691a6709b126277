"""Recall and search from top to bottom. Each step is a function in a module of its own."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from itertools import islice

from treering.graph.model import Event, Memory
from treering.graph.reach import place, working_at
from treering.service.memories.auto_link import AutoLinker
from treering.service.memories.file_sources import document_of
from treering.service.memories.lifecycle import LEADING_HITS, Lifecycle
from treering.service.recall import explain
from treering.service.recall.candidates import Ranking
from treering.service.recall.diversify import diversify_hits
from treering.service.recall.history.ranking import rank_history
from treering.service.recall.marks import RankingMark
from treering.service.recall.other_projects import lessons_elsewhere
from treering.service.recall.pack import fit_to_budget, hits_for_budget
from treering.service.recall.places import place_of
from treering.service.recall.query import parse_query
from treering.service.recall.rank import QueryTarget, rank
from treering.service.recall.relevance import relevant
from treering.service.recall.render import ItemRenderer
from treering.service.recall.resolve import resolve_hits
from treering.service.recall.search import SPARE_CANDIDATES, search_hits
from treering.service.recall.sections import Sections, says_something
from treering.service.recall.session_turns import without_filler
from treering.service.recall.unasked import choose_history, choose_hits, is_about
from treering.service.schemas.recall import Pack, RecallQuery, ScopedRead, SearchQuery, SearchResult
from treering.service.store.indexer import Indexer
from treering.service.store.snapshots import Snapshot, Snapshots

Skip = Callable[[Event | Memory], bool]

_HITS_FOR_A_TOPIC_CHECK = 40
_MOST_CHANGES = 30


@dataclass(frozen=True)
class Retriever:
    """The use cases that answer a query."""

    snapshots: Snapshots
    indexer: Indexer
    lifecycle: Lifecycle
    linker: AutoLinker
    private_projects: tuple[str, ...] = ()
    marks: Callable[[], Mapping[str, RankingMark]] = dict  # the present caller's

    def recall(
        self,
        query: RecallQuery,
        *,
        skip: Skip = lambda _: False,
        skip_rule: Skip = lambda _: False,
        shown: Container[str] | None = None,
        unasked: bool = False,
        quiet: bool = False,
    ) -> Pack:
        """Returns what must be known to do a task, within the query's token budget.

        Hits that `skip` accepts, and rules that `skip_rule` does, give way to others. Items in `shown` are taken out,
        and leave their room empty.
        A pack that is `unasked` has only the few clearest hits, and for a file nothing but what is about that file.
        It also lacks what the caller has marked noisy, as does a `quiet` one.
        """
        query = query.model_copy(update={"peek": True}) if query.as_of else query
        with self._ranked(query.task, query, hits_for_budget(query.budget), query.as_of) as (snapshot, ranking, task):
            # The rules, the task, its decision chain and what was rejected.
            muted = partial(task.marks.mutes, unasked=unasked or quiet)
            sections = Sections(ranking, task, lambda rule: skip_rule(rule) or muted(rule))
            wanted = hits_for_budget(query.budget, taken=len(sections.entries))
            current = (hit for hit in resolve_hits(ranking, 2 * wanted) if sections.admits(hit.node))
            hits = list(islice((hit for hit in current if not skip(hit.node)), wanted))
            kept, weak = (
                relevant(ranking, hits, beside_a_task=task.certain) if ranking.query.recipe.gate else (hits, False)
            )
            kept = [hit for hit in kept if says_something(snapshot.reader, hit.node)]
            kept = without_filler(ranking, kept, (entry.node for entry in sections.entries if entry.node))
            if task.path and query.task == query.file:  # a repository's documents all share words with its paths
                kept = [hit for hit in kept if not document_of(hit.node) or is_about(ranking, hit, task.path)]
            diverse, repeats = diversify_hits(ranking, kept)
            patient = not unasked or task.path is not None  # a prompt's hook has more to tell than the history
            history = rank_history(snapshot, ranking, query.task, task.project, _MOST_CHANGES, task.path, wait=patient)
            diverse, history = [hit for hit in diverse if not muted(hit.node)], task.marks.reorder(history, muted)
            if unasked:
                diverse = choose_hits(ranking, diverse, task.path, weak=weak)
                history = choose_history(snapshot.reader, history, task.path)
            sections.add_history(history, skip, unasked=unasked)
            sections.add_hits(task.marks.with_wanted(diverse, hits), unasked=unasked)
            if query.other_lessons and query.scope == "project" and task.project:
                lessons = lessons_elsewhere(ranking, task.project, self.private_projects)
                sections.add_lessons([lesson for lesson in lessons if not muted(lesson)])
            if unasked and (noise := {entry.node.id for entry in sections.entries if entry.node and muted(entry.node)}):
                shown = _Either(noise, shown or ())  # what the task's chain has brought
            renderer = ItemRenderer(ranking, task, sections.goal_text, query.root)
            renderer.look_up_ids([entry.node.id for entry in sections.entries if entry.node])
            packed = fit_to_budget(sections, renderer, query.budget, weak=weak and bool(diverse), shown=shown)
            if not query.peek:
                self.lifecycle.hit(sections.leading_ids(weak=weak))
            return Pack(
                text=packed.text,
                tokens=packed.tokens,
                budget=query.budget,
                event=task.event.id if task.event else None,
                items=explain.pack_items(ranking, packed.entries, query.task if query.explain else None),
                goal="".join(entry.text for entry in sections.goal if entry in packed.entries),
                omitted={section: count for section, count in packed.omitted.items() if section != "files"},
                files=[file for file, _ in history.files],
                left_out=explain.left_out(ranking, query.task, sections, hits, kept, repeats) if query.explain else [],
                warnings=self.indexer.warnings() + explain.warnings(ranking),
            )

    def search(self, query: SearchQuery) -> SearchResult:
        """Returns the nearest memories and events, and marks as weak those that a pack would leave out."""
        with self._ranked(query.q, query, query.limit + SPARE_CANDIDATES) as (snapshot, ranking, task):
            history = rank_history(snapshot, ranking, query.q, query.project, query.limit + SPARE_CANDIDATES)
            hits = search_hits(ranking, query, task.marks.reorder(history).changes)
            if not query.peek:
                self.lifecycle.hit(hit.id for hit in hits[:LEADING_HITS] if not hit.weak)
        return SearchResult(hits=hits, warnings=self.indexer.warnings())

    def is_on_topic(self, text: str, project: str, skip: Skip) -> bool:
        """Tells whether anything in the project, apart from what `skip` accepts, is relevant to the text."""
        with self._ranked(text, ScopedRead(project=project, peek=True), _HITS_FOR_A_TOPIC_CHECK) as (_, ranking, _):
            hits = [hit for hit in resolve_hits(ranking, _HITS_FOR_A_TOPIC_CHECK) if not skip(hit.node)]
            return bool(relevant(ranking, hits).candidates)

    @contextmanager
    def _ranked(
        self, text: str, request: ScopedRead, wanted: int, as_of: datetime | None = None
    ) -> Iterator[tuple[Snapshot, Ranking, QueryTarget]]:
        """Parses and ranks a query. The block is a read of the store, outside of which the ranking is not valid."""
        self.lifecycle.run_daily_decay()
        self.linker.flush_if_free()
        marks = None if as_of else self.marks()
        file = request.file if isinstance(request, RecallQuery) else None
        where = place.get() or place_of(text, folder=request.folder, branch=request.branch, file=file)
        is_wide = request.scope == "all" or (isinstance(request, RecallQuery) and request.other_lessons)
        with working_at(where), self.snapshots.as_of(as_of, None if is_wide else request.project, text) as source:
            query = parse_query(source, self.indexer, text, request, ids_must_exist=isinstance(request, RecallQuery))
            with source.read() as snapshot:
                ranking, task = rank(snapshot, query, wanted, marks, self.lifecycle)
                if not request.peek:
                    named_project = task.project if task.named and isinstance(request, RecallQuery) else None
                    self.lifecycle.visit(request.project or named_project)
                yield snapshot, ranking, task


@dataclass(frozen=True)
class _Either:
    """The ids that are in one of two collections."""

    one: Container[str]
    other: Container[str]

    def __contains__(self, item: object) -> bool:
        return item in self.one or item in self.other
