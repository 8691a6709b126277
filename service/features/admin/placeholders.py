"""Placeholders for lost versions of a memory, which keep the versions that they replaced from becoming current."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

from pydantic import TypeAdapter

from treering.graph.state import State
from treering.service.base.home import Home, file_name
from treering.service.features.sharing import SyncState, field_digests, shared_fields

PLACEHOLDER_TEXT = "(The text of this version was lost when the journal was damaged.)"
LOST_REASON = "of something that is no longer known"

_SYNC_STATE = TypeAdapter(SyncState)


def reset_sync_states(home: Home, state: State) -> Iterator[tuple[str, bytes]]:
    """Yields the path and new content of each project's sync state, for use after a salvage.

    The old states would take what was lost for this store's own edits. The new ones say only that no placeholder is an
    edit, so a sync brings the real version back and does not overwrite it.
    """
    for project in state.projects:
        path = f"sync/{file_name(project)}.json"
        with suppress(OSError, ValueError):
            old = _SYNC_STATE.validate_json((home.path / path).read_bytes())
            base = {
                key: field_digests(values)
                for key, values in shared_fields(state, project, old.base).items()
                if key in old.base
                and (
                    values.get("text") == PLACEHOLDER_TEXT or values.get("supersedes", {}).get("reason") == LOST_REASON
                )
            }
            yield path, _SYNC_STATE.dump_json(SyncState(old.store, base=base))
