"""Asks the configured LLM for JSON of a given shape, and leaves it alone for a while after it fails."""

from __future__ import annotations

import json
import logging
import math
import re
import threading
import time
from itertools import islice
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel

from treering.errors import InvalidInput
from treering.service.base import limits
from treering.service.base.config import Config, load_config
from treering.service.base.home import Home
from treering.service.base.llm_errors import LlmError, LlmOutputError, LlmOverflow, LlmUnavailable
from treering.service.features.llm import command_backend
from treering.service.text.tokens import count_tokens

log = logging.getLogger("treering")

Shape = TypeVar("Shape", bound=BaseModel)

_FIRST_PAUSE_SECONDS = 30.0
_LONGEST_PAUSE_SECONDS = 900.0
# One bad answer says little about the next, so a pause needs several in a row.
_BAD_ANSWERS_TOLERATED = 2
_OBJECTS_TRIED = 50
_ENDPOINTS = ("openai", "anthropic")
# The rest is for the answer, and for a tokenizer that needs more than ours.
_PROMPT_SHARE = 0.65


class Llm:
    """The configured LLM, behind a circuit breaker whose pause doubles with each failure in a row."""

    def __init__(self, home: Home, config: Config, stopping: threading.Event) -> None:
        self._home, self._config, self._stopping = home, config, stopping
        self.clock = time.monotonic
        self.settings_problem = ""  # why `config.toml` cannot be used as it is now
        self._lock = threading.Lock()
        self._read_version: tuple[int, ...] | None = None
        self._failures = self._overflows = 0
        self._paused_until = 0.0

    def settings(self) -> Config:
        """Returns the settings as they are now, so that choosing an LLM needs no restart. Wrong ones change nothing."""
        with self._lock:
            if (version := _version(self._home.config)) != self._read_version:
                self._read_version, self.settings_problem = version, ""
                try:
                    config = load_config(self._home)
                except InvalidInput as error:
                    self.settings_problem = error.cause
                    log.warning("The LLM's settings stay as they were. %s", error.cause)
                else:
                    self._config, self._failures, self._overflows, self._paused_until = config, 0, 0, 0.0
            return self._config

    def is_paused(self) -> bool:
        """Whether the LLM is being left alone after a failure."""
        return self.clock() < self._paused_until

    def prompt_tokens(self, system: str) -> int:
        """Returns how many tokens a prompt may have beside these instructions. Each overflow halves the context."""
        config = self.settings()
        is_local = config.llm in _ENDPOINTS and config.llm_url.startswith("http://")
        context = config.llm_context_tokens or (
            limits.LOCAL_LLM_CONTEXT_TOKENS if is_local else limits.LLM_CONTEXT_TOKENS
        )
        return int(_PROMPT_SHARE * max(context >> self._overflows, limits.LEAST_LLM_CONTEXT_TOKENS)) - count_tokens(
            system
        )

    def ask(self, system: str, prompt: str, shape: type[Shape], seconds: float = math.inf) -> Shape:
        """Returns the LLM's answer as an instance of `shape`. Raises `LlmError`, and the caller then does without."""
        config = self.settings()
        if config.llm == "off" or self.is_paused():
            raise LlmUnavailable("is not configured" if config.llm == "off" else "is paused after a failure")
        from treering.service.features.llm import http_backend  # httpx is slow to import, and most never use an LLM

        call = config, system, prompt, min(seconds, config.llm_timeout), self._stopping
        try:
            if config.llm in _ENDPOINTS:
                answer = _parse(http_backend.complete(*call), shape)
            else:
                answer = _parse(command_backend.complete(*call, self._home.llm_folder), shape)
        except LlmError as failure:
            self._record_failure(failure)
            raise
        with self._lock:
            self._failures = 0
        return answer

    def _record_failure(self, failure: LlmError) -> None:
        with self._lock:
            self._failures += 1
            self._overflows += isinstance(failure, LlmOverflow)
            strikes = self._failures - (_BAD_ANSWERS_TOLERATED if isinstance(failure, LlmOutputError) else 0)
            doubled = _FIRST_PAUSE_SECONDS * 2 ** min(strikes - 1, 10) if strikes > 0 else 0.0
            pause = min(max(doubled, failure.retry_seconds), _LONGEST_PAUSE_SECONDS)
            self._paused_until = self.clock() + pause
        log.warning("The LLM %s; going on without it%s.", failure.explained, f" for {pause:g} s" if pause else "")


def _version(file: Path) -> tuple[int, ...]:
    """Returns numbers that change whenever the file does."""
    try:
        status = file.stat()
    except OSError:
        return ()
    return status.st_ino, status.st_mtime_ns, status.st_size


def _parse(text: str, shape: type[Shape]) -> Shape:
    """Returns the last JSON object of that shape: models put reasoning, drafts and code fences around their answer."""
    decoder = json.JSONDecoder(strict=False)
    found, end = None, 0
    for opening in islice(re.finditer(r'\{\s*"', text), _OBJECTS_TRIED):
        if opening.start() >= end:
            try:
                value, end = decoder.raw_decode(text, opening.start())
                found = shape.model_validate(value)
            except (ValueError, RecursionError):
                continue
    if found is None:
        raise LlmOutputError("gave an answer that does not fit the schema")
    return found
