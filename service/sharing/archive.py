"""A store as JSON Lines, and back."""

from __future__ import annotations

import re
from collections.abc import Sequence

from treering.errors import InvalidInput
from treering.service.core import Treering
from treering.service.replies import ImportReport
from treering.service.requests import ImportFile

_HEADER = re.compile(r'"treering"\s*:\s*"export"')


def recognises(file: ImportFile) -> bool:
    return bool(_HEADER.search(file.text[:4096].lstrip("\ufeff \t\r\n").partition("\n")[0]))


def load(core: Treering, files: Sequence[ImportFile], report: ImportReport) -> list[str]:
    raise InvalidInput("Exports cannot be imported yet.")
