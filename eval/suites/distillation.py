"""Labelled turns through a service's capture, without an LLM."""

from __future__ import annotations

from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from treering.eval.capture.rows import read_rows
from treering.eval.capture.score import capture_rows
from treering.eval.run import SuiteRun
from treering.eval.scratch_service import serving


def measure(run: SuiteRun) -> None:
    """Records precision, recall and false rules. The shipped classifier has been trained on the public turns."""
    rows = list(run.each("turns", read_rows(run.data)))
    with (
        TemporaryDirectory(prefix="treering-turns-") as folder,
        serving(run.home(Path(folder))) as service,
        closing(service.session("turns")) as session,
    ):
        for result in capture_rows(session, rows):
            run.record("false P0", bool(result.false_rules))
            if result.confirmed:
                run.record("precision", result.row["keep"])
            if result.row["keep"]:
                run.record("recall", bool(result.confirmed))
