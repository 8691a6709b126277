"""Says in a sync's report what leaves the store and what stays, so that a person can read it before sharing."""

from __future__ import annotations

from treering.graph.callers import caller
from treering.graph.model import Event, Memory
from treering.graph.reach import is_turn
from treering.graph.reader import Reader
from treering.service.features.sharing.change_files import PROJECT, ChangeFile
from treering.service.features.sharing.local_changes import is_withheld
from treering.service.features.sharing.sync_state import SyncState
from treering.service.schemas.export_and_sync import Outgoing, SyncReport


def describe(reader: Reader, state: SyncState, report: SyncReport) -> None:
    """Lists the records of the files that the report has to write, and counts the caller's memories that stay."""
    changes: dict[str, list[ChangeFile]] = {}
    for name in report.write:
        changes.setdefault(state.changes[name].record, []).append(state.changes[name])
    for key, files in sorted(changes.items(), key=lambda pair: min(file.at for file in pair[1])):
        values = {
            name: value for file in sorted(files, key=lambda file: file.at) for name, value in file.values.items()
        }
        report.outgoing.append(_outgoing(key, reader.find_node(key), values))
        if is_withheld(reader.find_node(key)) and "retracted" in values:
            report.warnings.append(
                f"{key} was shared before, so it is retracted for the others. Its text stays in the shared folder "
                "unless you forget it."
            )
    own = [m for m in reader.memories_in(report.project) if is_withheld(m) and (m.owner or "") == caller.get().person]
    current = [memory for memory in own if reader.is_current(memory.id) and not is_turn(memory)]
    report.personal = sum(memory.personal for memory in current)
    report.unmerged, report.turns = len(current) - report.personal, sum(map(is_turn, own))


def _outgoing(key: str, node: Event | Memory | None, values: dict[str, object]) -> Outgoing:
    fields = [] if "created_at" in values else sorted({name.partition(":")[0] for name in values})
    if key == PROJECT:
        return Outgoing(id=key, what="goal", text=str(values.get("goal", "")))
    if isinstance(edge := values.get("supersedes"), dict) or node is None:
        return Outgoing(id=key, what="supersession", text=edge.get("reason", "") if isinstance(edge, dict) else "")
    if node.forgotten or is_withheld(node):
        return Outgoing(id=key, what="forgotten" if node.forgotten else "withdrawn", text=str(values.get("text", "")))
    if isinstance(node, Event):
        return Outgoing(id=key, what="event", text=node.title, fields=fields)
    return Outgoing(id=key, what=node.kind, text=node.text, fields=fields)
