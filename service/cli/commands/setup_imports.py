"""The part of `setup` that offers to import each repository, and imports the current one."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from filelock import Timeout

from treering.service.base.home import Home
from treering.service.base.project_name import project_root
from treering.service.base.server_url import remote_url
from treering.service.cli import views
from treering.service.cli.command import CommandContext
from treering.service.cli.commands.setup_settings import save_settings
from treering.service.client.transport import Json
from treering.service.hooks.catch_up import catch_up
from treering.service.hooks.repository_check import SETTING, import_setting
from treering.service.local.imported_repositories import common_folder
from treering.service.local.pauses import Pauses, is_excluded


def choose(context: CommandContext, flag: bool | None, *, dry_run: bool) -> bool:
    """Decides whether repositories are imported: by the flag, else by the setting, else by asking at a terminal."""
    home = Home()
    if flag is None:
        setting = import_setting(home)
        can_ask = context.terminal.can_ask() and not (dry_run or context.terminal.as_json)
        if setting is not None or not can_ask:
            return bool(setting)
        place = f"They are sent to {url}." if (url := remote_url()) else "They stay on this machine."
        flag = context.terminal.confirm(
            f"Import each repository's documents and git history at the first session in it? {place}"
        )
    if not dry_run:
        save_settings(home, {SETTING: flag})
    return flag


def import_current(context: CommandContext) -> Json | None:
    """Imports the repository of the working folder, if there is one. A failure is a warning, since hooks try again."""
    if common_folder(root := Path(project_root())) is None:
        return None
    terminal = context.terminal
    if is_excluded(Home(), root) or Pauses(Home()).is_paused(context.project):
        terminal.hint(f"{root} is not imported, since capture is off there. `treering status` says why.")
        return None
    try:
        done = catch_up(context.session, Home(), root, context.project, import_new=True, progress=terminal.progress)
    except Timeout:
        terminal.hint(f"{root} is already being imported.")
        return None
    if done.problem:
        terminal.warn(f"{root} is not fully imported: {done.problem}")
    history = done.history and done.history._asdict()
    return {"root": str(root), "documents": done.documents, "history": history, "problem": done.problem or None}


def lines(imported: Json | None) -> Iterator[str]:
    """Says what `import_current` has stored."""
    if imported is None:
        return
    documents, history = imported["documents"], imported["history"]
    parts = [views.plural(history["commits"], "commit")] if history else []
    if documents and (passages := sum(documents[count] for count in ("created", "updated", "unchanged"))):
        parts.append(f"{views.plural(passages, 'passage')} of documents")
    if parts:
        yield f"Imported {imported['root']}: {' and '.join(parts)}. The hooks keep it current."
    elif not imported["problem"]:
        yield f"Nothing new was imported from {imported['root']}. `treering import .` reads it afresh."
