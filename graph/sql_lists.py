"""The table `listed`, which has what lists are ordered and filtered by, and the SQL for a `Selection` over it."""

from __future__ import annotations

from collections.abc import Iterable
from hashlib import blake2b

from treering.graph.commits import is_commit
from treering.graph.model import Event, Memory
from treering.graph.selection import MEMORY_LABELS, Group, Selection, cohort_of, moment_of

# `grp` is the group of a project's events, memories or commits, and `n` the node's number. What a user names is hashed.
TABLE = (
    "CREATE TABLE listed (grp BIGINT, at BIGINT, n BIGINT, status TEXT, finished BIGINT, kind TEXT, certainty TEXT, "
    "priority TEXT, author BIGINT, thread BIGINT, personal INTEGER, owner BIGINT, is_current INTEGER, cohort BIGINT, "
    "PRIMARY KEY (grp, at, n)) WITHOUT ROWID"
)
INSERT = "INSERT INTO listed VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
DELETE = "DELETE FROM listed WHERE grp = ? AND at = ? AND n = ?"
LATEST = 2**62  # beyond any moment and any number


def group_hash(group: Group) -> int:
    """Returns the number that stands for a group in the tables."""
    return int.from_bytes(blake2b(ascii(group).encode(), digest_size=8).digest(), signed=True)


def row_of(node: object, number: int, *, replaced: bool) -> tuple[object, ...] | None:
    """Returns a node's row, whose first three values are its key, or None if it is in no list."""
    if not isinstance(node, Event | Memory) or node.forgotten:
        return None
    kind = "events" if isinstance(node, Event) else "commits" if is_commit(node) else "memories"
    key = group_hash((kind, node.project)), moment_of(node.created_at)
    if isinstance(node, Event):
        return *key, number, node.status, node.finished_at and moment_of(node.finished_at), *[None] * 9
    labels = (_stored(name, getattr(node, name)) for name in MEMORY_LABELS)
    owner = group_hash((node.owner or "",)) if node.personal else None
    return (
        *key,
        number,
        None,
        None,
        *labels,
        owner,
        int(not (replaced or node.retracted)),
        group_hash((cohort_of(node),)),
    )


def condition(wanted: Selection, project: str, times: Iterable[int] | None) -> tuple[str, list[object]]:
    """Returns the condition for a project's selected rows, and its parameters. They are all at `times`, if given."""
    tests: list[tuple[str, *tuple[object, ...]]] = [("listed.grp = ?", group_hash((wanted.type, project)))]
    for name in "status", *MEMORY_LABELS:
        if (value := getattr(wanted, name)) is not None:
            tests.append((f"listed.{name} = ?", _stored(name, value)))
    if wanted.since or wanted.until:
        period = (
            moment_of(wanted.since) if wanted.since else -LATEST,
            moment_of(wanted.until) if wanted.until else LATEST,
        )
        if wanted.type == "events":
            tests.append(("(at BETWEEN ? AND ? OR finished BETWEEN ? AND ?)", *period, *period))
        else:
            tests.append(("at BETWEEN ? AND ?", *period))
    if wanted.current is not None:
        tests.append(("is_current = ?", int(wanted.current)))
    if wanted.seen_by is not None:
        tests.append(("(owner IS NULL OR owner = ?)", group_hash((wanted.seen_by,))))
    if wanted.cohorts is not None:  # there may be more of them than a statement takes parameters
        tests.append((f"cohort IN ({', '.join(str(group_hash((key,))) for key in wanted.cohorts) or 'NULL'})",))
    if times is not None:
        tests.append((f"at IN ({', '.join(map(str, times)) or 'NULL'})",))
    for group in wanted.groups:
        tests.append(
            ("EXISTS (SELECT 1 FROM members WHERE members.grp = ? AND members.n = listed.n)", group_hash(group))
        )
    return " AND ".join(test[0] for test in tests), [value for test in tests for value in test[1:]]


def _stored(name: str, value: str | bool | None) -> object:
    if isinstance(value, bool):
        return int(value)
    return group_hash((value,)) if value is not None and name in ("author", "thread") else value
