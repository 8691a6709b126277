"""All that the command line prints: results on stdout; warnings, hints and progress on stderr."""

from __future__ import annotations

import io
import json
import os
import re
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Literal, TextIO

from treering.service.client.launcher import Observer

Style = Literal["bold", "dim", "red", "green", "yellow", "cyan"]

_CODES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "cyan": 36}
# Control characters, and the overrides that reorder what a line shows.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
# Styles travel as lone surrogates, which stored text cannot hold, and become escapes only after it is made safe.
_STYLE_BASE = 0xD800
_STYLE_MARK = re.compile("[\ud800-\ud83f]")
_QUIET_SECONDS = 1.0
_PIPE_PROGRESS_SECONDS = 5.0


def paint(text: str, style: Style) -> str:
    """Marks text with a style, which `Terminal` turns into colour on a screen and drops elsewhere."""
    return f"{chr(_STYLE_BASE + _CODES[style])}{text}{chr(_STYLE_BASE)}" if text else ""


class Terminal(Observer):
    """The command's stdout and stderr. It strips control characters, which stored text may hold."""

    def __init__(self, as_json: bool) -> None:
        self.as_json = as_json
        self._out = _tolerant(sys.stdout)
        self._err = _tolerant(sys.stderr)
        self._warned: set[str] = set()
        self._progress_due: float | None = None
        self._progress_shown = ""

    def lines(self, lines: Iterable[str]) -> None:
        """Prints lines of a result on stdout."""
        text = "".join(line + "\n" for line in lines)
        self._clear_progress()
        self._out.write(_render(text, self._out))
        self._out.flush()

    def json(self, data: object) -> None:
        """Prints a result as JSON on stdout, indented on a screen."""
        unicode = (self._out.encoding or "").lower().replace("-", "") == "utf8"
        text = json.dumps(data, ensure_ascii=not unicode, indent=2 if self._out.isatty() else None)
        self._clear_progress()
        self._out.write(_UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text) + "\n")
        self._out.flush()

    def error(self, text: str) -> None:
        """Prints an error on stderr."""
        self._print_stderr(f"{paint('error:', 'red')} {text}")

    def warn(self, text: str | None) -> None:
        """Prints a warning on stderr, unless it is empty or has been printed already."""
        if text and text not in self._warned:
            self._warned.add(text)
            self._print_stderr(f"{paint('warning:', 'yellow')} {text}")

    def hint(self, text: str) -> None:
        """Prints a remark for people on stderr, such as what to try next. It is left out with --json."""
        if not self.as_json:
            self._print_stderr(paint(text, "dim"))

    def progress(self, text: str) -> None:
        """Shows the state of long work: one line rewritten on a screen, and a line now and then in a pipe.

        Quick work shows nothing. An empty text says that the work is over.
        """
        now = time.monotonic()
        if not text:
            self._clear_progress()
            self._progress_due = None
        elif self._progress_due is None:
            self._progress_due = now + _QUIET_SECONDS
        elif now >= self._progress_due and text != self._progress_shown:
            if is_screen(self._err):
                width = os.get_terminal_size(self._err.fileno()).columns or 80
                self._write_stderr("\r\x1b[K" + _render(" ".join(text.split())[: width - 1], self._err))
            else:
                self._print_stderr(text)
                self._progress_due = now + _PIPE_PROGRESS_SECONDS
            self._progress_shown = text

    def can_ask(self) -> bool:
        """Says whether somebody is there to answer a question."""
        return bool(sys.stdin and sys.stdin.isatty() and self._err.isatty())

    def confirm(self, question: str) -> bool:
        """Asks a yes-or-no question. Returns False when there is nobody to ask."""
        if not self.can_ask():
            return False
        self._write_stderr(_render(f"{question} [y/N] ", self._err))
        return sys.stdin.readline().strip().lower() in ("y", "yes")

    def _print_stderr(self, text: str) -> None:
        self._clear_progress()
        self._write_stderr(_render(text, self._err) + "\n")

    def _clear_progress(self) -> None:
        if self._progress_shown and is_screen(self._err):
            self._write_stderr("\r\x1b[K")
        self._progress_shown = ""

    def _write_stderr(self, text: str) -> None:
        with suppress(OSError):  # a closed stderr must not fail the command
            self._err.write(text)
            self._err.flush()


def _tolerant(stream: TextIO | None) -> TextIO:
    """Makes a stream escape the characters that it cannot encode, and stands in for a closed one."""
    if isinstance(stream, io.TextIOWrapper):
        # A pipe on Windows would get the ANSI code page, whereas agents read UTF-8.
        stream.reconfigure(encoding="utf-8" if sys.platform == "win32" else None, errors="backslashreplace")
    return stream or io.StringIO()


def is_screen(stream: TextIO) -> bool:
    """Says whether a stream is a terminal that understands escape sequences."""
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def _render(text: str, stream: TextIO) -> str:
    coloured = is_screen(stream) and not os.environ.get("NO_COLOR")
    return _STYLE_MARK.sub(
        lambda mark: f"\x1b[{ord(mark[0]) - _STYLE_BASE}m" if coloured else "", _UNSAFE.sub("", text)
    )
