"""Routes that take memory to other stores: an export, and a sync through a repository."""

from fastapi import FastAPI

from treering.service.core import Treering
from treering.service.sharing import exporting, syncing
from treering.service.sharing.ledger import Ledgers


def add(app: FastAPI, core: Treering) -> None:
    core.part(Ledgers)

    @app.get("/export", tags=["sharing"])
    def export(project: str | None = None) -> exporting.Export:
        """The whole store, or one project, as the JSON Lines that `POST /import` reads."""
        return exporting.export(core, project)

    @app.post("/sync", tags=["sharing"])
    def sync(request: syncing.Sync) -> syncing.SyncReport:
        """Merges a repository's change files. The caller then writes and removes the files that the reply names."""
        return syncing.sync(core, request)
