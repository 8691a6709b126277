"""Routes that take memory to other stores: an export and its import, and a sync through a repository."""

import json
from typing import Annotated

from fastapi import FastAPI, Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse

from treering.errors import InvalidInput
from treering.service.app import Application
from treering.service.base.line_files import is_export
from treering.service.schemas.export_and_sync import Export, ImportExport, Sync, SyncOptions, SyncReport
from treering.service.schemas.imports import ImportReport
from treering.service.server.http import uploads


class _Lines(StreamingResponse):
    media_type = uploads.MEDIA_TYPE


def add(api: FastAPI, app: Application) -> None:
    """Adds the routes for export and sync to the API."""

    @api.get("/export", tags=["sharing"])
    def export(project: str | None = None) -> Export:
        """Exports the whole store, or one project, as the JSON Lines that `POST /import` reads."""
        return app.export(project)

    @api.get("/export/file", tags=["sharing"], response_class=_Lines, status_code=200)
    def export_file(project: str | None = None) -> _Lines:
        """Sends an export of any size as the body. The header `Treering-Counts` has the counts of `GET /export`."""
        file = app.exporter.as_file(project)
        counts = json.dumps(file.counts)
        return _Lines(file.blocks, headers={"Content-Length": str(file.size), "Treering-Counts": counts})

    @api.post("/import/file", tags=["sharing"], openapi_extra=uploads.DOCUMENTED)
    async def import_export(request: Request, options: Annotated[ImportExport, Query()]) -> ImportReport:
        """Imports an export of any size, which is the body. Nothing is stored until all of it has arrived."""

        def check_start(start: bytes) -> None:
            if not is_export(start.decode(errors="replace")):
                raise InvalidInput(f"{options.name} is not an export.", "`POST /import` reads the other formats.")

        async with uploads.received(request, app.home.path, check_start) as file:
            return await run_in_threadpool(app.importer.import_export, options, file)

    @api.post("/sync", tags=["sharing"])
    def sync(request: Sync) -> SyncReport:
        """Merges a repository's change files. The caller then writes and removes the files that the reply names."""
        return app.sync(request)

    @api.post("/sync/file", tags=["sharing"], openapi_extra=uploads.DOCUMENTED)
    async def sync_file(request: Request, options: Annotated[SyncOptions, Query()]) -> SyncReport:
        """Does what `POST /sync` does, at any size. Each line of the body is `[name, text]` for one change file.

        The text may be null if an earlier sync has sent it. If the store lacks such a file, the reply is 409.
        A third element may say what git knows: `by` whom it was added, that it is `unmerged`, or how it is `gone`.
        """

        def check_start(start: bytes) -> None:
            if start.strip()[:1] not in (b"", b"["):
                raise InvalidInput("The body is not a list of change files.", "Send a line of [name, text] for each.")

        async with uploads.received(request, app.home.path, check_start) as file:
            return await run_in_threadpool(app.syncer.sync_lines, options, file)
