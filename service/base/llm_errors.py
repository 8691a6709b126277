"""How a call to the LLM fails. Callers go on without it, so this never reaches a user as an error."""

from __future__ import annotations

MAX_REPLY_BYTES = 2**20


class LlmError(Exception):
    """A call to the LLM has failed.

    Its text completes "the LLM …" and anyone may see it, so it never holds any of a prompt, a reply or a key.
    """

    def __init__(self, reason: str, retry_seconds: float = 0.0, *, said: str = "") -> None:
        super().__init__(reason)
        self.retry_seconds = retry_seconds
        self.said = said  # the server's or the program's own message, without the prompt or a key

    @property
    def explained(self) -> str:
        """The reason with the other side's message, for the log and the store's owner."""
        return f"{self}: {self.said}" if self.said else str(self)


class LlmUnavailable(LlmError):
    """The call did not reach a model, and so cost nothing."""


class LlmOutputError(LlmError):
    """The LLM is up, but its answer is of no use."""


class LlmOverflow(LlmOutputError):
    """The prompt or the answer did not fit the model's context."""
