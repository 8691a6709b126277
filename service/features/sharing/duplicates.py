"""Removes copies of one memory that clones stored apart, as when each imported the same file."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterator
from datetime import timedelta

from treering.service.features.sharing import change_files, local_changes
from treering.service.features.sharing.change_files import ChangeFile, Values
from treering.service.features.sharing.merge import MergedProject
from treering.service.text.redaction import is_redacted

_ALIKE_IN = ("text", "heading", "kind", "ref", "files", "paths")


def retractions(
    merged: MergedProject, history: dict[str, list[ChangeFile]], untouched: Container[str]
) -> Iterator[ChangeFile]:
    """Yields changes that retract all copies but the first, and give that one the best of their labels.

    Copies are ordered by what never changes, so clones that see different ones cannot retract them all. Those that
    must stay `untouched` come first, and a copy with better labels then stays beside them.
    """
    graph, groups = merged.graph, defaultdict(list)
    for memory in sorted(graph.memories.values(), key=lambda m: (m.id not in untouched, m.created_at, m.id)):
        values = merged.values[memory.id]
        if graph.is_current(memory.id) and not (values.get("thread") or values.get("event") or _may_differ(values)):
            traits = [values.get(name) or None for name in _ALIKE_IN]
            groups[change_files.digest_of([*traits, sorted(graph.targets("about", memory.id))])].append(memory.id)
    for first, *copies in groups.values():
        if first in untouched:
            copies = [
                c for c in copies if c not in untouched and _labels(merged, [first, c]) == _labels(merged, [first])
            ]
        if not copies:
            continue
        for copy in copies:
            yield _change(copy, history[copy], {"retracted": True, "source": None})
        own, best = _labels(merged, [first]), _labels(merged, [first, *copies])
        if gained := {name: value for name, value in best.items() if value != own[name]}:
            yield _change(first, history[first], gained)


def _may_differ(values: Values) -> bool:
    """Texts that lost a secret may have differed in it, unless a `ref` shows them to be one record."""
    return is_redacted(values.get("text") or "") and not values.get("ref")


def _labels(merged: MergedProject, keys: list[str]) -> Values:
    """Returns the highest priority, the highest certainty and all the tags of these memories."""

    def each(name: str) -> list[str]:
        return [merged.values[key].get(name, local_changes.default(key, name)) for key in keys]

    return {
        "priority": min(each("priority")),
        "certainty": "confirmed" if "confirmed" in each("certainty") else each("certainty")[0],
        "tags": list(dict.fromkeys(tag for tags in each("tags") for tag in tags)),
    }


def _change(key: str, history: list[ChangeFile], values: Values) -> ChangeFile:
    """Makes a change from the record's history alone, so that every clone writes the same file."""
    replaces = local_changes.replaced_by(values, history)
    return change_files.make(key, history[-1].at + timedelta(microseconds=1), replaces, values)
