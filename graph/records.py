"""The journal's records and operations, as every back end stores them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, NotRequired, TypedDict

from treering.graph import reach

Op = dict[str, Any]
_SINCE_FORMAT_2 = (*reach.FIELDS, "shared_by", "former_names", "id_seeds", "removed", "deferral")


def format_for(ops: Iterable[Op]) -> int:
    """Returns the oldest format that has every field which these operations set.

    A store or an export keeps the older format until it needs the newer, so that an older release can still read it.
    """
    return 2 if any(op["op"] == "put" and not op["set"].keys().isdisjoint(_SINCE_FORMAT_2) for op in ops) else 1


class HistoryEntry(TypedDict):
    """One write: when, by whom, and its operations."""

    at: str
    action: str
    author: NotRequired[str]
    ops: list[Op]


class Record(HistoryEntry):
    """A numbered write in this store's journal. An imported export brings the other store's history as `past`."""

    seq: int
    past: NotRequired[list[HistoryEntry]]


def op_subject(op: Op) -> tuple[str, ...]:
    """Returns the key of the node or edge that an operation changes."""
    return (op["type"], op["id"]) if op["op"] == "put" else (op["relation"], op["source"], op["target"])


def mentioned_ids(ops: Iterable[Op], past: Iterable[HistoryEntry]) -> list[str]:
    """Returns the ids of the nodes that a record changes or joins, in order."""
    every = (*ops, *(op for entry in past for op in entry["ops"]))
    return sorted({key for op in every for key in op_subject(op)[1:]})


def history_entries(record: Record) -> Iterator[HistoryEntry]:
    """Yields a record's imported past and then the record, without the operations that only copied that past."""
    past = record.get("past", [])
    yield from past
    explained = {op_subject(op) for entry in past for op in entry["ops"]}
    entry = HistoryEntry(at=record["at"], action=record["action"], ops=record["ops"])
    if explained:
        entry["ops"] = [op for op in record["ops"] if op_subject(op) not in explained]
    if "author" in record:
        entry["author"] = record["author"]
    yield entry
