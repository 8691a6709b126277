"""Makes a server's or a program's error message fit for the log. Many of them repeat the request."""

from __future__ import annotations

import re

from treering.service.text.ellipsis import cut_end
from treering.service.text.redaction import redact
from treering.service.text.sanitize import clean

_CHARS = 300
_READ_CHARS = 4_000
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
# A run of this many bytes that is also in the prompt is taken for a quotation: three words, or five Chinese characters.
_QUOTED_BYTES = 15
_BLAMES = re.compile(r"error|fail|invalid|denied|limit|quota|trust|log ?in|key", re.IGNORECASE)
_STACK_FRAME = re.compile(r"\s+at ")


def telling_line(output: str, prompt: str) -> str:
    """Returns the last line of a failed program's output that names a fault, or else its last line."""
    lines = [line for line in _COLOUR.sub("", output).splitlines() if not _STACK_FRAME.match(line)]
    own = [line for line in map(str.strip, lines) if re.search(r"\w", line) and line not in prompt]
    return safe_message(next(filter(_BLAMES.search, reversed(own)), own[-1] if own else ""), prompt)


def safe_message(message: str, prompt: str, key: str = "") -> str:
    """Returns a message on one short line, without the key, other secrets, or what it quotes of the prompt."""
    message = redact(clean((message.replace(key, "…") if key else message).encode(errors="replace").decode()))
    said, asked = " ".join(message[:_READ_CHARS].split()).encode(), prompt.encode(errors="replace")
    masked = bytearray(said)
    for start in range(len(said) - _QUOTED_BYTES + 1):
        if said[start : start + _QUOTED_BYTES] in asked:
            masked[start : start + _QUOTED_BYTES] = bytes(_QUOTED_BYTES)
    return cut_end(re.sub("\0+", "…", masked.decode(errors="ignore")), _CHARS)
