"""Where shared records lie in a repository. Imported by the CLI, so it stays free of heavy imports."""

from __future__ import annotations

import re
from typing import Literal

from treering.service.base import limits

FOLDER = ".treering"
# One record can be as large as the request that stored it, and so can its file.
FILE_BYTES = limits.BODY_BYTES
MOST_FILES = 200_000  # of `POST /sync`; `POST /sync/file` takes any number
# A subfolder, the record's key, and a digest of the content.
NAME = re.compile(r"[a-z0-9]{2}/(project|e[0-9]{12}|m[0-9]{12}(?:-m[0-9]{12})?)\.[0-9a-f]{16}\.json")
# How git took a file out of a checkout: HEAD moved to commits that never had it, or a commit deleted it.
Gone = Literal["left", "removed", "removed from the trunk"]
