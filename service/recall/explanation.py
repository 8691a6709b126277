"""What a pack left out, and why."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from typing import Literal

from treering.service.catalog import body
from treering.service.recall.excerpts import opening
from treering.service.recall.ranking import Candidate, Ranking
from treering.service.recall.sections import Sections
from treering.service.replies import LeftOut

Cause = Literal["budget", "repeat", "superseded", "irrelevant"]

_LISTED: dict[Cause, int] = {"budget": 50, "repeat": 20, "superseded": 10, "irrelevant": 5}
_LEADING_MATCHES = 20
_TEXT_SIZE = 120


def left_out(
    ranking: Ranking, sections: Sections, hits: list[Candidate], kept: list[Candidate], repeats: dict[str, str]
) -> list[LeftOut]:
    """`hits` were weighed, `kept` of them were relevant, and `repeats` maps each dropped one to its twin."""
    state, relevant = ranking.state, {candidate.node.id for candidate in kept}
    leading = (ranking.catalog.ids[slot] for slot in ranking.best(_LEADING_MATCHES)[:_LEADING_MATCHES])
    found: dict[Cause, Iterator[tuple[str, str]]] = {
        "budget": ((e.id, f"no room in {e.section}; {e.why()}") for e in sections.entries if e.id and e.detail is None),
        "repeat": ((dropped, f"repeats {shown}") for dropped, shown in repeats.items()),
        "superseded": ((old, f"superseded by {edge.source}") for old in leading if (edge := state.supersession(old))),
        "irrelevant": ((c.node.id, f"too weak a match: {ranking.why(c)}") for c in hits if c.node.id not in relevant),
    }
    return [
        LeftOut(id=node.id, text=opening(body(node), _TEXT_SIZE), ref=node.ref, cause=cause, why=why)
        for cause, misses in found.items()
        for node_id, why in islice(misses, _LISTED[cause])
        if (node := state.node(node_id))
    ]
