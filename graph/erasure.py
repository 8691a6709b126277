"""Blanks a forgotten node, in the present state and in the journal's earlier records."""

from __future__ import annotations

from dataclasses import fields
from typing import get_args

from treering.graph.model import Event, Memory, Relation
from treering.graph.records import Op
from treering.graph.transaction import Transaction

# Everything else is blanked, so a field added later is private unless it is named here.
_KEPT = {"id", "project", "created_at", "forgotten"}


def erase(tx: Transaction, node: Event | Memory) -> None:
    """Blanks a node and cuts its edges. Supersede edges stay, without their reasons, so nothing stale comes back."""
    tx.writer.check_write(node.project)
    with tx.unrestricted():
        _cut_edges(tx, node)
    blank = {field.name: field.default for field in fields(node) if field.name not in _KEPT}
    (tx.event if isinstance(node, Event) else tx.memory)(node.id, **blank, forgotten=True)
    tx.erased.add(node.id)


def _cut_edges(tx: Transaction, node: Event | Memory) -> None:
    for relation in get_args(Relation):
        edges = [(node.id, target) for target in tx.reader.targets(relation, node.id)]
        edges += [(source, node.id) for source in tx.reader.sources(relation, node.id)]
        for source, target in edges:
            kept = tx.reader.supersession(target) if relation == "supersedes" else None
            tx.unlink(relation, source, target)
            if kept:
                tx.link(relation, source, target, at=kept.at)


def blank_op(op: Op, erased: set[str]) -> Op:
    """Returns an earlier operation without what it said about the erased nodes, or about a deleted project."""
    if op["op"] == "put" and op["id"] in erased and op["type"] == "project":
        return op | {"set": {name: value for name, value in op["set"].items() if name not in ("goal", "root")}}
    if op["op"] == "put" and op["id"] in erased:
        return op | {"set": {name: value for name, value in op["set"].items() if name in _KEPT}}
    if op["op"] == "link" and (op["source"] in erased or op["target"] in erased):
        return {name: value for name, value in op.items() if name != "reason"}
    return op
