"""What a client does by itself when the service is on another machine, and so cannot reach its files."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Mapping
from typing import Any

from treering.service.base.home import Home
from treering.service.client.transport import Json


def without_root(fields: Mapping[str, Any]) -> Json:
    """Drops `root`, which differs for each member of a team, and makes `file` and `files` relative to it."""
    rest = {name: value for name, value in fields.items() if name != "root"}
    if not fields.get("root"):
        return rest
    top = os.fspath(fields["root"]).rstrip("/") + "/"

    def inside(path: str | os.PathLike[str]) -> str:
        return posixpath.normpath(posixpath.join(top, path)).removeprefix(top)

    if rest.get("file"):
        rest["file"] = inside(rest["file"])
    if isinstance(rest.get("files"), list | tuple):
        rest["files"] = [inside(path) for path in rest["files"]]
    return rest


def forget_copies(*nodes: Json) -> None:
    """After a `forget`, drops the logs, originals and waiting captures on this machine that hold the nodes' text."""
    from treering.service.local import attempt_logs, outbox
    from treering.service.local.originals import Originals

    home = Home()
    texts = [node["title"] if "title" in node else node["text"] for node in nodes]
    ids = [each for node in nodes for each in (node["id"], node.get("event")) if each]
    details = [text for node in nodes for text in (node.get("description") or "", *node.get("acceptance", []))]
    attempt_logs.forget(home, ids, [*texts, *details])
    Originals(home).forget(texts)
    for text in texts:
        outbox.forget(home, text)
