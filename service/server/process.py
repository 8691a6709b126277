"""The service process: takes the data folder's lock, listens, and serves until told to stop."""

from __future__ import annotations

import gc
import logging
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING

from filelock import lock_descriptor

from treering import __version__, portable
from treering.errors import Conflict, InvalidInput, TreeringError
from treering.service.base.address import HOST, Address, find_address, publish_address
from treering.service.base.build import installed_build
from treering.service.base.home import Home, create_data_folder, unusable_folder_error
from treering.service.client.launcher import Launcher
from treering.service.server import logs
from treering.service.server.endpoint import open_endpoint
from treering.service.server.listener import reachable_at

if TYPE_CHECKING:
    from treering.service.app import Application
    from treering.service.base.config import Config

log = logging.getLogger("treering")

_LOCK_WAIT_SECONDS = 5
_WATCH_SECONDS = 2
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, portable.HANG_UP)


def serve(
    home: Home,
    port: int | None = None,
    *,
    host: str | None = None,
    detached: bool = False,
    announce: Callable[[Address], None] = lambda address: None,
) -> None:
    """Runs the service in the foreground until a signal ends it. Port 0 is the usual one; `announce` learns which."""
    os.umask(0o077)
    # The matrices are small, and BLAS threads that spin between them would take the encoder's core.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Until it answers, the service has acknowledged nothing, and may end as it would in a crash. An exception from the
    # handler is not safe: inside an import it can be swallowed, or leave a lock held for which another thread waits.
    _on_stop_signal(partial(os._exit, 0))
    with _masking_errors(), ExitStack() as stack:
        config = _load_settings(home, host, detached)
        logs.configure(config.log_format, config.log_level)
        try:
            create_data_folder(home)
            if config.needs_tokens and not detached:
                _displace_detached(home)
            lock = stack.enter_context(home.lock.open("a"))
            _acquire(lock, home)
            endpoint = open_endpoint(home, config.host, config.port if port is None else port)
            listener = stack.enter_context(endpoint.listener)
            key = endpoint.key if config.needs_tokens else ""
            local_host, bound_port = reachable_at(listener)
            address = Address(
                os.getpid(), bound_port, __version__, installed_build(), detached, local_host, key, config.backend
            )
            stack.callback(_AddressPublisher(home, address, lock).withdraw)
        except OSError as error:
            raise unusable_folder_error(home, error) from None

        def report_address() -> None:
            bound = address._replace(host=listener.getsockname()[0])
            log.info("Treering %s serves %s at %s (pid %d)", __version__, home.path, bound.url, address.pid)
            announce(address)

        # Elsewhere the start may still be refused for want of a token, which only the opened store can tell.
        if config.on_loopback:
            report_address()
        app = stack.enter_context(closing(_open(home, config)))
        if endpoint.notice:
            log.warning("%s", endpoint.notice)
            app.maintenance.notices.append(endpoint.notice)
        if not config.on_loopback:
            _require_a_token(app)
            report_address()
        _run(app, listener, key)
    log.info("Stopped")


def _on_stop_signal(action: Callable[[], object]) -> None:
    for number in _STOP_SIGNALS:
        if number != portable.HANG_UP or signal.getsignal(number) != signal.SIG_IGN:  # nohup is respected
            signal.signal(number, lambda number, frame: action())


@contextmanager
def _masking_errors() -> Iterator[None]:
    """Replaces an unexpected error, whose message may quote the journal, before the CLI prints it into the log."""
    try:
        yield
    except (TreeringError, OSError):
        raise
    except Exception as error:
        if os.environ.get("TREERING_DEBUG"):
            raise
        log.exception("The service failed.")
        fix = "Run `treering doctor`, and please report it; with TREERING_DEBUG=1 the error is shown whole."
        raise TreeringError(f"The service failed ({type(error).__name__}).", fix) from None


def _load_settings(home: Home, host: str | None, detached: bool) -> Config:
    """Loads the settings. Overrides go through the environment, since the application loads them again itself."""
    from treering.service.base.config import load_config

    if host is not None:
        os.environ["TREERING_HOST"] = host or " "
    if detached:
        # Only `treering serve` opens the store to the network, and no balancer waits for this one to drain.
        tokens = str(load_config(home).needs_tokens)
        os.environ.update(TREERING_HOST=HOST, TREERING_REQUIRE_TOKENS=tokens, TREERING_SHUTDOWN_NOTICE="0")
    return load_config(home)


def _displace_detached(home: Home) -> None:
    """Stops a service that a command started, as `treering token create` does just before a team's server starts."""
    if (holder := find_address(home)) and holder.detached:
        log.info("Taking over from the service that a command started (pid %d)", holder.pid)
        Launcher(home).stop()


def _open(home: Home, config: Config) -> Application:
    from treering.embeddings.encoder.loader import preload

    if config.runtime == "onnx":
        preload(config.model)
    # This takes a second to import. Clients already have the address, and their connections queue meanwhile.
    with _uncollected():
        from treering.service.app import Application

    return Application(home)


def _require_a_token(app: Application) -> None:
    if not app.tokens.any_valid():
        raise InvalidInput(
            f"Serving on {app.config.host} needs tokens, and this store has no valid one.",
            "Make one with `treering token create`, then start again.",
        )


def _run(app: Application, listener: socket.socket, owner_key: str) -> None:
    # A question gives up the interpreter at many short native calls, and must not wait long for it during an import.
    sys.setswitchinterval(0.0002)
    with _uncollected():
        from treering.service.server.uvicorn_server import WebServer

        app.start()
        server = WebServer(app, owner_key)
    threading.Thread(target=_freeze_heap_when, args=(app.ready,), daemon=True).start()
    _on_stop_signal(server.stop)
    server.run(sockets=[listener])


@contextmanager
def _uncollected() -> Iterator[None]:
    """Spares the garbage collector a block that makes a great many lasting objects, as imports do."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _freeze_heap_when(ready: threading.Event) -> None:
    """Hides the loaded store from the garbage collector, which would otherwise walk it during some request."""
    ready.wait()
    gc.freeze()


def _acquire(lock: IO[str], home: Home) -> None:
    """Takes the folder's lock. It waits briefly for a holder without an address, which is starting or leaving."""
    deadline = time.monotonic() + _LOCK_WAIT_SECONDS
    # Not a `FileLock`: the open file shows later whether it was deleted, and from Python 3.12 that class adds an audit
    # hook, which would run inside every request.
    while not lock_descriptor(lock.fileno(), blocking=False):
        if holder := find_address(home):
            raise Conflict(
                f"{home.path} is already served by pid {holder.pid} on port {holder.port}.",
                "Use that service, or end it with `treering stop`.",
                pid=holder.pid,
                port=holder.port,
            )
        if time.monotonic() > deadline:
            raise Conflict(f"Another process holds {home.lock}.", "End it, or set TREERING_HOME to another folder.")
        time.sleep(0.05)


class _AddressPublisher:
    """Keeps the address published, and ends the service if its data folder is deleted under it."""

    def __init__(self, home: Home, address: Address, lock: IO[str]) -> None:
        self._home = home
        self._address = address
        self._lock = lock
        self._published = publish_address(home, address)
        self._withdrawn = threading.Event()
        self._watcher = threading.Thread(target=self._watch, name="address-publisher", daemon=True)
        self._watcher.start()

    def withdraw(self) -> None:
        """Removes the address, and releases the folder's lock."""
        self._withdrawn.set()
        self._watcher.join()
        # Windows deletes no open file. There the address is void once this process has ended.
        if _is_at(self._published, self._home.address):
            with suppress(OSError):
                self._home.address.unlink()
        # Clients take the release of the address to mean that the folder is free.
        self._lock.close()
        self._published.close()

    def _watch(self) -> None:
        while not self._withdrawn.wait(_WATCH_SECONDS):
            if not _is_at(self._lock, self._home.lock):
                log.warning("%s was deleted or moved, so the service is stopping", self._home.lock)
                os.kill(os.getpid(), signal.SIGTERM)
                return
            if not _is_at(self._published, self._home.address):
                with suppress(OSError):
                    lost, self._published = self._published, publish_address(self._home, self._address)
                    lost.close()


def _is_at(file: IO[str], path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(file.fileno()), path.stat())
    except OSError:
        return False
