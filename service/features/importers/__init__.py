"""Imports other tools' files: rules, decision records, memory files and task graphs."""

from treering.service.features.importers.ended_lines import find_ended_lines
from treering.service.features.importers.markdown_import import mirror_markdown

__all__ = ["find_ended_lines", "mirror_markdown"]
