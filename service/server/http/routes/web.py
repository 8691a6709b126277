"""The web page, and the routes that only it reads. They are no part of the published API."""

from functools import partial
from pathlib import Path
from typing import Annotated

from fastapi import FastAPI, Query, Response
from fastapi.responses import RedirectResponse

from treering.errors import NotFound
from treering.service.app import Application
from treering.service.schemas.fields import Name, Prose, Title
from treering.service.schemas.store import Resolved
from treering.service.server import web
from treering.service.server.web import history_views, memory_details, memory_table, page_views, plan_views

# Named here because some systems map .js to a type that browsers refuse to run.
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_HEADERS = {
    # With no Trusted Types policy allowed, the browser itself refuses to turn a string into markup.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
}


def add(api: FastAPI, app: Application) -> None:
    """Adds the page's routes to the API."""
    tables = memory_table.MemoryTables(app.store, app.lifecycle, app.retriever)
    panels = memory_details.MemoryPanels(app.store, app.memories)
    history = history_views.HistoryPages(app.store, app.commits.history, app.retriever)
    get = partial(api.get, include_in_schema=False)
    # A file in a subfolder, such as vendor/, is served by its name alone, so names must be unique.
    files = {path.name: path for path in (Path(web.__file__).parent / "static").rglob("*") if path.suffix in _TYPES}

    @get("/")
    def redirect_to_page() -> Response:
        return RedirectResponse("/ui")

    @get("/ui")
    def page() -> Response:
        return page_file("index.html")

    @get("/ui/static/{name}")
    def page_file(name: str) -> Response:
        if name not in files:
            raise NotFound(f"The page has no file {name[:80]!r}.", "Open /ui.")
        return Response(files[name].read_bytes(), media_type=_TYPES[files[name].suffix], headers=_HEADERS)

    @get("/ui/data/plan")
    def page_plan(project: Name) -> plan_views.PlanGraph:
        return plan_views.plan(app.store, project)

    @get("/ui/data/event")
    def page_event(id: Title, project: Name) -> plan_views.ChainView:
        return plan_views.chain(app.store, id, project)

    @get("/ui/data/commits")
    def page_commits(id: Title, project: Name) -> history_views.EventHistory:
        return history.of_event(id, project)

    @get("/ui/data/memories")
    def page_memories(query: Annotated[memory_table.MemoryTableQuery, Query()]) -> memory_table.MemoryTable:
        return tables.table(query)

    @get("/ui/data/memory")
    def page_memory(id: Title, project: Name) -> memory_details.MemoryDetails:
        return panels.details(id, project)

    @get("/ui/data/files")
    def page_files(project: Name, q: Prose = "") -> history_views.FileList:
        return history.files(project, q)

    @get("/ui/data/file")
    def page_file_story(project: Name, path: Title) -> history_views.FileStory:
        return history.story(project, path)

    @get("/ui/data/link")
    def page_link(name: Title, project: Name) -> Resolved:
        return page_views.link_target(app.store, app.memories.views.links, name, project)

    @get("/ui/data/caller")
    def page_caller() -> page_views.CallerView:
        return page_views.present_caller()
