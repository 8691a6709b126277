"""Recognises each file's format and imports it. All files of one request are one write."""

from __future__ import annotations

from treering.errors import InvalidInput
from treering.service.core import Treering
from treering.service.formats import beads
from treering.service.formats.tasks import TaskMerge
from treering.service.replies import ImportProblem, ImportReport
from treering.service.requests import Import, ImportFile


def import_files(core: Treering, request: Import) -> ImportReport:
    known = [(file, beads.read(file.text)) for file in request.files if beads.recognises(file.text)]
    if not known:
        raise _unrecognised(request.files[0])
    report = ImportReport(format="beads", project=request.project)
    read = {id(file) for file, _ in known}
    for file in request.files:
        if id(file) not in read:
            report.problems.append(ImportProblem(file=file.name, line=None, message=_unrecognised(file).cause))
    with core.store.transaction("import") as tx:
        for file, tasks in known:
            mark = len(tx.ops)
            merge = TaskMerge(tx, request.project, tasks)
            events = set(merge.run())
            ops = tx.ops[mark:]
            touched = events & {op["id"] if op["op"] == "put" else op["source"] for op in ops}
            report.created += len(merge.created)
            report.updated += len(touched - merge.created)
            report.unchanged += len(events - touched)
            report.skipped += tasks.skipped
            report.edges += sum(op["op"] == "link" and op["relation"] != "about" for op in ops)
            report.problems += [
                ImportProblem(file=file.name, line=line, message=message) for line, message in sorted(tasks.problems)
            ]
        if report.problems and not (report.created or report.updated or report.unchanged or report.skipped):
            first = report.problems[0]
            raise InvalidInput(f"Nothing in {first.file} could be imported. Line {first.line}: {first.message}.")
    if request.wait:
        report.warnings = core.indexer.settle(op["id"] for op in tx.ops if op["op"] == "put")
    return report


def _unrecognised(file: ImportFile) -> InvalidInput:
    fault = "is not in a format that Treering imports" if file.text.strip() else "is empty"
    return InvalidInput(f"{file.name} {fault}.", "It reads a beads issues.jsonl, as `bd export` writes it.")
