"""The permission that each route requires. A route that is not listed here is for the owner alone."""

from __future__ import annotations

from enum import Enum, auto

from treering.errors import Forbidden
from treering.graph.callers import Caller


class Permission(Enum):
    """What a caller must have. `READ_ALL` and `WRITE_ALL` need a token that is not limited to some projects."""

    NONE = auto()
    READ = auto()
    WRITE = auto()
    READ_ALL = auto()
    WRITE_ALL = auto()
    OWNER = auto()


_ROUTES = {
    # None of these holds anything that is stored, and the page must load before it can sign in.
    Permission.NONE: "GET /health, GET /ready, GET /, GET /ui, GET /ui/static/{name}",
    Permission.READ: """
        GET /recall, POST /recall, GET /search, GET /next, GET /resolve, GET /history/{id},
        GET /memories, GET /memories/{id}, GET /events, GET /events/{id}, GET /projects, GET /status,
        GET /garden, GET /review, GET /lint, GET /inbox, GET /runs, GET /export, GET /export/file,
        GET /feedback-schema,
        GET /commits/head, GET /activity, GET /marks, PUT /marks/{id}, DELETE /marks/{id},
        GET /handoff, GET /originals/{handle}, POST /injections, POST /context, POST /mcp, GET /openapi.json,
        GET /ui/data/plan, GET /ui/data/event, GET /ui/data/memories, GET /ui/data/memory, GET /imports,
        GET /ui/data/caller, GET /ui/data/link, GET /ui/data/commits, GET /ui/data/files, GET /ui/data/file
    """,
    Permission.WRITE: """
        POST /memories, POST /memories/batch, PATCH /memories/{id}, DELETE /memories/{id},
        POST /memories/{id}/supersede, POST /memories/{id}/use, POST /memories/{id}/confirm,
        POST /memories/{id}/restore, POST /memories/{id}/promote, POST /memories/{id}/undo, POST /review,
        POST /review/undo, POST /forget,
        POST /events, POST /events/batch, PATCH /events/{id}, DELETE /events/{id},
        POST /events/{id}/claim, POST /events/{id}/done, POST /events/{id}/abandon, POST /events/{id}/split,
        POST /events/{id}/defer,
        POST /events/{id}/reopen, PUT /events/{id}/dependencies/{other}, DELETE /events/{id}/dependencies/{other},
        POST /events/{id}/lease, POST /events/{id}/renew, POST /events/{id}/release, POST /events/{id}/feedback,
        POST /events/{id}/answer, POST /feedback-check, POST /plan, POST /lint/fix,
        POST /branches, POST /commits, POST /commits/head, POST /projects, POST /import, POST /imports/{id}/undo,
        POST /proposals/{id}, POST /sessions/{id:path}/messages, POST /import/file
    """,
    Permission.READ_ALL: "GET /metrics",
    # Its records must keep their ids, and whether one is free says something of every project.
    Permission.WRITE_ALL: "POST /sync, POST /sync/file",
}
PERMISSIONS = {route.strip(): permission for permission, routes in _ROUTES.items() for route in routes.split(",")}


def required_permission(route: str) -> Permission:
    """Returns the permission for a route, which is a method and a declared path, such as `GET /events/{id}`."""
    return PERMISSIONS.get(route, Permission.OWNER)


def check_route(who: Caller, route: str) -> None:
    """Raises `Forbidden` unless the caller has the permission that the route requires."""
    if not who.token:
        return
    permission = required_permission(route)
    if permission is Permission.OWNER:
        raise Forbidden(f"{route} is for the server's owner, and no token allows it.", "Run the command on the server.")
    if permission in (Permission.WRITE, Permission.WRITE_ALL) and not who.writes:
        raise Forbidden(f"The token {who.name!r} only reads.", "Ask the server's owner for one that writes.")
    if permission in (Permission.READ_ALL, Permission.WRITE_ALL) and who.projects is not None:
        raise Forbidden(f"{route} needs a token for all projects.", "Ask the server's owner for one.")


def check_project(who: Caller, route: str, project: str) -> None:
    """Refuses a project that the caller may not use in the way that the route does.

    The store filters by itself, but this also guards what is kept beside the journal, such as hand-offs.
    """
    (who.check_read if required_permission(route) in (Permission.READ, Permission.READ_ALL) else who.check_write)(
        project
    )
