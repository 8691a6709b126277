"""Reads the text of labelled turns from clones of the repositories that published them."""

from __future__ import annotations

import hashlib
import json
import re
import subprocess
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

_SPECSTORY_PROMPT = re.compile(r"_\*\*User[^\n]*\n(.*?)\n---\s*\n", re.DOTALL)


def digest(text: str) -> str:
    """Returns the short hash by which a label names its turn."""
    return hashlib.sha256(text.encode()).hexdigest()[:10]


def repository_of(source: str) -> str:
    """Returns `OWNER/NAME` of a source, which is written `OWNER/NAME@COMMIT:PATH`."""
    return source.partition("@")[0]


@lru_cache(maxsize=1)
def messages_in(clones: Path, source: str) -> dict[str, str]:
    """Returns each message of a published session by its digest. The clone is `clones/OWNER/NAME`."""
    repository, _, file = source.partition("@")
    content = subprocess.check_output(["git", "-C", clones / repository, "show", file]).decode(errors="replace")
    if file.endswith(".jsonl"):
        messages = list(_transcript_messages(content))
    else:
        messages = _SPECSTORY_PROMPT.findall(content) if file.endswith(".md") else content.split("\n\n---\n\n")
    return {digest(text): text for text in map(str.strip, messages)}


def _transcript_messages(content: str) -> Iterator[str]:
    for line in content.split("\n"):
        try:
            blocks = json.loads(line)["message"]["content"]
        except (ValueError, KeyError, TypeError):
            continue
        yield blocks if isinstance(blocks, str) else "\n".join(b["text"] for b in blocks if b.get("type") == "text")
