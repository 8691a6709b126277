"""Runs one command, and turns every failure into a message and an exit code."""

from __future__ import annotations

import os
import sys
from contextlib import suppress

from treering import __version__
from treering.errors import InvalidInput, TreeringError
from treering.service.cli import parsing
from treering.service.cli.command import Command, Context, UsageError
from treering.service.cli.terminal import Terminal

FAILED = 1
MISUSED = 2
INTERRUPTED = 130


def dispatch(words: list[str]) -> int:
    terminal = Terminal(as_json="--json" in parsing.options_of(words))
    try:
        _run(words, terminal)
    except KeyboardInterrupt:
        terminal.progress("")
        return INTERRUPTED
    except BrokenPipeError:  # the reader has all it wants, as with `| head`
        _discard_stdout()
    except TreeringError as error:
        return _fail(terminal, error)
    except OSError as error:
        return _fail(
            terminal, TreeringError(f"{error.filename or 'Input or output'} failed: {error.strerror or error}.")
        )
    except Exception as error:
        if os.environ.get("TREERING_DEBUG"):
            raise
        cause = f"Unexpected {type(error).__name__}: {error}."
        return _fail(terminal, TreeringError(cause, "Set TREERING_DEBUG=1 to see where, and please report it."))
    return 0


def _run(words: list[str], terminal: Terminal) -> None:
    name, rest = parsing.split_command(words)
    if name == "help":
        name, rest = parsing.split_command([*rest, "--help"])
    if name is not None:
        command, args = parsing.parse(name, rest)
        try:
            command.run(Context(terminal, args.project), args)
        except InvalidInput as error:
            raise _in_terms_of_options(error, name, command) from None
    elif {"--version", "-V"} & set(rest):
        Context(terminal, None).reply({"version": __version__}, [f"treering {__version__}"])
    elif not rest or {"--help", "-h"} & set(rest):
        terminal.lines(parsing.overview())
    else:
        raise UsageError("No command is given.", "See `treering --help`.")


def _in_terms_of_options(error: InvalidInput, name: str, command: Command) -> InvalidInput:
    """The service names a bad field as its HTTP callers know it."""
    if "/openapi.json" not in error.fix:
        return error
    cause = error.cause
    for argument in command.arguments:
        for option in argument.names:
            if option.startswith("--"):
                cause = cause.replace(f"`{option[2:].replace('-', '_')}`", option)
    return UsageError(cause, f"See `treering {name} --help`.", **error.extra)


def _fail(terminal: Terminal, error: TreeringError) -> int:
    terminal.error(str(error))
    problem = {
        "title": error.title,
        "status": error.status,
        "detail": str(error),
        "cause": error.cause,
        "fix": error.fix,
    }
    try:
        if terminal.as_json:
            terminal.json(problem | error.extra)
        terminal.lines([])
    except OSError:
        _discard_stdout()
    return MISUSED if isinstance(error, UsageError) else FAILED


def _discard_stdout() -> None:
    """Otherwise Python tries the failed write again on its way out, and complains."""
    with suppress(OSError):
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
