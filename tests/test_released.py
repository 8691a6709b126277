"""What a released version stored, every later one opens. The files in `released/` are never changed."""

import shutil
from pathlib import Path

from support import running

RELEASED = Path(__file__).parent / "released"


def test_a_journal_of_format_1_opens_whole(tmp_path):
    shutil.copy(RELEASED / "journal-format-1.jsonl", tmp_path / "journal.jsonl")
    with running(tmp_path) as api:
        assert {event["ref"]: event["status"] for event in api.get("/events")["events"]} == {
            "epic": "todo",
            "pick": "done",
            "hooks": "todo",
            "coin": "abandoned",
            "tax": "todo",
        }
        assert api.get("/memories")["total"] == 12
        text = api.recall("hooks")["text"]
        for words in (
            "Never push to main",
            "Goal: Sell tea online",
            "A replay changes nothing",
            'Stripe, for its test mode (replaces "PayPal, for its reach" because the sandbox was down for a week)',
            "Never store card numbers",
            "Cash: no courier takes it",
            "Nobody asked for it",
        ):
            assert words in text
        numbers = api.get("/memories/numbers")
        assert (numbers["tags"], numbers["links"]) == (["billing"], [api.get("/memories/invoices")["id"]])
        assert [asked["question"] for asked in api.get("/inbox")["questions"]] == ["Which countries?"]
        assert api.get("/review")["conflicts_total"] == 1
