from contextlib import closing

import pytest
from support.in_process import client_of
from support.llm import endpoint

from treering.errors import InvalidInput, TreeringError
from treering.eval.capture.compare import compare, lines
from treering.eval.capture.rows import SAMPLE, read_rows
from treering.eval.capture.score import TurnResult, score
from treering.service.base.config import Config
from treering.service.client.session import Session

FACT = "quince ledger, reconciled by hand"


def test_turns_are_counted_and_not_memories():
    rule, plain = {"priority": "P0"}, {"priority": "P1"}
    rows = [(True, "rule", [rule, plain]), (True, "fact", [rule]), (True, "fact", []), (True, "fact", [])]
    rows += [(False, "none", [rule, rule]), (False, "none", [])]
    counts = score([TurnResult({"keep": keep, "kind": kind}, found) for keep, kind, found in rows])
    assert (counts.precision, counts.recall, counts.false_p0) == (2 / 3, 2 / 4, 2)
    assert score([]).precision is None


def test_an_llm_is_scored_beside_the_built_in_distiller_unless_it_fails(fresh):
    rows = [{"text": f"Open the file. Is it there? {FACT}", "keep": True}, {"text": "run the tests", "keep": False}]
    rows = [row | {"line": line} for line, row in enumerate(rows, 1)]
    with endpoint() as mock, client_of(fresh), closing(Session("http://127.0.0.1")) as session:
        quotes = enumerate([FACT, "run the tests"], 1)
        mock.answer = {"memories": [{"turn": n, "text": q, "quote": q, "kind": "fact"} for n, q in quotes], "merge": []}
        report = compare(session, fresh.app.home, Config(**mock.settings), rows)
        assert (report["with_llm"]["precision"], report["with_llm"]["recall"]) == (0.5, 1)
        assert report["built_in"]["kept"] == report["built_in"]["right"]
        assert "line 2, wrongly kept: run the tests" in "\n".join(lines(report | {"notes": []}))
        mock.status = 401
        with pytest.raises(TreeringError, match="refused the key"):
            compare(session, fresh.app.home, Config(**mock.settings), [rows[1] | {"text": "run the linter too"}])


def test_rows_are_read_from_a_data_folder_and_a_bad_one_is_named(tmp_path):
    (tmp_path / "turns").mkdir()
    (tmp_path / "turns/dev.jsonl").write_bytes(SAMPLE.read_bytes())
    assert len(read_rows(tmp_path)) == 40
    (tmp_path / "turns/dev.jsonl").write_text('{"text": "a", "keep": true}\n\n{"text": "b", "keep": "no"}\n')
    with pytest.raises(InvalidInput, match="line 3: `keep`"):
        read_rows(tmp_path)
