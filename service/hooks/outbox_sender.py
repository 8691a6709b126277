"""Sends the outbox to the server that the environment names. Hooks start it as a process of its own.

A batch is deleted only once the server has stored it, and a session's batches go in order.
"""

from __future__ import annotations

import hashlib
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from urllib.parse import quote

from filelock import BaseFileLock, FileLock, Timeout

from treering.errors import Forbidden, InvalidInput, LimitExceeded, NotFound, TreeringError, Unauthorized
from treering.service.base.home import Home
from treering.service.base.server_url import Server, remote_server
from treering.service.client.session import Session
from treering.service.local.hook_files import HELD, HELD_SECONDS, KEPT_SECONDS, hook_folder, release_held_prompt
from treering.service.local.outbox import Outbox, queued
from treering.service.text.transcripts.messages import Record, as_record

# Long enough for a server's restart. After that it is left to the next hook.
_RETRY_SECONDS = (1, 2, 4, 8, 15, 30)
_TIMEOUT_SECONDS = 300
_SHORTEST_OUTPUT = 500
_SERVER_FAULT = 500


def main() -> None:
    """Sends what is waiting, and tries again for about a minute while the server cannot take it."""
    if (server := remote_server()) is None:
        return
    outbox = Outbox(Home(), server.url)
    if send(outbox, server):
        return
    with suppress(Timeout), _lock(outbox, "retrying").acquire(blocking=False):  # one process retries for all
        for pause in _RETRY_SECONDS:
            time.sleep(pause)
            if not outbox.waiting() or send(outbox, server):
                return


def send(outbox: Outbox, server: Server) -> bool:
    """Makes one pass over the outbox. Returns False if it is worth trying again soon."""
    with _lock(outbox, "staging"), suppress(OSError):  # on a full disk, sending the batches makes room
        _batch_captures(outbox, server)
    with ExitStack() as locks:
        # One sender works and one waits for each token, however many hooks run while the server hangs.
        slot = hashlib.sha256(server.token.encode()).hexdigest()[:8]
        try:
            with _lock(outbox, f"next-{slot}").acquire(blocking=False):
                locks.enter_context(_lock(outbox, "sending"))
        except Timeout:
            return True
        with closing(Session(server.url, token=server.token, timeout=_TIMEOUT_SECONDS)) as session:
            finished = _deliver_all(outbox, session)
        for path in _older_than(
            [*outbox.home.path.glob("*/*"), *hook_folder(outbox.data).glob("*.screen")], KEPT_SECONDS
        ):
            path.unlink(missing_ok=True)
    return finished


def _batch_captures(outbox: Outbox, server: Server) -> None:
    for path in _older_than(hook_folder(outbox.home).glob(f"*{HELD}"), HELD_SECONDS):
        release_held_prompt(outbox.home, path)
    for path in queued(outbox.home.spool):
        from treering.service.hooks.outbox_batches import queue_batches  # loads pydantic, which a retry can do without

        try:
            queue_batches(outbox, path, server)
        except (ValueError, TypeError, AttributeError, RecursionError):  # one damaged capture holds up no other
            _set_aside(path)


def _set_aside(path: Path) -> None:
    path.replace(path.with_suffix(".refused"))


def _deliver_all(outbox: Outbox, session: Session) -> bool:
    # Another token may be for that project, so its batches stay, and hold up no other project's.
    forbidden: set[str] = set()
    failing: set[tuple[str, str]] = set()
    problem = ""
    for path in queued(outbox.batches):
        batch = _read_batch(path)
        if not batch or batch["project"] in forbidden or (batch["project"], batch["session"]) in failing:
            continue
        try:
            _deliver(session, batch, batch["turns"])
        except TreeringError as error:
            problem = str(error)
            if isinstance(error, Forbidden | NotFound):
                forbidden.add(batch["project"])
            elif isinstance(error, InvalidInput | LimitExceeded):
                _set_aside(path)
            elif error.status == _SERVER_FAULT:
                failing.add((batch["project"], batch["session"]))
            else:
                outbox.set_problem(problem)
                return isinstance(error, Unauthorized)
        else:
            path.unlink(missing_ok=True)
    outbox.set_problem(problem)
    return not failing


def _read_batch(path: Path) -> Record:
    batch = as_record(path.read_text("utf-8", errors="replace"))
    if batch.keys() >= {"project", "session", "turns"}:
        return batch
    _set_aside(path)
    return {}


def _deliver(session: Session, batch: Record, turns: list[list[Record]]) -> None:
    """Posts the turns, dividing them until they fit whatever limit the server or its proxy has."""
    messages = [message for turn in turns for message in turn]
    origin = {name: batch.get(name) for name in ("project", "agent", "line", "cwd")}
    try:
        session.post(f"/sessions/{quote(batch['session'], safe='')}/messages", messages=messages, **origin)
    except LimitExceeded:
        if len(turns) > 1:
            parts = [turns[: len(turns) // 2], turns[len(turns) // 2 :]]
        elif (shorter := _with_shorter_outputs(messages)) != messages:
            parts = [[shorter]]
        elif len(messages) > 1:
            parts = [[messages[: len(messages) // 2]], [messages[len(messages) // 2 :]]]
        else:
            raise
        for part in parts:
            _deliver(session, batch, part)


def _with_shorter_outputs(messages: list[Record]) -> list[Record]:
    """Cuts the middle out of long tool outputs. They are only searched for errors, which are at their ends."""
    outputs = [len(message["content"]) for message in messages if message.get("role") == "tool"]
    end = max(max(outputs, default=0) // 8, _SHORTEST_OUTPUT // 2)
    return [
        message | {"content": f"{message['content'][:end]}\n…\n{message['content'][-end:]}"}
        if message.get("role") == "tool" and len(message["content"]) > 2 * end + 3
        else message
        for message in messages
    ]


def _older_than(paths: Iterable[Path], seconds: float) -> Iterator[Path]:
    for path in list(paths):
        with suppress(FileNotFoundError):
            if time.time() - path.stat().st_mtime > seconds:
                yield path


def _lock(outbox: Outbox, name: str) -> BaseFileLock:
    return FileLock(outbox.home.path / f"{name}.lock")
