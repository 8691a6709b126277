"""What a command is: its arguments, and a function that runs with a `CommandContext`."""

from __future__ import annotations

import sys
from argparse import Namespace
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Literal, NamedTuple

from treering.errors import InvalidInput, LimitExceeded
from treering.service.base import limits
from treering.service.cli.arguments import Argument
from treering.service.cli.output import Terminal
from treering.service.client.session import Session
from treering.service.client.transport import Json, SingleUseTransport


class UsageError(InvalidInput):
    """The command line itself is wrong."""


class CommandContext:
    """What a command works with: the terminal, and a session with the service that opens on first use."""

    def __init__(self, terminal: Terminal, project: str | None) -> None:
        self.terminal = terminal
        self.named_project = project

    @cached_property
    def session(self) -> Session:
        """The connection to the service, whose first request starts the service if need be."""
        return Session(project=self.named_project, observer=self.terminal, transport=SingleUseTransport)

    @property
    def project(self) -> str:
        """The project that --project names, or else that of the working folder."""
        return self.session.project

    def is_project_new(self) -> bool:
        """Asks the service whether nothing has been written to the project yet."""
        known = self.session.get("/projects")["projects"]
        return not any(self.project in (each["name"], *each.get("former_names", ())) for each in known)

    def reply(self, data: Json, lines: Iterable[str]) -> None:
        """Prints a result: `data` with --json, and `lines` without."""
        for warning in data.get("warnings", []):
            self.terminal.warn(warning)
        if self.terminal.as_json:
            self.terminal.json(data)
        else:
            self.terminal.lines(lines)

    def text(self, words: list[str], what: str, *, implied_stdin: bool = False) -> str:
        """Joins the words into one text. `-` reads stdin, and with `implied_stdin` so do no words in a pipe."""
        piped = sys.stdin is not None and not sys.stdin.isatty()
        text = self.stdin() if words == ["-"] or (not words and implied_stdin and piped) else " ".join(words)
        if not text.strip():
            raise UsageError(f"The {what} is missing.", "Give it as an argument, or `-` to read it from stdin.")
        return text

    def stdin(self, start: bytes = b"") -> str:
        """Reads all of stdin as text, in whatever encoding it has. `start` has been read from it already."""
        from treering.service.base.text_files import decode

        data = start + (sys.stdin.buffer.read(limits.BODY_BYTES + 1) if sys.stdin else b"")
        if len(data) > limits.BODY_BYTES:
            raise LimitExceeded(f"The input is larger than {limits.BODY_BYTES // 2**20} MB.", "Send it in parts.")
        decoded = decode(data, "The input")
        self.terminal.warn(decoded.warning)
        return decoded.text

    def list_all(self, key: Literal["events", "memories"], **query: object) -> list[Json]:
        """Fetches every page of the events or memories that match the query."""
        return [item for page in self.session.pages(f"/{key}", **query) for item in page[key]]


Handler = Callable[[CommandContext, Namespace], None]


class Command(NamedTuple):
    """A command's arguments and the function that runs it."""

    arguments: tuple[Argument, ...]
    run: Handler


def command(*arguments: Argument) -> Callable[[Handler], Command]:
    """Makes a function a command. Its docstring is shown by --help."""
    return lambda run: Command(arguments, run)
