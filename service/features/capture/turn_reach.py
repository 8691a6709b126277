"""Decides where a turn and its findings hold: in the whole project, under some paths, or on the turn's branch."""

from __future__ import annotations

import os
import posixpath
import re
from dataclasses import replace
from typing import NamedTuple

from treering.graph.callers import caller
from treering.graph.model import Memory
from treering.graph.reach import Reach, reach_of
from treering.service.base import limits
from treering.service.base.project_name import project_root
from treering.service.base.scoped_cache import cache_scope
from treering.service.base.work_line import USUAL_TRUNKS
from treering.service.memories.write import is_personal
from treering.service.recall.places import branch_in
from treering.service.text import reach_cues
from treering.service.text.transcripts.model import Finding, Turn

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])|\n")
_WORDS = re.compile(r"[a-z0-9_]+|[^\x00-\x7f]")
_READ_CHARS = 8_000


class TurnReach(NamedTuple):
    """A turn's findings with their limits, and the limits of its notes."""

    findings: list[Finding]
    paths: list[str]
    branch: str | None


@cache_scope()
def limit_turn(turn: Turn, findings: list[Finding], line: str, *, imported: bool) -> TurnReach:
    """Limits what was said to the folder or the branch that it is about.

    The notes quote the findings, so they get the same paths. Nothing tells what became of an `imported` session's
    branch, so only words that say so are limited to it.
    """
    checked_out = turn.branch or branch_in(line) or ""
    branch = None if checked_out in ("", "HEAD", *USUAL_TRUNKS) else checked_out[: limits.NAME_CHARS]
    folder, root = folder_below_root(turn, line), _local_root(turn)
    sentences = [each.strip() for each in _SENTENCE_END.split(turn.prompt[:_READ_CHARS]) if each.strip()]
    limited = []
    for finding in findings:
        if finding.origin == "user" and reach_cues.is_about_manner(finding.text):
            finding = replace(finding, personal=True)
        context = _context_of(finding, sentences)
        paths = next(filter(None, (reach_cues.paths_meant(each, folder, root) for each in context)), ())
        everywhere = reach_cues.means_whole_project(finding.text)
        meant = not everywhere and any(reach_cues.means_this_branch(each, branch) for each in context)
        on_branch = meant or not (imported or everywhere or _is_general(finding, context[0], branch or ""))
        paths = finding.paths or (() if everywhere else paths)
        limited.append(replace(finding, paths=paths, branch=finding.branch or (branch if on_branch else None)))
    said = (path for each in sentences for path in reach_cues.paths_meant(each, folder, root))
    quoted = list(dict.fromkeys([*(path for finding in limited for path in finding.paths), *said]))
    on_branch = not imported or any(reach_cues.means_this_branch(each, branch) for each in sentences)
    return TurnReach(limited, quoted[: limits.LIST_ITEMS], branch if on_branch else None)


def holds_for(memory: Memory, finding: Finding) -> bool:
    """Tells whether a stored memory reaches as far as a finding would, so that the finding may merge into it.

    What one person says of their own taste must not raise a shared memory's priority, so those stay apart.
    """
    wanted = Reach(caller.get().person, finding.branch, finding.paths)
    shared_by_a_team = is_personal(finding) and not memory.personal and bool(caller.get().token)
    return reach_of(memory).covers(wanted) and not shared_by_a_team


def _is_general(finding: Finding, said: str, branch: str) -> bool:
    """Tells whether a finding outlasts the work in hand: a lesson, someone's taste, or a rule for good."""
    is_rule = reach_cues.is_standing(said) and not reach_cues.is_about_branch(said, branch)
    return finding.kind in ("lesson", "preference") or is_personal(finding) or is_rule


def _context_of(finding: Finding, sentences: list[str]) -> list[str]:
    """Returns the user's sentence that a finding comes from, the finding, and a sentence that sets the scene for it."""
    if finding.origin != "user" or not sentences:
        return [finding.text]
    words = set(_WORDS.findall(finding.text.lower()))
    at = max(range(len(sentences)), key=lambda at: len(words.intersection(_WORDS.findall(sentences[at].lower()))))
    return [sentences[at], finding.text, *filter(reach_cues.sets_the_scene, sentences[:at][-2:])]


def _local_root(turn: Turn) -> str:
    """Returns the top of the turn's worktree, or "" if that is not on this machine."""
    is_local = not caller.get().token and os.path.isabs(turn.folder) and os.path.isdir(turn.folder)
    return project_root(os.path.realpath(turn.folder)) if is_local else ""


def folder_below_root(turn: Turn, line: str) -> str:
    """Returns the turn's folder from the top of its worktree. On a server, only the line of work tells that top."""
    if not posixpath.isabs(turn.folder):
        return ""
    if root := _local_root(turn):
        folder, tops = os.path.realpath(turn.folder), [root]
    else:
        folder = posixpath.normpath(turn.folder)
        tops = [line[:at] for at, character in enumerate(f"{line}@") if character == "@" and at]
    below = next((folder.removeprefix(f"{top}/") for top in tops if folder.startswith(f"{top}/")), "")
    return below if len(below) <= limits.NAME_CHARS and "\\" not in below else ""
