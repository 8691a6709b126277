"""What happens before a read by someone on this machine who says which folder they work in."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from treering.graph.callers import caller
from treering.service.base.project_name import project_root
from treering.service.features.sharing.namesakes import Namesakes
from treering.service.schemas.context import InjectionRequest
from treering.service.schemas.recall import PlacedRead


@dataclass(frozen=True)
class Checkouts:
    """Pulls the folder's shared memory, and gathers what the user should hear of it."""

    pull: Callable[[str, Path, float], None]
    pull_notices: Callable[[Path], list[str]]
    namesakes: Namesakes

    def enter(self, read: PlacedRead | InjectionRequest, seconds: float = math.inf, *, tell: bool = True) -> list[str]:
        """Returns the notices, which without `tell` wait. Whoever has a token is on another machine, and gets none."""
        project, checkout, deadline = read.project, read.checkout, time.monotonic() + seconds
        if caller.get().token or not (project and checkout and os.path.isabs(checkout) and os.path.isdir(checkout)):
            return []
        folder = Path(checkout)
        if read.superproject:
            self.pull(read.superproject, Path(project_root(folder.parent)), seconds)
        self.pull(project, folder, deadline - time.monotonic())
        return (self.pull_notices(folder) or self.namesakes.notices(project, folder, deadline)) if tell else []
