"""Makes the edges between a project's commits agree with what their messages name."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from treering.graph.commits import SHORT_HASH_CHARS, body_of, name_key, own_names, tagged
from treering.graph.model import Memory
from treering.graph.reader import Reader
from treering.graph.transaction import Transaction
from treering.service.text.excerpts import truncate

_REASON_SIZE = 600


def link_commits(tx: Transaction, project: str, changed: Iterable[Memory]) -> None:
    """Brings the edges up to date after some commits were stored, withdrawn or restored.

    Beside those it reads only the commits that they name or are named by, and if one of these is a revert, all reverts.
    """
    concerned = {commit.id: commit for commit in changed}
    keys = {name_key(name) for commit in concerned.values() for name in (str(commit.ref), *own_names(commit))}
    concerned |= {commit.id: commit for key in sorted(keys) for commit in tx.reader.members("naming", project, key)}
    for commit in _live(concerned.values()):
        for cited in _find(tx.reader, tagged(commit, "cites"), commit):
            tx.link("links_to", commit.id, cited.id)
    if any(tagged(commit, "reverts") for commit in concerned.values()):
        _link_reverts(tx, list(tx.reader.scan(("reverts", project))))


def _link_reverts(tx: Transaction, reverts: list[Memory]) -> None:
    """Lets each revert that still stands supersede its target."""
    # Going from the newest, a revert counts only if it has not been reverted itself.
    reverted_by: dict[str, Memory] = {}
    for revert in (commit for commit in reversed(_live(reverts)) if commit.id not in reverted_by):
        for target in _reverted(tx.reader, revert):
            reverted_by.setdefault(target.id, revert)
    linked = [target for revert in reverts for target in tx.reader.targets("supersedes", revert.id)]
    for commit_id in filter(tx.reader.node, dict.fromkeys([*linked, *reverted_by])):
        source, wanted = next(iter(tx.reader.sources("supersedes", commit_id)), None), reverted_by.get(commit_id)
        if source and (tx.reader.memory(source).forgotten or source == (wanted and wanted.id)):
            continue  # forgetting a revert does not bring back what it reverted
        if source:
            tx.unlink("supersedes", source, commit_id)
        if wanted:
            reason = truncate(body_of(wanted), _REASON_SIZE)
            tx.link("supersedes", wanted.id, commit_id, at=wanted.created_at, reason=reason)


def _live(commits: Iterable[Memory]) -> list[Memory]:
    return sorted((commit for commit in commits if not commit.retracted), key=lambda commit: commit.created_at)


def _find(reader: Reader, names: list[str], by: Memory) -> Iterator[Memory]:
    """Yields, for each name, the latest commit before `by` that has it. So these edges never form a cycle.

    A name is the start of a hash, a pull request's number or a subject.
    """
    for name in names:
        alike = reader.members("hash", name[:SHORT_HASH_CHARS])
        by_hash = _live(c for c in alike if c.project == by.project and str(c.ref).startswith(name))
        fitting = by_hash or _live(reader.members("commit named", by.project, name))
        yield from [commit for commit in fitting if commit.created_at < by.created_at][-1:]


def _reverted(reader: Reader, revert: Memory) -> list[Memory]:
    """Returns what a commit reverts. The subject that it quotes is used only if a rebase changed the hashes."""
    names = tagged(revert, "reverts")
    exact = [name for name in names if name.startswith("#") or name.isalnum()]
    return [*_find(reader, exact, revert)] or [*_find(reader, names, revert)]
