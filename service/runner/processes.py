"""Supervises one child process: its time and its kept output are bounded, and nothing of it outlives the caller."""

from __future__ import annotations

import os
import selectors
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Literal

from treering import portable
from treering.errors import InvalidInput
from treering.service.base.server_url import without_token

_HEAD_BYTES = 64 * 2**10
_TAIL_BYTES = 2 * 2**20
_GRACE_SECONDS = 3.0
_POLL_SECONDS = 0.05
# Its stdin closes when the caller dies, however it dies. SIGTERM comes first, so that an agent can end its own tools.
_WATCHDOG = """
read group || exit
read finished && exit
kill -s TERM -- "-$group" || exit
for _ in 1 2 3 4 5 6 7 8 9 10; do kill -s 0 -- "-$group" || exit; sleep 0.1; done
kill -s KILL -- "-$group"
"""

Ending = Literal["exited", "timeout", "stopped"]


class CannotStart(InvalidInput):
    """The program is missing, or the system cannot run it."""


@dataclass(frozen=True)
class ProcessResult:
    """How a supervised process ended, and what it printed."""

    ending: Ending
    status: int
    stdout: str
    stderr: str


class _BoundedOutput:
    """Keeps the start and the end of a stream of any length."""

    def __init__(self) -> None:
        self._kept = bytearray()
        self._dropped = 0

    def add(self, data: bytes) -> None:
        """Takes the next chunk, and drops from the middle what no longer fits."""
        self._kept += data
        if len(self._kept) > _HEAD_BYTES + 2 * _TAIL_BYTES:
            self._dropped += len(self._kept) - _HEAD_BYTES - _TAIL_BYTES
            del self._kept[_HEAD_BYTES:-_TAIL_BYTES]

    def text(self) -> str:
        """Decodes what was kept, with a note of how much was dropped."""
        gap = f"\n[{self._dropped:,} bytes left out]\n".encode() if self._dropped else b""
        data = bytes(self._kept[:_HEAD_BYTES] + gap + self._kept[_HEAD_BYTES:])
        return data.decode("utf-8-sig", errors="replace")


def require_posix() -> None:
    """Refuses Windows, which lacks the shell and the process groups by which executors are kept in check."""
    if sys.platform == "win32":
        raise CannotStart("Executors cannot be run on Windows.", "Run this command in WSL.")


def supervise(
    words: Sequence[str],
    *,
    cwd: str | os.PathLike[str],
    variables: Mapping[str, str],
    stdin: IO[bytes] | None = None,
    seconds: float,
    stopped: Callable[[], bool] = lambda: False,
    on_output: Callable[[bytes], None] = lambda data: None,
    keep_open: Sequence[int] = (),
) -> ProcessResult:
    """Runs a command in a process group of its own, until it exits, `seconds` pass or `stopped` returns True.

    The descriptors in `keep_open` stay open until that group is gone, even if the caller is killed.
    """
    require_posix()
    quiet = subprocess.DEVNULL
    with subprocess.Popen(
        ["/bin/sh", "-c", _WATCHDOG],
        stdin=subprocess.PIPE,
        stdout=quiet,
        stderr=quiet,
        bufsize=0,
        cwd="/",
        pass_fds=keep_open,
        start_new_session=True,
    ) as watchdog:
        assert watchdog.stdin
        try:
            process = subprocess.Popen(
                words,
                stdin=stdin or quiet,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                cwd=cwd,
                env={**os.environ, **variables, "PWD": str(Path(cwd).absolute())},
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            cause = f"{words[0]} cannot be started: {getattr(error, 'strerror', None) or error}."
            raise CannotStart(cause, "If it is a script, check its #! line or name its interpreter.") from None
        with process, selectors.DefaultSelector() as selector:
            out, err = _BoundedOutput(), _BoundedOutput()
            try:
                watchdog.stdin.write(b"%d\n" % process.pid)
                for stream, output in (process.stdout, out), (process.stderr, err):
                    assert stream
                    selector.register(stream, selectors.EVENT_READ, output)
                ending = _wait(process, selector, time.monotonic() + seconds, stopped, on_output)
            finally:
                _terminate(process, selector)
                with suppress(BrokenPipeError):
                    watchdog.stdin.write(b"\n")
    return ProcessResult(ending, process.returncode, without_token(out.text()), without_token(err.text()))


def _wait(
    process: subprocess.Popen[bytes],
    selector: selectors.BaseSelector,
    deadline: float,
    stopped: Callable[[], bool],
    on_output: Callable[[bytes], None],
) -> Ending:
    # The exit decides, not the end of the output: a child left in the background may hold the pipes open.
    while process.poll() is None:
        if stopped():
            return "stopped"
        if time.monotonic() > deadline:
            return "timeout"
        if data := _read(selector, _POLL_SECONDS):
            on_output(data)
    return "exited"


def _read(selector: selectors.BaseSelector, seconds: float) -> bytes:
    data = b""
    for key, _ in selector.select(seconds if selector.get_map() else seconds / 10):
        if chunk := os.read(key.fd, 2**20):
            key.data.add(chunk)
            data = chunk
        else:
            selector.unregister(key.fileobj)
    return data


def _terminate(process: subprocess.Popen[bytes], selector: selectors.BaseSelector) -> None:
    for number in (signal.SIGTERM, portable.KILL):
        portable.signal_session(process.pid, number)
        deadline = time.monotonic() + _GRACE_SECONDS
        while process.poll() is None and time.monotonic() < deadline:
            _read(selector, _POLL_SECONDS)
    deadline = time.monotonic() + _GRACE_SECONDS
    while _read(selector, 0) and time.monotonic() < deadline:
        pass
