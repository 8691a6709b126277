"""How a command declares its arguments, and the arguments that several commands share."""

from __future__ import annotations

import os
from argparse import Namespace
from typing import Any, NamedTuple

from treering.service.base import limits

# No real argument can hold a NUL, so the parser puts one in front of text to hide its leading dash from argparse.
DASH_GUARD = "\0"


class Argument(NamedTuple):
    """One argument of a command, as `ArgumentParser.add_argument` takes it."""

    names: tuple[str, ...]
    options: dict[str, Any]


def argument(*names: str, **options: Any) -> Argument:
    """Declares an argument. It takes what `ArgumentParser.add_argument` takes."""
    return Argument(names, options)


def flag(*names: str, help: str) -> Argument:
    """Declares an option that takes no value."""
    return argument(*names, action="store_true", help=help)


def repeated(*names: str, metavar: str, help: str) -> Argument:
    """Declares an option that may be given several times."""
    return argument(*names, action="append", metavar=metavar, help=f"{help} (may be repeated)")


def path_argument(word: str) -> bytes:
    """Converts an argument to a path. A path need not be valid text, so it is kept as bytes."""
    return os.fsencode(word.removeprefix(DASH_GUARD))


def split_commas(values: list[str] | None) -> list[str] | None:
    """Flattens the values of a repeated option, each of which may be several joined by commas."""
    if values is None:
        return None
    return [part.strip() for value in values for part in value.replace("，", ",").split(",") if part.strip()]


def memory_priority(value: str | None) -> str | None:
    """Reads `-p 0` as P0, so that a memory's priority is written like an event's."""
    return f"P{value}" if value and value.isdigit() else value


def agent_name(args: Namespace) -> str | None:
    """Returns the agent that --agent or TREERING_AGENT names, if any."""
    return args.agent or os.environ.get("TREERING_AGENT") or None


def user_name() -> str:
    """Returns the login name, which stands for the user where no agent or author is named."""
    return os.environ.get("USER") or os.environ.get("LOGNAME") or "me"


AGENT = argument("--agent", "--as", metavar="NAME", help="who does the work (default: $TREERING_AGENT)")
ALL_PROJECTS = flag("-a", "--all", help="of every project")
BUDGET = argument("-b", "--budget", type=int, metavar="TOKENS", help=f"the pack's ceiling ({limits.DEFAULT_BUDGET})")
CERTAINTY = argument("--certainty", metavar="LEVEL", help="confirmed, inferred or intuition")
KIND = argument("-k", "--kind", help="fact, decision, constraint, preference, lesson or note")
NAME = argument("name", metavar="ID", help="an id or its prefix, a ref, or a unique part of a title or text")
PEEK = flag("--peek", help="read without reinforcing")
SCOPE = argument("--scope", help="project (with global; the default), global or all")
SCOPE_ALL = argument("-a", "--all", dest="scope", action="store_const", const="all", help="the same as --scope all")
SINCE = argument("--since", metavar="WHEN", help="from this time on: a date, today, yesterday, or a span such as 3d")
TAGS = repeated("-t", "--tag", "--tags", metavar="TAG", help="a tag, or several joined by commas")
UNTIL = argument("--until", metavar="WHEN", help="up to this time, or to the end of this day")
