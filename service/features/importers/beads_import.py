"""Imports beads files into a project's plan."""

from __future__ import annotations

from collections.abc import Sequence

from treering.graph.write_scope import in_projects
from treering.service.features.importers import beads
from treering.service.features.importers.task_merge import ORIGIN, TaskMerge
from treering.service.schemas.imports import ImportFile, ImportProblem, ImportReport
from treering.service.store.store import Store

DESCRIPTION = "a beads issues.jsonl, as `bd export` writes it"


def recognises(file: ImportFile) -> bool:
    """Tells whether a file is a beads export."""
    return beads.recognises(file.text)


def load(store: Store, files: Sequence[ImportFile], report: ImportReport) -> list[str]:
    """Merges beads files into the report's project in one transaction, and returns the ids that it wrote."""
    parsed = [(file, beads.read(file.text)) for file in files]
    with in_projects(report.project), store.transaction("import") as tx:
        for file, tasks in parsed:
            mark = len(tx.ops)
            merge = TaskMerge(tx, report.project, tasks)
            events = set(merge.run())
            ops = tx.ops[mark:]
            touched = events & {op["id"] if op["op"] == "put" else op["source"] for op in ops}
            report.created += len(merge.created)
            report.updated += len(touched - merge.created)
            report.unchanged += len(events - touched)
            report.skipped += tasks.skipped
            report.edges += sum(op["op"] == "link" and op["relation"] != "about" for op in ops)
            report.problems += [ImportProblem(file=file.name, **each._asdict()) for each in sorted(tasks.problems)]
            for event in map(tx.reader.event, sorted(events)):
                tx.event(event.id, imported={ORIGIN: file.repository or file.name} | (event.imported or {}))
    return tx.written_ids()
