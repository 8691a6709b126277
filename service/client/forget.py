"""Asks the service to forget, and does what is left to this machine."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from treering.errors import InvalidInput
from treering.service.client import remote_files
from treering.service.client.import_undo import imports_named
from treering.service.client.session import Session
from treering.service.client.transport import Json
from treering.service.local.imported_repositories import stop_catch_up
from treering.service.local.outbox import Outbox
from treering.service.text.times import local_period


def forget_chosen(session: Session, chosen: Mapping[str, Any], *, versions: bool, confirm: str | None = None) -> Json:
    """Returns the preview of a `forget`, or with that preview's digest in `confirm` carries it out."""
    is_confirmed_import = confirm and chosen.get("import_id")
    imports = session.get("/imports", project=chosen["project"])["imports"] if is_confirmed_import else []
    named = session.get(session.path(chosen["id"])) if confirm and session.remote_url and chosen.get("id") else None
    report = session.post("/forget", **local_period(chosen), versions=versions, confirm=confirm)
    is_whole = not any(chosen.get(name) for name in ("import_files", "session", "author", "since", "until"))
    for found in imports:
        if is_whole and chosen["import_id"] in (found["id"], found["origin"]):
            stop_catch_up(session.home, chosen["project"], found["origin"], None)
    if session.remote_url and report["done"]:
        pieces = [{"id": item["id"], "text": piece} for item in report["cut"] for piece in item["pieces"]]
        remote_files.forget_copies(*report["erased"], *pieces, *filter(None, [named]))
    if session.remote_url and not chosen.get("id") and (unsent := Outbox(session.home, session.remote_url).waiting()):
        report["warnings"].append(f"Captures that this machine has yet to send are not covered: {unsent:,}.")
    return report


def import_named(session: Session, project: str, name: str) -> Json:
    """Returns the conditions for the one import that an id, an origin or a path names, or for its files there."""
    (found, files), *others = imports_named(session, project, name)
    if others:
        ids = ", ".join(each["id"] for each, _ in [(found, files), *others])
        raise InvalidInput(f"{name!r} names several imports.", f"Give an import's id: {ids}.")
    return {"import_id": found["id"], "import_files": files}
