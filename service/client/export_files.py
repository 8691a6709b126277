"""Fetches and sends exports as streams. A server of an earlier release is given the text in a JSON request."""

from __future__ import annotations

import codecs
import os
from collections.abc import Callable
from typing import IO

from treering.errors import LimitExceeded, NotFound, StorageError
from treering.service.base import limits
from treering.service.base.line_files import is_export
from treering.service.base.text_files import decode
from treering.service.client.session import Session
from treering.service.client.transport import Json

# A smaller export travels with the other files of an import.
STREAMED_BYTES = 2**20


def fetch(session: Session, project: str | None, write: Callable[[bytes], object]) -> Json:
    """Hands an export to `write` block by block, and returns its counts."""
    try:
        return session.transport.download("/export/file", {"project": project}, write)
    except (NotFound, StorageError):  # an earlier release, or a full disk, which must not keep the records in
        reply = session.get("/export", project=project)
    write(reply.pop("text").encode())
    return reply


def is_large_export(start: bytes) -> bool:
    """Tells by the first `STREAMED_BYTES` of a file whether it is an export to stream. It must be in UTF-8."""
    try:
        return len(start) >= STREAMED_BYTES and is_export(codecs.getincrementaldecoder("utf-8")().decode(start))
    except UnicodeDecodeError:
        return False


def send(session: Session, project: str, name: str, file: IO[bytes], *, wait: bool) -> Json:
    """Imports an open export, closes it, and returns the report."""
    with file:
        try:
            return session.transport.upload("/import/file", {"project": project, "name": name, "wait": wait}, file)
        except (NotFound, LimitExceeded) as error:  # an earlier release may count the file's values before it routes
            if file.seek(0, os.SEEK_END) > limits.BODY_BYTES:
                cause = f"The server does not take {name}: {error.cause}"
                raise LimitExceeded(cause, "A server of this release takes an export of any size.") from None
            file.seek(0)
            text = decode(file.read(), name).text
    return session.post("/import", project=project, files=[{"name": name, "text": text}], wait=wait)
