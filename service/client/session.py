"""A connection to a service together with a project, which the command line and the typed client share."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Literal

from treering.errors import InvalidInput
from treering.service.base import limits
from treering.service.base.home import Home
from treering.service.base.project_name import current_project, keep_project, project_root
from treering.service.base.server_url import Server, is_loopback, is_remote, local_only_error, remote_server, remote_url
from treering.service.client import remote_files
from treering.service.client.launcher import Launcher, Observer
from treering.service.client.transport import DEFAULT_TIMEOUT_SECONDS, Json, Transport
from treering.service.local import renamed_projects

NodeType = Literal["event", "memory"]
_WHOLE_ID = {"event": r"e\d{12}", "memory": r"m\d{12}", None: r"[em]\d{12}"}


class Session:
    """Calls the service's routes, and returns their replies as plain JSON.

    Arguments that are None are not sent, which leaves the service's default. The service is the one at `url`, else that
    of the data folder `home`, else the server that `TREERING_URL` names, else that of the usual data folder.
    """

    def __init__(
        self,
        url: str | None = None,
        *,
        home: str | os.PathLike[str] | None = None,
        project: str | None = None,
        author: str | None = None,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
        observer: Observer | None = None,
        token: str | None = None,
        transport: type[Transport] = Transport,
    ) -> None:
        self._named_project = project
        self._unkept_folder = ""  # the folder that gave the project, until that is noted
        self.home = Home(home)
        team = remote_url() if (home is None if url is None else is_remote(url)) else ""
        # The URL of the team's server, which cannot read this machine's files. Empty for any other service.
        self.remote_url = team
        # Whether the service is known to run on this machine, and so can be told of a folder to read.
        self.is_local = not team and (url is None or is_loopback(url))
        server = None if url is None else Server(url)
        if team:
            server = remote_server() if token is None else Server(team)
        self.transport = transport(
            (lambda: server) if server else Launcher(self.home, observer).server,
            author=author or os.environ.get("TREERING_AUTHOR"),
            timeout=timeout,
            token=token,
            on_created=self.keep_project,
        )

    @cached_property
    def project(self) -> str:
        """The project that was named, or else that of the working folder, by the name that it has now."""
        if self._named_project is not None:
            return self._named_project
        project = current_project()
        with suppress(InvalidInput):  # the environment names the project, and the working folder is gone
            self._unkept_folder = project_root()
        return renamed_projects.current_name(self.home, project) if self.is_local else project

    def keep_project(self) -> None:
        """Notes that `project` is the working folder's, if that is where it came from."""
        folder, self._unkept_folder = self._unkept_folder, ""
        if folder:
            keep_project(folder)

    def get(self, path: str, /, **query: object) -> Json:
        """Sends a GET with these query parameters."""
        return self.transport.request("GET", path, query)

    def post(self, path: str, /, **fields: object) -> Json:
        """Sends a POST with these fields as its JSON body."""
        return self.transport.request("POST", path, body=without_none(**fields))

    def pages(self, path: str, /, **query: object) -> Iterator[Json]:
        """Yields every page of a list."""
        cursor = None
        while True:
            page = self.get(path, **query, limit=limits.PAGE_ITEMS, cursor=cursor)
            yield page
            if not (cursor := page.get("next_cursor")):
                return

    def resolve(self, name: str, only: NodeType | None = None) -> str:
        """Returns the id for an id prefix, a `ref`, or a unique part of a title or of a memory's text."""
        if re.fullmatch(_WHOLE_ID[only], name, re.ASCII):
            return name
        return str(self.get("/resolve", name=name, project=self.project, type=only)["id"])

    def path(self, name: str, only: NodeType | None = None) -> str:
        """Returns the route of the event or memory with that name."""
        found = self.resolve(name, only)
        return f"/events/{found}" if found.startswith("e") else f"/memories/{found}"

    def rooted(self, **fields: object) -> Json:
        """Returns fields that name files under a `root`, in the form that this service can use."""
        return remote_files.without_root(fields) if self.remote_url else fields

    def require_local(self, what: str) -> None:
        """Refuses `what` if the service is a team's server, which cannot reach this machine's files."""
        if self.remote_url:
            raise local_only_error(what, self.remote_url)

    def forget(self, path: str) -> Json:
        """Erases the event or memory at that route."""
        node = self.get(path) if self.remote_url else None
        erased = self.transport.request("DELETE", path)
        if node:
            remote_files.forget_copies(node)
        return erased

    def close(self) -> None:
        """Closes the connections. The service keeps running."""
        self.transport.close()


def without_none(**fields: object) -> Json:
    """Returns the fields that are not None."""
    return {name: value for name, value in fields.items() if value is not None}
