"""Reads the files of an import, and lists those of a watched folder. The service recognises their format."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path

from treering.errors import InvalidInput, LimitExceeded, NotFound
from treering.service.base import limits
from treering.service.base.text_files import Decoded, decode

TASK_GRAPHS = (".beads/issues.jsonl", ".beads/beads.jsonl")
_IGNORED_FOLDERS = (
    "node_modules",
    "site-packages",
    "subagents",
    "vendor",
    "third_party",
    "dist",
    "target",
    "worktrees",
)
AGENT_FOLDERS = (
    ".claude",
    ".cursor",
    ".github",
    ".gemini",
    ".pi",
    ".codex",
    ".windsurf",
    ".clinerules",
    ".roo",
    ".kiro",
    *(".agent", ".agents", ".amazonq", ".augment", ".continue", ".devin", ".junie", ".kilocode", ".qwen", ".trae"),
)
# In those, these hold prompts for one job each, and not what is true of the project.
PROMPT_FOLDERS = ("agents", "commands", "skills", "prompts", "plugins", "workflows", "ISSUE_TEMPLATE")
_MARKDOWN = (".md", ".mdc", ".mdx", ".markdown", ".cursorrules", ".windsurfrules", ".clinerules", ".roorules")
BOILERPLATE = re.compile(r"(?:licen[cs]e|changelog|code_of_conduct|pull_request_template)\b", re.IGNORECASE)
CONFIDENCE_FILE = "confidence-db.json"


def is_markdown(name: str) -> bool:
    """Tells whether a file name is that of Markdown, which includes names such as `.cursorrules`."""
    return name.lower().endswith(_MARKDOWN)


def markdown_files(path: str | os.PathLike[str]) -> list[Path]:
    """Lists the file itself, or a folder's Markdown files and Memory-Like-A-Tree's confidence files."""
    root = Path(os.path.expanduser(path))
    if not os.path.isdir(root):
        return [root] if os.path.isfile(root) else []
    return sorted(filter(_is_document, _walk(root)))


def linked_folders(root: Path) -> list[Path]:
    """Lists the links to folders that `markdown_files` does not follow."""
    return [path for path in _walk(root) if os.path.islink(path) and os.path.isdir(path)]


def _walk(root: Path) -> Iterator[Path]:
    for folder, inner, names in os.walk(root):
        ignored = _IGNORED_FOLDERS + (PROMPT_FOLDERS if os.path.basename(folder) in AGENT_FOLDERS else ())
        inner[:] = [name for name in inner if name in AGENT_FOLDERS or not (name.startswith(".") or name in ignored)]
        yield from (Path(folder, name) for name in inner)
        yield from (Path(folder, name) for name in names if not name.startswith(".") or name in _MARKDOWN)


def _is_document(file: Path) -> bool:
    return (
        (file.name == CONFIDENCE_FILE or is_markdown(file.name))
        and not BOILERPLATE.match(file.name)
        and os.path.isfile(file)
    )


def read_file(path: Path) -> Decoded:
    """Reads and decodes a file, with an error that names the fix if it is missing, binary or too large."""
    try:
        with path.open("rb") as file:
            data = file.read(limits.BODY_BYTES + 1)
    except FileNotFoundError:
        raise NotFound(f"There is no file or folder {path}.", "Check the path.") from None
    except OSError as error:
        raise InvalidInput(f"{path} cannot be read: {error.strerror}.", "Check the path and its permissions.") from None
    if len(data) > limits.BODY_BYTES:
        raise LimitExceeded(f"{path} is larger than {limits.BODY_BYTES // 2**20} MB.", "Split it into several files.")
    return decode(data, os.fsencode(path.name).decode(errors="replace"))
