"""The files in the Kùzu graph, and the edges to them from the commits. A file is known by the hash of its path."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from treering.graph.commits import is_commit
from treering.graph.file_history import MOST_COMMITS, MOST_FILES, MOST_REVERTED, Touch, touches_of
from treering.graph.reader import Reader
from treering.graph.records import Op

Run = Callable[..., list[list[Any]]]
Insert = Callable[[str, str, Sequence[tuple[Any, ...]]], None]  # takes a table, its statement for one row, and rows

TABLES = (
    "CREATE NODE TABLE File(id INT64 PRIMARY KEY)",
    "CREATE REL TABLE touches(FROM Memory TO File, history INT64, at INT64, size INT64)",
)
_TOUCHED = "MATCH (:File {id: $a})<-[t:touches]-(c:Memory)"
_WITHIN = "WHERE t.history = $b AND t.at >= $c AND t.at <= $d"
_LATEST = "RETURN c.id, t.at ORDER BY t.at DESC, c.id DESC"
# These take a file's key, a history's key and two moments, and return the rows for `file_history.from_rows`.
WALKS = (
    f"{_TOUCHED} {_WITHIN} {_LATEST} LIMIT {MOST_COMMITS}",
    f"{_TOUCHED}<-[r:supersedes]-(:Memory) {_WITHIN} AND r.live {_LATEST} LIMIT {MOST_REVERTED}",
    f"{_TOUCHED}-[:touches]->(other:File) {_WITHIN} "
    "WITH other.id AS file, sum(1.0 / t.size) AS weight, max(c.id) AS sample "
    f"RETURN file, round(weight, 6) AS rounded, sample ORDER BY rounded DESC, file LIMIT {MOST_FILES}",
)
_EDGES_OF = "UNWIND $a AS i MATCH (:Memory {id: i})-[t:touches]->(:File)"
_CREATE_TOUCH = (
    "MATCH (x:Memory {id: $a}), (y:File {id: $b}) CREATE (x)-[:touches {history: $c, at: $d, size: $e}]->(y)"
)


@dataclass
class FileChanges:
    """The changes of commits that have not reached Kùzu yet."""

    touches: list[Touch] = field(default_factory=list)
    histories: dict[str, int] = field(default_factory=dict)  # of the commits that were withdrawn, restored or moved
    forgotten: list[str] = field(default_factory=list)  # memories that had files, and so may have been commits

    def __len__(self) -> int:
        return len(self.touches) + len(self.histories) + len(self.forgotten)

    def take(self, op: Op, state: Reader, *, is_new: bool) -> None:
        """Notes what a committed change of a memory does to the edges."""
        values = op["set"]
        if is_new:
            self.touches += touches_of(state.memory(op["id"])) if "files" in values else ()
        elif values.get("forgotten"):
            self.forgotten += [op["id"]] if "files" in values else ()
        elif ("retracted" in values or "project" in values) and is_commit(commit := state.memory(op["id"])):
            self.histories.update((touch.commit, touch.history) for touch in touches_of(commit)[:1])

    def write(self, run: Run, insert: Insert) -> None:
        """Applies all but the forgettings. The commits' own nodes must be there."""
        if files := list({touch.file for touch in self.touches}):
            known = {file for (file,) in run("UNWIND $a AS i MATCH (f:File {id: i}) RETURN f.id", files)}
            insert("File", "CREATE (:File {id: $a})", [(file,) for file in files if file not in known])
            insert("touches", _CREATE_TOUCH, self.touches)
        commits = defaultdict(list)
        for commit, history in self.histories.items():
            commits[history].append(commit)
        for history, ids in commits.items():
            run(f"{_EDGES_OF} SET t.history = $b", ids, history)

    def forgets_a_commit(self, run: Run) -> bool:
        """Tells whether the graph holds the files of a commit that was forgotten."""
        return bool(self.forgotten and run(f"{_EDGES_OF} RETURN t.at LIMIT 1", self.forgotten))
