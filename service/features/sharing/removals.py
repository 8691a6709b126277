"""Works out what no longer holds because git took its files away, by a commit or with a change of branch.

Only what others wrote stops holding. This store's own records stay as they are, and are no longer written back.
"""

from __future__ import annotations

from dataclasses import replace

from treering.graph.reader import Reader
from treering.service.features.sharing import local_changes
from treering.service.features.sharing.change_files import ChangeFile, Values
from treering.service.features.sharing.sync_state import SyncState


def removed_records(state: SyncState) -> set[str]:
    """Returns the events and memories of which every file that creates them is gone."""
    creating = [change for change in state.changes.values() if "created_at" in change.values]
    kept = {change.record for change in creating if change.name not in state.gone}
    return {change.record for change in creating} - kept - state.forgotten()


def in_force(whole: Reader, state: SyncState, history: dict[str, list[ChangeFile]]) -> dict[str, list[ChangeFile]]:
    """Returns each record's changes without others' that are gone.

    A record that is stored here and is gone whole is retracted or abandoned, until its files come back.
    """
    if not state.gone:
        return history
    removed, found = removed_records(state), {}
    for key, changes in history.items():
        own = [change for change in changes if change.name not in state.authors]
        if key not in removed:
            found[key] = [c for c in changes if c in own or c.name not in state.gone or c.values.get("forgotten")]
        elif node := whole.node(key):
            is_own = not node.shared_by or any("created_at" in change.values for change in own)
            found[key] = changes if is_own else [replace(c, values=c.values | _withdrawn(key)) for c in changes]
    return {key: changes for key, changes in found.items() if changes}


def _withdrawn(key: str) -> Values:
    if key[0] == "m":
        return {"retracted": True}
    return {"progress": local_changes.default(key, "progress") | {"status": "abandoned"}}
