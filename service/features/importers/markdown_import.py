"""Imports Markdown: tells which format each file has, reads its entries, and makes the store agree with them."""

from __future__ import annotations

import posixpath
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from treering.graph.model import new_id
from treering.graph.write_scope import in_projects
from treering.service.base import limits
from treering.service.base.import_sources import CONFIDENCE_FILE, is_markdown
from treering.service.features.importers import adr, memory_files, rules_files
from treering.service.features.importers.entries import ImportEntry
from treering.service.features.importers.reconcile import Reconciler
from treering.service.features.importers.source_paths import SourcePath, SourcePaths, in_repository
from treering.service.features.importers.supersede_links import SupersedeLinker, names_a_successor
from treering.service.memories.auto_link import AutoLinker
from treering.service.schemas.imports import ImportFile, ImportProblem, ImportReport
from treering.service.store.store import Store
from treering.service.text.markdown import MarkdownDocument, parse_markdown
from treering.service.text.sanitize import clean

DESCRIPTION = "Markdown, such as rules files and decision records"
_MAX_FILE_CHARS = 2_000_000
_STDIN = "stdin"
_ENTRIES_IN_ONE_COMMIT = 1_000

_Files = list[tuple[SourcePath, list[ImportEntry]]]


def recognises(file: ImportFile) -> bool:
    """Tells whether a file is Markdown or a confidence file, by its name. Piped text is judged by how it begins."""
    piped = file.name == _STDIN and file.text.lstrip("\ufeff \r\n").startswith(("#", "- ", "* ", "---"))
    return piped or (bool(file.text.strip()) and (is_markdown(file.name) or file.name.endswith(CONFIDENCE_FILE)))


def mirror_markdown(
    store: Store,
    linker: AutoLinker,
    project: str,
    files: Sequence[ImportFile],
    *,
    root: str = "",
    complete: bool = False,
) -> ImportReport:
    """Imports files whose names are relative to `root`, then indexes and links what is new.

    With `complete`, these are all the files under `root`, and the memories of any that was deleted are retracted.
    """
    report = ImportReport(format="", project=project)
    report.warnings += linker.index_and_link(_store(store, files, report, root, complete))
    return report


def load(store: Store, files: Sequence[ImportFile], report: ImportReport) -> list[str]:
    """Imports files and returns the ids of the memories added. Absolute names count from the folder that they share."""
    folders = [posixpath.dirname(file.name) for file in files if posixpath.isabs(file.name)]
    return _store(store, files, report, posixpath.commonpath(folders) if folders else "", complete=False)


def _store(store: Store, files: Sequence[ImportFile], report: ImportReport, root: str, complete: bool) -> list[str]:
    paths = SourcePaths(root)
    texts = {_source_path(paths, file): file.text for file in files}
    ahead, entries = _store_ahead(store, list(_read(texts, report)), report, paths)
    with in_projects(report.project), store.transaction("import") as tx:
        reconciler = Reconciler(tx, report, paths)
        reconciler.run(entries)
        if complete:
            reconciler.release_deleted_files(present={source.key for source in texts})
        mark = len(tx.ops)
        if added := [*ahead, *reconciler.added]:
            report.problems += SupersedeLinker(tx, report.project).link(set(added))
        report.edges += sum(op["op"] == "link" for op in tx.ops[mark:])
    if reconciler.removed:
        report.updated += reconciler.removed
        report.warnings.append(f"No longer in their files, and so no longer current: {reconciler.removed:,} memories.")
    return added


def _store_ahead(store: Store, files: _Files, report: ImportReport, paths: SourcePaths) -> tuple[list[str], _Files]:
    """Commits a large import's new files in pieces. Returns the ids added, and the files that are left.

    Whatever a supersession may concern is left, so if this breaks off, importing again gives the same store.
    """
    if sum(len(entries) for _, entries in files) <= _ENTRIES_IN_ONE_COMMIT:
        return [], files

    def is_plain(entry: ImportEntry) -> bool:
        return adr.TAG not in (entry.initial | entry.stated).get("tags", ()) and not names_a_successor(entry.text)

    with in_projects(report.project), store.transaction("import") as tx:
        if any(names_a_successor(memory.text) for memory in tx.reader.memories_in(report.project)):
            return [], files
        reconciler = Reconciler(tx, report, paths)
        new = {each: found for each, found in files if all(map(is_plain, found)) and reconciler.is_all_new(each, found)}
    listed = list({(each, e.heading, e.text): (each, e) for each, found in new.items() for e in found}.values())
    for start in range(0, len(listed), limits.PIECE_RECORDS):
        piece = groupby(listed[start : start + limits.PIECE_RECORDS], key=lambda pair: pair[0])
        with in_projects(report.project), store.transaction("import") as tx:
            reconciler.go_on_in(tx)
            reconciler.run([(source, [entry for _, entry in pairs]) for source, pairs in piece])
    return reconciler.added, [file for file in files if file[0] not in new]


def _source_path(paths: SourcePaths, file: ImportFile) -> SourcePath:
    """Identifies a file. Piped text has no name to tell an edit from another file, so its content identifies it."""
    if file.name == _STDIN:
        return SourcePath(f"{_STDIN}-{new_id('m', _without_surrogates(file.text))}", _STDIN, "rules.md")
    return in_repository(file.repository, file.name) if file.repository else paths.of(file.name)


def _without_surrogates(text: str) -> str:
    return text.encode(errors="replace").decode()


def _read(files: dict[SourcePath, str], report: ImportReport) -> Iterator[tuple[SourcePath, list[ImportEntry]]]:
    """Yields the entries of each file, and notes the formats, problems and skipped files in the report."""
    records: list[memory_files.ConfidenceRecord] = []
    documents: dict[SourcePath, MarkdownDocument] = {}
    for source, text in files.items():
        try:
            if source.path.endswith(CONFIDENCE_FILE):
                records += memory_files.parse_confidences(text.lstrip("\ufeff"))
            elif len(text) > _MAX_FILE_CHARS:
                raise ValueError(f"it is longer than {_MAX_FILE_CHARS:,} characters; split it into several files")
            else:
                documents[source] = parse_markdown(clean(unicodedata.normalize("NFC", _without_surrogates(text))))
        except ValueError as error:
            report.problems.append(ImportProblem(file=source.name, line=None, message=str(error)))
    formats = {source: _format(source, document) for source, document in documents.items()}
    folders = {(posixpath.dirname(source.path), name) for source, name in formats.items()}
    for source, document in documents.items():
        among_records = adr.in_adr_folder(source.path) or (posixpath.dirname(source.path), "adr") in folders
        numbered = adr.record_number(source.path) is not None
        name = "adr" if among_records and numbered and formats[source] != "pi" else formats[source]
        generated = posixpath.basename(source.path) == "_index.md" and (
            "pi" in formats.values() or "[[" in files[source]
        )
        skipped = generated or (among_records and adr.is_template_or_index(source.path))
        found = [] if skipped else _entries(name, source, document, records)
        if entries := [part for entry in found for part in _within_limits(entry)]:
            report.format = ", ".join(dict.fromkeys(filter(None, [*report.format.split(", "), name])))
            yield source, entries
        else:
            report.skipped += 1


def _format(source: SourcePath, document: MarkdownDocument) -> str:
    if memory_files.is_memory_tree(document):
        return "memory-tree"
    if memory_files.is_pi(source.path, document):
        return "pi"
    is_rules_file = rules_files.recognises(source.path)
    if (not is_rules_file or adr.record_number(source.path) is not None) and adr.recognises(source.path, document):
        return "adr"
    return "rules" if is_rules_file else "markdown"


def _entries(
    name: str, source: SourcePath, document: MarkdownDocument, records: list[memory_files.ConfidenceRecord]
) -> list[ImportEntry]:
    if name == "adr":
        return adr.read(source.path, document) if any(section.blocks for section in document.sections) else []
    if name == "rules":
        return rules_files.read(document, source.name)
    if name == "markdown":
        return list(memory_files.read_sections(document))
    return memory_files.read_entries(source.path, document, records if name == "memory-tree" else ())


def _within_limits(entry: ImportEntry) -> Iterator[ImportEntry]:
    """Cuts an entry to a memory's limits, and cleans it again because its front matter has been unescaped."""
    for fields in entry.initial, entry.stated:
        if "tags" in fields:
            tags = (_short_line(tag, limits.NAME_CHARS) for tag in fields["tags"][: limits.LIST_ITEMS])
            fields["tags"] = list(dict.fromkeys(filter(None, tags)))
        if "author" in fields:
            fields["author"] = _short_line(fields["author"], limits.NAME_CHARS) or None
    heading, text = _short_line(entry.heading, limits.TITLE_CHARS), clean(_without_surrogates(entry.text))
    for start in range(0, len(text), limits.TEXT_CHARS):
        if part := clean(text[start : start + limits.TEXT_CHARS]):
            yield replace(entry, text=part, heading=heading)


def _short_line(text: str, size: int) -> str:
    """Cuts a text to one line. It is cleaned again after the cut, which can leave what looks like a secret."""
    return clean(clean(" ".join(_without_surrogates(text).split()))[:size])
