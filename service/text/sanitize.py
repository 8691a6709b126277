"""Turns incoming text into the form in which it is stored."""

from __future__ import annotations

import re

from treering.service.text.provider_keys import redact_provider_keys
from treering.service.text.redaction import redact

_CONTROLS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ufeff\ud800-\udfff]")
_COLOUR_CODES = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")


def clean(text: str) -> str:
    """Returns text as it is stored. Secrets go last, because a colour code inside one would hide it."""
    return redact(strip_controls(text), also=redact_provider_keys)


def strip_controls(text: str) -> str:
    """Returns trimmed text with Unix line ends, no byte-order mark, and nothing that drives a terminal."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    return _CONTROLS.sub("", _COLOUR_CODES.sub("", text)).strip()


# Control characters that `str.strip` removes as white space.
_BLANK_CONTROLS = re.compile(r"[\x0b-\r\x1c-\x1f\x85]")


def safe_text(text: str) -> str:
    """Removes secrets and control characters. A text that has neither keeps even its outer white space."""
    cleaned = clean(text)
    return text if cleaned == text.strip() and not _BLANK_CONTROLS.search(text) else cleaned


def safe_line(text: str) -> str:
    """Removes secrets, control characters and line breaks."""
    text = safe_text(text)
    # Joining lines can bring a name and its secret together.
    return clean(" ".join(text.split())) if "\n" in text else text
