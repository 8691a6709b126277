"""What becomes of the memories that are limited to a branch. Clients, which see the repository, say how it ended."""

from __future__ import annotations

from collections.abc import Container
from contextlib import suppress
from dataclasses import dataclass

from treering.errors import Conflict
from treering.graph.model import Memory
from treering.graph.reach import reach_of
from treering.graph.reader import Reader
from treering.graph.transaction import Transaction
from treering.service.memories import supersession
from treering.service.memories.copies import overlap
from treering.service.schemas.branches import BranchEnd, BranchReport, BranchResult
from treering.service.store.store import Store

# Tags. One marks what lapsed with its branch. The other names what a memory will replace when its branch is merged.
_LAPSED, _REPLACES = "lapsed", "replaces:"
_MERGED = "the user said otherwise on a branch that was then merged"


@dataclass(frozen=True)
class Branches:
    """The use case behind `POST /branches`."""

    store: Store

    def settle(self, report: BranchReport) -> BranchResult:
        """Joins, moves or lapses the memories of branches that have ended, and lists the branches that still wait."""
        result = BranchResult()
        if report.ended:
            with self.store.transaction("branch") as tx:
                for end in report.ended:
                    for memory in _on_branches(tx.reader, report.project):
                        _settle(tx, memory, end, result)
        with self.store.read() as reader:
            result.waiting = sorted({str(m.branch) for m in _on_branches(reader, report.project) if not m.retracted})
        return result


def overrule(tx: Transaction, old: Memory, new: Memory, reason: str, carried: Container[str] = ()) -> Memory:
    """Lets what was said later take an older memory's place, unless that leaves a place or a teammate with neither.

    Then one for other paths is an exception, and any other a conflict. One on a branch takes the place at the merge.
    """
    ours, theirs = reach_of(new), reach_of(old)
    if not tx.writer.token and theirs.only_for is None:  # teammates have stores of their own, where it stays current
        ours = ours._replace(only_for=None)
    if not overlap(old, new):
        return new
    if ours.covers(theirs):
        return supersession.take_place(tx, old, new, reason, carried)
    if new.id not in tx.reader.targets("conflicts_with", old.id):
        tx.link("conflicts_with", new.id, old.id)
    if ours._replace(branch=None).covers(theirs):
        tx.memory(new.id, tags=list(dict.fromkeys([*tx.reader.memory(new.id).tags, _REPLACES + old.id])))
    return tx.reader.memory(new.id)


def rescue(tx: Transaction, memory: Memory) -> None:
    """Makes a memory that lapsed with its branch the project's. Any other is left as it is."""
    if memory.branch and _LAPSED in memory.tags:
        _move(tx, memory, None)


def _on_branches(reader: Reader, project: str) -> list[Memory]:
    return reader.members("on a branch", project)


def _settle(tx: Transaction, memory: Memory, end: BranchEnd, result: BranchResult) -> None:
    if memory.branch != end.name or (end.before and memory.created_at >= end.before):
        return
    # Two people may each have a local branch of one name. Only one that was pushed is the same for both.
    if (memory.owner or "") != tx.writer.person and not (end.pushed and end.fate == "merged"):
        return
    if end.fate == "deleted":
        if not memory.retracted:
            _lapse(tx, memory)
            result.lapsed += 1
    elif _LAPSED not in memory.tags or end.revived:
        _move(tx, memory, end.into)
        result.joined += 1


def _lapse(tx: Transaction, memory: Memory) -> None:
    """Retracts a memory. What it superseded outside its branch holds again."""
    tx.memory(memory.id, retracted=True, tags=[*memory.tags, _LAPSED])
    for old in list(map(tx.reader.memory, tx.reader.targets("supersedes", memory.id))):
        if old.branch != memory.branch and not old.forgotten:
            supersession.reinstate(tx, old)


def _move(tx: Transaction, memory: Memory, into: str | None) -> None:
    replaced = [] if into else [tag for tag in memory.tags if tag.startswith(_REPLACES)]
    tags = [tag for tag in memory.tags if tag != _LAPSED and tag not in replaced]
    tx.memory(memory.id, branch=into, tags=tags, retracted=memory.retracted and _LAPSED not in memory.tags)
    for old_id in (tag.removeprefix(_REPLACES) for tag in replaced):
        # The conflict is gone if someone has settled it, or if either has been replaced meanwhile.
        if old_id in tx.reader.conflicts(memory.id) and tx.reader.memory(old_id).project == memory.project:
            with suppress(Conflict):
                supersession.take_place(tx, tx.reader.memory(old_id), tx.reader.memory(memory.id), _MERGED)
