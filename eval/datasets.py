"""Turns the bundled files and the public data into corpora. docs/measurements/data.md describes each layout."""

from __future__ import annotations

import json
import re
from importlib.resources import files
from pathlib import Path

from treering.eval import locomo
from treering.eval.corpus import Corpus
from treering.service.client.transport import Json

PEPS = "peps"
CMRC = "cmrc"
_REASON = "a later decision took its place"
_SUPERSEDED = re.compile(r"^(?:status:\s*)?superseded\b[^\n\[]*\[[^\]]*\]\(([^)]+)\)", re.IGNORECASE | re.MULTILINE)
_DATE = re.compile(r"^(?:date:\s*)?(\d{4}-(?:0[1-9]|1[0-2])-(?:0[1-9]|[12]\d|3[01]))", re.IGNORECASE | re.MULTILINE)
_TITLES = (r"^title:[ |]*\s*(.+)", r"^# (?!These are optional)(.+)")


def bundled_rows(name: str) -> list[Json]:
    """Returns the rows of one of the JSON files that ship in `bundled/`."""
    return list(json.loads(files("treering.eval").joinpath("bundled", f"{name}.json").read_bytes()))


def bundled() -> Corpus:
    """Returns the invented engineering project that ships with the package."""
    memories = [{key: value for key, value in row.items() if key != "group"} for row in bundled_rows("memories")]
    return Corpus("bundled", memories, bundled_rows("supersessions"), bundled_rows("events"))


def current_bundled_memories() -> list[Json]:
    """Returns the rows of the bundled memories that nothing supersedes."""
    replaced = {link["old"] for link in bundled_rows("supersessions")}
    return [row for row in bundled_rows("memories") if row["ref"] not in replaced]


def turn_messages(row: Json) -> list[Json]:
    """Returns a turn of the bundled transcripts as an agent would send it."""
    messages: list[Json] = [{"role": "user", "content": row["user"]}]
    for number, step in enumerate(row.get("steps", [])):
        if isinstance(step, str):
            messages.append({"role": "assistant", "content": step})
            continue
        name, given = ("Edit", {"path": step["edit"]}) if "edit" in step else ("Bash", {"command": step["run"]})
        call = {"type": "tool_use", "id": str(number), "name": name, "input": given}
        result = {"tool_call_id": str(number), "content": step.get("out", "ok"), "is_error": step.get("failed", False)}
        messages += [{"role": "assistant", "content": [call]}, {"role": "tool", **result}]
    return messages


def conversations(data: Path, *, plain: bool = False) -> Corpus:
    """Returns LoCoMo, a project for each conversation. With `plain`, a turn has no author, thread or date."""
    corpus = Corpus("plain-conversations" if plain else "conversations")
    for talk in locomo.conversations(data):
        for turn in talk.turns:
            structured = {"text": turn.text, "author": turn.speaker, "thread": turn.session, "created_at": str(turn.at)}
            fields = {"text": turn.plain_text} if plain else structured
            corpus.memories.append({"project": talk.name, "ref": turn.ref, **fields})
    return corpus


def beads(data: Path) -> Corpus:
    """Returns the beads task graphs, a project for each file."""
    graphs = sorted((data / "beads").glob("*.jsonl"))
    return Corpus("beads", imports={file.stem: file.read_text(encoding="utf-8") for file in graphs})


def peps(data: Path) -> Corpus:
    """Returns the PEPs' abstracts as decisions, with their supersessions."""
    rows = _lines(data / "peps" / "peps.jsonl")
    successors = {old: row["number"] for row in rows for old in row["replaces"]}
    successors |= {row["number"]: row["superseded_by"][0] for row in rows if row["superseded_by"]}
    known = {row["number"] for row in rows}
    memories = [
        {
            "project": PEPS,
            "ref": f"pep-{row['number']}",
            "kind": "decision",
            "text": f"{row['title']}\n\n{row['abstract']}".strip(),
            "created_at": row["created"],
        }
        for row in rows
    ]
    links = [
        {"project": PEPS, "old": f"pep-{old}", "new": f"pep-{new}", "reason": _REASON}
        for old, new in sorted(successors.items())
        if {old, new} <= known
    ]
    return Corpus(PEPS, memories, links)


def adrs(data: Path) -> Corpus:
    """Returns the architecture decision records, a project for each folder, with their supersessions."""
    corpus = Corpus("adrs")
    for folder in sorted(path for path in (data / "adr").iterdir() if path.is_dir()):
        records = sorted(folder.glob("[0-9]*.md"))
        for file in records:
            text = file.read_text(encoding="utf-8-sig")
            memory = {"project": folder.name, "ref": file.name, "kind": "decision", "text": text}
            date = _DATE.search(f"{file.name}\n{text[:600]}")
            corpus.memories.append(memory | ({"created_at": date[1]} if date else {}))
            if (link := _SUPERSEDED.search(text)) and (new := _linked(link[1], records)):
                corpus.supersessions.append({"project": folder.name, "old": file.name, "new": new, "reason": _REASON})
    return corpus


def title(text: str) -> str:
    """Returns a decision record's title without its number, or else its first line."""
    found = next(filter(None, (re.search(pattern, text, re.MULTILINE) for pattern in _TITLES)), None)
    return re.sub(r"^\d+\.\s*", "", (found[1] if found else text.partition("\n")[0]).strip())


def cmrc(data: Path) -> Corpus:
    """Returns the Chinese passages of CMRC 2018."""
    rows = _lines(data / "zh" / "cmrc2018-dev" / "corpus.jsonl")
    return Corpus(CMRC, [{"project": CMRC, "ref": row["id"], "text": f"{row['title']}\n{row['text']}"} for row in rows])


def cmrc_questions(data: Path) -> list[Json]:
    """Returns the questions of CMRC 2018, each with the id of its passage."""
    return _lines(data / "zh" / "cmrc2018-dev" / "queries.jsonl")


def _linked(link: str, records: list[Path]) -> str | None:
    """Returns the record that a link names: by its file name, or as `/adr/23` for the file `DATE_023-name.md`."""
    name = link.rpartition("/")[2]
    pattern = rf".*_0*{name}-.*" if name.isdigit() else re.escape(name)
    return next((file.name for file in records if re.fullmatch(pattern, file.name)), None)


def _lines(file: Path) -> list[Json]:
    return [json.loads(line) for line in file.read_bytes().splitlines() if line.strip()]
