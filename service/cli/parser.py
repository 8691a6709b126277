"""Parses the words of a command line into a command and its arguments, and words the top-level help."""

from __future__ import annotations

import argparse
import re
from typing import Any, NoReturn

from treering.service.cli import registry
from treering.service.cli.arguments import DASH_GUARD
from treering.service.cli.command import Command, UsageError

_DASHED_PROSE = re.compile(r"-[^=\s]*\s")


class _CommandParser(argparse.ArgumentParser):
    """An argument parser that raises `UsageError` where argparse would print and exit."""

    def error(self, message: str) -> NoReturn:
        message = message.replace(DASH_GUARD, "")
        raise UsageError(f"{message[0].upper()}{message[1:]}.", f"See `{self.prog} --help`.")


def options_of(words: list[str]) -> list[str]:
    """Returns the words before `--`, after which everything is text."""
    return words[: words.index("--")] if "--" in words else words


def split_command(words: list[str]) -> tuple[str | None, list[str]]:
    """Returns the command's name and the other words. Options may come before the name."""
    for index, word in enumerate(words):
        if not word.startswith("-") and words[index - 1 : index] != ["--project"]:
            return word, words[:index] + words[index + 1 :]
    return None, words


def parse(name: str, words: list[str]) -> tuple[Command, argparse.Namespace]:
    """Loads the named command and parses its arguments, among which options may stand anywhere."""
    if name not in registry.COMMANDS:
        from difflib import get_close_matches

        guess = "".join(f"Did you mean `treering {near}`? " for near in get_close_matches(name, registry.COMMANDS, 1))
        raise UsageError(f"There is no command {name[:80]!r}.", f"{guess}See `treering --help`.")
    command = registry.load(name)
    parser = _CommandParser(
        prog=f"treering {name}",
        description=(command.run.__doc__ or "").replace("\n    ", "\n"),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add_arguments(parser, command)

    options = options_of(words)
    guarded = [DASH_GUARD + word if _DASHED_PROSE.match(word) else word for word in options]
    guarded += [DASH_GUARD + word for word in words[len(options) + 1 :]]
    parsed = parser.parse_intermixed_args(guarded)
    return command, argparse.Namespace(**{key: _as_text(value) for key, value in vars(parsed).items()})


def add_arguments(parser: argparse.ArgumentParser, command: Command) -> list[argparse.Action]:
    """Gives a parser the command's own arguments, and the two that every command takes."""
    return [
        *(parser.add_argument(*argument.names, **argument.options) for argument in command.arguments),
        parser.add_argument("--project", metavar="NAME", help="the project (default: this repository's)"),
        parser.add_argument("--json", action="store_true", help="print JSON, errors too"),
    ]


def overview() -> list[str]:
    """Returns the lines of `treering --help`."""
    lines = [
        "usage: treering COMMAND [ARGUMENTS] [--project NAME] [--json]",
        "",
        "The memory that coding agents share across sessions and projects.",
    ]
    for heading, commands in registry.GROUPS.items():
        lines += ["", f"{heading}:", *(f"  {name:<10} {summary}" for name, (_, summary) in commands.items())]
    return [*lines, "", "`treering COMMAND --help` describes a command, and `treering --version` gives the version."]


def _as_text(value: Any) -> Any:
    if isinstance(value, list):
        return [_as_text(item) for item in value]
    if not isinstance(value, str):
        return value
    try:
        # Under an ASCII locale, UTF-8 arguments arrive as escaped bytes.
        return value.removeprefix(DASH_GUARD).encode(errors="surrogateescape").decode()
    except UnicodeError:
        raise UsageError(
            f"The argument {value[:40]!a} is not valid UTF-8.", "Use a UTF-8 locale, or pipe the text in with `-`."
        ) from None
