"""Knows which files coding agents load as rules, and for which paths."""

from __future__ import annotations

import posixpath
import re
from typing import NamedTuple

from pydantic import TypeAdapter, ValidationError

from treering.service.features.importers.source_paths import SourcePath
from treering.service.schemas.fields import Paths

_MAIN = r"(?:CLAUDE|AGENTS?|GEMINI|QWEN|WARP|CRUSH)(?:\.override)?\.md|\.(?:cursor|windsurf|cline|roo)rules"
# Each place, and whether a file there is loaded unasked if its front matter does not say when.
_PLACES = {
    r"\.cursor/rules/.+(?:\.mdc|/RULE\.md)|\.github/instructions/.+\.instructions\.md": False,
    r"\.(?:windsurf|devin|agents?)/rules/.+|\.roo/rules-[^/]+/.+": False,
    r"\.(?:claude|roo|kilocode|augment|amazonq|continue|trae)/rules/.+|\.clinerules/(?!workflows/|hooks/).+": True,
    r"\.kiro/steering/.+|\.(?:github|copilot)/copilot-instructions\.md|\.junie/guidelines\.md": True,
    r"(?:\.claude/(?:projects/[^/]+/)?)?(?:memory/)?MEMORY\.md": True,
    rf"(?:\.(?:claude|gemini|codex|qwen|junie|pi/agent)/)?(?:{_MAIN}|CLAUDE\.local\.md)": True,
}
_GLOB_KEYS = ("globs", "paths", "applyto", "filematchpattern")
# Cursor's and Continue's key, Kiro's, Windsurf's and Antigravity's, and Augment's, with the values that mean always.
_MODES = {"alwaysapply": "true", "inclusion": "always", "trigger": "always_on", "type": "always_apply"}
_ON_REQUEST = ("manual", "auto", "model_decision", "agent_requested")
_GLOB = re.compile(r"(?:\{[^{}]*\}|[^,\n])+")
_PATHS: TypeAdapter[list[str]] = TypeAdapter(Paths)


class Scope(NamedTuple):
    """Where a file's entries hold."""

    paths: list[str]
    always: bool
    """True if an agent loads the file in every session, whatever it works on. Only such a file gives P0 rules."""


def is_main_rules_file(path: str) -> bool:
    """Tells whether a file is one such as CLAUDE.md, of which a folder usually has one."""
    return bool(re.fullmatch(_MAIN, posixpath.basename(path)))


def place_of(source: SourcePath) -> tuple[str, bool] | None:
    """Returns the folder that a file governs and whether it is loaded unasked, or None if no agent loads it."""
    # Some file systems ignore case, but `docs/agents.md` is a page about agents.
    flags = re.NOFLAG if "/" in source.name else re.IGNORECASE
    for pattern, unasked in _PLACES.items():
        if found := re.search(rf"(?:^|/)({pattern})$", source.path, flags):
            folder = source.name[: -len(found[1])].rstrip("/")
            return None if "/." in f"/{folder}" else (folder, unasked)
    return None


def scope_of(source: SourcePath, front: dict[str, str]) -> Scope:
    """Works out a file's scope from its place and its front matter. Globs count from the folder that it governs."""
    place = place_of(source)
    folder, unasked = place or ("", False)
    modes = {key: front.get(key, "").lower() for key in _MODES}
    forced = any(modes[key] == value for key, value in _MODES.items())
    written = "" if forced else next((front[key] for key in _GLOB_KEYS if front.get(key)), "")
    globs = [glob.strip(" \t\"'").removeprefix("/") for glob in _GLOB.findall(written.strip("[]").replace("\\", "/"))]
    excludes = any(glob.startswith("!") for glob in globs)
    globs = [glob for glob in globs if glob and glob != "null" and not glob.startswith("!")]
    inside = [f"{folder}/{'' if '/' in glob else '**/'}{glob}" for glob in globs] or [folder] if folder else globs
    try:
        paths = _PATHS.validate_python(inside)
    except ValidationError:  # too many, or outside the repository
        return Scope([], always=False)
    by_default = unasked and modes["alwaysapply"] != "false" and not (modes["inclusion"] or modes["trigger"])
    loaded = forced or (set(_ON_REQUEST).isdisjoint(modes.values()) and bool(globs or by_default))
    return Scope(paths, always=place is not None and loaded and not (paths or excludes))
