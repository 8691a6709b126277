"""The composition root: the one place that opens a store, builds every use case and wires them together."""

from __future__ import annotations

import gc
import logging
from collections.abc import Callable
from datetime import datetime
from functools import partial

from treering.errors import TreeringError
from treering.graph.model import now
from treering.service.base import heap
from treering.service.base.config import load_config
from treering.service.base.home import Home
from treering.service.features.activity import ActivityLog, Notices
from treering.service.features.activity.marks import Marks
from treering.service.features.activity.report import ActivityReport
from treering.service.features.admin.local_files import LocalFiles
from treering.service.features.admin.project_changes import Follower, ProjectChanges
from treering.service.features.admin.project_files import move_files
from treering.service.features.admin.quarantine import Quarantine
from treering.service.features.admin.status import StatusReporter
from treering.service.features.admin.store_checks import StoreChecks
from treering.service.features.admin.tokens import Tokens
from treering.service.features.capture import transcript_import
from treering.service.features.capture.change_writer import ChangeWriter
from treering.service.features.capture.erasure import HandoffEraser
from treering.service.features.capture.handoffs import Handoffs
from treering.service.features.capture.imported_sessions import ImportedSessions
from treering.service.features.capture.ingest import Ingest
from treering.service.features.capture.llm_consolidation import Consolidator
from treering.service.features.capture.llm_extraction import LlmExtractor
from treering.service.features.capture.llm_queue import TurnQueue
from treering.service.features.capture.llm_worker import BackgroundDistiller
from treering.service.features.capture.open_turns import OpenTurns
from treering.service.features.capture.proposals import Proposals
from treering.service.features.capture.screens import Screens
from treering.service.features.capture.sessions import SessionCapture
from treering.service.features.capture.spool import Spool
from treering.service.features.capture.turn_writer import TurnWriter
from treering.service.features.context.capture_forwarder import CaptureForwarder
from treering.service.features.context.constant_context import ContextBuilder
from treering.service.features.context.earlier_passages import PassageVectors
from treering.service.features.context.injection import Injector
from treering.service.features.context.stored_originals import StoredOriginals
from treering.service.features.history.commit_import import CommitImporter
from treering.service.features.importers import beads_import, markdown_import
from treering.service.features.importers.dispatch import Format, Importer
from treering.service.features.importers.imported_documents import ImportedDocuments
from treering.service.features.importers.imported_history import ImportedHistory
from treering.service.features.importers.imported_tasks import ImportedTasks
from treering.service.features.importers.imports import Imports
from treering.service.features.llm.client import Llm
from treering.service.features.llm.daily_calls import DailyCalls
from treering.service.features.llm.event_ranker import EventRanker
from treering.service.features.notes.watcher import Notes
from treering.service.features.sharing import export_import, exporter, repo_sync
from treering.service.features.sharing.checkouts import Checkouts
from treering.service.features.sharing.namesakes import Namesakes
from treering.service.features.sharing.pull import Puller
from treering.service.features.sharing.sync_state import SyncStates
from treering.service.local.imported_repositories import follow_project
from treering.service.local.pauses import Pauses
from treering.service.memories.auto_link import AutoLinker
from treering.service.memories.branches import Branches
from treering.service.memories.earlier_releases import mark_personal
from treering.service.memories.erasures import Erasures
from treering.service.memories.forget import Forgetter
from treering.service.memories.garden import garden
from treering.service.memories.lifecycle import Lifecycle
from treering.service.memories.memories import Memories
from treering.service.memories.review import Reviews
from treering.service.memories.views import MemoryViews
from treering.service.planning.duplicates import DuplicateEvents
from treering.service.planning.events import Events
from treering.service.planning.feedback import FeedbackHandler
from treering.service.planning.inbox import Questions
from treering.service.planning.leases import Leases
from treering.service.planning.lint import Linter
from treering.service.planning.outline_import import import_outline
from treering.service.planning.project_names import ProjectNames
from treering.service.planning.projects import Projects
from treering.service.planning.runs import RunReports
from treering.service.planning.scheduler import Scheduler
from treering.service.planning.transitions import Transitions
from treering.service.recall.pipeline import Retriever
from treering.service.store import word_lookup
from treering.service.store.backends import open_backend
from treering.service.store.history_index import HistoryIndex
from treering.service.store.link_index import LinkIndex
from treering.service.store.maintenance import Maintenance
from treering.service.store.snapshots import Snapshots
from treering.service.store.upkeep import RecordUpkeep
from treering.service.text.tokens import count_tokens_cached

log = logging.getLogger("treering")


class Application:
    """An open store with all of its use cases. The caller makes sure that no other process has the folder open."""

    def __init__(self, home: Home, clock: Callable[[], datetime] = now) -> None:
        self.home = home
        self.config = config = load_config(home)

        # The store and its indexes.
        gc.disable()  # loading makes a great many objects and no garbage
        try:
            self.backend = backend = open_backend(home, config, clock)
        finally:
            gc.enable()
        self.store = store = backend.store
        files, ephemeral_files, index, indexer = backend.files, backend.ephemeral_files, backend.index, backend.indexer
        store.state.by_words = partial(word_lookup.by_words, store, index)
        links = LinkIndex(store.state)
        history = HistoryIndex(store.state, files, index)
        store.subscribe(history.on_write)
        snapshots = Snapshots(store, index, links, history)
        self.maintenance = Maintenance(config, backend, indexer)
        upkeep = RecordUpkeep(store, self.maintenance.notices)
        self.ready, stopping = self.maintenance.ready, indexer.stopping

        # Memories and recall.
        self.lifecycle = lifecycle = Lifecycle(store, config)
        lifecycle.run_daily_decay()
        self.linker = linker = AutoLinker(store, index, indexer)
        self.erasures = erasures = Erasures(store, files, home, backend.purge_vectors)
        views = MemoryViews(lifecycle, index, links)
        self.memories = Memories(store, lifecycle, linker, views)
        self.reviews = Reviews(store, index, indexer, lifecycle, self.memories)
        self.branches = Branches(store)
        self.garden = partial(garden, store, lifecycle)
        self.activity_log = activity_log = ActivityLog(store, files, Pauses(home), config.activity_days)
        self.marks = marks = Marks(store, files, indexer, activity_log)
        self.retriever = retriever = Retriever(
            snapshots, indexer, lifecycle, linker, config.private_projects, marks.for_ranking
        )

        # Planning.
        self.llm = Llm(home, config, stopping)
        duplicates = DuplicateEvents(store, indexer)
        self.projects, self.project_names = Projects(store), ProjectNames(store, home)
        self.events = events = Events(store, indexer, links, duplicates)
        self.leases = leases = Leases(store, ephemeral_files)
        self.transitions = Transitions(store, events, leases)
        self.reports = RunReports(store, ephemeral_files, leases)
        self.feedback = FeedbackHandler(store, linker, events, duplicates, leases, self.reports)
        self.questions = Questions(store, events)
        self.scheduler = Scheduler(store, config, leases, retriever, EventRanker(store, self.llm).rank)
        self.linter = Linter(store, duplicates)
        self.import_outline = partial(import_outline, store, indexer, duplicates)

        # Capture, and what is added to an agent's context.
        self.handoffs = handoffs = Handoffs(store, files, home)
        open_turns = OpenTurns(ephemeral_files, store.is_leader)
        llm_queue = TurnQueue(store, files, self.llm)
        writer, changes = TurnWriter(store, indexer, lifecycle), ChangeWriter(store, indexer)
        sessions = SessionCapture(store, files, handoffs, llm_queue, writer, changes, stopping, Screens(files, home))
        llm_steps = LlmExtractor(store, retriever, self.llm, writer), Consolidator(store, files, retriever, self.llm)
        self.distiller = BackgroundDistiller(
            store, files, self.llm, DailyCalls(files, clock), llm_queue, *llm_steps, linker, self.ready, stopping
        )
        self.spool = Spool(store, files, home, sessions, open_turns, linker, self.project_names, self.ready, stopping)
        self.ingest = Ingest(sessions, open_turns, self.spool, linker)
        self.notices = notices = Notices(store, files, activity_log)
        store.commit_watchers.append(notices.on_commit)
        self.activity = ActivityReport(store, activity_log, notices, marks)
        self.proposals = Proposals(store, self.memories)
        self.injector = Injector(store, files, home, retriever, lifecycle, handoffs, activity_log, notices)
        self.originals, passages = StoredOriginals(store, files, home, config), PassageVectors(indexer)
        self.context = ContextBuilder(
            store,
            retriever,
            handoffs,
            passages,
            self.originals,
            CaptureForwarder(self.ingest),
            sessions.screens,
            activity_log,
        )

        # Import, notes and sharing. The first format that recognises a file takes it.
        formats = (
            Format.of("treering", export_import, store, erasures),
            Format.of("markdown", markdown_import, store),
            Format.of("transcripts", transcript_import, sessions),
            Format.of("beads", beads_import, store),
        )
        self.importer = Importer(store, indexer, linker, formats, partial(export_import.load_lines, store, erasures))
        self.commits = CommitImporter(store, history)
        imported = ImportedDocuments(store), ImportedTasks(store, erasures), ImportedSessions(store, files, handoffs)
        self.imports = Imports([*imported, ImportedHistory(store, history, self.commits.retract_all)])
        self.notes = Notes(store, home, linker, events, self.transitions, handoffs, self.ready)
        sync_states = SyncStates(store, files)
        self.exporter = exporter.Exporter(store, lifecycle, linker, home.path)
        self.syncer = repo_sync.Syncer(store, indexer, linker, erasures, sync_states)
        self.export, self.sync = self.exporter.as_text, self.syncer.sync
        self.puller = puller = Puller(store, home, self.syncer)
        self.checkouts = Checkouts(puller.pull, puller.take_notices, Namesakes(store, home))

        # Administration.
        self.status = StatusReporter(home, config, snapshots, indexer, self.maintenance, self.distiller.status)
        self.tokens = Tokens(files, clock)
        mark_personal(store, {token.name for token in self.tokens.list_all().tokens})
        self.checks = StoreChecks(store, files, home, config, backend.index_writer, indexer)
        quarantine, local_files = Quarantine(store, files, home), LocalFiles(home)

        self.forgetter = Forgetter(store, erasures, views, self.imports.brought, self.spool.drain, activity_log.drop)

        # Everything that is kept under a project's name outside the journal.
        flushers = [self.spool.drain, self.notes.read_edits, activity_log.flush, lifecycle.flush]
        followers: list[Follower] = [sync_states.move, handoffs.move, partial(move_files, (files, ephemeral_files))]
        followers += [self.notes.move, partial(follow_project, home)]
        self.project_changes = ProjectChanges(
            store, self.project_names, erasures, self.tokens.list_all, flushers, followers
        )

        # Everything that keeps users' text outside the journal.
        erasures.holders += [open_turns, HandoffEraser(store, handoffs), self.spool, local_files, self.originals]
        erasures.holders += [passages, self.notes, sync_states, self.reports, leases, quarantine, puller]
        erasures.holders += [activity_log, marks, llm_queue, upkeep, backend.index_writer]
        self._purge_remote_forgets = partial(backend.purge_remote_forgets, erasures.purge)
        self.maintenance.tasks += [store.catch_up, self._purge_remote_forgets, lifecycle.maintain]
        self.maintenance.tasks.append(partial(count_tokens_cached, ""))  # loads the tokenizer before a prompt needs it
        self.maintenance.tasks += [lifecycle.flush, store.graph.flush, upkeep.maintain]
        for part in indexer, erasures, linker, leases, open_turns, self.injector, self.originals:
            self.maintenance.tasks.append(part.maintain)
        self.maintenance.tasks += [self.commits.maintain, local_files.maintain, quarantine.maintain]
        self.maintenance.tasks += [activity_log.maintain, notices.maintain, marks.maintain]
        self.maintenance.tasks += [self.project_changes.maintain, heap.trim]

    def start(self) -> None:
        """Starts the background threads. `ready` is set once the model has loaded or failed."""
        self.maintenance.start()
        self.spool.start()
        self.distiller.start()
        self.notes.start()

    def close(self) -> None:
        """Stops the threads, writes what is buffered, and closes the store."""
        indexer = self.backend.indexer
        indexer.stopping.set()
        self.maintenance.join()
        self.distiller.close()
        self.puller.close()
        # The notes record the journal's position, so they close after everything that may still write.
        writers = self._purge_remote_forgets, self.spool.close, self.linker.close, self.lifecycle.flush
        try:
            for step in *writers, self.activity_log.flush, self.notices.settle, self.notes.close, indexer.close:
                try:
                    step()
                except TreeringError as error:  # a full disk or a lost database: nothing acknowledged is at stake
                    log.warning("While stopping: %s", error.cause)
        finally:
            self.store.close()
