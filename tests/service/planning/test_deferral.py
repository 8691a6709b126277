"""Deferring an event keeps it and its parts from being offered."""

import json
from datetime import UTC, datetime, timedelta

import anyio
import pytest
from mcp import Client
from support.api import Api
from support.in_process import client_of, run

from treering.graph import rules
from treering.service.server.mcp.tools import Caller, create_server
from treering.service.text.future_times import parse_future

pytestmark = pytest.mark.both_backends


def listed(api, status):
    return [event["title"] for event in api.get("/events", project=api.project, status=status)["events"]]


def test_an_event_and_its_parts_wait_until_it_is_reopened(api):
    theme = api.add("Add dark mode")
    colours = api.add("Pick the colours", parent=api.add("Draw it", parent=theme))
    api.add("Announce it", theme)
    api.post(f"/events/{theme}/claim", agent="mei")
    assert api.refused(409, "POST", f"/events/{theme}/defer", {"agent": "bob"})["holder"] == "mei"
    view = api.post(f"/events/{theme}/defer", reason="After the launch")
    assert (view["status"], view["agent"]) == ("todo", None)
    assert api.event(colours)["deferred"] == {"event": theme, "until": None, "reason": "After the launch"}
    assert listed(api, "deferred") == ["Add dark mode", "Draw it", "Pick the colours"]
    found = api.get("/next", project=api.project)
    assert found["event"] is None and "3 deferred" in found["note"]
    assert theme in api.refused(409, "POST", f"/events/{colours}/lease", {"agent": "run"})["detail"]
    assert "deferred: After the launch" in api.recall(colours)["text"]
    api.post(f"/events/{theme}/reopen")
    assert (listed(api, "ready"), listed(api, "deferred")) == (["Pick the colours"], [])


def test_a_date_ends_it_and_so_does_a_claim(api, monkeypatch):
    renew, audit = api.add("Renew the certificate"), api.add("Audit the logs")
    api.post(f"/events/{renew}/defer", until="3d")
    assert api.post(f"/events/{audit}/defer", until="2099年1月2日")["deferred"]["until"] == "2099-01-02T00:00:00Z"
    for days, ready in (2, []), (4, ["Renew the certificate"]):
        monkeypatch.setattr(rules, "now", lambda days=days: datetime.now(UTC) + timedelta(days))
        assert listed(api, "ready") == ready
    lease = api.post(f"/events/{renew}/lease", agent="run")["lease"]
    api.post(f"/events/{renew}/defer")
    api.refused(409, "POST", f"/events/{renew}/renew", {"lease": lease})
    assert api.post(f"/events/{audit}/claim", agent="mei")["deferred"] is None


def test_a_bad_date_and_a_finished_event_are_refused(api):
    event = api.add("Renew the certificate")
    for until, words in ("2020-01-01", "has passed"), ("soon", "not a date"), ("01/02/2099", "more than one day"):
        assert words in api.refused(422, "POST", f"/events/{event}/defer", {"until": until})["detail"]
    api.done(event, "Renewed")
    api.refused(409, "POST", f"/events/{event}/defer")


def test_the_command_line_and_the_client_defer(api):
    theme = api.add("Add dark mode")
    api.add("Pick the colours", parent=theme)
    assert "deferred until 2099-01-02\n" in run(api, "report", "deferred", theme, "Later", "--until", "2099-01-02").out
    assert f"Pick the colours  deferred with {theme}" in run(api, "list", "--status", "deferred").out
    assert "Later" in run(api, "show", theme).out
    planned = json.loads(run(api, "run", "--executor", "true", "--dry-run", "--json").out)
    assert (planned["rounds"], planned["prompt"]) == ([], None)
    assert run(api, "report", "done", theme, "Done", "--until", "3d").code == 2
    with client_of(api) as client:
        assert client.reopen(theme).deferred is None
        assert client.defer(theme, until="tomorrow").deferred.until > datetime.now(UTC)


def test_an_agent_defers_through_mcp(api):
    async def session(caller):
        async with Client(create_server(lambda *_: caller, lambda: "bot")) as agent:
            asked = {"event": "Add dark mode", "status": "deferred", "text": "Later", "until": "2099-01-02"}
            assert "(deferred until 2099-01-02)" in (await agent.call_tool("report", asked)).content[0].text
            assert "1 deferred" in (await agent.call_tool("next", {})).content[0].text

    api.add("Add dark mode")
    with client_of(api) as client:
        anyio.run(session, Caller(client._session, api.project))


def test_it_goes_with_an_export(api, fresh):
    view = api.post(f"/events/{api.add('Add dark mode')}/defer", until="2099-01-02T03:00:00+08:00", reason="Later")
    text = api.http.get("/export/file", params={"project": api.project}).text
    copy = Api(fresh.app, fresh.http, api.project)
    copy.post("/import", project=api.project, files=[{"name": "shop.jsonl", "text": text}])
    assert copy.event(view["id"])["deferred"] == view["deferred"]


def test_spans_count_forward():
    for words, hours in ("2h", 2), ("in 2 weeks", 336), ("+1d", 24), ("3天后", 72):
        assert round((parse_future(words) - datetime.now(UTC)) / timedelta(hours=1)) == hours
