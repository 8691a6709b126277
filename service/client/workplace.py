"""Says where a client works, so that the service can leave out what holds elsewhere."""

from __future__ import annotations

import os
from contextlib import suppress

from treering.errors import InvalidInput, TreeringError
from treering.service.base.home import Home
from treering.service.base.project_name import current_project, keep_project, project_root, superproject
from treering.service.base.scoped_cache import cache_scope
from treering.service.base.work_line import USUAL_TRUNKS, branch_of, folder_below_root
from treering.service.client.branch_reports import BranchWatch
from treering.service.client.session import Session, without_none
from treering.service.client.transport import Json
from treering.service.local import renamed_projects

# A longer text says several things, of which one phrase does not limit all.
_STATEMENT_CHARS = 400


@cache_scope()
def here(session: Session, project: str | None) -> Json:
    """Returns the fields that place a read of the working folder's project, whose branches it first settles."""
    if not _is_own(project):
        return {}
    settle_branches(session, str(project))
    place = without_none(folder=folder_below_root(os.getcwd()) or None, branch=branch_of(os.getcwd()) or None)
    return place | _checkout_fields(session)


@cache_scope()
def checkout(session: Session, project: str | None) -> Json:
    """Returns the fields by which a read of the working folder's project first takes in what its repository shares."""
    return _checkout_fields(session) if session.is_local and _is_own(project) else {}


def _checkout_fields(session: Session) -> Json:
    keep_project()  # the read may store what the repository shares
    root = project_root()
    return without_none(
        checkout=root if root.isprintable() and session.is_local else None, superproject=superproject() or None
    )


def settle_branches(session: Session, project: str) -> None:
    """Reports the branches that were merged or deleted. If that fails, as for a read token, the read goes on."""
    with suppress(TreeringError, OSError):
        if _is_own(project) and (watch := BranchWatch.of(session.home, os.getcwd())):
            watch.report(lambda body: session.post("/branches", **body), project, recheck=True)


def waits_for_a_branch(session: Session, project: str) -> bool:
    """Tells whether any memory is limited to a branch that has not been reported as ended. It changes nothing."""
    with suppress(TreeringError):
        return bool(session.post("/branches", project=project)["waiting"])
    return False


def recall_at(session: Session, where: Json, **query: object) -> Json:
    """Asks for a pack at a place. A 0.2.0 server refuses to be told one."""
    try:
        return session.post("/recall", **query, **where)
    except InvalidInput as error:
        if not any(f"`{name}` is not a known field" in error.cause for name in where):
            raise
        return session.post("/recall", **query)


def limits_said(session: Session, text: str, project: str | None) -> Json:
    """Returns the `paths` and `branch` that a statement means by "in this package" or "on this branch", said here."""
    if len(text) > _STATEMENT_CHARS or not _is_own(project):
        return {}
    from treering.service.text import reach_cues  # a read need not compile its patterns

    paths = reach_cues.paths_meant(text, folder_below_root(os.getcwd()), project_root())
    branch = branch_of(os.getcwd())
    on_branch = branch not in ("", *USUAL_TRUNKS) and reach_cues.means_this_branch(text, branch)
    return without_none(paths=list(paths) or None, branch=noted_branch(session, ".") if on_branch else None)


def branch_said(session: Session, project: str | None, *texts: str | None) -> str | None:
    """Returns the branch that is checked out, if one of the texts says "on this branch" or the like."""
    return next(filter(None, (limits_said(session, text or "", project).get("branch") for text in texts)), None)


def noted_branch(session: Session, name: str) -> str:
    """Returns a branch's name, where `.` is the one checked out, and notes the branches so that its end is seen."""
    if not (branch := branch_of(os.getcwd()) if name == "." else name):
        raise InvalidInput("No branch is checked out here.", "Check one out, or name it.")
    with suppress(TreeringError, OSError):
        if watch := BranchWatch.of(session.home, os.getcwd()):
            watch.note()
    return branch


def from_root(path: str) -> str:
    """Returns a path or glob from the root. It counts from the working folder, unless only the root has it."""
    root = project_root()
    start = path.partition("/")[0]
    at_root = not os.path.lexists(start) and os.path.lexists(os.path.join(root, start)) and not os.path.isabs(path)
    return path if at_root else os.path.relpath(os.path.realpath(path), root)


def _is_own(project: str | None) -> bool:
    with suppress(InvalidInput):  # the working folder is gone
        own, renamed = current_project(), renamed_projects.read(Home())
        return project is not None and renamed.get(project, project) == renamed.get(own, own)
    return False
