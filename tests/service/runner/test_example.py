"""The example in examples/payments, as its README runs it."""

import json
import os
import re
import subprocess
import sys
from collections import Counter

import pytest
from support import ROOT
from support.processes import PATIENCE_SECONDS

EXAMPLE = ROOT / "examples" / "payments"


@pytest.mark.slow
def test_the_example_reaches_its_end(tmp_path):
    replay = subprocess.run(
        [sys.executable, EXAMPLE / "replay.py", "--keep"],
        env=os.environ | {"TMPDIR": str(tmp_path)},
        capture_output=True,
        text=True,
        timeout=PATIENCE_SECONDS,
    )
    assert replay.returncode == 0, replay.stdout + replay.stderr
    assert len(json.loads((EXAMPLE / "plan.json").read_text())["events"]) == 12
    steps = Counter(re.findall(r"^(\w+) +e\d{12}  ", replay.stdout, re.MULTILINE))
    assert steps == {"start": 18, "done": 13, "split": 1, "challenge": 1, "failed": 1, "question": 1}
    assert "kill -9" in replay.stdout and "held when it died" in replay.stderr

    (work,) = tmp_path.glob("treering-payments-*/work")
    code = re.search(r"originator code (PX-\w+)", replay.stdout)[1]
    assert [path.name for path in work.iterdir() if path.is_file() and code in path.read_text()] == ["export.py"]
    assert subprocess.run([sys.executable, "-B", "-m", "unittest"], cwd=work, capture_output=True).returncode == 0

    without_pack = subprocess.run(
        [sys.executable, EXAMPLE / "executor.py"],
        input=b"",
        cwd=work,
        env=os.environ | {"TREERING_EVENT_TITLE": "Write the bank file"},
        capture_output=True,
    )
    assert json.loads(without_pack.stdout.splitlines()[-1])["result"] == "failed"
