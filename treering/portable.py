"""The system calls that Windows lacks, each with its counterpart there. Hooks import this module, so it stays light."""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress

if sys.platform == "win32":
    HANG_UP, KILL = signal.SIGBREAK, signal.SIGTERM
    # A flag for `os.open`, without which Windows rewrites line ends.
    BINARY = os.O_BINARY
    # The `creationflags` that go with `start_new_session`: CREATE_NEW_PROCESS_GROUP and CREATE_NO_WINDOW.
    NEW_SESSION = 0x200 | 0x8000000
else:
    HANG_UP, KILL = signal.SIGHUP, signal.SIGKILL
    BINARY = NEW_SESSION = 0


def write_at(descriptor: int, data: bytes | memoryview, offset: int) -> int:
    """Writes at an offset, and returns how many bytes were taken. One thread may use the descriptor at a time."""
    if sys.platform == "win32":
        os.lseek(descriptor, offset, os.SEEK_SET)
        return os.write(descriptor, data)
    return os.pwrite(descriptor, data, offset)


def read_at(descriptor: int, size: int, offset: int) -> bytes:
    """Reads at an offset, and less than `size` at the file's end. One thread may use the descriptor at a time."""
    if sys.platform == "win32":
        os.lseek(descriptor, offset, os.SEEK_SET)
        return os.read(descriptor, size)
    return os.pread(descriptor, size, offset)


def is_own(status: os.stat_result) -> bool:
    """Tells whether a file belongs to this user. On Windows the status names no owner, so every file does."""
    return sys.platform == "win32" or status.st_uid == os.getuid()


def signal_session(pid: int, number: int) -> None:
    """Signals a process that was started in a new session, and those that it has started, if any still runs."""
    if sys.platform == "win32":
        import psutil

        with suppress(psutil.Error):
            for process in [*psutil.Process(pid).children(recursive=True), psutil.Process(pid)]:
                with suppress(psutil.Error):
                    process.kill()
    else:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, number)


def lower_priority(pid: int, niceness: int) -> None:
    """Makes a process yield the processor to others, if it still runs."""
    if sys.platform == "win32":
        import psutil

        with suppress(psutil.Error):
            psutil.Process(pid).nice(psutil.BELOW_NORMAL_PRIORITY_CLASS)
    else:
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, pid, niceness)


def call_after(seconds: float, function: Callable[[], object]) -> None:
    """Calls a function after a time, whatever the main thread is waiting for. A process has one such timer."""
    if sys.platform == "win32":
        import threading

        timer = threading.Timer(seconds, function)
        timer.daemon = True
        timer.start()
    else:
        signal.signal(signal.SIGALRM, lambda *_: function())
        signal.setitimer(signal.ITIMER_REAL, seconds)
