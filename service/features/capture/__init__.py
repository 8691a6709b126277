"""Turns agents' sessions into memories and hand-offs.

`ingest` and `spool` receive messages, and `sessions` drives the rest: `distill` finds what to keep,
`turn_writer` stores it, and `handoff_update` records where the work stands. With an LLM the turn then waits in
`llm_queue`, and `llm_worker` has it distilled again and its project consolidated.
"""

from treering.service.features.capture.handoffs import Handoffs
from treering.service.features.capture.ingest import Ingest
from treering.service.features.capture.screens import Screens

__all__ = ["Handoffs", "Ingest", "Screens"]
