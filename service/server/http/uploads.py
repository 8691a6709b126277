"""The routes whose body is a file of any size, which goes to the disk as it arrives."""

from __future__ import annotations

import asyncio
import shutil
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import IO

from starlette.requests import ClientDisconnect, Request
from starlette.types import Scope

from treering.errors import InvalidInput, StorageError
from treering.service.base.scratch_files import needing_room, scratch_file

MEDIA_TYPE = "application/x-ndjson"
DOCUMENTED = {"requestBody": {"required": True, "content": {MEDIA_TYPE: {"schema": {"type": "string"}}}}}
_PATHS = ("/import/file", "/sync/file")
# An upload leaves this much of the disk to the journal.
_SPARE_BYTES = 64 * 2**20
_START_BYTES, _BLOCK_BYTES = 2**11, 2**20


def is_upload(scope: Scope) -> bool:
    """Tells whether a request's route reads the body itself."""
    return scope["method"] == "POST" and scope["path"] in _PATHS


@asynccontextmanager
async def received(request: Request, folder: Path, check_start: Callable[[bytes], None]) -> AsyncIterator[IO[bytes]]:
    """Yields the body as a file, once all of it has come. `check_start` may refuse it by its first bytes."""

    def check_room(size: int) -> None:
        if size >= _BLOCK_BYTES and size > shutil.disk_usage(folder).free - _SPARE_BYTES:
            raise StorageError("The service's disk has no room for the file. Nothing was changed.", "Free some space.")

    def write(block: bytes) -> None:
        check_room(len(block))
        file.write(block)

    length = request.headers.get("content-length", "")
    with needing_room(), scratch_file(folder) as file:
        check_room(int(length) if length.isdecimal() else 0)
        waiting, is_checked = bytearray(), False
        try:
            async for chunk in request.stream():
                waiting += chunk
                if not is_checked and (is_checked := len(waiting) >= _START_BYTES):
                    check_start(bytes(waiting[:_START_BYTES]))
                if len(waiting) >= _BLOCK_BYTES:
                    await asyncio.to_thread(write, bytes(waiting))
                    waiting.clear()
        except ClientDisconnect:
            raise InvalidInput("The file broke off. Nothing was changed.", "Send it again.") from None
        if not is_checked:
            check_start(bytes(waiting))
        file.write(waiting)
        yield file
