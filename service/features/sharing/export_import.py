"""Imports an export. Where both have a record, each field and edge goes to the side that changed it last."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from functools import partial
from typing import Any, cast

from treering.errors import TreeringError
from treering.graph.access_filter import visible_history
from treering.graph.callers import caller
from treering.graph.erasure import blank_op, erase
from treering.graph.model import DELETED, GLOBAL, Edge, Event, Memory, Relation, new_id
from treering.graph.records import HistoryEntry, Op, history_entries, op_subject
from treering.graph.transaction import Transaction
from treering.service.base.line_files import is_export
from treering.service.base.scratch_files import scratch_tables
from treering.service.features.sharing import edges, export_reader
from treering.service.features.sharing.export_pieces import TABLES, Piece, StagedExport
from treering.service.features.sharing.records import PROGRESS
from treering.service.memories.erasures import Erasures
from treering.service.schemas.imports import ImportFile, ImportProblem, ImportReport
from treering.service.store.news import News
from treering.service.store.store import Store

_LINE_END = re.compile(r"\r\n?|\n")
_LINES_NAMED = 10
_AGAIN = "Importing it again stores the rest."
_ID = re.compile(r"[em][0-9]{12}(?![0-9])")
_NEVER = datetime.min.replace(tzinfo=UTC)

_ChangeTimes = dict[tuple[str, ...], datetime]
DESCRIPTION = "what `treering export` writes"


def recognises(file: ImportFile) -> bool:
    """Tells whether a file is an export, even below a stray first line, lest it be taken for another tool's tasks."""
    return not file.name.lower().endswith(".md") and is_export(file.text)


def load(store: Store, erasures: Erasures, files: Sequence[ImportFile], report: ImportReport) -> list[str]:
    """Imports exports, and returns the ids written. Records keep their own projects, whichever the report names."""
    texts = ((file.name, partial(_LINE_END.split, file.text)) for file in files)
    return [key for name, lines in texts for key in load_lines(store, erasures, name, lines, report)]


def load_lines(
    store: Store, erasures: Erasures, name: str, lines: Callable[[], Iterable[str]], report: ImportReport
) -> list[str]:
    """Imports one export, and returns the ids written. It is read to its end before any of it is stored."""
    with scratch_tables(*TABLES) as tables:
        export_reader.read(lines(), contents := StagedExport(tables))
        if _rename(store, lines, contents):
            report.warnings.append("The records have ids of this server's, because the token is not for all projects.")
        written, projects = _merge(store, erasures, contents, report)
    problems = sorted(contents.problems, key=lambda problem: problem[0] or 0)
    report.problems += [ImportProblem(file=name, line=line, message=message) for line, message in problems]
    if contents.cleaned:
        numbers = ", ".join(map(str, contents.cleaned[:_LINES_NAMED]))
        more = " and more" if len(contents.cleaned) > _LINES_NAMED else ""
        report.warnings.append(f"{name}: a secret or a control character was removed in line {numbers}{more}.")
    if projects and report.project not in projects:
        report.warnings.append(f"An export keeps its own projects: {', '.join(projects[:10])}.")
    return written


def _merge(
    store: Store, erasures: Erasures, contents: StagedExport, report: ImportReport
) -> tuple[list[str], list[str]]:
    """Commits one piece after another. Returns the ids written, and the names of the export's projects."""
    news = News(store, position := store.position)
    contents.note_ours(store.history(until=position))
    written: list[str] = []
    projects: list[str] = []
    erased: list[Event | Memory] = []
    left_out: set[str] = set()
    for number, piece in enumerate(contents.pieces()):
        try:
            with store.transaction("import") as tx:
                entries = (entry for record in news.records(tx) for entry in history_entries(record))
                contents.note_ours(visible_history(tx.reader, entries))
                merge = _ExportMerge(tx, piece, contents, left_out)
                merge.run()
                if merge.erased:
                    erasures.note_pending(merge.erased)
        except TreeringError as error:
            if not number:
                raise
            cause = error.cause.removesuffix(" Nothing was changed.")
            raise type(error)(f"Only part of the export is stored. {cause}", f"{error.fix} {_AGAIN}".strip()) from error
        erased += merge.erased
        touched = {op_subject(op) for op in tx.ops if op["op"] == "put"} & merge.taken
        counted = {key for key in merge.taken if key[0] != "project"} or merge.taken
        report.created += len(counted & merge.created)
        report.updated += len((counted & touched) - merge.created)
        report.unchanged += len(counted - touched)
        report.edges += sum(op["op"] == "link" for op in tx.ops)
        projects += [name for kind, name in merge.taken if kind == "project"]
        written += [node_id for kind, node_id in touched if kind != "project"]
    if erased:
        erasures.finish(erased)
    return written, sorted(projects)


def _rename(store: Store, lines: Callable[[], Iterable[str]], contents: StagedExport) -> bool:
    """Gives new ids for a caller who sees only some projects, who could otherwise probe for the others' ids.

    The export is parsed again with its ids replaced, in texts too. A record whose id has escapes is left out.
    """
    if caller.get().projects is None:
        return False
    with store.snapshot() as reader:
        ids = {
            key: key if reader.find_node(key) else new_id("e" if kind == "event" else "m", "renamed", project, key)
            for kind, key, project in contents.node_projects()
        }
    if all(old == new for old, new in ids.items()):
        return False
    export_reader.read((_ID.sub(lambda found: ids.get(found[0], found[0]), line) for line in lines()), contents)
    for key in {key for _, key, _ in contents.node_projects()}.difference(ids.values()):
        contents.drop_node(key, "Its id is not written plainly.")
    return True


class _ExportMerge:
    """Merges one piece into a transaction. `taken` and `created` hold the type and id of each of its records.

    `left_out` has the ids that this piece and the earlier ones could not store.
    """

    def __init__(self, tx: Transaction, piece: Piece, whole: StagedExport, left_out: set[str]) -> None:
        self._tx, self._reader, self._contents = tx, tx.reader, piece
        self._problems, self._left_out, own_history = whole.problems, left_out, whole.ours(piece)
        self._ours, self._theirs = _last_changes(own_history), _last_changes(piece.history)
        self._known = {(entry["at"], op_subject(op)) for entry in own_history for op in entry["ops"]}
        self._refused: set[tuple[str, ...]] = set()
        self.taken: set[tuple[str, ...]] = set()
        self.created: set[tuple[str, ...]] = set()
        self.erased: list[Event | Memory] = []

    def run(self) -> None:
        """Merges the projects, the nodes, the edges and then the history."""
        nodes = self._contents.nodes
        for (kind, node_id), (_, values) in nodes.items():
            if kind == "project":
                self._project(node_id, values)
        for (kind, node_id), (line, values) in nodes.items():
            if kind != "project":
                self._node(kind, node_id, line, values)
        self._left_out.update(key[1] for key in nodes if key not in self.taken)
        self._contents.joined -= self._left_out
        self._edges()
        named = self._contents.joined.union(key[1] for key in self.taken if key[0] != "project")
        forgotten = {key for key in named if not self._reader.node(key)}
        for entry in self._contents.history:
            if ops := [blank_op(op, forgotten) for op in entry["ops"] if self._is_new(entry, op)]:
                self._tx.past.append({**entry, "ops": ops})

    def _project(self, name: str, values: dict[str, Any]) -> None:
        self.taken.add(("project", name))
        if (old := self._reader.find_project(name := self._tx.whole.current_name(name))) is None:
            self.created.add(("project", name))
            self._tx.project(name, created_at=values["created_at"], goal=values["goal"], root=values["root"])
            if not self._tx.writer.token:  # who could otherwise claim the names of other projects
                free = [each for each in values["former_names"] if self._tx.whole.current_name(each) == each != GLOBAL]
                self._tx.project(name, former_names=free, id_seeds=values["id_seeds"])
        elif values["goal"] and (not old.goal or self._is_newer("project", name, "goal")):
            self._tx.project(name, goal=values["goal"])
        # Memories age by the days on which their project was used.
        for day in sorted(filter(None, [*values["active_days"], values["active_on"]])):
            last = self._reader.project(name).active_on
            if last is None or last < day:
                self._tx.project(name, active_on=day)

    def _node(self, kind: str, node_id: str, line: int, values: dict[str, Any]) -> None:
        old = self._reader.find_node(node_id)
        if old is None and self._tx.whole.find_node(node_id):  # it has become someone's personal memory
            self._problems.append((line, f"The id {node_id} cannot be used here."))
            return
        values["project"] = self._tx.whole.current_name(values["project"])
        if old and old.project not in (values["project"], DELETED):
            self._problems.append((line, f"{node_id} is in the project {old.project!r} here."))
            return
        self.taken.add((kind, node_id))
        if old and (old.forgotten or values["forgotten"]):
            if not old.forgotten:
                erase(self._tx, old)
                self.erased.append(old)
            return
        for name, other_kind in ("result_id", "memory"), ("event", "event"):
            if values.get(name) and not self._exists(other_kind, values[name], values["project"]):
                self._problems.append((line, f"`{name}` names {values[name]}, which is not in its project."))
                values = values | {name: None} | ({"role": None} if name == "event" else {})
        if self._tx.writer.token:
            values.pop("file_hashes", None)
        if old:
            values = {name: value for name, value in values.items() if self._is_newer(kind, node_id, name)}
        else:
            self.created.add((kind, node_id))
        (self._tx.event if kind == "event" else self._tx.memory)(node_id, **values)

    def _edges(self) -> None:
        listed = {(edge.relation, edge.source, edge.target) for edge in self._contents.edges}
        unlinked = (op_subject(op) for entry in self._contents.history for op in entry["ops"] if op["op"] == "unlink")
        for relation, source, target in unlinked:
            if (relation, source, target) not in listed and self._is_newer(relation, source, target):
                self._tx.unlink(cast(Relation, relation), source, target)
        wanted = list(filter(self._is_wanted, self._contents.edges))
        for edge, cause in edges.add_all(self._tx, wanted, checked=not self._has_local_ordering_edges(listed)).items():
            self._problems.append((self._contents.edges[edge], cause))
            self._refused.add((edge.relation, edge.source, edge.target))

    def _has_local_ordering_edges(self, listed: set[tuple[Relation, str, str]]) -> bool:
        """Tells whether the export's projects have a dependency or a part here that it lacks, and so may deadlock.

        A deadlock that the exporting store had itself, as after finished work was reopened, arrives as it was.
        """
        projects = {values["project"] for (kind, _), (_, values) in self._contents.nodes.items() if kind == "event"}
        ordering: tuple[Relation, ...] = ("depends_on", "part_of")
        return bool(projects) and any(
            (relation, source, target) not in listed and self._reader.event(source).project in projects
            for relation in ordering
            for source, target in self._reader.pairs(relation)
        )

    def _is_wanted(self, edge: Edge) -> bool:
        key = edge.relation, edge.source, edge.target
        parent = self._reader.parent(edge.source) if edge.relation == "part_of" else None
        rivals = [key, ("part_of", edge.source, parent)] if parent else [key]
        return all(self._theirs.get(key, _NEVER) > self._ours[rival] for rival in rivals if rival in self._ours)

    def _exists(self, kind: str, node_id: str, project: str) -> bool:
        if held := self._reader.find_node(node_id):
            return held.project == project
        coming = self._contents.nodes.get((kind, node_id))
        return coming is not None and self._tx.whole.current_name(coming[1]["project"]) == project

    def _is_newer(self, *key: str) -> bool:
        key = _grouped(key)
        return self._theirs.get(key, _NEVER) > self._ours.get(key, _NEVER)

    def _is_new(self, entry: HistoryEntry, op: Op) -> bool:
        key = op_subject(op)
        is_taken = key in self.taken if op["op"] == "put" else self._contents.joined.issuperset(key[1:])
        return is_taken and key not in self._refused and (entry["at"], key) not in self._known


def _grouped(key: tuple[str, ...]) -> tuple[str, ...]:
    """Gives an event's progress fields one key, so that they all come from the same side."""
    return (*key[:2], "status") if key[0] == "event" and key[2] in PROGRESS else key


def _last_changes(history: Iterable[HistoryEntry]) -> _ChangeTimes:
    """Returns when each field of each node, and each edge, was last changed."""
    times: _ChangeTimes = {}
    for entry in history:
        at = datetime.fromisoformat(entry["at"])
        for op in entry["ops"]:
            keys = [_grouped((*op_subject(op), name)) for name in op["set"]] if op["op"] == "put" else [op_subject(op)]
            for key in keys:
                times[key] = max(at, times.get(key, _NEVER))
    return times
