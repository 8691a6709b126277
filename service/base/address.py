"""The address file, by which clients find the data folder's running service.

The service holds a lock on this file for as long as it lives. The kernel drops the lock however the process ends, so a
file left by `kill -9` is known to be stale even when its pid or port now belongs to something else.

The lock is a plain `flock`, because `filelock` has no shared lock: two clients that probed at once would each take the
other for the service. Importing it would also add over half to a hook's processor time.

Windows has no such lock, and a locked file could not be read there. The file counts while the process that wrote it
lives, and a later process with the same pid is known by having started after the file was written.
"""

from __future__ import annotations

import json
import os
import sys
from typing import IO, NamedTuple

from treering.atomic import draft_of
from treering.service.base.home import Home, unusable_folder_error
from treering.service.base.server_url import (
    Server,
)

if sys.platform != "win32":
    import fcntl

HOST = "127.0.0.1"
_CLOCK_SLACK_SECONDS = 2  # some file systems round times by so much


class Address(NamedTuple):
    """What a running service publishes about itself."""

    pid: int
    port: int
    version: str
    build: str
    detached: bool
    """Started by a client, which may therefore replace it."""
    host: str = HOST
    """Where this machine reaches it."""
    key: str = ""
    """The owner's token, if the service requires tokens."""
    backend: str = ""
    """Where its store lies, in words."""

    @property
    def url(self) -> str:
        """The service's base URL."""
        return f"http://{f'[{self.host}]' if ':' in self.host else self.host}:{self.port}"

    @property
    def server(self) -> Server:
        """The service's URL together with the owner's token."""
        return Server(self.url, self.key)


def publish_address(home: Home, address: Address) -> IO[str]:
    """Writes the address, which counts for as long as the returned file stays open."""
    fields = address._asdict() | {"url": address.url}
    with draft_of(home.address, json.dumps(fields).encode(), durable=False) as draft:
        if sys.platform == "win32":
            file = draft.replace(home.address).open(encoding="utf-8")
        else:
            file = draft.open("r+", encoding="utf-8")
            fcntl.flock(file, fcntl.LOCK_EX)
            draft.replace(home.address)
    return file


def find_address(home: Home) -> Address | None:
    """Returns the address of the running service, or None if there is none."""
    try:
        with home.address.open(encoding="utf-8") as file:
            if not is_held(file):
                return None
            fields = json.load(file)
            return Address(**{name: fields[name] for name in Address._fields if name in fields})
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
        return None
    except OSError as error:
        raise unusable_folder_error(home, error) from None


def is_held(file: IO[str]) -> bool:
    """Whether a service still holds its lock on this open address file."""
    if sys.platform == "win32":
        import psutil

        try:
            writer = psutil.Process(json.load(file)["pid"])
            return bool(writer.create_time() <= os.fstat(file.fileno()).st_mtime + _CLOCK_SLACK_SECONDS)
        except psutil.Error:
            return False
        finally:
            file.seek(0)
    else:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        fcntl.flock(file, fcntl.LOCK_UN)
        return False
