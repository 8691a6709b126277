"""Imports Markdown: tells which format each file has, reads its entries, and makes the store agree with them."""

from __future__ import annotations

import posixpath
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

from treering.errors import InvalidInput, TreeringError
from treering.graph.model import new_id
from treering.graph.reader import Reader
from treering.graph.write_scope import in_projects
from treering.service.base import limits
from treering.service.base.import_sources import CONFIDENCE_FILE, is_markdown, read_file
from treering.service.features.importers import adr, includes, memory_files, rules_files, rules_scope
from treering.service.features.importers.dispatch import listing_rules
from treering.service.features.importers.entries import ImportEntry
from treering.service.features.importers.reconcile import Reconciler
from treering.service.features.importers.source_paths import SourcePath, SourcePaths, in_repository
from treering.service.features.importers.supersede_links import SupersedeLinker
from treering.service.memories.auto_link import AutoLinker
from treering.service.memories.file_sources import document_of
from treering.service.schemas.imports import ImportFile, ImportProblem, ImportReport
from treering.service.store.store import Store
from treering.service.text.conflict_markers import refuse_conflict_markers
from treering.service.text.markdown import MarkdownDocument, parse_markdown, without_comments
from treering.service.text.sanitize import clean

DESCRIPTION = "Markdown, such as rules files and decision records"
_MAX_FILE_CHARS = 2_000_000
_STDIN = "stdin"
_ENTRIES_IN_ONE_COMMIT = 1_000


def recognises(file: ImportFile) -> bool:
    """Tells whether a file is Markdown or a confidence file, by its name. Piped text is judged by how it begins."""
    piped = file.name == _STDIN and file.text.lstrip("\ufeff \r\n").startswith(("#", "- ", "* ", "---"))
    return piped or is_markdown(file.name) or file.name.endswith(CONFIDENCE_FILE)


def mirror_markdown(store: Store, linker: AutoLinker, project: str, files: list[ImportFile], root: str) -> ImportReport:
    """Imports watched files, whose names are relative to `root`, then indexes and links what is new."""
    report = ImportReport(format="", project=project)
    with suppress(TreeringError):  # it says more of the entries than their own files do, also when it is unchanged
        files = [*files, ImportFile(name=CONFIDENCE_FILE, text=read_file(Path(root, CONFIDENCE_FILE)).text)]
    with listing_rules(store, report):
        added = load(store, files, report, root)
    report.warnings += linker.index_and_link(added)
    return report


def entries_of(reader: Reader, project: str, path: str, text: str) -> list[ImportEntry]:
    """Returns the entries that an import would make of the file at an absolute path, if it had this text."""
    texts = {SourcePaths(posixpath.dirname(path)).of(path): text}
    read = _read(texts, includes.find(reader, project, texts)[0], ImportReport(format="", project=project))
    return [entry for _, entries in read for entry in entries]


def load(store: Store, files: Sequence[ImportFile], report: ImportReport, root: str = "") -> list[str]:
    """Imports files and returns the ids of the memories added. The `root` is by default the folder that they share."""
    folders = [posixpath.dirname(file.name) for file in files if posixpath.isabs(file.name)]
    paths = SourcePaths(root or (posixpath.commonpath(folders) if folders else ""))
    texts = {_source_path(paths, file): file.text for file in files}
    with store.read() as reader:
        includers, left_out = includes.find(reader, report.project, texts)
    entries = dict(_read(texts, includers, report))
    # Other writers get their turn between the pieces of a large import.
    piece = limits.PIECE_RECORDS if sum(map(len, entries.values())) > _ENTRIES_IN_ONE_COMMIT else None
    reconciler, is_done = None, False
    while not is_done:
        with in_projects(report.project), store.transaction("import") as tx:
            if reconciler is None:
                reconciler = Reconciler(store, tx, report, paths)
                steps = reconciler.steps(entries)
            reconciler.tx = tx
            if is_done := len(list(islice(steps, piece))) != piece:
                mark = len(tx.ops)
                report.problems += SupersedeLinker(store, tx, report.project).link(set(reconciler.added))
                report.edges += sum(op["op"] == "link" for op in tx.ops[mark:])
    assert reconciler
    if reconciler.removed:
        report.updated += reconciler.removed
        report.warnings.append(f"Memories gone from their files, and so no longer current: {reconciler.removed:,}.")
    for key in sorted(left_out):
        if rule := next((memory for memory in reconciler.by_file.get(key, ()) if memory.priority == "P0"), None):
            name = document_of(rule)
            report.warnings.append(f"{name} is not included as before. Import it again to update its rules.")
    blank = [file for file in files if not file.text.strip()]
    known = {*reconciler.by_file, *map(paths.present_key, reconciler.by_file if blank else ())}
    blank = [file for file in blank if _source_path(paths, file).key not in known]
    report.problems += [ImportProblem(file=file.name, line=None, message="it is empty", skipped=True) for file in blank]
    return reconciler.added


def _source_path(paths: SourcePaths, file: ImportFile) -> SourcePath:
    """Identifies a file. Piped text has no name to tell an edit from another file, so its content identifies it."""
    if file.name == _STDIN:
        return SourcePath(f"{_STDIN}-{new_id('m', file.text.encode(errors='replace').decode())}", _STDIN, "rules.md")
    return in_repository(file.repository, file.name) if file.repository else paths.of(file.name)


def _read(
    files: dict[SourcePath, str], includers: dict[str, SourcePath], report: ImportReport
) -> Iterator[tuple[SourcePath, list[ImportEntry]]]:
    """Yields the entries of each file, and notes the formats and what is skipped. One with a problem is left out."""
    records: list[memory_files.ConfidenceRecord] = []
    documents: dict[SourcePath, MarkdownDocument] = {}
    for source, text in files.items():
        try:
            if len(text) > _MAX_FILE_CHARS and not source.path.endswith(CONFIDENCE_FILE):
                raise ValueError(f"it is longer than {_MAX_FILE_CHARS:,} characters; split it into several files")
            refuse_conflict_markers(text, "it")
            if source.path.endswith(CONFIDENCE_FILE):
                records += memory_files.parse_confidences(text.lstrip("\ufeff"))
            else:
                files[source] = clean(unicodedata.normalize("NFC", text))
                documents[source] = parse_markdown(files[source])
        except (ValueError, InvalidInput) as error:
            report.problems.append(ImportProblem(file=source.name, line=None, message=str(error)))
    formats = {source: _format(source, document) for source, document in documents.items()}

    def is_template_or_index(source: SourcePath) -> bool:
        return adr.is_template_or_index(adr.record_path(source.path), documents[source])

    decisions = (source for source, name in formats.items() if name == "adr" and not is_template_or_index(source))
    folders = {posixpath.dirname(source.path) for source in decisions}
    for source, document in documents.items():
        path, name = adr.record_path(source.path), formats[source]
        among_records = adr.in_adr_folder(path) or posixpath.dirname(path) in folders
        if name == "markdown" and among_records and adr.record_number(path) is not None:
            name = "adr"
        elif name == "markdown" and source.key in includers:
            name = "rules"
        generated = posixpath.basename(source.path) == "_index.md" and (
            "pi" in formats.values() or "[[" in files[source]
        )
        is_index = generated or ((among_records or name == "adr") and is_template_or_index(source))
        found = [] if is_index else _entries(name, source, files[source], document, records)
        if name in ("rules", "pi"):
            _limit(found, source, document, includers.get(source.key))
        if entries := [part for entry in found for part in _within_limits(entry)]:
            report.format = ", ".join(dict.fromkeys(filter(None, [*report.format.split(", "), name])))
            report.warnings += [f"{source.name}: {warning}" for entry in found for warning in entry.warnings]
        elif files[source]:
            report.skip(source.name, "a template or an index" if is_index else "it has no text to keep")
        yield source, entries


def _format(source: SourcePath, document: MarkdownDocument) -> str:
    if memory_files.is_memory_tree(document) and (
        posixpath.basename(source.path).lower() == "memory.md" or rules_scope.scope_of(source, document.front).always
    ):
        return "memory-tree"
    is_loaded = rules_scope.place_of(source) is not None
    if not is_loaded and adr.split_log(source.path, document)[0]:
        return "adr"
    if memory_files.is_pi(source.path, document):
        return "pi"
    if is_loaded:
        return "rules"
    is_rules_file, path = rules_files.recognises(source.path), adr.record_path(source.path)
    if (not is_rules_file or adr.record_number(path) is not None) and adr.recognises(path, document):
        return "adr"
    return "rules" if is_rules_file else "markdown"


def _entries(
    name: str, source: SourcePath, text: str, document: MarkdownDocument, records: list[memory_files.ConfidenceRecord]
) -> list[ImportEntry]:
    """Reads a file in its format."""
    if name == "rules":
        return rules_files.read(parse_markdown(without_comments(text)) if "<!--" in text or "]: " in text else document)
    if name == "markdown":
        return list(memory_files.read_sections(source.path, document))
    if name != "adr":
        return memory_files.read_entries(source.path, document, records if name == "memory-tree" else ())
    logged, rest = adr.split_log(source.path, document)
    if logged:
        entries = (adr.read(source.path, record) for record in logged)
        return [*memory_files.read_sections(source.path, rest), *(replace(e, section=e.heading) for e in entries)]
    has_text = any(section.blocks for section in document.sections)
    return [adr.read(adr.record_path(source.path), document)] if has_text else []


def _limit(
    entries: list[ImportEntry], source: SourcePath, document: MarkdownDocument, includer: SourcePath | None
) -> None:
    """Limits entries to where and for whom an agent loads their file: by itself, or with the one that includes it."""
    scope = rules_scope.scope_of(source, document.front)
    if includer and not scope.always:
        included = rules_scope.scope_of(includer, {})
        if included.always or not rules_scope.place_of(source):
            source, scope = source if source.name.endswith(".local.md") else includer, included
    for entry in entries:
        entry.fields |= {"paths": scope.paths, "personal": source.name.endswith(".local.md")}
        if entry.fields.get("priority") == "P0" and not scope.always:
            entry.fields["priority"] = "P1"


def _within_limits(entry: ImportEntry) -> Iterator[ImportEntry]:
    """Cuts an entry to a memory's limits, and cleans it again because its front matter has been unescaped."""
    tags = (_short_line(tag, limits.NAME_CHARS) for tag in entry.fields["tags"][: limits.LIST_ITEMS])
    entry.fields["tags"] = list(dict.fromkeys(filter(None, tags)))
    if "author" in entry.fields:
        entry.fields["author"] = _short_line(entry.fields["author"], limits.NAME_CHARS) or None
    heading, text = _short_line(entry.heading, limits.TITLE_CHARS), clean(entry.text)
    for start in range(0, len(text), limits.TEXT_CHARS):
        if part := clean(text[start : start + limits.TEXT_CHARS]):
            yield replace(entry, text=part, heading=heading)


def _short_line(text: str, size: int) -> str:
    """Cuts a text to one line. It is cleaned again after the cut, which can leave what looks like a secret."""
    return clean(clean(" ".join(text.split()))[:size])
