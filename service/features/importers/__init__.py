"""Imports other tools' files: rules, decision records, memory files and task graphs."""

from treering.service.features.importers.ended_lines import ended_lines
from treering.service.features.importers.markdown_import import mirror_markdown

__all__ = ["ended_lines", "mirror_markdown"]
