"""Reports the service's state. A caller with a token is told nothing of the machine or of other projects."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass

from treering import __version__
from treering.graph.callers import caller
from treering.graph.selection import Selection
from treering.service.base.config import Config
from treering.service.base.home import Home
from treering.service.schemas.store import DistillerStatus, Health, ServiceStatus
from treering.service.store.indexer import Indexer
from treering.service.store.maintenance import Maintenance
from treering.service.store.snapshots import Snapshots


@dataclass(frozen=True)
class StatusReporter:
    """The use cases behind `/health` and `/status`."""

    home: Home
    config: Config
    snapshots: Snapshots
    indexer: Indexer
    maintenance: Maintenance
    distiller: Callable[[], DistillerStatus | None]

    def health(self) -> Health:
        """Says whether the service has started and its model works. It never waits for the store."""
        health = Health(status="starting", version=__version__, detail=self.maintenance.activity)
        health.answering = self.maintenance.answering.is_set()
        if self.maintenance.ready.is_set():
            health.status, health.detail = "degraded" if self.indexer.fault else "ok", self.indexer.fault
        return health.model_copy(update={"detail": ""}) if caller.get().token else health

    def status(self) -> ServiceStatus:
        """Counts what the caller may read."""
        for_owner = not caller.get().token
        distiller = self.distiller() if for_owner else None
        with self.snapshots.read() as snapshot:
            commits, others = snapshot.index.waiting_counts()
        with self.snapshots.store.snapshot() as reader:
            return ServiceStatus(
                **self.health().model_dump(),
                projects=len(reader.project_names()),
                events=reader.count(Selection("events", None)),
                memories=reader.count(Selection("memories", None)),
                unindexed=commits + others,
                unindexed_commits=commits,
                pid=os.getpid() if for_owner else 0,
                home=str(self.home.path) if for_owner else "",
                model=self.config.model if for_owner else "",
                backend=self.config.backend if for_owner else "",
                notices=self.maintenance.notices if for_owner else [],
                distiller=distiller,
            )
