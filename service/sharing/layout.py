"""Where shared records lie in a repository. Imported by the CLI, so it stays free of heavy imports."""

from __future__ import annotations

import re

FOLDER = ".treering"
FILE_BYTES = 4 * 2**20
MOST_FILES = 200_000
# A shelf, the record's key, and a digest of the content.
NAME = re.compile(r"[a-z0-9]{2}/(project|e[0-9]{12}|m[0-9]{12}(?:-m[0-9]{12})?)\.[0-9a-f]{16}\.json")
