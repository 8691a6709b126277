"""Scores any classifier through the product's own distillation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from unittest.mock import patch

from treering.eval.capture.examples import Example
from treering.eval.capture.score import TurnResult, score
from treering.eval.terminal import markdown_table
from treering.service.client.transport import Json
from treering.service.features.capture import passages
from treering.service.features.capture.classifier import Classifier
from treering.service.features.capture.distill import distil
from treering.service.text.transcripts.model import Turn

# Between these, the labels say that a turn is arguable.
_NOT_KEPT, _KEPT = 0.3, 0.6


def table(classifier: Classifier, public: Sequence[Json], others: Sequence[Example]) -> str:
    """Returns precision, recall and false rules on the public turns, and on other labelled turns."""
    decided = [example for example in others if not _NOT_KEPT < example.deserves < _KEPT]
    sets = {
        "public turns": public,
        "other turns of users": [_row(e) for e in decided if e.speaker == "user"],
        "other messages of agents": [_row(e) for e in decided if e.speaker == "agent"],
    }
    passages.sentence_scores.cache_clear()
    with patch.object(passages, "shipped_classifier", lambda: classifier):
        scores = {name: score([_result(row) for row in rows]) for name, rows in sets.items() if rows}
    rows = [
        [name, str(s.turns), f"{s.right} of {s.kept}", f"{s.right} of {s.deserving}", str(s.false_p0)]
        for name, s in scores.items()
    ]
    return markdown_table(["set", "turns", "precision", "recall", "false P0"], rows)


def _row(example: Example) -> Json:
    said = {"text": example.text} if example.speaker == "user" else {"text": "", "answer": example.text}
    return said | {"keep": example.deserves >= _KEPT}


def _result(row: Json) -> TurnResult:
    turn = Turn("", row["text"], tuple(filter(None, [row.get("answer")])))
    return TurnResult(row, [asdict(finding) for finding in distil(turn)])
