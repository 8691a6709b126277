"""Finds the keys of several hundred providers with Kingfisher's rules. It only scans, and sends nothing anywhere.

The rules take too long to load for a hook, so they are applied where text is stored, and loaded on first need.
"""

from __future__ import annotations

import re
import threading
from functools import cache
from typing import TYPE_CHECKING

from treering.service.text.secret_values import is_generated

if TYPE_CHECKING:
    from kingfisher_sdk import Scanner

# A key is a long word with a digit. A bare hash or UUID is not worth loading the rules for.
_LONG_WORD = re.compile(r"(?<![\w+=.~-])(?![0-9a-f-]++(?![\w+=~]))(?=[\w+=.~-]{0,60}\d)[\w+=.~-]{24,}+", re.ASCII)
_LOADING = threading.Lock()


def redact_provider_keys(text: str) -> str:
    """Replaces each key that Kingfisher is confident of with `[redacted-key]`."""
    if not any(is_generated(word[0]) for word in _LONG_WORD.finditer(text)):
        return text
    with _LOADING:
        scanner = _scanner()
    keys = {finding.secret for finding in scanner.scan(text.encode(errors="replace")) if finding.visible}
    for key in sorted(filter(is_generated, keys), key=lambda key: (-len(key), key)):
        if "[redacted-" not in key:
            text = text.replace(key, "[redacted-key]")
    return text


@cache
def _scanner() -> Scanner:
    from kingfisher_sdk import Rules, Scanner

    return Scanner(Rules(confidence="high"), base64=False)
