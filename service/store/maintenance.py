"""The background thread, which loads the model, embeds the passages that wait, and runs the periodic tasks."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable, Iterable

from treering.embeddings.encoder.loader import load_encoder
from treering.errors import TreeringError
from treering.service.base.config import Config
from treering.service.store.backends import Backend
from treering.service.store.indexer import Indexer

log = logging.getLogger("treering")

_PERIOD_SECONDS = 2.0
_MODEL_RETRY_SECONDS = 60.0
# A start waits for this many missing vectors. A longer backlog is worked off while the service answers.
_BACKLOG_AT_START = 2_000
_PASSAGES_PER_ROUND = 64


class Maintenance:
    """Sets `ready` once the model has loaded or failed. Without a model, keywords and the graph still answer."""

    def __init__(self, config: Config, backend: Backend, indexer: Indexer) -> None:
        self._config, self._backend, self._indexer = config, backend, indexer
        self.tasks: list[Callable[[], object]] = []  # run in order every few seconds, so each must be brief
        self.ready = threading.Event()
        self.answering = threading.Event()  # set with `ready`, or sooner if the model must first be fetched
        self.activity = "loading the model"  # what the start is waiting for
        self.notices: list[str] = []  # the repairs made since the start
        self._add_notices(backend.store.notices)
        self._model_tried_at = 0.0
        self._thread = threading.Thread(target=self._work, name="treering-maintenance", daemon=True)

    def start(self) -> None:
        """Starts the thread, which runs until the indexer's `stopping` is set."""
        self._thread.start()

    def join(self) -> None:
        """Waits for the thread, except during a download, which cannot be interrupted and needs no closing."""
        if self._thread.is_alive():
            self._thread.join(None if self._indexer.encoder else 1.0)

    def run_tasks(self) -> None:
        """Runs each periodic task once."""
        for task in self.tasks:
            task()

    def _work(self) -> None:
        try:
            self._load_model()
            if (urgent := self._indexer.urgent_backlog()) <= _BACKLOG_AT_START:
                self._indexer.catch_up(urgent, lambda done, of: self._report(f"indexing: {done} of {of}"))
        except TreeringError as error:
            log.warning("Indexing waits: %s", error.cause)
        finally:
            self.ready.set()
            self.answering.set()
        busy, last_fault = True, ""
        due = time.monotonic() + _PERIOD_SECONDS
        while not self._indexer.stopping.wait(0 if busy else _PERIOD_SECONDS / 4):
            try:
                if self._indexer.encoder is None and time.monotonic() - self._model_tried_at > _MODEL_RETRY_SECONDS:
                    self._load_model()
                busy = self._indexer.catch_up(_PASSAGES_PER_ROUND)
                if time.monotonic() >= due:
                    due = time.monotonic() + _PERIOD_SECONDS
                    self.run_tasks()
                    last_fault = ""
            except TreeringError as error:
                if error.cause != last_fault:
                    log.warning("Maintenance waits: %s", error.cause)
                busy, last_fault = False, error.cause
            except Exception:
                busy = False
                log.exception("Maintenance failed; it will be tried again.")

    def _load_model(self) -> None:
        indexer = self._indexer
        try:
            encoder = load_encoder(self._config.model, runtime=self._config.runtime, progress=self._answer_meanwhile)
            self._report("opening the vector index")
            vectors = self._backend.vectors(encoder)
            indexer.attach(encoder, vectors)
        except Exception as error:  # each runtime raises its own kinds
            indexer.fault = str(error) if isinstance(error, TreeringError) else f"Loading failed ({error!r})."
            log.warning("Semantic search is off: %s", indexer.fault)
        else:
            self._add_notices(vectors.notices)
            # What was written while the service answered without a model is no damage.
            if not (vectors.notices or self.answering.is_set()) and (missing := indexer.urgent_backlog()):
                notice = f"The vector index lacked {missing} passages; they are being rebuilt from the journal."
                self._add_notices([notice])
        self._model_tried_at = time.monotonic()

    def _answer_meanwhile(self, activity: str) -> None:
        """Lets requests in during a slow step, such as the download. Their replies say what they rest on."""
        self._report(activity)
        self._indexer.fault = f"The model is not ready yet ({activity})."
        self.answering.set()

    def _report(self, activity: str) -> None:
        if activity != self.activity and not activity.startswith("indexing"):
            log.info("%s", activity)
        self.activity = activity

    def _add_notices(self, notices: Iterable[str]) -> None:
        for notice in notices:
            self.notices.append(notice)
            log.warning("%s", notice)
