"""Merges a set of changes into one project. The result depends on the set alone, so every clone gets the same."""

from __future__ import annotations

from datetime import datetime
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple, cast

from treering.graph import chain, traverse
from treering.graph.model import Edge, Relation
from treering.graph.state import State
from treering.graph.transaction import Transaction
from treering.service.features.sharing import edges
from treering.service.features.sharing.change_files import PROJECT, ChangeFile, Values
from treering.service.features.sharing.local_changes import default, heads
from treering.service.schemas.export_and_sync import ConflictKind

# Of reports made apart, finished work outranks a claim, whichever came later.
_RANKS = {"todo": 0, "doing": 1, "abandoned": 2, "done": 3}
_QUOTED_CHARS = 200
# A new version of a memory takes these from the old one.
_INHERITED = ("kind", "priority", "tags", "files", "paths")
_FIELD_NAMES = {"progress": "status and result"}


class ResolvedConflict(NamedTuple):
    """A conflict between changes, and how the merge settled it."""

    kind: ConflictKind
    ids: tuple[str, ...]
    message: str
    lost: tuple[str, Any] | None = None  # a field, and the value that gave way


class MergedProject:
    """The result of a merge. `graph` has the edges between bare nodes, and `values` has each record's fields."""

    def __init__(self, history: dict[str, list[ChangeFile]], project: str, now: datetime) -> None:
        self.graph = State()
        self.values: dict[str, Values] = {}
        self.resolutions: list[ResolvedConflict] = []
        self.incomplete: list[str] = []
        self._history = history
        self._tx = Transaction(self.graph, now, None, 0.0)
        self._times: dict[tuple[str, str], datetime] = {}
        for key in sorted(history):
            self._merge_fields(key)
        for key in sorted(history):
            if key != PROJECT and "-" not in key:
                self._add_node(key, project)
        self._drop_dangling_references()
        self._merge_edges()
        self._merge_supersessions()
        self._merge_outcomes()
        self._report_edits_of_old_versions()

    def report_edits_of_forgotten(self, edits: set[tuple[str, str]]) -> None:
        """Reports the records and fields that were changed apart from a forget. No value is quoted."""
        for record, group in groupby(sorted(edits), key=lambda edit: edit[0]):
            new, _, key = record.rpartition("-")
            if not new:
                names = ", ".join(_FIELD_NAMES.get(name, name) for _, name in group)
                message = f"{key} was forgotten in one place and changed in another; that change is erased: {names}."
                self.resolutions.append(ResolvedConflict("edit", (key,), message))
            elif self.graph.node(new):
                message = (
                    f"{key} was forgotten in one place and superseded in another; the new version, {new}, stays. "
                    "Forget it too if it repeats the text."
                )
                self.resolutions.append(ResolvedConflict("supersession", (key, new), message))

    def _merge_fields(self, key: str) -> None:
        """Takes each field of a record from its latest change, or for progress from the one that got furthest."""
        values = self.values[key] = {}
        for name in sorted({name for change in self._history[key] for name in change.values}):
            rivals = heads(self._history[key], name)
            if name == "progress":
                rivals.sort(key=lambda change: _RANKS[change.values["progress"]["status"]])
            value = values[name] = rivals[-1].values[name]
            self._times[key, name] = rivals[-1].at
            for lost in (rival.values[name] for rival in rivals if rival.values[name] != value):
                outcomes = name == "progress" and lost["result_id"] and value["result_id"]
                if not outcomes and name not in ("created_at", "supersedes"):
                    message = f"{key}: {name} was changed in two places; {_quote(value)} holds, not {_quote(lost)}."
                    self.resolutions.append(ResolvedConflict("edit", (key,), message, (name, lost)))

    def _add_node(self, key: str, project: str) -> None:
        values = self.values[key]
        if not ("created_at" in values and values.keys() & {"title", "text", "forgotten"}):
            self.incomplete.append(key)
            del self.values[key]
            return
        bare = {"project": project, "created_at": values["created_at"], "forgotten": values.get("forgotten", False)}
        if key[0] == "m":
            self._tx.memory(key, **bare, retracted=values.get("retracted", False))
        else:
            status = values["progress"]["status"] if "progress" in values else "todo"
            self._tx.event(key, **bare, title=values.get("title", ""), status=status)

    def _drop_dangling_references(self) -> None:
        """Leaves out references to missing records, whose files may be damaged or not committed yet."""
        for values in self.values.values():
            if values.get("event") and values["event"] not in self.graph.events:
                values.update(event=None, role=None)
            if "progress" in values and values["progress"]["result_id"] not in self.graph.memories:
                values["progress"] = values["progress"] | {"result_id": None}

    def _merge_edges(self) -> None:
        wanted: dict[Edge, datetime] = {}
        for key, name in sorted(self._times, key=lambda field: (self._times[field], field)):
            value = self.values.get(key, {}).get(name)
            relation, _, target = f"part_of:{value}".partition(":") if name == "parent" else name.partition(":")
            if value and self.graph.node(key) and self.graph.node(target):
                wanted[Edge(cast(Relation, relation), key, target)] = self._times[key, name]
        for edge, cause in self._add_edges(wanted).items():
            self._report_cycle(edge, cause)

    def _add_edges(self, wanted: dict[Edge, datetime]) -> dict[Edge, str]:
        """Returns the edges that are left out, each with the cause.

        Edges of one time come from one sync. If they make a deadlock by themselves, as they can after finished work was
        reopened, then one store held them all: that is no conflict, and they all stay.
        """
        mark = len(self._tx.ops)
        if not (refused := edges.add_all(self._tx, list(wanted))):
            return {}
        held: set[Edge] = set()
        for at in {wanted[edge] for edge in refused}:
            self._tx.roll_back(mark)
            held.update(edges.add_all(self._tx, [edge for edge in wanted if wanted[edge] == at]))
        self._tx.roll_back(mark)
        refused = edges.add_all(self._tx, list(wanted))
        cycles = edges.add_all(self._tx, [edge for edge in refused if edge in held], checked=True)
        return {edge: cause for edge, cause in refused.items() if edge not in held or edge in cycles}

    def _merge_supersessions(self) -> None:
        wanted = []
        for key, values in self.values.items():
            new, _, old = key.partition("-")
            if (edge := values.get("supersedes")) and new in self.graph.memories and old in self.graph.memories:
                wanted.append(Edge("supersedes", new, old, edge["at"], edge["reason"]))
        wanted.sort(key=lambda edge: (edge.at, edge.source, edge.target))
        for edge, cause in edges.add_all(self._tx, wanted).items():
            first, last = self.graph.supersession(edge.target), self._newest(edge.target)
            if first is None:
                self._report_cycle(edge, cause)
            elif self._supersede_once(last, edge.source, edge.at, edge.reason):
                message = f"{edge.target} was superseded twice; the later version, {edge.source}, supersedes {last}."
                self.resolutions.append(ResolvedConflict("supersession", (edge.target, edge.source, last), message))

    def _merge_outcomes(self) -> None:
        """Where an event was finished twice, has the winning result supersede the other."""
        for key in self.graph.events:
            progress = self.values[key].get("progress")
            if not (progress and progress["result_id"]):
                continue
            kept = progress["result_id"]
            for change in self._history[key]:
                other = change.values.get("progress", {}).get("result_id")
                if other in self.graph.memories and self.graph.is_current(last := self._newest(other)):
                    at = self._times[key, "progress"]
                    if self.values[last].get("event") == key and self._supersede_once(
                        last, kept, at, "it was reported twice"
                    ):
                        for companion in self._reported_with(other, key):
                            self._supersede_once(companion, kept, at, chain.went_with(self.graph.memories[last]))
                        holds, lost = (f"{each} {_quote(self.values[each].get('text', ''))}" for each in (kept, last))
                        message = f"{key} was finished twice; the result {holds} supersedes {lost}."
                        self.resolutions.append(ResolvedConflict("outcome", (key, kept, last), message))

    def _report_edits_of_old_versions(self) -> None:
        """Reports each edit of a superseded memory whose new version still has the value from before that edit."""
        for new, old in sorted(self.graph.pairs("supersedes")):
            if not ((record := f"{new}-{old}") in self._history and self.graph.is_current(new)):
                continue
            for name in (name for name in _INHERITED if (old, name) in self._times):
                edited, kept = (self.values[key].get(name, default(key, name)) for key in (old, new))
                at = self._times[old, name]
                before = [c.values.get(name, default(old, name)) for c in self._history[old] if c.at < at]
                if edited != kept and kept in before and at != self._times[record, "supersedes"]:
                    message = (
                        f"{old}: {name} was changed to {_quote(edited)}, but {new} supersedes it with {_quote(kept)}."
                    )
                    self.resolutions.append(ResolvedConflict("edit", (old, new), message))

    def _reported_with(self, outcome: str, event: str) -> list[str]:
        """Returns the current constraints and rejections that came in one report with an outcome."""
        at = self.values[outcome]["created_at"]
        produced = (key for key in self.graph.memories if self.values[key].get("event") == event)
        together = (key for key in produced if self.values[key]["created_at"] == at and self.graph.is_current(key))
        return [key for key in together if self.values[key].get("role") in ("constraint", "rejected")]

    def _supersede_once(self, old: str, new: str, at: datetime | None, reason: str) -> bool:
        """Supersedes a memory and returns True, unless both lead to one version or the old one was restored since."""
        if self._newest(new) == old or self.values.get(f"{new}-{old}") == {"supersedes": None}:
            return False
        edges.supersede(self._tx, self.graph.memories[old], self.graph.memories[new], at, reason)
        return True

    def _report_cycle(self, edge: Edge, cause: str) -> None:
        message = f"{cause} That edge is left out."
        self.resolutions.append(ResolvedConflict("cycle", (edge.source, edge.target), message))

    def _newest(self, memory_id: str) -> str:
        """Returns the end of a memory's chain of supersessions, whether or not that version is current."""
        return traverse.reachable([memory_id], partial(self.graph.sources, "supersedes"))[-1]


def _quote(value: Any) -> str:
    if isinstance(value, dict) and "status" in value:
        value = " by ".join(filter(None, (value["status"], value.get("agent"))))
    elif isinstance(value, dict) and "until" in value:
        value = ": ".join(filter(None, (f"until {value['until'] or 'it is resumed'}", value.get("reason"))))
    text = repr(value)
    return text if len(text) <= _QUOTED_CHARS else f"{text[:_QUOTED_CHARS]}…"
