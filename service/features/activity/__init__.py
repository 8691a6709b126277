"""Shows a person what Treering does in their sessions, and takes their verdict on it.

`log` keeps what was injected, `taught` finds what was learnt, and `report` joins the two. `notices` words the lines
that an agent shows its user. `marks` keeps the verdicts, which `recall/marks.py` applies.
"""

from treering.service.features.activity.log import ActivityLog, Delivery
from treering.service.features.activity.notices import Notices

__all__ = ["ActivityLog", "Delivery", "Notices"]
