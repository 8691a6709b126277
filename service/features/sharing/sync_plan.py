"""Works out what a sync changes, from any reader, and makes those changes in a transaction."""

from __future__ import annotations

from datetime import datetime

from treering.graph.erasure import erase
from treering.graph.model import DELETED, Edge, Event, Memory, Relation
from treering.graph.reader import Reader
from treering.graph.transaction import Transaction
from treering.service.base import sync_folder
from treering.service.features.sharing import change_files, duplicates, edges, local_changes, removals
from treering.service.features.sharing.arrivals import Arrival
from treering.service.features.sharing.change_files import PROJECT, SHARED, ChangeFile, Values
from treering.service.features.sharing.merge import MergedProject
from treering.service.features.sharing.sync_state import SyncState

_RELATIONS: tuple[Relation, ...] = (*local_changes.EDGE_FIELDS, "part_of", "supersedes")
# Whoever last changed one of these is shown as a record's author.
_WORDS = frozenset({"text", "heading", "title", "description", "acceptance"})


class SyncPlan:
    """Making it goes through the whole project. Applying it goes only through what differs.

    `whole` is unfiltered, since what a teammate shared and then made personal must still be recognised.
    """

    def __init__(self, whole: Reader, project: str, known: SyncState, arrival: Arrival, now: datetime) -> None:
        self._project, self._is_pull = project, arrival.is_pull
        self.state = state = known.copy()
        self.problems: list[tuple[str, str]] = []  # each with its place
        incoming = [change for change in arrival.changes if self._stays_in_project(whole, change)]
        arrival.note_in(state, incoming)
        self._published = {change.record for change in (*state.changes.values(), *incoming)}
        state.drop({key for key in self._published if "-" in key and self._joins_unshared(whole, key)})
        self.here = local_changes.shared_fields(whole, project, self._published)
        self.problems += local_changes.publish(whole, self.here, state, incoming, now)
        self.dropped = state.prune()
        self.removed = removals.removed_records(state)
        self.merged = merged = self._merge(whole, now)
        merged.report_edits_of_forgotten(state.unseen)
        shown = state.reported | state.announced if arrival.is_pull else state.reported
        self.conflicts = [each for each in merged.resolutions if change_files.digest_of(each.message) not in shown]
        self.withheld = {key for key in self._published if local_changes.is_withheld(whole.find_node(key))}
        bare: list[Event | Memory] = [*merged.graph.events.values(), *merged.graph.memories.values()]
        shared = {node.id: node for node in bare if node.id not in self.withheld}
        differing = (node for node in shared.values() if self._differs(whole, node))
        self._nodes = sorted(differing, key=lambda node: (node.created_at, node.id))
        self._edges = {relation: self._edge_changes(whole, relation, shared) for relation in _RELATIONS}

    def new_loose_memories(self) -> list[str]:
        """Returns the new memories that are right without any other record, and so may be stored ahead."""
        graph, values = self.merged.graph, self.merged.values
        new = (node.id for node in self._nodes if isinstance(node, Memory) and not node.forgotten)
        return [
            key
            for key in new
            if not (key in self.here or key in self.state.base or values[key].get("event"))
            and not (graph.sources("supersedes", key) or graph.targets("supersedes", key))
        ]

    def create(self, tx: Transaction, key: str) -> None:
        """Stores one of `new_loose_memories`. A later plan takes it for one that came by an export."""
        tx.memory(key, project=self._project, shared_by=self._author_of(key), **self._new_values(key))

    def apply(self, tx: Transaction) -> tuple[list[str], list[Event | Memory]]:
        """Writes the merge to the store. Returns the ids of the new nodes, and the erased ones as they were."""
        if PROJECT in self.merged.values:
            tx.project(self._project, **self.merged.values[PROJECT])
        created, erased = self._apply_nodes(tx)
        self._keep_lost_values(tx)
        self._apply_edges(tx)
        return created, erased

    def fields_after(self, tx: Transaction) -> dict[str, Values]:
        """Returns what `here` has become through a transaction's changes."""
        ends = ((op["id"],) if op["op"] == "put" else (op["source"], op["target"]) for op in tx.ops)
        touched = {key for keys in ends for key in keys}
        kept = {key: values for key, values in self.here.items() if key.rpartition("-")[2] not in touched}
        return kept | local_changes.shared_fields(tx.reader, self._project, self._published, only=touched)

    def state_after(self, after: dict[str, Values]) -> SyncState:
        """Returns the state to save, given `fields_after`.

        A pull shares nothing, so it keeps no trace of a node that has never left. That may yet be made personal.
        """
        state = self.state
        earlier = {key: state.base.get(key, {}) for key in self.withheld}
        shared = (key for key in after if key in self.merged.values or "-" in key)
        state.base = {key: earlier.get(key, {}) | local_changes.field_digests(after[key]) for key in shared}
        state.announced = {change_files.digest_of(each.message) for each in self.merged.resolutions}
        if self._is_pull:
            state.drop({key for key in self.merged.values if "-" not in key} - self._published)
        else:
            state.reported = state.announced
        return state

    def _joins_unshared(self, whole: Reader, supersession: str) -> bool:
        """Tells whether a pull noted a supersession by a memory that was withheld before any sync could share it."""
        ends = (key for key in supersession.split("-") if key not in self._published)
        return any(local_changes.is_withheld(whole.find_node(key)) for key in ends)

    def _author_of(self, key: str) -> str | None:
        """Returns who made the latest change to a record's words, or None if that was this store."""
        worded = (change for change in reversed(self._history[key]) if not _WORDS.isdisjoint(change.values))
        return next((self.state.authors.get(change.name) for change in worded), None)

    def _stays_in_project(self, whole: Reader, change: ChangeFile) -> bool:
        """Tells whether a change touches only shareable nodes of the project, and reports it if not."""
        keys = change.record.split("-")
        # This store's own events may challenge a memory of `global`.
        if change.name not in self.state.changes and (
            challenged := (change.values.get("question") or {}).get("decision")
        ):
            keys.append(challenged)
        for key in keys:
            node = whole.find_node(key)
            if node and node.project != DELETED and not local_changes.is_shareable(node, self._project):
                place = f"{sync_folder.FOLDER}/{change.name}"
                self.problems.append((place, f"{key} is private, or in another project of this store."))
                return False
        return True

    def _merge(self, whole: Reader, now: datetime) -> MergedProject:
        # An id that was free when its change arrived may have been taken since.
        by_record = self.state.by_record().items()
        history = {key: changes for key, changes in by_record if self._stays_in_project(whole, changes[0])}
        self._history = history = removals.in_force(whole, self.state, history)
        merged = MergedProject(history, self._project, now)
        # What a pull brings may leave again, so it displaces none of this store's own memories, and not for good.
        own = {key for key in self.here if (node := whole.node(key)) and not node.shared_by} if self._is_pull else ()
        retractions = list(duplicates.retractions(merged, history, own))
        for change in retractions:
            history[change.record].append(change)
            if not self._is_pull:
                self.state.add(change)
        return MergedProject(history, self._project, now) if retractions else merged

    def _differs(self, whole: Reader, node: Event | Memory) -> bool:
        if node.forgotten and (old := whole.find_node(node.id)):
            return not old.forgotten
        return bool(self._new_values(node.id))

    def _new_values(self, key: str) -> Values:
        wanted, held = self.merged.values[key], self.here.get(key, {})
        values = {
            name: value
            for name in (*SHARED[key[0]], "progress", "forgotten")
            if (value := wanted.get(name, local_changes.default(key, name)))
            != held.get(name, local_changes.default(key, name))
        }
        progress: Values = values.pop("progress", {})
        return values | progress

    def _edge_changes(
        self, whole: Reader, relation: Relation, shared: dict[str, Event | Memory]
    ) -> tuple[list[tuple[str, str]], list[tuple[str, str]]]:
        """Returns the edges of one kind that go, and those that come. A supersession that differs does both."""
        graph = self.merged.graph

        def agree(source: str, target: str) -> bool:
            in_both = all(target in reader.targets(relation, source) for reader in (whole, graph))
            return in_both and (relation != "supersedes" or whole.supersession(target) == graph.supersession(target))

        def differing(reader: Reader) -> list[tuple[str, str]]:
            return [pair for pair in reader.pairs(relation) if shared.keys() >= set(pair) and not agree(*pair)]

        return differing(whole), differing(graph)

    def _apply_nodes(self, tx: Transaction) -> tuple[list[str], list[Event | Memory]]:
        created, erased = [], []
        for node in self._nodes:
            old, values = tx.reader.find_node(node.id), self._new_values(node.id)
            if old and node.forgotten:
                erase(tx, old)
                erased.append(old)
                continue
            if not _WORDS.isdisjoint(values):
                values["shared_by"] = self._author_of(node.id)
            if old and old.project == DELETED:
                values |= {"project": self._project, "forgotten": False}
                values |= {"stored_at": tx.at, "confidence": tx.new_confidence} if isinstance(old, Memory) else {}
                created.append(node.id)
            elif old is None:
                values["project"] = self._project
                if not node.forgotten:
                    created.append(node.id)
                elif isinstance(node, Memory):
                    values["stored_at"] = None
            elif isinstance(old, Memory):
                values |= _unshared_fields(old, values)
            (tx.event if isinstance(node, Event) else tx.memory)(node.id, **values)
        return created, erased

    def _keep_lost_values(self, tx: Transaction) -> None:
        """The value that gave way is written and overwritten, so that the history here has it too."""
        for each in (c for c in self.conflicts if change_files.digest_of(c.message) not in self.state.announced):
            if each.lost and (held := tx.reader.node(each.ids[0])) and each.lost[0] in SHARED[held.id[0]]:
                (name, lost), put = each.lost, tx.event if isinstance(held, Event) else tx.memory
                if self.here.get(held.id, {}).get(name) != lost and name != "event" and held.id not in self.withheld:
                    put(held.id, **{name: lost})
                    put(held.id, **{name: getattr(held, name)})

    def _apply_edges(self, tx: Transaction) -> None:
        graph, reader, missing = self.merged.graph, tx.reader, []
        for relation, (going, coming) in self._edges.items():
            for source, target in going:
                tx.unlink(relation, source, target)
            for source, target in coming:
                # The team's new version of a memory comes before one that only this store has.
                own = reader.supersession(target) if relation == "supersedes" else None
                if own and local_changes.is_withheld(reader.find_node(own.source)):
                    tx.unlink(relation, own.source, target)
                    tx.link("conflicts_with", own.source, source)
                edge = graph.supersession(target) if relation == "supersedes" else None
                missing.append(edge or Edge(relation, source, target))
        for edge, cause in edges.add_all(tx, missing, checked=True).items():
            self.problems.append((edge.target, f"{cause} The shared edge from {edge.source} is left out here."))


def _unshared_fields(old: Memory, values: Values) -> Values:
    """Returns what an edit from elsewhere must keep, or bring about, in the part of a memory that is not shared."""
    own = [path for path in old.files if change_files.is_machine_path(path)]
    kept: Values = {"archived": False} if values.get("priority") == "P0" else {}
    if "files" in values:
        kept["files"] = [*values["files"], *own]
    if "file_hashes" in values:
        hashes = {path: digest for path, digest in (old.file_hashes or {}).items() if path in own}
        kept["file_hashes"] = (values["file_hashes"] or {}) | hashes or None
    return kept
