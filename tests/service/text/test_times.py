"""Times as people write them, in their own zone."""

import json
import time
from datetime import UTC, datetime, timedelta

import pytest
from support.in_process import client_of, run

from treering.service.text.times import in_local_zone


@pytest.fixture
def zone(monkeypatch):
    def move_to(name):
        monkeypatch.setenv("TZ", name)
        time.tzset()

    yield move_to
    monkeypatch.undo()
    time.tzset()


@pytest.mark.parametrize(
    ("span", "hours"),
    [("90m", 1.5), ("2h", 2), ("3d", 72), ("2 Days ago", 48), ("1w", 168), ("3天前", 72), ("1mo", 720)],
)
def test_a_span_counts_back_from_now(span, hours):
    ago = datetime.now(UTC) - datetime.fromisoformat(in_local_zone(span))
    assert ago.total_seconds() == pytest.approx(hours * 3600, abs=30)


def test_a_day_is_the_users_own_unless_it_names_a_zone(zone):
    zone("CET-1CEST,M3.5.0,M10.5.0/3")
    assert in_local_zone("2026-01-15") == "2026-01-15T00:00:00+01:00"
    assert in_local_zone("2026年7月15日", end=True) == "2026-07-15T23:59:59.999999+02:00"
    assert in_local_zone("2026-07-15T08:00Z") == "2026-07-15T08:00:00+00:00"


@pytest.mark.parametrize("name", ["<+14>-14", "<-12>12"])  # at any hour, one of them is not on UTC's day
def test_what_was_just_stored_is_of_today_wherever_the_user_is(api, zone, name):
    zone(name)
    today, long_ago = datetime.now().date().isoformat(), (datetime.now(UTC) - timedelta(days=5)).isoformat()
    old = api.remember("Tea ships by sea.", kind="fact", created_at=long_ago)
    new = api.remember("Tea is sold in tins.", kind="fact")
    waiting, finished = (api.add(title, created_at=long_ago) for title in ("Draw a logo", "Rent a warehouse"))
    api.post(f"/events/{finished}/abandon", reason="Too dear")

    def ids(key, *words):
        return [item["id"] for item in json.loads(run(api, *words, "--json").out)[key]]

    for when in today, "today", "1h":
        assert ids("hits", "search", "tea", "-k", "fact", "--since", when, "--until", today) == [new]
        assert ids("memories", "list", "-k", "fact", "--since", when) == [new]
        assert ids("events", "list", "--since", when) == [finished]
    assert ids("memories", "list", "-k", "fact", "--until", "yesterday") == [old]
    assert ids("events", "list", "--since", "1w") == [waiting, finished]
    with client_of(api) as client:
        assert [memory.id for memory in client.iter_memories(kind="fact", since=today, until=today)] == [new]
        assert [event.id for event in client.events(since="today").events] == [finished]
    assert api.get("/memories", project=api.project, kind="fact", since="2d")["total"] == 1


@pytest.mark.parametrize("when", ["soon", "-3d", "999999y", "3/4/2026"])
def test_a_time_that_cannot_be_read_is_refused_by_its_options_name(api, when):
    refused = run(api, "list", f"--since={when}")
    assert refused.code == 2 and "--since" in refused.err


@pytest.mark.parametrize(("name", "day"), [("<+14>-14", "2026-03-03"), ("<-12>12", "2026-03-01")])
def test_a_day_that_is_shown_or_asked_about_is_the_users_own(api, zone, name, day):
    zone(name)
    late = api.remember("Tea was ordered from Assam.", created_at="2026-03-02T11:00:00Z")
    dated = api.remember("Tea was ordered from Yunnan.", created_at="2026-03-02")
    assert day in run(api, "show", late).out
    assert "2026-03-02" in run(api, "show", dated).out
    assert api.search(f"tea ordered on {day}")[0] == late
