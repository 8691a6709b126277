"""Recognises each file's format and hands it to that format's loader."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from types import ModuleType
from typing import IO, NamedTuple

from treering.errors import InvalidInput
from treering.service.base import limits
from treering.service.base.import_sources import TASK_GRAPHS, is_markdown
from treering.service.base.line_files import lines_of
from treering.service.memories.auto_link import AutoLinker
from treering.service.schemas.export_and_sync import ImportExport
from treering.service.schemas.imports import Import, ImportFile, ImportProblem, ImportReport
from treering.service.store.indexer import Indexer
from treering.service.store.store import Store


class Format(NamedTuple):
    """A kind of file that can be imported: how to recognise it and how to store it."""

    name: str
    description: str
    recognises: Callable[[ImportFile], bool]
    # Stores the files in the report's project, adds to its counts, and returns the ids that it wrote.
    load: Callable[[Sequence[ImportFile], ImportReport], list[str]]

    @classmethod
    def of(cls, name: str, module: ModuleType, *needs: object) -> Format:
        """Takes `DESCRIPTION`, `recognises` and `load` from a module. `needs` are the first arguments of its `load`."""
        return cls(name, module.DESCRIPTION, module.recognises, partial(module.load, *needs))


@dataclass(frozen=True)
class Importer:
    """The use case behind `POST /import`. The first of `formats` that recognises a file takes it."""

    store: Store
    indexer: Indexer
    linker: AutoLinker
    formats: Sequence[Format]
    # Stores the export with that name, whose lines the function yields, as a format's `load` does.
    load_export: Callable[[str, Callable[[], Iterable[str]], ImportReport], list[str]]

    def import_files(self, request: Import) -> ImportReport:
        """Stores the files, and reports what changed. Raises InvalidInput if nothing could be imported."""
        report = ImportReport(format="", project=request.project)
        groups: dict[Format, list[ImportFile]] = {}
        for file in request.files:
            if found := self._format_of(file):
                groups.setdefault(found, []).append(file)
            else:
                message = self._unrecognised(file).cause
                report.problems.append(ImportProblem(file=file.name, line=None, message=message, skipped=True))
        if not groups:
            raise self._unrecognised(request.files[0])
        # Markdown has several formats, which its loader names.
        report.format = ", ".join(each.name for each in groups if each.name != "markdown")
        with listing_rules(self.store, report):
            written = {each.name: each.load(files, report) for each, files in groups.items()}
        report.format = report.format or "markdown"
        self._finish(report, [node_id for ids in written.values() for node_id in ids], wait=request.wait)
        # Conflicts are found by comparing vectors, so a caller that does not wait leaves that to a thread.
        if (entries := written.get("markdown")) and request.wait:
            for start in range(0, len(entries), limits.PIECE_RECORDS):
                self.linker.index_and_link(entries[start : start + limits.PIECE_RECORDS])
        elif entries:
            self.linker.link_later(entries)
        return report

    def import_export(self, request: ImportExport, file: IO[bytes]) -> ImportReport:
        """Stores an export of any size, as `import_files` would."""
        report = ImportReport(format="treering", project=request.project)
        with listing_rules(self.store, report):
            written = self.load_export(request.name, partial(lines_of, file), report)
        self._finish(report, written, wait=request.wait)
        return report

    def _finish(self, report: ImportReport, written: list[str], *, wait: bool) -> None:
        if report.problems and not (report.created or report.updated or report.unchanged or report.skipped):
            first = report.problems[0]
            line = f". Line {first.line}" if first.line else ""
            cause = f"Nothing in {first.file} could be imported{line}: {first.message.rstrip('.')}."
            raise InvalidInput(cause, skipped=all(problem.skipped for problem in report.problems))
        for start in range(0, len(written) if wait else 0, limits.PIECE_RECORDS):
            if warnings := self.indexer.index_now(written[start : start + limits.PIECE_RECORDS]):
                report.warnings += warnings
                break

    def _format_of(self, file: ImportFile) -> Format | None:
        """A file that a folder import takes for its name is never read as a transcript or an export."""
        named = "markdown" if is_markdown(file.name) else "beads" if file.name.endswith(TASK_GRAPHS) else None
        return next((each for each in self.formats if named in (None, each.name) and each.recognises(file)), None)

    def _unrecognised(self, file: ImportFile) -> InvalidInput:
        fault = "is not in a format that Treering imports" if file.text.strip() else "is empty"
        known = "; or ".join(each.description for each in self.formats)
        # As in an ImportProblem, `skipped` tells a client that sends several requests that this one lost no record.
        return InvalidInput(f"{file.name} {fault}.", f"It reads {known}.", skipped=True)


@contextmanager
def listing_rules(store: Store, report: ImportReport) -> Iterator[None]:
    """Notes in a report the rules that began or ceased to hold in its project during the block."""

    def rules() -> dict[str, None]:
        with store.read() as reader:
            own = (rule for rule in reader.rules() if rule.project == report.project)
            return dict.fromkeys(rule.text for rule in own if reader.is_current(rule.id))

    before = rules()
    yield
    after = rules()
    report.new_rules = [text for text in after if text not in before]
    report.retired_rules = [text for text in before if text not in after]
