"""What `treering mcp` says before the SDK has loaded, and which folder it then works in."""

import io
import json
import os

import pytest
from mcp.types import ListRootsResult, Root
from support.processes import repository

from treering.service.server.mcp import handshake
from treering.service.server.mcp.record_handshake import recordings
from treering.service.server.mcp.workspace import Workspace


def test_the_recording_is_current_and_no_tool_needs_codexs_approval():
    recorded = json.loads(handshake.RECORDING.read_bytes())
    assert recorded == recordings(), "Run `.venv/bin/python -m treering.service.server.mcp.record_handshake`."
    assert {tool["annotations"]["openWorldHint"] for tool in recorded[0]["results"]["tools/list"]["tools"]} == {False}


@pytest.mark.parametrize(
    "line",
    [
        b"{\n",
        b"[1]\n",
        b'{"id": 1, "method": "tools/list"}\n',
        b'{"id": 1, "method": "initialize", "params": {"protocolVersion": "2099-01-01"}}\n',
        b'{"id": 1, "method": [], "params": 3}\n',
    ],
)
def test_what_is_not_recorded_is_left_to_the_sdk(monkeypatch, capsys, line):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(line)))
    assert (handshake.answer_first_requests(), capsys.readouterr().out) == (([], line), "")


@pytest.mark.parametrize(
    ("started", "roots", "entered", "doubt"),
    [
        ("home", ["shop"], "shop", ""),
        ("home", [], "home", "was started in"),
        ("home", ["gone"], "home", "was started in"),
        ("home", ["shop", "blog"], "shop", "first of several"),
        ("plain", [], "plain", "was started in"),
        ("plain", ["plain"], "plain", ""),
        ("blog", ["shop"], "shop", ""),
        ("shop/src", [], "shop/src", ""),
        ("shop/src", ["blog", "shop"], "shop/src", ""),
    ],
)
def test_a_call_is_for_the_clients_folder_or_says_why_not(monkeypatch, tmp_path, started, roots, entered, doubt):
    for name in ("home", "shop", "blog"):
        repository(tmp_path / name)
    (tmp_path / started).mkdir(exist_ok=True)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path / started)
    said = Workspace().enter(ListRootsResult(roots=[Root(uri=(tmp_path / name).as_uri()) for name in roots]))
    assert os.path.samefile(".", tmp_path / entered) and doubt in said and bool(said) == bool(doubt)
