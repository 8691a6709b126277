"""Tells a write that is sent again from one that differs only in a secret, although both read the same once redacted.

A digest of the original would let whoever has it guess a password. So it is keyed at random, lives only in this
process's memory and only briefly, and is dropped at the first write that does not match: a caller gets one wrong guess.
"""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property

from treering.service.base import limits

_KEY = os.urandom(32)


class _Request:
    def __init__(self) -> None:
        self.digests: set[bytes] = set()
        self.at = time.monotonic()

    @cached_property
    def originals(self) -> frozenset[bytes]:
        """The digests as they were when the request had been validated, whatever its use case redacts later."""
        return frozenset(self.digests)


_current: ContextVar[_Request | None] = ContextVar("redacted_request", default=None)
_stored_by: dict[str, _Request] = {}  # by the id of the record, oldest first
_lock = threading.Lock()


@contextmanager
def one_request() -> Iterator[None]:
    """Counts all that is redacted inside the block as one request."""
    token = _current.set(_Request())
    try:
        yield
    finally:
        _current.reset(token)


def note_original(text: str) -> None:
    """Notes a text of the present request from which a secret was taken."""
    if request := _current.get():
        import hmac  # here, so that a hook does not load it

        request.digests.add(hmac.digest(_KEY, text.encode(errors="replace"), "sha256"))


def note_stored(record_id: str) -> None:
    """Notes that the present request has stored a record."""
    request = _current.get()
    with _lock:
        _drop_old()
        if request and request.originals:
            _stored_by[record_id] = request


def is_retry_of(record_id: str) -> bool:
    """Tells whether a record was stored by an earlier request that lost the same secrets as the present one."""
    request = _current.get()
    with _lock:
        _drop_old()
        if request is None or (earlier := _stored_by.get(record_id, request)) is request:
            return False
        if earlier.originals != request.originals:
            del _stored_by[record_id]
        return record_id in _stored_by


def _drop_old() -> None:
    while _stored_by:
        record_id, request = next(iter(_stored_by.items()))
        if len(_stored_by) <= limits.RETRY_RECORDS and time.monotonic() - request.at < limits.RETRY_SECONDS:
            break
        del _stored_by[record_id]
