"""The `export` command, which writes a store or a project as a file that `import` reads."""

from __future__ import annotations

import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from treering.atomic import draft_of, replace_file
from treering.errors import StorageError
from treering.service.cli.arguments import argument, path_argument
from treering.service.cli.command import CommandContext, command
from treering.service.cli.views import sizes
from treering.service.client import export_files


@command(argument("file", nargs="?", type=path_argument, metavar="FILE", help="where to write it (default: stdout)"))
def export(context: CommandContext, args: Namespace) -> None:
    """Write the whole store, or with --project one project, as JSON Lines that `treering import` reads.

    It holds everything, captured sessions included. To share with a team, use `treering sync`.
    """
    session, project = context.session, context.named_project
    if args.file in (None, b"-"):
        if context.terminal.as_json:
            context.terminal.json(session.get("/export", project=project))
        else:
            export_files.fetch(session, project, sys.stdout.buffer.write)
            sys.stdout.buffer.flush()
        return
    path = Path(os.fsdecode(args.file)).expanduser()
    if path.exists() and not path.is_file():
        with path.open("wb") as file:  # a pipe or a device is written to, not replaced
            counts = export_files.fetch(session, project, file.write)
    else:
        with _explained(real := path.resolve()), draft_of(real, b"", durable=False) as draft:
            with draft.open("wb") as file:
                counts = export_files.fetch(session, project, file.write)
            draft.replace(real)
    context.reply(counts | {"file": str(path)}, [f"Exported {sizes(counts, ' and ')} to {path}."])


def write_file(path: Path, text: str, mode: int) -> None:
    """Writes a file whole or not at all, and words a failure for the user."""
    with _explained(path):
        replace_file(path, text.encode(), mode=mode, durable=False)


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StorageError(f"{path} cannot be written: {error.strerror}.", "Check its folder, and try again.") from None
