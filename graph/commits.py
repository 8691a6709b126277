"""How a git commit is held in the graph: as a memory with a reserved `source`.

Its `ref` is the full hash, its `text` the message without boilerplate, and its `files` the paths that it touches. A
citation is a `links_to` edge, and a revert supersedes what it reverts. Commits arrive in any order, so what a message
names is also kept in tags, from which the edges are made once both ends are stored.
"""

from __future__ import annotations

import re
from typing import Literal

from treering.errors import Conflict
from treering.graph.model import Event, Memory, new_id
from treering.graph.reader import Reader
from treering.graph.selection import Selection

SOURCE = "treering:git"
RENAME_ARROW = " => "
SHORT_HASH_CHARS = 7
_HASH = re.compile(r"[0-9a-f]+")

# `pr` is a commit's own pull request. `cites` and `reverts` hold the start of a hash or `#123`, and `reverts` may
# also hold a subject. `renames` holds "old => new".
TagKind = Literal["pr", "cites", "reverts", "renames"]


def is_commit(node: Event | Memory | None) -> bool:
    """Tells whether a node was derived from a repository's history."""
    return isinstance(node, Memory) and node.source == SOURCE


def commit_id(reader: Reader, project: str, commit_hash: str) -> str:
    """Returns a commit's id. It is the same in every import, which is how a forgotten commit stays forgotten."""
    return reader.derived_id(project, lambda seed: new_id("m", SOURCE, seed, commit_hash))


def count_live(reader: Reader, project: str) -> int:
    """Returns how many of a project's commits HEAD reaches."""
    withdrawn = Selection("commits", project, groups=(("withdrawn", project),))
    return reader.count(Selection("commits", project)) - reader.count(withdrawn)


def tagged(commit: Memory, kind: TagKind) -> list[str]:
    """Returns the values of a commit's tags of one kind."""
    return [tag[len(kind) + 1 :] for tag in commit.tags if tag.startswith(f"{kind}:")]


def renames_of(commit: Memory) -> list[tuple[str, str]]:
    """Returns the old and the new path of each file that a commit renames."""
    return [(old, new) for old, _, new in (rename.partition(RENAME_ARROW) for rename in tagged(commit, "renames"))]


def own_names(commit: Memory) -> list[str]:
    """Returns what other commits may call a commit, apart from its hash."""
    return [subject_of(commit), *(f"#{number}" for number in tagged(commit, "pr"))]


def name_key(name: str) -> str:
    """Returns a key for a commit's name, which is the same for a hash however far it is shortened."""
    return name[:SHORT_HASH_CHARS] if _HASH.fullmatch(name) else name


def subject_of(commit: Memory) -> str:
    """Returns the first line of a commit's message."""
    return commit.text.partition("\n")[0]


def body_of(commit: Memory) -> str:
    """Returns a commit's message after its subject."""
    return commit.text.partition("\n")[2].strip()


def check_editable(memory: Memory) -> None:
    """Raises for a commit, which only its repository can change and which must never become a rule."""
    if is_commit(memory):
        raise Conflict(
            f"{memory.id} is the commit {memory.ref}, which follows its repository.",
            "Store what you have learnt from it with `treering remember`, or `forget` it.",
        )
