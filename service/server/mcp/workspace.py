"""Finds the folder that an MCP client works in. Editors may start the server elsewhere, such as in the home folder."""

import os
from contextlib import suppress
from pathlib import Path
from urllib.request import url2pathname

from mcp import MCPError
from mcp.server.mcpserver import Context, ListRoots
from mcp.types import ListRootsRequest, ListRootsResult
from pydantic import ValidationError

from treering.service.base.project_name import current_project, locate_repository

_ROOTS_SECONDS = 5
NO_ROOTS = ListRootsResult(roots=[])


async def roots_of(ctx: Context) -> ListRootsResult | ListRoots:
    """Asks the client for its open folders, if it offers them. A client that then gives none still gets its answer."""
    if ctx.client_capabilities is None or ctx.client_capabilities.roots is None:
        return NO_ROOTS
    if not ctx.session.can_send_request:  # since 2026 the question goes in the reply, and the client calls again
        return ListRoots()
    with suppress(MCPError, ValidationError):
        roots: ListRootsResult = await ctx.session.send_request(ListRootsRequest(), ListRootsResult, _ROOTS_SECONDS)
        return roots
    return NO_ROOTS


class Workspace:
    """Keeps the process's working folder in the client's workspace."""

    def __init__(self) -> None:
        self._started_in = os.path.realpath(os.curdir)

    def enter(self, roots: ListRootsResult) -> str:
        """Moves to the client's folder. Returns why its project may not be the one meant, or "" if it surely is."""
        paths = (Path(url2pathname(root.uri.path or "")).resolve() for root in roots.roots)
        projects = {path: current_project(path) for path in paths if path.is_dir()}
        top = locate_repository(self._started_in)[0]
        # The home folder may be a repository of dotfiles, which makes it no likelier to be meant.
        is_home = top == Path.home().resolve()
        if not projects or (current_project(self._started_in) in projects.values() and not is_home):
            os.chdir(self._started_in)
            # Only a repository, or a folder that `treering init` has named, also holds what lies below it.
            is_sure = not is_home and (projects or locate_repository(top / "below")[0] == top)
            return "" if is_sure else f"this server was started in {top}, which is no project's folder"
        os.chdir(next(iter(projects)))
        return "it is the first of several open folders" if len(set(projects.values())) > 1 else ""
