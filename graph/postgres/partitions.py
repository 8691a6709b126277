"""Splits a journal record into one part for each project that it touches, and joins the parts again."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from treering.graph.reader import Reader
from treering.graph.records import Op

Json = dict[str, Any]


def project_of(state: Reader, op: Op) -> str:
    """Returns the project of an operation. An edge belongs to its source's, and a forgotten node keeps its own."""
    if op["op"] == "put" and op["type"] == "project":
        return str(op["id"])
    node_id = op.get("id") or op["source"]
    node = state.find_node(node_id)
    return node.project if node else ""


def split(record: Mapping[str, Any], owner: Callable[[Op], str]) -> dict[str, Json]:
    """Returns a record's parts by project. No part holds another project's operations.

    If there are several, each notes how many, and in `places` where its operations and its past stood.
    """
    lists = {
        "ops": [{owner(op): op} for op in record["ops"]],
        "past": [split(entry, owner) for entry in record.get("past", ())],
    }
    projects = dict.fromkeys(project for items in lists.values() for shares in items for project in shares)
    if len(projects) < 2:
        return {next(iter(projects), ""): dict(record)}
    common = {name: value for name, value in record.items() if name not in lists}
    parts: dict[str, Json] = {
        project: common | {"ops": [], "places": {}, "parts": len(projects)} for project in projects
    }
    for name, items in lists.items():
        for place, shares in enumerate(items):
            for project, share in shares.items():
                parts[project].setdefault(name, []).append(share)
                parts[project]["places"].setdefault(name, []).append(place)
    return parts


def join(parts: Sequence[Json]) -> Json:
    """Puts a record together from its parts, or raises `ValueError` if one is missing."""
    if "places" not in parts[0]:
        return parts[0]
    if len(parts) != parts[0]["parts"]:
        raise ValueError("a part is missing")
    record = {name: value for name, value in parts[0].items() if name not in ("ops", "past", "places", "parts")}
    for name in ("ops", "past"):
        shares: dict[int, list[Json]] = {}
        for part in parts:
            for place, share in zip(part["places"].get(name, ()), part.get(name, ()), strict=True):
                shares.setdefault(place, []).append(share)
        if shares or name == "ops":
            record[name] = [join(shares[place]) for place in sorted(shares)]
    return record


def scrubbed(part: Json, scrub: Callable[[Op], Op]) -> Json:
    """Returns a part with `scrub` applied to every operation, those of its past included."""
    earlier = {"past": [scrubbed(entry, scrub) for entry in part["past"]]} if "past" in part else {}
    return part | earlier | {"ops": [scrub(op) for op in part["ops"]]}
