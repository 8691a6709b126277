"""Says on stderr what the benchmark is doing: one changing line on a terminal, occasional lines in a log."""

from __future__ import annotations

import sys
import time

_LOG_SECONDS = 15


class Progress:
    def __init__(self) -> None:
        self._began = self._said_at = time.monotonic()
        self._activity = ""

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    def __call__(self, activity: str, done: int | None = None, total: int | None = None) -> None:
        live, new = sys.stderr.isatty(), activity != self._activity
        if not (live or new or time.monotonic() - self._said_at > _LOG_SECONDS):
            return
        minutes, seconds = divmod(int(self.seconds), 60)
        line = f"[{minutes}:{seconds:02}] {activity}" + ("" if done is None else f": {done:,} of {total:,}")
        print("\033[F\033[K" * (live and not new) + line, file=sys.stderr, flush=True)
        self._activity, self._said_at = activity, time.monotonic()
